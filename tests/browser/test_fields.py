"""A field saves what it shows: when it is emptied, when it cannot be applied, and when another field changes."""

import pytest
from playwright.sync_api import expect
from support import preset

from forge.editing.splice import Source
from forge.testing.reply import Reply

pytestmark = pytest.mark.slow

HIDING = """\
extends: base
system: Hello.
regex:
  rules:
    - {id: hide, stage: history, frequency: request, pattern: 'a-dummy-\\w+', replace: '[gone]'}
capabilities:
  - {ref: edit-files}
"""
LISTED = """\
tools:
  allow: [read, grep, find, ls]  # Only looking.
items:
  - {role: system, content: Off., enabled: false}
  - {role: system, content: Second.}
  - {role: system, slot: tools, options: {format: plain, onlyWithSnippets: true}}
rules:
  - {verdict: deny, commands: [rm]}
  - {verdict: deny, tools: [grep]}
tests:
  - {tool: bash, input: {command: ls}, expect: deny}
"""


def data(path):
    return Source(str(path), path.read_text()).data


def open_card(editor, text):
    editor.edit.locator(".card-title").filter(has_text=text).click()


def type_and_delete(editor, label, text, placeholder):
    editor.field(label).fill(text)
    expect(editor.page.locator(".cm-content")).to_contain_text(text)
    editor.field(label).fill("")
    expect(editor.page.locator(".cm-content")).not_to_contain_text(text)
    expect(editor.field(label)).to_have_attribute("placeholder", placeholder)


def test_an_emptied_field_means_what_it_says(editor, pi):
    base = (
        "hosts: '>=0.1'\nsandbox: {mode: 'off'}\ncompaction: {keepRecentTokens: 7000}\ncheckpoints: {exclude: [big]}\n"
    )
    preset(pi, base, "base")
    path = preset(pi, HIDING)
    policy = pi.write(".pi/forge/policy.yaml", "sandbox:\n  mode: 'off'\n  network: [example.com]\n")
    editor.start("p")
    editor.press("Add a block")
    editor.press("Remove item 1")
    expect(editor.edit).to_contain_text("No items of its own")
    editor.section("Regex")
    open_card(editor, "hide")
    editor.edit.get_by_text("More", exact=True).click()
    type_and_delete(editor, "Roles", "toolResult", "")
    type_and_delete(editor, "Targets", "messages", "")
    sample = editor.page.get_by_role("status", name="The sample, rewritten")
    editor.field("Sample text").fill("a-dummy-secret")
    editor.field("Id").fill("keys")
    expect(editor.edit.locator(".card-title")).to_contain_text("keys")
    for shown in ("No change: this rule is off.", "[gone]"):
        editor.edit.get_by_role("switch", name="Use regex rule 1").click()
        expect(sample).to_have_text(shown)
    editor.section("Compaction")
    type_and_delete(editor, "Methods", "soft", "handoff, soft")
    type_and_delete(editor, "Recent tokens to keep", "9000", "7000")
    editor.section("Settings")
    type_and_delete(editor, "Versions of Pi", "9.9", ">=0.1")
    editor.section("Capabilities")
    open_card(editor, "edit-files")
    for title, label in (("Override its text", "Content"), ("Override its tools", "Remove")):
        editor.edit.get_by_text(title).click()
        type_and_delete(editor, label, "bash", "As in the capability")
    editor.save()
    assert path.read_text() == HIDING.replace("id: hide", "id: keys")
    with pi.start("--preset", "p") as client:
        pi.turn(client, Reply("Done."), prompt="Use a-dummy-secret.")
    assert pi.model.requests[-1].texts("user") == ["Use [gone]."]

    editor.section("Compaction")
    editor.press("Set Methods to none")
    expect(editor.field("Methods")).to_have_attribute("placeholder", "None")
    editor.section("Undo")
    editor.field("Paths to leave out").fill("")
    expect(editor.field("Paths to leave out")).to_have_attribute("placeholder", "None")
    editor.save()
    assert (data(path)["compaction"], data(path)["checkpoints"]) == ({"methodOrder": []}, {"exclude": []})

    editor.open("policy.yaml")
    editor.section("Sandbox")
    type_and_delete(editor, "Most memory", "2GB", "Left to the preset")
    type_and_delete(editor, "Hosts", "example.org", "None")
    editor.save()
    assert data(policy) == {"sandbox": {"mode": "off", "network": []}}


