"""The editor that /preset ui opens, with the Pi behind it."""

import re

import pytest
from playwright.sync_api import expect
from support import command, extension, on_oldest_and_newest, preset, told

from forge.testing.reply import Reply, call

LATE_TOOL = """
export default function (pi) {
  pi.registerCommand("add-tool", { handler: async () => pi.registerTool({ name: "only_here", label: "x",
    description: "x", parameters: { type: "object", properties: {} }, execute: async () => ({ content: [] }) }) });
}
"""


@pytest.fixture
def session(editor, pi):
    """Starts Pi with these arguments, and opens its editor."""
    clients = []

    def start(*arguments, file=None):
        clients.append(client := pi.start(*arguments))
        editor.visit(re.search(r"http\S+", command(pi, client, "/preset ui --no-open"))[0], file)
        return client

    yield start
    editor.context.close()
    for client in clients:
        client.close()


def writes(pi, client, name):
    pi.turn(client, call("write", path=name, content=""))
    return (pi.project / name).exists()


def said(editor, text):
    expect(editor.page.get_by_role("alert").filter(has_text=text).first).to_be_visible()


@on_oldest_and_newest
def test_a_preset_is_activated_edited_and_turned_off_in_the_session(editor, pi, session):
    preset(pi, "tools: {deny: [write]}\n")
    client = session(file="p")
    editor.press("Activate")
    expect(editor.row("p")).to_contain_text("active")
    assert not writes(pi, client, "a")
    editor.retype("rules: [{verdict: deny, paths: [c]}]\n")
    assert not writes(pi, client, "b")
    editor.save()
    said(editor, "The session now uses it.")
    assert (writes(pi, client, "b"), writes(pi, client, "c")) == (True, False)
    editor.press("Turn off")
    expect(editor.row("p")).not_to_contain_text("active")
    assert writes(pi, client, "c")


def test_no_save_rename_or_deletion_leaves_the_session_without_its_limits(editor, pi, session):
    path = preset(pi, "tools: {deny: [write]}\n")
    preset(pi, "system: Other.\n", "other")
    client = session("--preset", "p", file="other")
    editor.type_at_end("# unsaved")
    editor.press("Activate")
    said(editor, "unsaved text cannot be activated")
    editor.open("p")
    for action in ("Delete", "Rename"):
        editor.menu(f"{action}…")
        editor.press(action, editor.dialog)
        expect(editor.dialog).to_contain_text("The session is using this file")
        editor.confirm("Cancel")
    editor.retype("tols: {}\n")
    editor.save("Save anyway")
    said(editor, "The session keeps the old text")
    assert (path.read_text(), writes(pi, client, "a")) == ("tols: {}\n", False)
    assert "it matches the deny entry 'write'" in told(pi)


def test_it_knows_the_sessions_own_tools_and_previews_with_its_arguments(editor, pi, session):
    extension(pi, LATE_TOOL, "late")
    preset(pi, "system: Ours.\n")
    client = session("--append-system-prompt", "From a flag.")
    pi.turn(client, prompt="/add-tool")
    editor.press("Session")
    expect(editor.page.get_by_role("main")).to_contain_text("only_here")
    editor.open("p")
    editor.section("Tools")
    expect(editor.edit.get_by_role("checkbox", name="Deny only_here")).to_be_visible()
    editor.pane("Preview")
    expect(editor.results).to_contain_text("From a flag.", timeout=60_000)


def test_capabilities_profiles_and_captures(editor, pi, session):
    profile = "model: {provider: scripted, id: main}\nthinkingLevel: 'off'\npromptStack: read-first\n"
    pi.write(".pi/forge/agent-profiles/careful.yaml", profile)
    client = session(file="careful")
    editor.press("Apply")
    expect(editor.row("read-first")).to_contain_text("active")
    editor.press("Session")
    main = editor.page.get_by_role("main")
    assert not writes(pi, client, "a")
    editor.press("Enable edit-files")
    expect(main).to_contain_text("edit-files, enabled by the user")
    expect(main).to_contain_text("at the point in the conversation where it was enabled")
    editor.press("Disable all")
    expect(main).to_contain_text("None is enabled.")
    assert not writes(pi, client, "b")
    client.request("set_thinking_level", level="high")
    expect(main).to_contain_text("thinking was off and is now high")
    for prompt in ("The key is sk-abcdefghijklmnop.", "<b id=made>Second</b>"):
        editor.press("Capture the next request")
        expect(main).to_contain_text("Waiting for the session's next request.")
        pi.turn(client, Reply("Done."), prompt=prompt)
        expect(main.locator(".prose")).to_contain_text("The key is [hidden].")
    expect(main.locator(".diff")).to_contain_text("<b id=made>Second</b>")


def test_an_imported_policy_holds_in_the_session_at_once(editor, pi, session):
    client = session()
    editor.press("Import")
    policy = {"name": "policy.yaml", "mimeType": "text/yaml", "buffer": b"tools: {deny: [write]}\n"}
    editor.dialog.locator("input[type=file]").set_input_files(policy)
    expect(editor.dialog).to_contain_text("Chosen: policy.yaml")
    editor.press("Import", editor.dialog)
    expect(editor.dialog).to_contain_text("Narrower")
    editor.confirm("Import")
    assert not writes(pi, client, "a")


def test_stopping_says_where_the_unsaved_text_went(editor, pi, session):
    preset(pi, "system: Hello.\n")
    client = session(file="p")
    editor.type_at_end("name: mine\n")
    expect(editor.row("p")).to_contain_text("unsaved")
    editor.page.close()
    answer = command(pi, client, "/preset ui stop")
    [kept] = (pi.home / ".pi/forge/unsaved").iterdir()
    assert f"Your unsaved text of p.yaml is in {kept}" in answer
