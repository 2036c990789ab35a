"""The automatic preset and the policies outlast their files, until a person ends them."""

import json
import shutil

import pytest
from places import git, repository, worktree
from support import forge_cli, verdict

from forge import Forge
from forge.analysis.editor.catalog import catalog
from forge.analysis.editor.workspace import Workspace
from forge.base.errors import ForgeError
from forge.config.layout import find_layout
from forge.config.library import PRESETS, Library
from forge.editing import files
from forge.session.host import Host

POLICY = ".pi/forge/policy.yaml"
AUTOMATIC = "autoActivate: true\n"


def denying(program):
    return f"rules: [{{verdict: deny, commands: [{program}]}}]\n"


def start(preset=None, cwd=".", **options):
    return Forge.open(preset, cwd, remembers=True, **options)


def denied(forge):
    return [name for name in ("aa", "bb", "cc") if verdict(forge, "bash", command=name) == "deny"]


def said(forge):
    return str([effect for effect in forge.take_effects() if "notify" in effect])


def stored(work):
    return {path: path.read_bytes() for path in work.home.glob(".pi/forge/remembered/*")}


@pytest.fixture
def known(work):
    """A project whose preset denies aa and whose policy denies bb, in which Pi has run."""
    work.preset(AUTOMATIC + denying("aa"))
    work.write(POLICY, denying("bb"))
    assert "forge forget" not in said(start())
    return work


@pytest.mark.parametrize("gone", [".pi", POLICY, ".pi/forge/presets"])
@pytest.mark.parametrize("cwd", [".", "src"])
def test_what_is_gone_applies_until_it_is_forgotten(known, gone, cwd):
    known.write("src/a.txt", "")
    (known.project / gone).rename(known.home / "away")
    for _ in range(2):
        forge = start(cwd=cwd)
        assert denied(forge) == ["aa", "bb"]
        assert "`forge forget`" in said(forge)
    assert denied(start("p", cwd)) == ["aa", "bb"]
    assert denied(start("none", cwd)) == ["bb"]
    assert "Forgot" in forge_cli("forget", cwd=cwd).stdout
    forge = start(cwd=cwd)
    assert denied(forge) == {".pi": [], POLICY: ["aa"], ".pi/forge/presets": ["bb"]}[gone]
    assert "forge forget" not in said(forge)


def test_forgetting_keeps_the_copies_of_files_that_are_there(known):
    assert "Nothing" in forge_cli("forget").stdout
    (known.project / POLICY).unlink()
    forge_cli("forget")
    shutil.rmtree(".pi")
    assert denied(start()) == ["aa"]


def test_parents_and_capabilities_come_along(work):
    work.preset(AUTOMATIC + "extends: base\ncapabilities: [{ref: brief}]")
    work.preset(denying("aa"), "base")
    work.preset("system: x", "unused")
    work.write(".pi/forge/capabilities/brief.yaml", "content: Be brief.")
    work.write(POLICY, "extends: ../../shared/rules.yaml")
    work.write("shared/rules.yaml", denying("bb"))
    start()
    shutil.rmtree(".pi")
    shutil.rmtree("shared")
    forge = start()
    assert denied(forge) == ["aa", "bb"]
    assert list(forge.preset.offers) == ["brief"]
    with pytest.raises(ForgeError, match="there is no preset"):
        start("unused")


def test_a_sandboxs_placeholder_is_not_taken_for_the_file(work):
    work.write(POLICY, "extends: ../../rules.yaml")
    parent = work.write("rules.yaml", denying("bb"))
    start()
    parent.unlink()
    parent.mkdir()
    assert denied(start()) == ["bb"]
    assert str(parent) in forge_cli("forget").stdout


def test_an_automatic_profile_comes_back_with_its_preset(work):
    work.preset(denying("aa"))
    profile = "model: {provider: a, id: b}\nthinkingLevel: low\npromptStack: p\n"
    work.write(".pi/forge/agent-profiles/deep.yaml", AUTOMATIC + profile)
    start("none")
    shutil.rmtree(".pi")
    automatic = Workspace(find_layout(), {})
    choice = automatic.project.loader(automatic.library).automatic()
    assert (choice.profile.id, choice.choice.preset) == ("deep", "project:p")


@pytest.mark.parametrize(("text", "expected"), [(AUTOMATIC + denying("cc"), ["bb", "cc"]), (denying("aa"), ["bb"])])
def test_an_edit_wins_and_is_remembered(known, text, expected):
    known.preset(text)
    assert denied(start()) == expected
    shutil.rmtree(".pi")
    assert denied(start()) == expected


@pytest.mark.parametrize(
    ("old", "new", "text", "expected"),
    [
        ("presets/p.yaml", "presets/q.yaml", AUTOMATIC + denying("cc"), ["bb", "cc"]),
        ("presets/p.yaml", "presets/p.yml", denying("cc"), ["bb"]),
        ("policy.yaml", "policy.yml", denying("cc"), ["aa", "cc"]),
    ],
)
def test_a_replaced_file_does_not_come_back(known, old, new, text, expected):
    (known.project / ".pi/forge" / old).unlink()
    known.write(f".pi/forge/{new}", text)
    forge = start()
    assert denied(forge) == expected
    assert "forge forget" not in said(forge)
    shutil.rmtree(".pi")
    assert denied(start()) == expected


