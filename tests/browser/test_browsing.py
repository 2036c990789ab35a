"""Finding, making and moving files."""

import json

import pytest
from playwright.sync_api import expect
from support import forge_in, preset, told

from forge.testing.reply import call


def presets(pi):
    return pi.project / ".pi/forge/presets"


def test_the_first_page_lists_every_file_and_one_click_shows_it(editor, pi):
    preset(pi, "description: For billing\nsystem: Mind the invoices.\n", "billing")
    preset(pi, "system: x\ntols: {}\n", "broken")
    pi.write(pi.home / ".pi/forge/presets/mine.yml", "id: my-own\nsystem: Mine.\n")
    pi.write(".pi/forge/policy.yaml", "tools: {deny: [powershell]}\n")
    pi.write(
        ".pi/forge/agent-profiles/deep.yaml", "model: {provider: a, id: b}\nthinkingLevel: high\npromptStack: null\n"
    )
    editor.start()
    for name, marks in {"my-own": "yours", "coding": "built-in", "broken": "error", "unattended": "warning"}.items():
        expect(editor.row(name)).to_contain_text(marks)
    shown = {
        "billing": ("For billing", "Mind the invoices."),
        "reviewer": ("Reads and reviews", "You are reviewing this project"),
        "broken": ("broken.yaml:2: unknown key 'tols'",),
        "edit-files": ("edit, write",),
        "deep": ("a/b",),
        "policy.yaml": ("powershell",),
    }
    for name, texts in shown.items():
        editor.open(name)
        for text in texts:
            expect(editor.results).to_contain_text(text)
    preset(pi, "system: New.\n", "late")
    expect(editor.row("late")).to_be_visible()


def test_an_empty_project_is_led_to_a_preset_that_pi_then_obeys(editor, pi):
    page = editor.start()
    expect(page.get_by_role("main")).to_contain_text("You have no preset of your own yet")
    editor.press("Audit log")
    expect(page.get_by_role("main")).to_contain_text("Calls are recorded while Pi runs")
    editor.press("New")
    editor.field("Id", editor.dialog).fill("../out")
    editor.press("Create", editor.dialog)
    expect(editor.dialog).to_contain_text("cannot be an id")
    editor.field("Id", editor.dialog).fill("reader")
    editor.choose("Start from", "Read-only, with instructions", editor.dialog)
    editor.confirm("Create")
    editor.section("Settings")
    editor.edit.get_by_role("switch", name="Apply by itself").click()
    editor.save()
    with pi.start() as client:
        pi.turn(client, call("write", path="x.txt", content=""))
    assert "under the preset 'reader'" in told(pi)
    assert not (pi.project / "x.txt").exists()


def test_a_built_in_is_read_only_and_one_click_from_a_copy(editor, pi):
    page = editor.start("reviewer")
    expect(editor.field("Description")).not_to_be_editable()
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    editor.type_at_end("x")
    editor.press("Copy")
    expect(editor.row("reviewer-copy")).to_have_attribute("aria-current", "page")
    assert (presets(pi) / "reviewer-copy.yaml").read_text().startswith("description: Reads and reviews")
    assert forge_in(pi, "test", "reviewer-copy").returncode == 0


def test_extend_rename_and_delete_keep_the_other_files_working(editor, pi):
    preset(pi, "# The base.\nid: base\ntools: {deny: [write]}\n", "base")
    editor.start("base")
    editor.press("Extend")
    editor.confirm("Extend")
    child = presets(pi) / "my-base.yaml"
    assert "extends: project:base" in child.read_text()
    editor.open("base")
    editor.menu("Rename…")
    editor.field("New id", editor.dialog).fill("house")
    editor.confirm("Rename")
    assert (presets(pi) / "house.yaml").read_text() == "# The base.\nid: house\ntools: {deny: [write]}\n"
    assert json.loads(forge_in(pi, "explain", "my-base", "write", "x", "--json").stdout)["verdict"] == "deny"
    editor.menu("Delete…")
    expect(editor.dialog).to_contain_text("These name it: .pi/forge/presets/my-base.yaml")
    editor.confirm("Delete anyway")
    assert list(presets(pi).iterdir()) == [child]
    expect(editor.row("my-base")).to_contain_text("error")


