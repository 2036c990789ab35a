"""The editor's answer to "what will Pi do here?", for the whole project with a change in place."""

from pathlib import Path

import pytest

from forge.analysis.editor.catalog import catalog
from forge.analysis.editor.review import NO_PRESET, PLAIN_START, problems_elsewhere, review_change
from forge.analysis.editor.startup import startup
from forge.analysis.editor.surroundings import surroundings
from forge.analysis.editor.trial import run_policy_tests
from forge.analysis.editor.workspace import Workspace
from forge.config.layout import find_layout
from forge.config.library import PRESETS, PROFILES
from forge.config.remembered import remember
from forge.loading.review import review_all

DENIES = "rules: [{verdict: deny, commands: [deploy]}]\n"
TESTS = "tests: [{tool: bash, input: {command: deploy}, expect: deny}]\n"
AUTOMATIC = "autoActivate: true\n"
PROFILE = "model: {provider: p, id: m}\nthinkingLevel: high\npromptStack: coding\n"


class Scratch:
    def __init__(self, root):
        self.folder = root / ".pi/forge"
        self.folder.mkdir(parents=True)

    def path(self, name):
        return Path(self.folder, f"{name}.yaml" if "/" in name or name == "policy" else f"presets/{name}.yaml")

    def write(self, files):
        for name, text in files.items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).write_bytes(text.encode() if isinstance(text, str) else text)

    def assuming(self, files=(), models=None):
        return Workspace(find_layout(), {self.path(name): text for name, text in dict(files).items()}, models)

    def review(self, files, models=None):
        return review_change(self.assuming(files, models))


@pytest.fixture
def here(work):
    return Scratch(work.project)


def wider(review, name):
    return {(each.call, each.before, each.after) for each in review.differences[name].wider if each.case}


@pytest.mark.parametrize(
    ("files", "summary"),
    [
        ({"a": DENIES}, "starts here under no preset"),
        ({"a": AUTOMATIC}, "starts here under project:a"),
        ({"a": AUTOMATIC, "b": AUTOMATIC}, "stops here"),
        ({"a": AUTOMATIC + "rulez: 1\n"}, "stops here"),
        ({"a": AUTOMATIC + "extends: gone\n"}, "stops here"),
        ({"policy": "rules: 1\n"}, "stops here"),
        ({"agent-profiles/p": AUTOMATIC + PROFILE}, "starts here under builtin:coding, with the profile project:p"),
    ],
)
def test_the_start_is_that_of_a_session(here, files, summary):
    assert startup(here.assuming(files)).summary == summary


def test_a_users_automatic_preset_wins_and_the_projects_restricts_it(here):
    here.write({"a": AUTOMATIC, f"{find_layout().user}/presets/mine": AUTOMATIC})
    found = startup(here.assuming())
    assert found.summary == "starts here under global:mine, restricted further by project:a"
    assert not found.needs_trust
    assert startup(here.assuming({f"{find_layout().user}/presets/mine": None})).needs_trust


@pytest.mark.parametrize("change", [{"coding": "name: Mine\n"}, {"other": None, "coding": "name: Mine\n"}])
def test_an_id_that_hides_a_parent_is_told_with_what_it_permits(here, change):
    here.write({"bare": "extends: coding\n", "other": "name: Mine\n"})
    review = here.review(change)
    assert "project:bare gets project:coding as its parent, not builtin:coding." in review.notes
    first = review.differences["project:bare"].wider[0]
    assert (first.call, first.after, review.differences["project:bare"].is_cut_short) == ("read .env", "allow", True)
    here.write({"coding": "name: Mine\n"})
    for name in ("bare", "coding"):
        said = [each.message for each in here.assuming().diagnostics(PRESETS, here.path(name))]
        assert any("project:bare is project:coding, which hides builtin:coding" in each for each in said)
    assert here.assuming({"bare": "extends: builtin:coding\n"}).diagnostics(PRESETS, here.path("bare")) == []


@pytest.mark.parametrize("text", ["id: other\n" + DENIES, None])
def test_a_child_that_loses_its_parent_is_an_objection(here, text):
    here.write({"base": DENIES, "child": "extends: base\n", "broken": "extends: nothing\n"})
    (objection,) = here.review({"base": text}).objections
    assert "child.yaml:1: there is no preset 'base'" in objection


def test_a_childs_test_and_permissions_are_reviewed(here):
    here.write({"base": DENIES, "child": "extends: base\n" + TESTS, "failing": "extends: child\n"})
    here.write({"failing": "extends: base\n" + TESTS.replace("deploy", "ls")})
    workspace = here.assuming({"base": "name: Base\n"})
    review = review_change(workspace)
    (objection,) = review.objections
    assert objection.startswith("A test fails in project:child: ")
    assert ("bash deploy", "deny", "allow") in wider(review, "project:child")
    assert [each.message for each in problems_elsewhere(workspace, PRESETS, here.path("base"))] == [objection]


def test_a_loosening_that_comes_late_in_a_large_change_is_still_listed(here):
    here.write({"a": DENIES})
    many = ", ".join(f"tool{number}" for number in range(300))
    found = here.review({"a": f"rules: [{{verdict: deny, commands: [{many}]}}]\n"}).differences["project:a"]
    assert found.is_cut_short
    assert ["deploy" in each.change for each in found.wider] == [True]


