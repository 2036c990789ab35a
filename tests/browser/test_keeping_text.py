"""No text is lost or damaged, and none becomes markup."""

import codecs
import json
import re
import signal

import pytest
from playwright.sync_api import expect
from support import eventually, preset

from forge.records.audit import AuditLog


def files_under(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def unsaved(editor, name="p"):
    expect(editor.row(name)).to_contain_text("unsaved")


def test_crlf_a_bom_and_emoji_survive_typing_and_a_form(editor, pi):
    path = preset(pi, "")
    path.write_bytes(original := codecs.BOM_UTF8 + "# é 🙂\r\nname: a\r\nsystem: 🙂 b\ndescription: 3".encode())
    path.chmod(0o640)
    editor.start("p")
    editor.type_at_end("")
    editor.page.keyboard.type("d\n# new")
    editor.section("Form")
    editor.section("Settings")
    editor.field("Name").fill("ü")
    unsaved(editor)
    editor.save()
    assert path.read_bytes() == original.replace(b"name: a", "name: ü".encode()) + b"d\r\n# new"
    assert (path.stat().st_mode & 0o777, list(path.parent.iterdir())) == (0o640, [path])


def test_fast_typing_under_changing_diagnostics_arrives_whole(editor, pi):
    path = preset(pi, "description: d\n")
    editor.start("p")
    editor.type_at_end("")
    editor.page.keyboard.type(typed := "system: " + "word: and # more " * 12, delay=8)
    editor.page.keyboard.press("Control+s")
    editor.confirm("Save anyway")
    assert path.read_text() == f"description: d\n{typed}"


def test_undo_does_not_cross_files(editor, pi):
    first, second = preset(pi, "system: First.\n", "a"), preset(pi, "system: Second.\n", "b")
    editor.start("a")
    editor.type_at_end("# mine")
    editor.open("b")
    editor.type_at_end("# x")
    for _ in range(4):
        editor.page.keyboard.press("Control+z")
    editor.page.keyboard.insert_text("# y")
    editor.save()
    editor.open("a")
    editor.save()
    assert (first.read_text(), second.read_text()) == ("system: First.\n# mine", "system: Second.\n# y")


# A client that reconnects by itself sends this event, at which NiceGUI notes the message to go on from.
RECONNECT = 'window.socket.io.emit("reconnect_attempt"); window.socket.connect() && null'


@pytest.mark.parametrize("is_forgotten", [False, True], ids=["briefly", "until the page must load again"])
def test_text_typed_while_the_connection_is_down_is_kept(editor, pi, is_forgotten):
    path = preset(pi, "system: Hello.\n")
    page = editor.start("p")
    page.on("dialog", lambda question: question.accept())
    editor.field("Description").fill("Before")
    unsaved(editor)
    page.wait_for_function("window.ackedMessageId === window.nextMessageId")
    page.evaluate("window.isSamePage = true; window.socket.disconnect() && null")
    expect(page.get_by_text("The editor does not answer")).to_be_visible()
    expect(editor.field("Description")).to_be_hidden()
    editor.text.click()
    page.keyboard.press("Control+End")
    page.keyboard.type("name: During")
    page.reload() if is_forgotten else page.evaluate(RECONNECT)
    editor.connected()
    editor.section("Settings")
    expect(editor.field("Name")).to_have_value("During")
    assert page.evaluate("window.isSamePage === true") != is_forgotten
    editor.save()
    assert path.read_text() == "system: Hello.\ndescription: Before\nname: During"


PROBE_BEFORE_EACH_MESSAGE = """() => {
  window.warnings = [];
  const isWarned = () => !dispatchEvent(new Event("beforeunload", { cancelable: true }));
  const isTyped = () => document.querySelector(".cm-content").textContent.includes("#");
  window.socket.onAny(() => isTyped() && warnings.push(isWarned()));
}"""


def test_the_warning_has_no_gap_while_typed_text_travels(editor, pi):
    preset(pi, "system: Hello.\n")
    page = editor.start("p")
    editor.type_at_end("")
    page.evaluate(PROBE_BEFORE_EACH_MESSAGE)
    page.keyboard.insert_text("description: Arrived # here")
    expect(editor.results).to_contain_text("Arrived")
    assert set(page.evaluate("warnings")) == {True}
    editor.save()
    page.wait_for_function('dispatchEvent(new Event("beforeunload", { cancelable: true }))')


def test_a_draft_outlasts_its_page_and_leaving_is_warned_of(editor, pi):
    path = preset(pi, "system: Hello.\n")
    page = editor.start("p")
    editor.type_at_end("# kept")
    unsaved(editor)
    with page.expect_event("dialog") as question:
        page.close(run_before_unload=True)
    assert question.value.type == "beforeunload"
    question.value.accept()
    editor.visit(editor.address, "p")
    editor.press("Discard")
    expect(editor.dialog).to_contain_text("+# kept")
    editor.confirm("Cancel")
    editor.save()
    assert path.read_text() == "system: Hello.\n# kept"


def test_two_tabs_share_one_text(editor, pi):
    path = preset(pi, "system: Hello.\n")
    first = editor.start("p")
    editor.visit(editor.address, "p")
    editor.type_at_end("# second\n")
    editor.page = first
    unsaved(editor)
    editor.field("Description").fill("First")
    editor.save()
    assert path.read_text() == "system: Hello.\ndescription: First\n# second\n"


def test_unsaved_text_is_set_aside_when_the_editor_is_ended(editor, pi):
    path = preset(pi, "system: Hello.\n")
    editor.start("p")
    editor.type_at_end("# not saved")
    unsaved(editor)
    editor.expected = "WebSocket|ERR_CONNECTION"
    editor.process.send_signal(signal.SIGINT)
    assert editor.process.wait(30) == 0
    (kept,) = (pi.home / ".pi/forge/unsaved").iterdir()
    assert (kept.read_text(), path.read_text()) == ("system: Hello.\n# not saved", "system: Hello.\n")


@pytest.mark.parametrize("answer", ["Save mine", "Take the disk's"])
def test_a_change_on_disk_shows_both_versions_and_loses_neither(editor, pi, answer):
    path = preset(pi, "system: Hello.\n")
    editor.start("p")
    editor.retype(mine := "system: Mine.\n")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("+system: Mine.")
    path.write_text(theirs := "system: Theirs.\n")
    editor.press("Save", editor.dialog)
    expect(editor.page.locator(".columns .code")).to_have_text([mine, theirs])
    assert path.read_text() == theirs
    editor.confirm(answer)
    (aside,) = path.parent.glob("p.yaml.*.bak")
    assert (path.read_text(), aside.read_text()) == ((mine, theirs) if answer == "Save mine" else (theirs, mine))
    expect(editor.text).to_have_text(path.read_text())


def test_an_unedited_file_follows_the_disk(editor, pi):
    path = preset(pi, "system: Hello.\n")
    editor.start("p")
    path.write_text("system: Changed.\n")
    expect(editor.field("Instructions")).to_have_value("Changed.")


def test_a_broken_file_opens_as_text_and_is_mended_there(editor, pi):
    path = preset(pi, "")
    path.write_bytes(b"name: a\nsystem: caf\xe9\n")
    preset(pi, "rules: [\n", "torn")
    editor.start("torn")
    expect(editor.text).to_contain_text("rules: [")
    expect(editor.problems).to_contain_text("line 2")
    editor.section("Form")
    expect(editor.edit).to_contain_text("The form cannot show this text")
    editor.open("p")
    expect(editor.problems).to_contain_text("line 2the file is not UTF-8")
    editor.retype("name: a\nsystem: café\n")
    expect(editor.problems).to_have_text("No problems.")
    editor.save()
    assert path.read_text() == "name: a\nsystem: café\n"


def test_a_link_out_of_forges_folders_is_not_written_through(editor, pi):
    outside = pi.write("notes.yaml", "system: Not Forge's.\n")
    preset(pi, "system: x\n").with_name("linked.yaml").symlink_to(outside)
    page = editor.start("linked")
    expect(page.get_by_role("main")).to_contain_text("outside Forge's folders")
    editor.type_at_end("# x")
    page.keyboard.press("Control+s")
    expect(page.get_by_role("alert").filter(has_text="Make a copy")).to_be_visible()
    assert outside.read_text() == "system: Not Forge's.\n"


def tour(editor):
    form = editor.edit.locator(".form-view > .pane > *")
    # Prompt is open at first. Coming to it last, each step draws a new form.
    for section in ("Tools", "Rules", "Sandbox", "Capabilities", "Regex", "Compaction", "Tests", "Settings", "Prompt"):
        previous = form.get_attribute("id")
        editor.section(section)
        expect(form).not_to_have_id(previous)
        for title in editor.edit.locator(".card-title").all():
            title.click()
            expect(title).to_have_attribute("aria-expanded", "true")
        yield section
    for pane in ("Overview", "Try a call", "Tests", "Preview"):
        editor.pane(pane)
        yield pane
    expect(editor.results).to_contain_text("Estimated tokens for", timeout=60_000)
    editor.section("YAML")
    yield "YAML"
    editor.press("Audit log")
    expect(editor.page.locator(".screen > [aria-busy=false]")).to_be_visible()
    yield "log"


def full_preset(text):
    quoted = json.dumps(text)
    return f"""\
extends: builtin:coding
description: {quoted}
name: {quoted}
mode:   append
items: [{{id: {quoted}, role: system, content: {quoted}}}, {{role: system, slot: date}}]
rules: [{{verdict: deny, commands: [rm], reason: {quoted}}}]
capabilities: [{{ref: edit-files, overrides: {{appendContent: {quoted}}}}}]
regex: {{rules: [{{id: {quoted}, stage: history, pattern: a, replace: {quoted}}}]}}
tests: [{{name: {quoted}, tool: {quoted}, expect: deny}}]
"""


def test_looking_changes_no_file(editor, pi):
    preset(pi, full_preset("Plain"))
    # Pi makes its own files at its first start.
    pi.start("--no-session").close()
    folders = (pi.project, pi.home / ".pi/forge")
    before = list(map(files_under, folders))
    editor.start("p")
    list(tour(editor))
    expect(editor.row("p")).not_to_contain_text("unsaved")
    editor.close()
    editor.process = editor.context = None
    assert list(map(files_under, folders)) == before


def test_text_from_files_and_logs_stays_text(editor, pi):
    markup = '<img src=x onerror="window.ran=1"></script><b id=made>`${window.ran=1}`" :x="window.ran=1'
    preset(pi, full_preset(markup))
    preset(pi, f"{json.dumps(markup)}: 1\n", "<img src=x>")
    record = {"event": "decision", "cwd": str(pi.project), "verdict": "deny", "tool": markup, "reason": markup}
    AuditLog(pi.home / ".pi/forge").append(record | {"command": f"{markup}\u202e\x1b\ud800"})
    page = editor.start("<img src=x>")
    expect(editor.problems).to_contain_text(markup)
    editor.open("p")
    page.reload()
    editor.connected()
    expect(editor.results).to_contain_text(markup)
    expect(editor.try_call("rm x")).to_contain_text(markup)
    for _ in tour(editor):
        assert page.evaluate("[window.ran, document.querySelectorAll('#app img, #made').length]") == [None, 0]
    expect(page.locator(".item .code")).to_contain_text(markup + r"\u202e\x1b\ud800")


UNNAMED = """() => [...document.querySelectorAll('#app :is(button, input, textarea, [role=switch], [role=checkbox])')]
  .filter((each) => each.checkVisibility() && !each.closest('[aria-hidden=true]'))
  .filter((each) => !(each.ariaLabel || each.labels?.length || each.textContent.trim()))
  .map((each) => each.outerHTML)"""
OVERFLOWING = """() => [...document.querySelectorAll('html, .main, .pane, .sidebar, .head')]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.className)"""


@pytest.mark.parametrize(("scheme", "width"), [("light", 1400), ("dark", 800)])
def test_every_screen_fits_and_every_control_has_a_name(editor, pi, scheme, width):
    preset(pi, full_preset("a long text " * 20))
    page = editor.start("p", color_scheme=scheme, width=width)
    expect(page.locator("body")).to_have_class(re.compile(f"body--{scheme}"))
    edit, results = editor.edit.bounding_box(), editor.results.bounding_box()
    assert (results["y"] > edit["y"]) == (width == 800)
    for screen in tour(editor):
        assert (screen, page.evaluate(UNNAMED), page.evaluate(OVERFLOWING)) == (screen, [], [])
    editor.press("Switch between light and dark")
    page.reload()
    expect(page.locator("body")).not_to_have_class(re.compile(f"body--{scheme}"))


def test_a_preset_is_made_tried_and_saved_by_keyboard_alone(editor, pi):
    page = editor.start()
    keys = page.keyboard

    def tab_to(control):
        control.wait_for()
        for _ in range(80):
            if control.evaluate("each => each === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail("Tab does not reach it")

    keys.press("Alt+n")
    expect(editor.field("Id", editor.dialog)).to_be_focused()
    keys.type("typed\n")
    editor.until_closed("dialog")
    tab_to(editor.field("Instructions"))
    keys.type("Be brief.")
    keys.press("Alt+t")
    expect(editor.field("Command", editor.results)).to_be_focused()
    keys.type("git push")
    expect(editor.results.locator(".outcome")).to_contain_text("a rule asks about `git push`")
    tab_to(page.get_by_role("button", name="Keep as a test"))
    keys.press("Enter")
    keys.press("Alt+y")
    tab_to(editor.text)
    keys.press("Tab")
    expect(editor.text).not_to_be_focused()
    keys.press("Alt+v")
    expect(editor.problems).to_be_focused()
    keys.press("Control+s")
    expect(editor.dialog.get_by_role("button", name="Save", exact=True)).to_be_focused()
    keys.press("Enter")
    path = pi.project / ".pi/forge/presets/typed.yaml"
    assert eventually(lambda: path.read_text().endswith("{command: git push}, expect: ask}\nsystem: Be brief.\n"))
