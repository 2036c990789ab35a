"""What the unsaved text would do: calls, tests, the preview, and the audit log."""

import psutil
from playwright.sync_api import expect
from support import eventually, extension, forge_in, preset, processes_in, told

from forge.records.audit import AuditLog
from forge.testing.reply import Reply, call

RULES = """\
rules:
  - {verdict: allow, commands: [ls]}
  - verdict: deny
    commands: [git push]
    reason: Open a pull request.
"""
FOOTER = """
export default function (pi) {
  pi.on("before_agent_start", (event) => ({ systemPrompt: `${event.systemPrompt}\\n\\nFrom an extension.` }));
}
"""


def test_a_call_is_judged_part_by_part_against_the_unsaved_text(editor, pi):
    path = preset(pi, RULES)
    page = editor.start("p")
    outcome = editor.try_call("ls && git -C . push; touch x")
    expect(outcome).to_contain_text("Open a pull request.")
    expect(editor.results.locator(".item .chip")).to_have_text(["allow", "deny", "ask"])
    editor.section("Rules")
    expect(editor.edit.locator(".card.deciding")).to_have_count(2)
    editor.try_call("git push")
    editor.press("line 3", outcome)
    expect(page.locator(".cm-line.deciding")).to_have_text(RULES.splitlines()[2:])
    editor.retype(RULES.replace("verdict: deny", "verdict: ask"))
    expect(outcome.locator(".chip")).to_have_text("ask")
    assert (path.read_text(), (pi.project / "x").exists()) == (RULES, False)


def test_it_shows_what_the_sandbox_would_hide(editor, pi):
    preset(pi, "extends: builtin:coding\n")
    pi.write("deploy/.env", "KEY=made-up")
    pi.write("keys/a.pem", "")
    editor.start("p")
    expect(editor.try_call("python3 -c 'print(1)'")).to_contain_text("It runs confined")
    hidden = editor.results.locator("dt:text-is('Hidden') + dd")
    expect(editor.results.locator("dt:text-is('Masked') + dd")).to_contain_text("deploy/.env")
    editor.type_at_end("rules: [{verdict: deny, paths: [keys/**]}]\nsandbox: {credentials: {KEY: [a.test]}}")
    expect(hidden).to_contain_text("keys")
    expect(editor.results.locator("dt:text-is('Credentials') + dd")).to_have_text("KEY: a.test")
    editor.results.get_by_role("switch", name="A sandbox can start").click()
    expect(editor.results.locator(".outcome .chip")).to_have_text("ask")


def test_a_tried_call_is_kept_as_a_test_that_follows_each_edit(editor, pi):
    path = preset(pi, RULES)
    editor.start("p")
    expect(editor.try_call("git push")).to_contain_text("deny")
    editor.press("Keep as a test")
    editor.pane("Tests")
    expect(editor.results).to_contain_text("1 passed, 0 failed")
    expect(editor.results).to_contain_text("Rules that no test reaches: 1")
    editor.save()
    assert forge_in(pi, "test", "p", "--host", pi.pi.version).returncode == 0
    editor.retype(path.read_text().replace("git push]", "git pull]"))
    expect(editor.results).to_contain_text("It expects deny and gets ask")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("A test fails")


def test_the_preview_is_the_request_that_pi_then_makes(editor, pi):
    extension(pi, FOOTER, "footer")
    path = preset(pi, "mode: append\nitems:\n  - {id: role, role: system, content: Old words.}\n")
    editor.start("p", permissions=["clipboard-read", "clipboard-write"])
    editor.retype(path.read_text().replace("Old words.", "New words with four more."))
    editor.pane("Preview")
    expect(editor.results.locator(".diff .removed")).to_have_text("-Old words.", timeout=60_000)
    expect(editor.results.locator(".diff .added")).to_have_text("+New words with four more.")
    expect(editor.results.locator("dt:text-is('role (system)') + dd")).to_have_text("7 (+4)")
    shown = editor.results.locator(".prose").first.text_content()
    assert (pi.model.requests, "Old words." in path.read_text()) == ([], True)
    editor.field("Search the request", editor.results).fill("an extension")
    expect(editor.results.locator(".prose")).to_have_text(["From an extension."])
    editor.press("Copy all")
    expect(editor.page.get_by_text("Copied.")).to_be_visible()
    assert shown in editor.page.evaluate("navigator.clipboard.readText()")
    editor.save()
    with pi.start("--preset", "p") as client:
        pi.turn(client, Reply("Done."))
    assert pi.model.requests[-1].body["messages"][0]["content"] == shown


