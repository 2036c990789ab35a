"""A slip of the hand or a mistake in a file does not cost a limit."""

import json

from playwright.sync_api import expect


def test_unticking_the_last_allowed_tool_of_a_json_preset_does_not_allow_them_all(editor, pi):
    for name, allowed in (("one", ["read"]), ("open", [])):
        pi.write(f".pi/forge/presets/{name}.json", json.dumps({"tools": {"allow": allowed, "deny": ["write"]}}))
    editor.start("one")
    editor.section("Tools")
    tick = editor.edit.get_by_role("checkbox", name="Allow read", exact=True)
    tick.click()
    expect(editor.page.get_by_role("alert").filter(has_text="would let every tool run")).to_be_visible()
    expect(tick).to_be_checked()
    expect(editor.try_call("ls")).to_contain_text("not among the allowed tools")
    editor.open("open")
    expect(editor.try_call("ls")).to_contain_text("no rule forbids it")
    expect(editor.edit.get_by_role("switch", name="Only the tools ticked")).not_to_be_checked()