def test_an_entry_that_no_call_shows_leaves_the_budget_to_those_that_widen(here):
    rules = "extends: coding\nrules:\n  - {verdict: deny, paths: ['**/*.secret'], except: [%s]}\n"
    here.write({"a": rules % "./x"})
    opened = rules % "./x, ./a.secret" + "  - {verdict: deny, paths: [./.env], access: write}\n"
    review = here.review({"a": opened + "  - {verdict: deny, paths: [./a.secret], access: write}\n"})
    assert wider(review, "project:a") == {("read a.secret", "deny", "allow")}
    assert not review.differences["project:a"].is_cut_short


def test_a_whole_rename_changes_nothing(here):
    here.write({"base": AUTOMATIC + DENIES, "child": "extends: base\n" + TESTS})
    review = here.review({"base": None, "core": AUTOMATIC + DENIES, "child": "extends: core\n" + TESTS})
    assert review.objections == []
    assert [each.wider + each.narrower for each in review.differences.values()] == [[], []]
    assert here.review({"new": DENIES}).is_quiet


def test_a_deleted_automatic_preset_is_not_replaced_by_its_remembered_copy(here):
    here.write({"a": AUTOMATIC + DENIES})
    assert remember(here.assuming().library) is None
    review = here.review({"a": None})
    assert review.notes == [
        "Without --preset, Pi then starts here under no preset. Now it starts here under project:a."
    ]
    assert ("bash deploy", "deny", "allow") in wider(review, PLAIN_START)


def test_a_second_automatic_preset_is_an_objection_unless_the_setting_moves(here):
    here.write({"a": AUTOMATIC, "b": DENIES})
    assert "has autoActivate too" in here.review({"b": AUTOMATIC}).objections[0]
    assert here.review({"a": DENIES, "b": AUTOMATIC}).objections == []


def test_a_policys_change_runs_its_tests_and_those_of_presets(here):
    here.write({"policy": DENIES + TESTS, "a": TESTS})
    assert [each.passed for each in run_policy_tests(here.assuming(), str(here.path("policy"))).results] == [True]
    review = here.review({"policy": TESTS})
    assert [each.split(": ")[0] for each in review.objections] == [
        f"A test fails in {here.path('policy')}",
        "A test fails in project:a",
    ]
    assert ("bash deploy", "deny", "allow") in wider(here.review({"policy": None}), NO_PRESET)


def test_an_extended_policys_tests_run_without_its_child(here):
    here.write({"policy": "extends: shared/house.yaml\n" + DENIES, "shared/house": TESTS.replace("deny", "allow")})
    assert [each.passed for each in run_policy_tests(here.assuming(), str(here.path("shared/house"))).results] == [True]


@pytest.mark.parametrize(
    ("models", "said"), [({"p/m": ["off"]}, "does not offer the thinking level high"), ({}, "does not know p/m")]
)
def test_a_profile_is_held_against_pis_models(here, models, said):
    change = {"agent-profiles/p": AUTOMATIC + PROFILE}
    (objection,) = here.review(change, models).objections
    assert said in objection
    assert startup(here.assuming(change, models)).gate is None
    assert here.review({"agent-profiles/p": PROFILE}, models).is_quiet
    here.write({"agent-profiles/p": PROFILE.replace("high", "low")})
    assert said in here.review({"agent-profiles/p": PROFILE}, models).objections[0]
    assert here.assuming(change, {"p/m": ["high"]}).diagnostics(PROFILES, here.path("agent-profiles/p")) == []


def test_another_files_error_is_named_as_that_files(here):
    here.write({"a": AUTOMATIC, "latin": b"name: caf\xe9\n"})
    assert {each.name for each in catalog(here.assuming()) if each.errors} == {"latin"}
    review = here.review({"a": AUTOMATIC + DENIES})
    assert review.objections == []
    assert "latin.yaml:1: the file is not UTF-8" in review.notes[0]
    (found,) = problems_elsewhere(here.assuming(), PRESETS, here.path("a"))
    assert found.origin.path == str(here.path("latin"))


@pytest.mark.parametrize("text", ["tools: {deny: [bash, edit, write]}\n", "sandbox: {mode: 'off'}\n"])
def test_warnings_about_a_built_in_parent_do_not_show(here, text):
    here.write({"a": "extends: builtin:coding\n" + text})
    workspace = here.assuming()
    assert review_all(workspace.library, workspace.project.extensions) == []
    own = here.assuming({"a": f"extends: builtin:coding\n{text}rules: [{{verdict: allow, commands: [sh]}}]\n"})
    assert [each.origin.line for each in own.diagnostics(PRESETS, here.path("a"))] == [3]


def test_a_change_in_what_pi_reads_is_noticed(work):
    seen = [surroundings(find_layout())]
    for name in ("AGENTS.md", "../CLAUDE.md", ".pi/SYSTEM.md", ".agents/skills/a/SKILL.md", "notes.md"):
        work.write(name, "Words.")
        seen.append(surroundings(find_layout()))
    assert (len(set(seen)), seen[-1]) == (5, seen[-2])