@pytest.mark.parametrize("export", ["Export", "Export as JSON"])
def test_what_is_exported_imports_as_the_same_preset(editor, pi, tmp_path, export):
    preset(pi, "autoActivate: true\nparameters: {who: Zoë}\nsystem: Hi {{ parameters.who }}. # Kept.\n")
    page = editor.start("p")
    with page.expect_download() as download:
        editor.menu(export)
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    editor.press("Import")
    editor.dialog.locator("input[type=file]").set_input_files(saved)
    expect(editor.field("Id", editor.dialog)).to_have_value("p-2")
    editor.confirm("Import")
    assert "Hi Zoë." in forge_in(pi, "preview", "p-2", "--offline").stdout
    assert forge_in(pi, "check").returncode == 0


def test_a_file_that_cannot_be_read_is_not_imported(editor, pi):
    editor.start()
    editor.press("Import")
    broken = {"name": "theirs.yaml", "mimeType": "text/yaml", "buffer": b"system: x\nrules: [\n"}
    editor.dialog.locator("input[type=file]").set_input_files(broken)
    expect(editor.dialog).to_contain_text("Chosen: theirs.yaml")
    editor.press("Import", editor.dialog)
    expect(editor.dialog.get_by_role("alert")).to_contain_text("theirs.yaml:3:")
    assert not presets(pi).exists()


def test_a_policy_a_capability_and_a_profile_made_in_forms_work_in_pi(editor, pi):
    editor.start()
    for kind in ("policy", "capability", "profile"):
        editor.press("New")
        editor.field("Id", editor.dialog).fill(f"my-{kind}")
        editor.choose("Kind", kind, editor.dialog)
        editor.confirm("Create")
        if kind == "policy":
            editor.press("Path rule")
        elif kind == "capability":
            editor.field("Text for the model").fill("Search first.")
            editor.edit.get_by_role("checkbox", name="Turn on grep").click()
        else:
            expect(editor.edit).to_contain_text("Those that Pi has credentials for.")
            editor.choose("One of Pi's models", "scripted/main")
            expect(editor.field("Provider")).to_have_value("scripted")
            editor.choose("Preset", "builtin:reviewer")
        editor.save()
    pi.write(".env", "KEY=1")
    with pi.start() as client:
        pi.turn(client, prompt="/capability enable my-capability")
        pi.turn(client, prompt="/profile use my-profile")
        pi.turn(client, call("read", path=".env"))
    assert "a rule denies reading .env" in told(pi)
    assert all(text in json.dumps(pi.model.requests[-1].body) for text in ("Search first.", "You are reviewing"))


def test_a_click_on_a_file_counts_though_a_mark_changes_under_it(editor, pi):
    preset(pi, "system: First.\n", "a")
    preset(pi, "system: Second.\n", "b")
    page = editor.start("a")
    editor.row("b").get_by_text("b", exact=True).hover()
    page.mouse.down()
    preset(pi, "tols: {}\n", "b")
    expect(editor.row("b")).to_contain_text("error")
    page.mouse.up()
    expect(page.get_by_role("heading", level=1)).to_have_text("b")


def test_a_click_above_the_file_counts_though_the_text_changes_under_it(editor, pi):
    preset(pi, "system: Hello.\n")
    page = editor.start("p")
    editor.section("YAML")
    page.get_by_role("button", name="Extend", exact=True).hover()
    page.mouse.down()
    editor.text.fill("system: Changed.")
    expect(page.get_by_role("button", name="Save", exact=True)).to_be_enabled()
    page.mouse.up()
    expect(editor.dialog).to_contain_text("Extend p")


def test_a_renamed_automatic_preset_is_remembered_until_it_is_deleted(editor, pi):
    path = preset(pi, "autoActivate: true\ntools: {deny: [write]}\n")
    editor.start("p")
    editor.menu("Rename…")
    editor.field("New id", editor.dialog).fill("house")
    editor.confirm("Rename")
    expect(editor.row("house")).to_have_attribute("aria-current", "page")
    [memory] = pi.home.glob(".pi/forge/remembered/*.json")
    assert list(json.loads(memory.read_text())["copies"]) == [".pi/forge/presets/house.yaml"]
    editor.menu("Delete…")
    editor.confirm("Delete")
    assert list(path.parent.iterdir()) == []
    assert "remembered" not in forge_in(pi, "list").stdout
