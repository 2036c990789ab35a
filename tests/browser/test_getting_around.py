"""Addresses, the keyboard and the focus."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_back_forward_and_reload_keep_to_the_screens(editor, pi):
    path = pi.write(".pi/forge/presets/mine.yaml", "description: first\n")
    page = editor.start("mine", width=800, height=600)
    title = page.get_by_role("heading", level=1)
    editor.type_at_end("name: typed\n")
    editor.open("mine")
    editor.press("Audit log")
    page.wait_for_url("**/?screen=log")
    page.on("dialog", lambda warning: warning.accept())
    page.reload()
    editor.connected()
    expect(title).to_have_text("Audit log")
    assert page.locator(".bar").evaluate("bar => bar.scrollWidth <= 800 && bar.offsetHeight < 60")

    page.go_back()
    expect(title).to_have_text("mine")
    editor.connected()
    editor.menu("Delete…")
    expect(editor.dialog).to_be_visible()
    page.go_back()
    editor.until_closed("dialog")
    expect(editor.edit).to_have_count(0)
    page.go_forward()
    editor.save()
    assert path.read_text() == "description: first\nname: typed\n"
