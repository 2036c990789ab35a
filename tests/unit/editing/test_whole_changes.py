"""Changes to several files happen whole or not at all, and a copy or a rename keeps what files mean."""

import errno
import json
import os
import signal
import subprocess
from itertools import count
from pathlib import Path

import pytest
from extension_double import Extension

from forge.analysis.editor.workspace import Workspace
from forge.base.errors import ConfigError, ForgeError
from forge.base.journal import Conflict
from forge.config.layout import find_layout
from forge.config.library import CAPABILITIES, POLICIES, PRESETS, Library
from forge.config.presets import load_preset
from forge.config.remembered import recall, remember
from forge.editing import files
from forge.editing.change import ChangeSet
from forge.editing.draft import Draft

FOLDER = ".pi/forge/presets"


def texts():
    return {path.name: path.read_text() for path in Path(FOLDER).iterdir() if not path.name.startswith(".")}


def renaming(old, new):
    layout = find_layout()
    return files.rename(layout, PRESETS, Library(layout).select(PRESETS, old), new)


def copying(selector, scope):
    layout = find_layout()
    original = Library(layout).select(PRESETS, selector)
    return files.adopt(layout, PRESETS, scope, "copy", original.path, Path(original.path).read_bytes(), original)


def family(work, parent="coding"):
    """A parent whose id would otherwise mean a built-in that may write, and two children, one of them automatic."""
    subprocess.run(["git", "init", "-q"], check=True)
    work.write(f"{FOLDER}/{parent}.yaml", "id: coding\ntools: {deny: [write]}\n")
    work.write(f"{FOLDER}/a.yaml", "extends: coding\n")
    work.write(f"{FOLDER}/b.yaml", "extends: coding\nautoActivate: true\n")
    assert remember(recall(Library(find_layout()))) is None
    return texts()


def interrupt(patch, number, happen):
    """Lets something happen in place of one of the calls that change the disk."""
    calls = count()

    def wrapped(real):
        return lambda *arguments: happen() if next(calls) == number else real(*arguments)

    for name in ("fsync", "replace", "unlink"):
        patch.setattr(os, name, wrapped(getattr(os, name)))


def is_killed(change, number):
    if not (child := os.fork()):
        try:
            interrupt(pytest.MonkeyPatch(), number, lambda: os.kill(os.getpid(), signal.SIGKILL))
            change.apply(find_layout())
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def denied_by_the_automatic_preset():
    library = recall(Library(find_layout()))
    assert library.policies() == []
    return [each.model.tools.deny for each in load_preset(library, library.select(PRESETS, "b")).documents]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("parent", ["coding", "house"], ids=["the file moves", "only its id changes"])
def test_a_rename_that_is_killed_at_any_point_is_whole_or_undone(work, parent):
    seen, was_torn = [], False
    for number in count():
        for path in Path(FOLDER).glob("*"):
            path.unlink()
        before = family(work, parent)
        killed = is_killed(renaming("project:coding", "house"), number)
        left = texts()
        assert ("write",) in denied_by_the_automatic_preset()
        seen.append(texts())
        was_torn |= left != texts()
        # A branch without the files finds a whole set of remembered copies.
        os.rename(FOLDER, "elsewhere")
        assert ("write",) in denied_by_the_automatic_preset()
        os.rename("elsewhere", FOLDER)
        if not killed:
            break
    assert was_torn
    assert seen[-1]["a.yaml"] == "extends: house\n"
    assert [each for each in seen if each not in (before, seen[-1])] == []


@pytest.mark.slow
def test_a_write_that_fails_at_any_point_leaves_every_file_as_it_was(work, monkeypatch):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    before, layout, failures = family(work), find_layout(), 0
    change = renaming("project:coding", "house")
    for number in range(30):
        try:
            with monkeypatch.context() as patch:
                interrupt(patch, number, fail)
                change.apply(layout)
        except OSError:
            failures += 1
            assert (texts(), len(os.listdir(FOLDER))) == (before, 3)
        else:
            assert sorted(texts()) == ["a.yaml", "b.yaml", "house.yaml"]
            renaming("house", "coding").apply(layout)
    assert failures >= 9


def torn(work):
    """Kills a rename once it has changed one child and not the other."""
    before = family(work)
    change = renaming("project:coding", "house")
    for number in range(30):
        assert is_killed(change, number)
        if texts()["a.yaml"] != before["a.yaml"]:
            return before
        recall(Library(find_layout()))
    raise AssertionError("no child was changed")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_undoes_a_torn_change_but_not_what_was_written_since(work):
    before = torn(work)
    work.write(f"{FOLDER}/house.yaml", "system: Mine.\n")
    assert not Extension("a").runs("write", path="x")
    assert texts() == before | {"house.yaml": "system: Mine.\n"}
    assert sorted(os.listdir(FOLDER)) == sorted(texts())


@pytest.mark.parametrize("record", ["{", "[]", '{"version": 2}', '{"version": 1, "steps": [{"path": 1}]}'])
def test_a_change_that_cannot_be_undone_stops_every_preset(work, record):
    work.write(work.home / ".pi/forge/unfinished-change", record)
    with pytest.raises(ConfigError, match="cut short, and cannot be undone"):
        recall(Library(find_layout())).policies()


@pytest.mark.parametrize("path", ["{home}/.bashrc", "{home}/.pi/forge/../../.bashrc", "{home}/.pi/forge/out/.bashrc"])
def test_a_journal_from_elsewhere_changes_nothing_outside_forges_folders(work, path):
    step = {"path": path.format(home=work.home), "before": "planted", "after": None, "mode": None, "link": None}
    link = step | {"path": f"{work.home}/.pi/forge/out", "link": str(work.home)}
    work.write(work.home / ".pi/forge/unfinished-change", json.dumps({"version": 1, "steps": [step, link]}))
    with pytest.raises(ConfigError, match="outside Forge's folders"):
        recall(Library(find_layout())).policies()
    assert not (work.home / ".bashrc").exists()