def test_without_a_pi_the_preview_and_the_tools_say_what_they_lack(editor, pi, tmp_path):
    preset(pi, "system: Our text.\n")
    editor.env["PATH"] = str(tmp_path)
    editor.start("p")
    editor.pane("Preview")
    editor.section("Tools")
    expect(editor.results).to_contain_text("This preview is offline")
    expect(editor.results).to_contain_text("Our text.")
    expect(editor.edit).to_contain_text("Only Pi's stock tools are listed: There is no pi on PATH.")


def test_the_log_is_filtered_and_its_calls_become_a_rule_and_a_test(editor, pi):
    path = preset(pi, RULES)
    calls = [call("bash", command=line) for line in ("ls", "git push", "touch made.txt")]
    with pi.start("--preset", "p") as client:
        pi.turn(client, *calls)
    page = editor.start()
    editor.press("Audit log")
    main, rows = page.get_by_role("main"), page.locator(".item")
    expect(rows).to_have_count(3)
    editor.choose("Outcome", "Asked", main)
    expect(rows).to_have_count(1)
    editor.press("Make a rule")
    expect(editor.dialog.locator(".added")).to_contain_text("{verdict: allow, commands: [touch made.txt], exact: true}")
    editor.confirm("Add it")
    editor.press("Audit log")
    editor.field("Command, path or reason", main).fill("pull request")
    expect(rows).to_have_count(1)
    editor.press("Make a test")
    editor.confirm("Add it")
    assert path.read_text() == RULES
    editor.save()
    assert path.read_text().endswith("tests:\n  - {tool: bash, input: {command: git push}, expect: deny}\n")
    with pi.start("--preset", "p") as client:
        pi.turn(client, *calls[:0:-1])
    assert ((pi.project / "made.txt").exists(), "Open a pull request." in told(pi)) == (True, True)


def test_the_log_shows_a_refused_call_once_and_an_answer_with_its_grant(editor, pi):
    log = AuditLog(pi.home / ".pi/forge")
    common = {"time": "2026-01-01T00:00:00", "cwd": str(pi.project), "tool": "bash", "call": "1", "command": "make"}
    log.append(common | {"event": "decision", "verdict": "allow"})
    log.append(common | {"event": "answer", "verdict": "allow", "answer": "once", "granted": {"hosts": ["a.test"]}})
    log.append(common | {"event": "sandbox", "verdict": "deny", "refused": [{"kind": "read", "subject": ".env"}]})
    page = editor.start()
    editor.press("Audit log")
    rows = page.locator(".item")
    expect(rows).to_contain_text(["refused", "allowed once: hosts a.test"])
    expect(rows).to_have_count(2)
    editor.choose("Outcome", "Refused by the sandbox", page.get_by_role("main"))
    expect(rows).to_have_count(1)


def test_sigterm_ends_the_editor_and_the_pi_that_it_is_waiting_for(editor, pi):
    extension(pi, "export default async function () { await new Promise(() => setInterval(() => {}, 1000)); }", "stuck")
    editor.start("reviewer")
    editor.pane("Preview")
    process = psutil.Process(editor.process.pid)
    eventually(lambda: any(child.name() == "pi" for child in process.children()))
    editor.expected = "WebSocket|ERR_CONNECTION"
    process.terminate()
    assert editor.process.wait(30) == 0
    eventually(lambda: not processes_in(pi))


def test_a_save_first_shows_what_it_permits(editor, pi):
    preset(pi, RULES)
    editor.start("p")
    editor.retype(RULES.replace("git push", "rm"))
    editor.press("Save")
    expect(editor.dialog.get_by_role("group", name="Wider")).to_contain_text("deny→askbash git push")
    expect(editor.dialog.get_by_role("group", name="Narrower")).to_contain_text("ask→denybash rm")