def test_a_broken_file_stops_pi_and_its_last_sound_copy_stays(known):
    known.preset(AUTOMATIC + "rules: 3")
    with pytest.raises(ForgeError):
        start()
    start("none")
    shutil.rmtree(".pi")
    assert denied(start()) == ["aa", "bb"]


def test_a_nested_project_stays_one(known):
    known.write("pkg/.pi/forge/presets/p.yaml", AUTOMATIC + denying("cc"))
    start(cwd="pkg")
    shutil.rmtree(".pi")
    shutil.rmtree("pkg/.pi")
    forge = start(cwd="pkg")
    assert (forge.layout.root, denied(forge)) == (known.project / "pkg", ["aa", "bb", "cc"])
    assert denied(start()) == ["aa", "bb"]


def test_the_main_checkouts_copies_apply_in_a_worktree(work):
    tree = worktree(repository(work.project))
    work.preset(AUTOMATIC + denying("aa"))
    start()
    shutil.rmtree(".pi")
    assert denied(start(cwd=tree)) == ["aa"]


def test_the_worktrees_of_a_bare_repository_share_their_copies(work):
    git(repository(work.project), "clone", "--bare", ".", work.home / "bare.git")
    for name in ("one", "two"):
        git(work.home / "bare.git", "worktree", "add", work.home / name)
    work.write(work.home / "one" / POLICY, denying("bb"))
    start(cwd=work.home / "one")
    assert denied(start(cwd=work.home / "two")) == ["bb"]


def test_nothing_is_remembered_outside_git_or_of_the_users_own(work):
    work.preset(AUTOMATIC + denying("aa"), user=True)
    work.write(work.home / "plain" / POLICY, denying("bb"))
    start()
    start(cwd=work.home / "plain")
    assert stored(work) == {}


def test_a_copy_needs_the_trust_that_its_file_would(known):
    shutil.rmtree(".pi")
    with pytest.raises(ForgeError, match="does not trust"):
        start(host=Host(trusted=False))
    assert denied(start("none", host=Host(trusted=False))) == ["bb"]
    assert denied(start()) == ["aa", "bb"]


def test_a_preset_that_was_never_trusted_is_not_remembered(work):
    work.preset(AUTOMATIC + denying("aa"))
    work.write(POLICY, denying("bb"))
    start("none", host=Host(trusted=False))
    shutil.rmtree(".pi")
    assert denied(start()) == ["bb"]


def test_the_file_is_written_only_when_something_changed(known):
    [path] = stored(known)
    before = path.stat().st_ino
    start()
    shutil.rmtree(".pi")
    start()
    assert path.stat().st_ino == before


def test_a_failed_write_only_warns(work):
    work.write(POLICY, denying("bb"))
    work.write(work.home / ".pi/forge/remembered", "This file is in the folder's way.")
    forge = start()
    assert denied(forge) == ["bb"]
    assert "could not remember" in said(forge)


@pytest.mark.parametrize(
    "content", ["", "[]", '{"version": 2}', '{"version": 1, "copies": {}}', '{"version": 1, "copies": {"a": {"a": 1}}}']
)
def test_an_unreadable_memory_stops_pi_and_is_not_overwritten(known, content):
    [path] = stored(known)
    path.write_text(content)
    for preset in (None, "none"):
        with pytest.raises(ForgeError, match="forge forget"):
            start(preset)
    assert forge_cli("init", "other").returncode == 0
    assert path.read_text() == content
    forge_cli("forget")
    shutil.rmtree(".pi")
    assert denied(start()) == ["aa", "bb"]


def test_the_offline_commands_agree_say_so_and_write_nothing(known):
    known.write(POLICY, denying("cc"))
    shutil.rmtree(".pi/forge/presets")
    before = stored(known)
    explained = forge_cli("explain", "p", "bash", "aa", "--json")
    assert json.loads(explained.stdout)["verdict"] == "deny"
    assert "forge forget" in explained.stderr
    assert "forge forget" in forge_cli("check").stdout
    assert "project (remembered)" in forge_cli("list").stdout
    assert stored(known) == before


def test_diff_against_a_base_sees_only_real_files(known):
    git(repository(known.project), "add", "-A")
    git(known.project, "commit", "--allow-empty", "-m", "Add the files")
    shutil.rmtree(".pi")
    assert "bb" in forge_cli("diff", "--base", "HEAD").stdout


def test_init_writes_one_file_and_remembers_it(work):
    forge_cli("init")
    assert [path.name for path in (work.project / ".pi").rglob("*.*")] == ["project.yaml"]
    shutil.rmtree(".pi")
    assert start().preset.id == "project"
    assert "takes the place of the remembered copy" in forge_cli("init", "other").stdout
    assert start().preset.id == "other"


def test_deleting_and_renaming_in_the_editor_leave_no_copy(known):
    layout = find_layout()
    renamed = files.rename(layout, PRESETS, Library(layout).select(PRESETS, "p"), "q")
    renamed.apply(layout)
    files.delete(layout, renamed.path).apply(layout)
    files.delete(layout, known.project / POLICY).apply(layout)
    assert stored(known) == {}
    assert denied(start()) == []


def test_the_editor_counts_a_copy_but_does_not_list_it(known):
    shutil.rmtree(".pi")
    workspace = Workspace(find_layout(), {})
    assert len(workspace.open("none").rulebook.policies) == 1
    assert {entry.scope for entry in catalog(workspace)} == {"builtin"}


def test_the_agent_may_not_run_forget(known):
    assert verdict(start(), "bash", command="forge forget") == "deny"
