"""Each way of changing a file passes the review, and leaves the disk as the page says."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect
from sandboxed import ELSEWHERE
from support import forge_in, preset
from users import NOBODY, launcher, possible, why_no_other_user


def verdict(pi, selector, *call):
    return json.loads(forge_in(pi, "explain", selector, *call, "--json").stdout)["verdict"]


def upload(editor, name, content):
    editor.press("Import")
    editor.dialog.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "text/yaml", "buffer": content}
    )
    expect(editor.dialog).to_contain_text(f"Chosen: {name}")


def rename(editor, identity):
    editor.menu("Rename…")
    editor.field("New id", editor.dialog).fill(identity)
    editor.press("Rename", editor.dialog)


def the_only_dialog(editor, text):
    expect(editor.dialog).to_contain_text(text)
    expect(editor.page.get_by_role("dialog")).to_have_count(1)


def test_a_conflict_is_reviewed_in_a_small_window_and_its_backup_opens(editor, pi):
    path = preset(pi, "system: Hello.\n")
    other = preset(pi, "autoActivate: true\n", "first")
    page = editor.start("p", width=800, height=600)
    filler = "# A line.\n" * 40
    editor.retype(mine := f"{filler}tests: [{{tool: write, expect: deny}}]\n")
    expect(editor.row("p")).to_contain_text("unsaved")
    path.write_text(f"{filler}tools: {{deny: [write]}}\n")
    page.evaluate('emitEvent("forge-key", "save"); emitEvent("forge-key", "save")')
    the_only_dialog(editor, "A test fails")
    expect(editor.dialog.get_by_role("group", name="Wider")).to_contain_text("write")
    for name in ("Cancel", "Take the disk's", "Save mine anyway"):
        expect(editor.dialog.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)

    path.write_text(theirs := "tools: {deny: [write, edit]}\n")
    editor.press("Save mine anyway", editor.dialog)
    the_only_dialog(editor, "[write, edit]")
    assert path.read_text() == theirs
    editor.confirm("Save mine anyway")
    (aside,) = path.parent.glob("*.bak")
    assert (path.read_text(), aside.read_text()) == (mine, theirs)

    editor.menu("Earlier versions…")
    editor.dialog.get_by_role("button", name=aside.name).click()
    editor.confirm("Open")
    expect(editor.text).to_have_text(theirs)
    editor.type_at_end("autoActivate: true\n")
    page.wait_for_function("!forge.unsent")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("has autoActivate too")
    editor.press("Make this the automatic one", editor.dialog)
    the_only_dialog(editor, "+autoActivate: false")
    editor.confirm("Save")
    assert (path.read_text(), other.read_text()) == (f"{theirs}autoActivate: true\n", "autoActivate: false\n")
    assert forge_in(pi, "check").returncode == 0


def test_new_rename_copy_import_and_delete_pass_the_review(editor, pi):
    # The built-in of this name has many rules, and comparing them all would take most of this test's time.
    pi.write(pi.home / ".pi/forge/presets/coding.yaml", "rules: [{verdict: deny, paths: [.env]}]\n")
    folder = preset(pi, "extends: coding\n", "bare").parent
    preset(pi, "system: Hello.\n", "base")
    preset(pi, "extends: base\n", "child")
    typo = preset(pi, "extends: base\nsistem: x\n", "typo")
    editor.start("base")
    editor.press("New")
    editor.field("Id", editor.dialog).fill("coding")
    editor.choose("Start from", "Empty", editor.dialog)
    editor.press("Create", editor.dialog)
    the_only_dialog(editor, "project:bare gets project:coding")
    expect(editor.dialog.get_by_role("group", name="Wider").first).to_contain_text(".env")
    editor.confirm("Cancel")
    rename(editor, "house.yaml")
    the_only_dialog(editor, "cannot be an id")
    editor.confirm("Cancel")
    rename(editor, "coding")
    the_only_dialog(editor, "project:bare gets project:coding")
    editor.confirm("Cancel")
    assert verdict(pi, "bare", "read", ".env") == "deny"

    rename(editor, "house")
    the_only_dialog(editor, "sistem")
    editor.confirm("Rename anyway")
    assert typo.read_text() == "extends: house\nsistem: x\n"

    editor.open("child")
    editor.menu("Copy as…")
    editor.choose("Where", "Yours, for every project", editor.dialog)
    editor.press("Copy", editor.dialog)
    expect(editor.dialog).to_contain_text("It needs project:house")
    editor.confirm("Cancel")
    assert [path.name for path in pi.home.glob(".pi/forge/presets/*")] == ["coding.yaml"]

    editor.menu("Delete…")
    expect(editor.dialog).to_contain_text("This removes .pi/forge/presets/child.yaml")
    (folder / "child.yaml").unlink()
    editor.confirm("Delete")

    upload(editor, "my preset (1).yaml", b"system: Mine.\n")
    editor.confirm("Import")
    assert sorted(path.stem for path in folder.iterdir()) == ["bare", "house", "my-preset-1", "typo"]
    upload(editor, "team-policy (1).yaml", b"tools: {deny: [write]}\n")
    editor.press("Import", editor.dialog)
    the_only_dialog(editor, "Narrower")
    editor.confirm("Import")
    assert verdict(pi, "house", "write", "x") == "deny"


@pytest.fixture
def ordinary(editor):
    """Starts the editor as a user whom file modes bind, on some presets. A name that starts with `locked` is 0444."""
    assert possible("user") == "user", why_no_other_user()
    with tempfile.TemporaryDirectory(dir=ELSEWHERE) as home:
        (folder := Path(home, "project/.pi/forge/presets")).mkdir(parents=True)

        def start(texts):
            for name, text in texts.items():
                (folder / f"{name}.yaml").write_text(text)
                (folder / f"{name}.yaml").chmod(0o444 if name.startswith("locked") else 0o644)
            if os.getuid() == 0:
                subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
            argv = [*launcher("user"), sys.executable, "-m", "forge", "ui", "--no-open"]
            env = {"HOME": home, "PATH": os.environ["PATH"], "PI_OFFLINE": "1"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            editor.process = subprocess.Popen(argv, cwd=Path(home, "project"), env=env, **pipes)
            editor.visit(editor.process.stdout.readline().strip())
            return folder

        yield start
        editor.close()
        editor.process = editor.context = None


def test_an_ordinary_user_changes_no_read_only_file_and_nothing_beside_it(editor, ordinary):
    texts = {"base": "system: Hello.\n", "free": "extends: base\n", "locked": "extends: base\n"}
    folder = ordinary(texts)
    editor.open("locked")
    expect(editor.page.get_by_role("main")).to_contain_text("not a file that you may read and write")
    expect(editor.page.get_by_role("button", name="Save", exact=True)).to_have_count(0)
    editor.open("base")
    rename(editor, "house")
    expect(editor.dialog).to_contain_text("locked.yaml is left as it is")
    editor.confirm("Cancel")

    editor.type_at_end("# Mine.\n")
    expect(editor.row("base")).to_contain_text("unsaved")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("+# Mine.")
    folder.chmod(0o555)
    editor.press("Save", editor.dialog)
    expect(editor.dialog).to_contain_text("You may not write in")
    assert {path.stem: path.read_text() for path in folder.iterdir()} == texts
    folder.chmod(0o755)
    editor.confirm("Save")
    assert (folder / "base.yaml").read_text() == "system: Hello.\n# Mine.\n"

    editor.open("locked")
    editor.press("Copy")
    expect(editor.row("locked-copy")).to_have_attribute("aria-current", "page")
    assert (folder / "locked-copy.yaml").stat().st_mode & 0o200
