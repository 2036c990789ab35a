"""Turning the audit log's calls into rules, judged by what Pi then does."""

from playwright.sync_api import expect
from support import preset

from forge.records.audit import AuditLog
from forge.testing.reply import call

SECRETS = "rules:\n  - {verdict: deny, paths: ['**/.env']}\ntools: {allow: [read, grep, find, ls]}\n"


def all_told(pi):
    return "\n".join(pi.model.requests[-1].texts("tool"))


def make_a_rule(editor, wording):
    editor.press("Audit log")
    editor.field("Command, path or reason", editor.page.get_by_role("main")).fill(wording)
    expect(editor.page.locator(".item")).to_have_count(1)
    editor.press("Make a rule")


def test_a_rule_for_a_call_in_a_subfolder_allows_that_call_and_no_other(editor, pi):
    path, folder = preset(pi, SECRETS), pi.project / "src"
    folder.mkdir()
    (pi.project / ".env").write_text("the root's text")
    (folder / ".env").write_text("the subfolder's text")
    wanted = [call("read", path=".env"), call("bash", command="touch made")]
    with pi.start("--preset", "p", cwd=folder) as client:
        pi.turn(client, *wanted)
    assert ("the subfolder's text" in all_told(pi), (folder / "made").exists()) == (False, False)
    editor.start()
    make_a_rule(editor, ".env ")
    expect(editor.dialog).to_contain_text("It also holds for every tool and command that uses")
    expect(editor.dialog).to_contain_text("./src/.env")
    editor.confirm("Add it")
    editor.save()
    assert "./src/.env" in path.read_text()
    make_a_rule(editor, "touch made")
    editor.confirm("Add it")
    editor.save()
    others = [call("read", path="../.env"), call("bash", command="touch other")]
    with pi.start("--preset", "p", cwd=folder) as client:
        pi.turn(client, *wanted, *others)
    assert ("the subfolder's text" in all_told(pi), "the root's text" in all_told(pi)) == (True, False)
    assert ((folder / "made").exists(), (folder / "other").exists()) == (True, False)


def test_a_refusal_under_a_built_in_preset_waits_for_a_choice_and_then_lists_the_host(editor, pi):
    path, log = preset(pi, "extends: coding\n"), AuditLog(pi.home / ".pi/forge")
    common = {"time": "2026-01-01T00:00:00", "event": "sandbox", "verdict": "deny", "cwd": str(pi.project)}
    common |= {"tool": "bash", "preset": "builtin:coding"}
    log.append(common | {"command": "make all", "refused": [{"kind": "host", "subject": "a.test"}]})
    log.append(common | {"command": "make ping", "refused": [{"kind": "network", "subject": "UDP"}]})
    page = editor.start()
    make_a_rule(editor, "make ping")
    add = editor.dialog.get_by_role("button", name="Add it")
    expect(editor.dialog).to_contain_text("The call ran under builtin:coding, which cannot be changed here")
    expect(add).to_be_disabled()
    editor.choose("In the preset", "project:p", editor.dialog)
    expect(editor.dialog).to_contain_text("No rule that Forge can add to this preset opens the sandbox for UDP")
    expect(add).to_be_disabled()
    editor.confirm("Cancel")
    editor.field("Tool", page.get_by_role("main")).fill("BA")
    editor.field("Preset", page.get_by_role("main")).fill("cod")
    editor.field("Command, path or reason", page.get_by_role("main")).fill("make all")
    expect(page.locator(".item")).to_contain_text("make all")
    editor.press("Make a rule")
    editor.choose("In the preset", "project:p", editor.dialog)
    expect(editor.dialog.get_by_role("group", name="Wider")).to_contain_text("sandbox.network gains a.test")
    editor.confirm("Add it")
    editor.save()
    assert "a.test" in path.read_text().partition("network")[2]
