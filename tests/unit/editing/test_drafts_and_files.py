"""Drafts, whole files, and the edits that the editor proposes."""

import codecs
import os
import subprocess
import sys

import pytest
from extension_double import Extension
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from forge.analysis.editor.catalog import catalog
from forge.analysis.editor.trial import run_tests
from forge.analysis.editor.workspace import Workspace
from forge.base.bundled import DATA
from forge.base.errors import ForgeError
from forge.base.journal import Conflict
from forge.config.layout import find_layout
from forge.config.library import CAPABILITIES, POLICIES, PRESETS
from forge.editing import files, storage
from forge.editing.change import ChangeSet
from forge.editing.draft import Draft, as_bytes, as_text
from forge.editing.splice import Source
from forge.editing.templates import TEMPLATES

LINES = st.lists(
    st.tuples(st.sampled_from([b"a", b"b: 1", "é".encode(), b"\xe9"]), st.sampled_from([b"\n", b"\r\n", b"\r"]))
)


@given(LINES, st.sampled_from([b"", codecs.BOM_UTF8]))
def test_a_line_that_was_not_edited_keeps_its_bytes(lines, mark):
    stored = mark + b"".join(map(b"".join, lines))
    assert as_bytes(as_text(stored), stored) == stored
    assert as_bytes(as_text(stored) + "new", stored) == stored + b"new"


def test_a_failed_save_leaves_the_file_and_the_draft_whole(work, monkeypatch):
    draft = Draft(find_layout(), path := work.preset("system: Old.\n"))
    draft.text = "system: New.\n"
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match="Bad file"):
        ChangeSet.saving(draft).apply(find_layout())
    assert (path.read_text(), list(path.parent.iterdir()), draft.is_dirty) == ("system: Old.\n", [path], True)


def test_text_typed_over_an_earlier_reading_meets_the_disk_as_a_conflict(work):
    draft = Draft(find_layout(), path := work.preset("system: Old.\n"))
    seen = draft.reading
    path.write_text("system: Theirs.\n")
    draft.reload()
    draft.take("system: Old. Mine.\n", seen)
    with pytest.raises(Conflict):
        ChangeSet.saving(draft).apply(find_layout())
    assert path.read_text() == "system: Theirs.\n"


@pytest.mark.parametrize("link", [".pi", ".pi/forge", ".pi/forge/presets"])
def test_a_projects_link_leads_no_write_out_of_it(work, tmp_path, link):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (work.project / link).parent.mkdir(parents=True, exist_ok=True)
    (work.project / link).symlink_to(elsewhere)
    with pytest.raises(ForgeError, match="outside Forge's folders"):
        files.create(find_layout(), PRESETS, "project", "p", "system: x\n")
    assert list(elsewhere.iterdir()) == []


def test_a_persons_own_folder_may_be_a_link_and_a_built_in_is_never_written(work, tmp_path):
    (dotfiles := tmp_path / "dotfiles").mkdir()
    (work.home / ".pi").symlink_to(dotfiles)
    files.create(find_layout(), PRESETS, "global", "p", "system: x\n")
    assert (dotfiles / "forge/presets/p.yaml").exists()
    assert "built in" in storage.obstacle(find_layout(), DATA / "presets/coding.yaml")


def test_every_template_is_free_of_problems(work):
    made = [
        files.create(find_layout(), kind, "project", f"t{number}", text)
        for kind, templates in TEMPLATES.items()
        for number, text in enumerate(templates.values())
    ]
    found = {entry.path: (entry.errors, entry.warnings) for entry in catalog(Workspace(find_layout(), {}))}
    assert [found[path] for path in made] == [(0, 0)] * 7


def test_a_renamed_capability_keeps_its_bindings_and_their_tests(work):
    old = work.write(work.home / ".pi/forge/capabilities/edit.yml", "tools: {add: [write]}\n")
    work.write(".pi/forge/capabilities/change.yaml", "content: Another one.\n")
    test = "{tool: write, capabilities: [edit], expect: allow}"
    path = work.preset(
        f"tools: {{initial: [read], allow: [read, write]}}\ncapabilities: [{{ref: edit}}]\ntests: [{test}]\n"
    )
    layout = find_layout()
    change = files.rename(layout, CAPABILITIES, Workspace(layout, {}).document(CAPABILITIES, old), "change")
    change.apply(layout)
    assert (change.path.name, old.exists()) == ("change.yml", False)
    assert [result.passed for result in run_tests(Workspace(layout, {}), str(path)).results] == [True]


@pytest.mark.parametrize(
    ("kind", "name", "content", "cause"),
    [
        (POLICIES, "policy.yaml", b"rules: [{verdict: allow, commands: [ls]}]\n", "can only restrict"),
        (PRESETS, "a.yaml", b"a: 1\nb: \xe9\n", r"a\.yaml:2: the file is not UTF-8"),
        (PRESETS, "a.json", b"[]", "must be a mapping"),
        (PRESETS, "a.txt", b"system: x\n", "is not a .yaml"),
    ],
)
def test_an_import_that_is_refused_writes_nothing(work, kind, name, content, cause):
    with pytest.raises(ForgeError, match=cause):
        files.adopt(find_layout(), kind, "project", "new", name, content)
    assert not (work.project / ".pi").exists()


def test_the_editor_cannot_change_a_session_that_has_moved_on(work):
    pi = Extension("reviewer")
    seen = pi.send("editor_looks", captured=0)["result"]["revision"]
    pi.command("/preset use read-first")
    assert "has changed" in pi.send("editor_acts", name="preset", text="use none", seen=seen)["error"]
    assert not pi.runs("write", path="a")


def test_a_live_gate_never_reads_unsaved_text(work, monkeypatch):
    path = work.preset("tools: {deny: [write]}\n")
    monkeypatch.setenv("FORGE_UNSAVED", str(work.write("unsaved.json", f'{{"{path}": "system: x"}}')))
    assert not Extension("p").runs("write", path="a")


def test_the_bridge_starts_without_the_editor(work):
    program = "import sys, extension_double as d; d.Extension('coding').runs('bash', command='ls'); print(*sys.modules)"
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    loaded = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True).stdout.split()
    assert "forge.hosts.pi.bridge" in loaded
    assert [name for name in loaded if name.startswith(("forge.ui", "forge.editing", "nicegui", "starlette"))] == []


def test_an_export_is_whole_and_means_the_same_or_is_refused(work):
    with pytest.raises(ForgeError, match="can mean no limit"):
        files.as_json(PRESETS, Source("p.yaml", "tools: {allow: [], deny: [ls]}\n"))
    with pytest.raises(ForgeError, match="larger than"):
        Draft(find_layout(), work.preset("#" * 2**21)).whole_content()