def test_what_was_not_applied_blocks_the_save_and_nothing_hidden_stays(editor, pi):
    path = preset(pi, LISTED)
    editor.start("p")
    editor.field("Parameters").press_sequentially("note: use: tabs")
    expect(editor.problems).to_contain_text("Parameters was not applied")
    expect(editor.problems).not_to_contain_text("No problems")
    editor.section("Tools")
    for is_on in (False, True):
        editor.edit.get_by_role("switch", name="Only the tools ticked under Allow may run").click()
        expect(editor.edit.get_by_role("checkbox", name="Allow read", exact=True)).to_have_count(int(is_on))
    editor.page.keyboard.press("Control+s")
    expect(editor.page.get_by_text("Not saved. Parameters was not applied")).to_be_visible()
    assert (path.read_text(), editor.page.get_by_role("dialog").count()) == (LISTED, 0)
    editor.section("Prompt")
    expect(editor.field("Parameters")).to_have_value("note: use: tabs")
    editor.field("Parameters").fill("note: 'use: tabs'")
    open_card(editor, "slot: tools")
    editor.choose("Slot", "skills")
    expect(editor.edit.locator(".card-title").last).to_contain_text("slot: skills")

    editor.section("Rules")
    open_card(editor, "grep")
    editor.edit.locator(".card").get_by_text("More", exact=True).click()
    editor.field("Unless").fill("{required: [path]")
    expect(editor.problems).to_contain_text("Unless was not applied")
    editor.press("Remove rule 1")
    expect(editor.edit.locator(".card")).to_have_count(1)
    expect(editor.field("Unless")).to_have_value("{required: [path]")
    editor.press("Drop what was not applied")
    expect(editor.problems).not_to_contain_text("not applied")

    editor.section("Tests")
    open_card(editor, "bash ls")
    editor.choose("Tool", "write")
    editor.field("Path").fill("x")
    expect(editor.edit.locator(".card-title")).to_contain_text("write x")
    editor.save()
    saved = data(path)
    assert path.read_text().startswith("tools:\n  allow: [read, grep, find, ls]  # Only looking.\n")
    assert (saved["parameters"], saved["items"][2]["options"]) == ({"note": "use: tabs"}, {"format": "plain"})
    assert saved["rules"] == [{"verdict": "deny", "tools": ["grep"]}]
    assert saved["tests"] == [{"tool": "write", "input": {"path": "x"}, "expect": "deny"}]


def test_a_tried_call_is_the_one_that_is_shown(editor, pi):
    preset(pi, "rules:\n  - {verdict: deny, commands: [rm]}\n  - {verdict: deny, paths: [.env]}\n", "base")
    path = preset(pi, "extends: base\n")
    editor.start("p")
    editor.section("Rules")
    editor.pane("Try a call")
    editor.field("Tool", editor.results).fill("wri")
    expect(editor.page.get_by_role("option")).to_have_text(["write"])
    editor.page.keyboard.press("Enter")
    expect(editor.field("Tool", editor.results)).to_have_value("write")
    editor.choose("With capabilities", "edit-files", editor.results)
    editor.pane("Tests")
    outcome = editor.try_call(".env\n", "Path")
    expect(outcome.locator(".chip").first).to_have_text("deny")
    expect(editor.edit.locator(".card.inherited.deciding")).to_contain_text(".env")
    editor.press("Keep as a test")
    editor.save()
    call = {"tool": "write", "input": {"path": ".env"}, "capabilities": ["edit-files"]}
    assert data(path)["tests"] == [call | {"expect": "deny"}]
