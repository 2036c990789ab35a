"""The Changes and Approvals screens, on what a real Pi has done and been allowed."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from support import command, eventually, forge_in, preset, processes_in

from forge.engine.answers import NO
from forge.testing.reply import call

NOTES = "".join(f"line {number}\n" for number in range(20))
MARKUP = "<img src=x onerror=alert(1)>"


def shell(line):
    return call("bash", command=line)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True).first


def unfold(within, name):
    within.locator(".card-title").filter(has_text=name).first.click()


def agree(editor, within, name, answer):
    button(within, name).click()
    editor.confirm(answer)


@pytest.mark.slow
def test_a_run_a_call_and_a_file_are_seen_undone_and_redone(editor, pi):
    preset(pi, "checkpoints: {mode: auto}\nrules: [{verdict: deny, paths: [.env]}]\n")
    notes, old, made = pi.write("notes.txt", NOTES), pi.write("old.txt", "old\n"), pi.project / "made.html"
    pi.write(".env", "KEY=a-dummy-secret\n")
    pi.write("make.sh", "seq 5000 > long.txt; printf '\\0\\1' > image.bin; echo MORE=a-dummy-secret >> .env\n")
    page = editor.start()
    editor.press("Changes")
    expect(page.get_by_text("No run is on record")).to_be_visible()

    with pi.start("--preset", "p") as client:
        edits = (
            shell("sed -i 's/^line 1$/first/' notes.txt; rm old.txt"),
            call("write", path=made.name, content=MARKUP),
        )
        pi.turn(client, *edits, shell("sh make.sh"), prompt="Tidy up")
        run = page.get_by_role("article", name="Tidy up")
        expect(run.get_by_role("button", name="Undo long.txt")).to_be_visible()
        for name in ("notes.txt", "made.html", "long.txt", "image.bin", ".env"):
            unfold(run, name)
        for shown in ("+first", f"+{MARKUP}", "3,001 more lines", "image.bin is not shown", ".env is not shown"):
            expect(run.get_by_text(shown)).to_be_visible()
        assert "a-dummy-secret" not in page.content()
        unfold(run, "long.txt")

        button(run, "Undo old.txt").click()
        expect(editor.dialog).to_contain_text("bring back old.txt")
        expect(editor.dialog).not_to_contain_text("notes.txt")
        assert not old.exists()
        editor.confirm("Undo")
        assert (old.read_text(), "first" in notes.read_text()) == ("old\n", True)
        expect(run.locator(".card-title").filter(has_text="old.txt").first).to_be_focused()
        agree(editor, run, "Redo old.txt", "Redo")
        assert not old.exists()

        agree(editor, run, "Undo the call write made.html", "Undo")
        assert not made.exists()
        pi.turn(client, prompt="And now?")
        assert "The user has taken back call" in pi.model.requests[-1].text
        expect(page.get_by_role("article").first).to_contain_text("And now?")

        mine = notes.read_text().replace("first", "mine")
        notes.write_text(mine)
        button(run, "Undo this run").click()
        expect(editor.dialog.get_by_role("alert")).to_contain_text("notes.txt")
        editor.press("See what forcing it does", editor.dialog)
        expect(editor.dialog).to_contain_text("This replaces later work")
        assert (notes.read_text(), old.exists()) == (mine, False)
        editor.confirm("Undo anyway")
        assert (notes.read_text(), old.exists(), (pi.project / "long.txt").exists()) == (NOTES, True, False)
        assert json.loads(forge_in(pi, "changes", "--json").stdout)[1]["undone"]
        agree(editor, run, "Redo this run", "Redo")
        assert (notes.read_text(), old.exists()) == (mine, False)

        def refused_meanwhile():
            try:
                expect(page.get_by_role("article", name="Wait").get_by_text("running", exact=True)).to_be_visible()
                button(run, "Undo this run").click()
                expect(page.get_by_role("alert").filter(has_text="The agent is still running")).to_be_visible()
            finally:
                pi.write("go", "")

        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(pi.turn, client, shell("until [ -e go ]; do sleep 0.05; done"), prompt="Wait")
            refused_meanwhile()
            waiting.result()

    (store,) = pi.home.rglob("store.sqlite")
    eventually(lambda: not processes_in(pi, "forge.checkpoints.recording.process"))
    store.with_name("damaged").write_bytes(b"not a database" * 1000)
    store.with_name("damaged").replace(store)
    expect(page.get_by_role("alert").filter(has_text="is damaged")).to_be_visible()
    expect(page.get_by_role("article")).to_have_count(0)
    forge_in(pi, "changes", "--purge")
    expect(page.get_by_text("No run is on record")).to_be_visible()


@pytest.mark.slow
def test_an_approval_is_taken_back_or_moved_into_a_preset(editor, pi):
    own = preset(pi, "# Mine.\notherCommands: ask\n")
    strict = preset(pi, "rules: [{verdict: deny, commands: [mkdir]}]\n", "strict")
    page = editor.start()
    editor.press("Approvals")
    expect(page.get_by_text("Nothing is always allowed here")).to_be_visible()

    def approved():
        return [each["entry"] for each in json.loads(forge_in(pi, "approvals", "--json").stdout)]

    with pi.start("--preset", "p") as client:
        client.on_dialog = lambda dialog: next(each for each in dialog.options if each.startswith("Always allow"))
        pi.turn(client, shell("touch touched"), shell("mkdir made"))
        touch, mkdir = (page.get_by_role("group", name=entry, exact=True) for entry in approved())
        agree(editor, touch, "Take back", "Take back")
        expect(touch).to_have_count(0)
        (pi.project / "touched").unlink()
        (pi.project / "made").rmdir()
        client.on_dialog = lambda dialog: NO
        pi.turn(client, shell("touch touched"), shell("mkdir made"))
        assert [(pi.project / name).exists() for name in ("touched", "made")] == [False, True]
        (pi.project / "made").rmdir()
    before = (approved(), own.read_text(), strict.read_text())

    def move_into(name):
        button(mkdir, "Move into a preset").click()
        editor.choose("Preset", f"project:{name}", editor.dialog)

    def review():
        move_into("p")
        expect(editor.dialog.get_by_role("group", name="What more it allows")).to_contain_text("nobody is there")
        editor.press("Go on", editor.dialog)
        expect(editor.dialog.get_by_role("group", name="Wider")).to_contain_text("mkdir")
        expect(page.get_by_role("dialog")).to_have_count(1)

    move_into("strict")
    expect(editor.dialog).to_contain_text("stays an approval, because it would be denied")
    editor.press("Go on", editor.dialog)
    expect(editor.dialog.get_by_role("alert")).to_contain_text("Nothing can be moved")
    editor.confirm("Cancel")
    review()
    editor.confirm("Cancel")
    assert (approved(), own.read_text(), strict.read_text()) == before

    # A save that fails must leave the approval.
    review()
    own.write_text("# Mine, and changed.\notherCommands: ask\n")
    editor.press("Save", editor.dialog)
    expect(editor.dialog.get_by_role("alert")).to_contain_text("changed")
    editor.confirm("Cancel")
    assert approved() == before[0]

    review()
    editor.confirm("Save")
    expect(page.get_by_text("Nothing is always allowed here")).to_be_visible()
    assert (approved(), own.read_text().splitlines()[0]) == ([], "# Mine, and changed.")
    pi.model.script.extend([shell("touch touched"), shell("mkdir made")])
    pi.print_mode("--preset", "p", "Go on.")
    assert [(pi.project / name).exists() for name in ("touched", "made")] == [False, True]

    (stored,) = (pi.home / ".pi/forge/approvals").glob("*.json")
    stored.write_text("{")
    expect(page.get_by_role("alert").filter(has_text="the approvals cannot be read")).to_be_visible()


@pytest.mark.slow
def test_both_screens_follow_a_session_and_a_long_list_keeps_its_place(editor, pi):
    preset(pi, "checkpoints: {mode: auto}\notherCommands: ask\n")
    with pi.start("--preset", "p") as client:
        page = editor.visit(re.search(r"http\S+", command(pi, client, "/preset ui --no-open"))[0])
        client.on_dialog = lambda dialog: next(each for each in dialog.options if each.startswith("Always allow"))
        pi.turn(client, shell("mkdir many"), shell("touch " + " ".join(f"many/{n:02}" for n in range(60))))
        editor.press("Changes")
        editor.press("Show more files (10 left)")
        agree(editor, page, "Undo many/55", "Undo")
        expect(button(page, "Redo many/55")).to_be_visible()
        assert [(pi.project / "many" / name).exists() for name in ("54", "55")] == [True, False]

        editor.press("Approvals")
        agree(editor, page, "Take all back", "Take back")
        expect(page.get_by_text("Nothing is always allowed here")).to_be_visible()
        client.on_dialog = lambda dialog: NO
        pi.turn(client, shell("mkdir again"), shell("touch again"))
        assert not (pi.project / "again").exists()
        editor.context.close()