def test_a_dependent_that_changed_since_the_review_stops_the_whole_rename(work):
    before = family(work)
    change = renaming("project:coding", "house")
    work.write(f"{FOLDER}/b.yaml", "system: Theirs.\n")
    with pytest.raises(Conflict, match=r"b\.yaml has changed"):
        change.apply(find_layout())
    assert texts() == before | {"b.yaml": "system: Theirs.\n"}


def test_a_rename_follows_into_a_broken_dependent_and_keeps_the_mode(work):
    work.write(f"{FOLDER}/base.yaml", "system: x\n").chmod(0o600)
    work.write(f"{FOLDER}/typo.yaml", "extends: base\nsistem: x\n")
    work.write(f"{FOLDER}/other.yaml", "extends: base-2\nrules: [\n")
    unparsable = work.write(f"{FOLDER}/torn.yaml", "extends: base\nrules: [\n")
    with pytest.raises(ForgeError, match=r"torn\.yaml seems to name base"):
        renaming("base", "house")
    unparsable.unlink()
    renaming("base", "house").apply(find_layout())
    assert texts()["typo.yaml"] == "extends: house\nsistem: x\n"
    assert Path(FOLDER, "house.yaml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("identity", ["a.yaml", "a.YML", "a.json"])
def test_an_id_that_reads_as_a_path_is_refused(work, identity):
    work.preset("system: x\n")
    with pytest.raises(ForgeError, match="cannot be an id"):
        renaming("p", identity)
    with pytest.raises(ForgeError, match="cannot be an id"):
        files.new(find_layout(), PRESETS, "project", identity, "")


@pytest.mark.parametrize(
    ("name", "text", "kind", "identity"),
    [
        ("team-policy.yaml", "tools: {deny: [write]}", POLICIES, "team-policy"),
        ("policy (1).yaml", "rules: []", POLICIES, "policy-1"),
        ("Policies.json", "{", POLICIES, "Policies"),
        ("team.yaml", "{schemaVersion: 1, rules: []}", POLICIES, "team"),
        ("policy.yaml.20260101-101010.bak", "rules: []", POLICIES, None),
        ("policy-writer.yaml", "system: Write policies.", PRESETS, "policy-writer"),
        ("my preset (1).yaml", "rules: []", PRESETS, "my-preset-1"),
        ("none.yaml", "system: x", PRESETS, "none-2"),
        ("a.json.yaml", "system: x", PRESETS, "a-json"),
        ("設定.yaml", "content: x", CAPABILITIES, "capability"),
    ],
)
def test_an_import_proposes_its_kind_and_an_id_that_is_accepted(work, name, text, kind, identity):
    assert files.kind_of(name, text.encode()) is kind
    if identity:
        assert files.free_id(find_layout(), kind, Path(name).stem) == identity
        assert files.new(find_layout(), PRESETS, "project", identity, "").path.stem == identity


@pytest.mark.parametrize(
    "text", ["extends: coding", "extends: project:coding", "extends: ./coding.yaml", "capabilities: [{ref: c}]"]
)
def test_a_copy_of_your_own_cannot_need_a_projects_file(work, text):
    work.write(f"{FOLDER}/coding.yaml", "tools: {deny: [write]}\n")
    work.write(".pi/forge/capabilities/c.yaml", "content: x\n")
    work.preset(text + "\n")
    with pytest.raises(ForgeError, match="It needs project:"):
        copying("p", "global")


@pytest.mark.parametrize("parent", ["base", "./base.yaml"])
def test_a_copy_keeps_its_parent_where_the_name_means_another(work, parent):
    work.write(work.home / FOLDER / "base.yaml", "tools: {deny: [write]}\n")
    work.write(work.home / FOLDER / "child.yaml", f"extends: {parent}\n")
    work.write(f"{FOLDER}/base.yaml", "system: Anything goes.\n")
    copying("child", "project").apply(find_layout())
    assert not Extension("copy").runs("write", path="x")


def test_a_file_that_went_meanwhile_counts_as_deleted(work):
    change = files.delete(find_layout(), path := work.preset("system: x\n"))
    path.unlink()
    assert change.apply(find_layout()) is None


def test_the_automatic_setting_moves_from_a_profile_too(work):
    profile = "{model: {provider: a, id: b}, thinkingLevel: low, promptStack: coding, autoActivate: true}\n"
    layout, path = find_layout(), work.preset("system: x\n")
    change = ChangeSet.editing(layout, path, lambda source: source.put(("autoActivate",), True))
    assert files.as_only_automatic(layout, change) is None
    other = work.write(".pi/forge/agent-profiles/daily.yaml", profile)
    files.as_only_automatic(layout, change).apply(layout)
    assert other.read_text() == profile.replace("true", "false")
    assert Workspace(layout, {}).diagnostics(PRESETS, path) == []


def test_a_backup_is_as_private_as_its_file(work):
    (path := work.preset("system: Theirs.\n")).chmod(0o600)
    draft = Draft(find_layout(), path)
    draft.text = "system: Mine.\n"
    ChangeSet.overruling(draft, path.read_bytes()).apply(find_layout())
    assert [(each.read_text(), each.stat().st_mode & 0o777) for each in draft.backups()] == [
        ("system: Theirs.\n", 0o600)
    ]
