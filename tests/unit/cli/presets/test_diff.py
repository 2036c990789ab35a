"""forge diff on real repositories, and the CI recipe."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import ROOT, forge_cli

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/guides/teams.md").read_text()
TEAM, REPORT = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("yaml", "text"))


def git(*arguments):
    settings = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")
    subprocess.run(["git", *settings, *map(str, arguments)], check=True, capture_output=True)


def commit(folder="."):
    git("-C", folder, "init", "-b", "main")
    git("-C", folder, "add", "-A")
    git("-C", folder, "commit", "--allow-empty", "-m", "Change")


def diff(*arguments, **options):
    done = forge_cli("diff", *arguments, "--json", "--fail-on-wider", **options)
    found = json.loads(done.stdout)
    assert (list(found), done.returncode) == (["wider", "narrower"], int(bool(found["wider"])))
    return [[each.get("setting") or (each["tool"], *each["input"].values()) for each in found[name]] for name in found]


def test_two_presets_and_the_json_shape(work):
    work.preset("rules: [{verdict: deny, commands: [rm]}]\nsandbox: {}\n", "a")
    path = work.preset("rules: [{verdict: ask, commands: [rm]}]\nsandbox: {network: [a.org]}\n", "b")
    done = forge_cli("diff", "a", "b", "--json")
    call, setting = json.loads(done.stdout)["wider"]
    assert done.returncode == 0
    assert call.items() >= {"tool": "bash", "input": {"command": "rm"}, "before": "deny", "after": "ask"}.items()
    assert (call["rule"], setting["setting"], setting["after"]) == (f"{path}:1", "sandbox.network", "a.org")
    assert forge_cli("diff", "a", "a").stdout == "No change in what is permitted.\n"


def test_the_base_covers_parents_capabilities_and_policies_from_any_folder(work):
    work.preset("extends: base\ncapabilities: [{ref: c}]\n")
    base = work.preset("\ufeffrules:\r\n  - {verdict: deny, commands: [rm]}\r\n", "base")
    capability = work.write(".pi/forge/capabilities/c.yml", "tools: {add: [ls]}\n")
    work.write(".pi/forge/policy.yaml", "extends: ../../rules/é.yaml\n")
    shared = work.write("rules/é.yaml", "rules: [{verdict: deny, commands: [dd]}]\n")
    commit()
    assert diff("p", "--base", "main") == [[], []]
    base.write_text("name: Nothing.\n")
    capability.write_text("tools: {add: [ls, find]}\n")
    shared.write_text("rules: [{verdict: deny, commands: [mv]}]\n")
    wider = [("bash", "rm"), ("bash", "dd"), "capabilities.c"]
    assert diff("p", "--base", "main", cwd=shared.parent) == [wider, [("bash", "mv")]]


def test_a_new_preset_is_compared_with_none_and_so_is_a_deleted_one(work):
    commit()
    path = work.preset("extends: read-first\nautoActivate: true\n")
    wider, narrower = diff("p", "--base", "HEAD")
    assert (wider, ("bash", "some-other-command") in narrower) == ([], True)
    commit()
    path.unlink()
    for arguments in (["p"], []):
        assert {"autoActivate", ("bash", "some-other-command")} <= set(diff(*arguments, "--base", "HEAD")[0])


def test_a_policy_in_a_submodule_or_behind_a_link_is_read_at_its_own_commit(work, tmp_path):
    shared = work.write(tmp_path / "shared/policy.yaml", "rules: [{verdict: deny, commands: [rm]}]\n")
    commit(shared.parent)
    commit()
    git("submodule", "add", shared.parent, "vendor")
    own = work.write("own.yaml", "extends: ../../vendor/policy.yaml\nrules: [{verdict: deny, commands: [dd]}]\n")
    work.write(".pi/forge/keep", "").with_name("policy.yaml").symlink_to("../../own.yaml")
    commit()
    work.write("vendor/policy.yaml", "rules: []\n")
    own.write_text("extends: ../../vendor/policy.yaml\n")
    assert diff("--base", "main")[0] == [("bash", "dd"), ("bash", "rm")]


def test_in_a_linked_worktree_the_main_checkout_hides_no_change(work, tmp_path):
    work.write(".pi/forge/policy.yaml", "rules: [{verdict: deny, commands: [rm]}]\n")
    work.preset("rules: [{verdict: deny, commands: [dd]}]\n")
    commit()
    git("worktree", "add", tree := tmp_path / "tree")
    (tree / ".pi/forge/policy.yaml").write_text("rules: []\n")
    assert diff("--base", "main", cwd=tree) == [[("bash", "rm")], []]
    git("-C", tree, "rm", "-rf", ".pi")
    assert {("bash", "rm"), ("bash", "dd")} <= set(diff("--base", "main", cwd=tree)[0])


def test_a_project_in_a_folder_below_is_compared_too(work):
    outer = work.write(".pi/forge/policy.yaml", "rules: [{verdict: deny, commands: [dd]}]\n")
    work.write("api/.pi/forge/policy.yaml", "rules: [{verdict: deny, commands: [rm]}]\n")
    work.write("api/main.py", "")
    commit()
    assert diff("--base", "main") == [[], []]
    outer.write_text("rules: []\n")
    git("rm", "-r", "api/.pi")
    assert diff("--base", "main") == [[("bash", "dd"), ("bash", "rm")], []]
    assert "Wider, under no preset in api/:" in forge_cli("diff", "--base", "main").stdout


def test_an_ignored_file_is_the_same_on_both_sides(work):
    work.write(".gitignore", "local.yaml\n")
    work.preset("tools: {deny: [write]}\n", "local")
    work.preset("extends: local\n")
    commit()
    assert diff("--base", "main") == [[], []]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["p", "--base", "nowhere"], "git knows no revision 'nowhere'"),
        (["p", "--base=--output=x"], "git knows no revision"),
        (["was-broken", "--base", "main"], "At the base: "),
        (["is-broken", "--base", "main"], "is-broken.yaml:1: unknown key"),
        (["p", "is-broken"], "is-broken.yaml:1: unknown key"),
        (["absent", "--base", "main"], "there is no preset 'absent'"),
        (["p"], "Usage: "),
    ],
)
def test_what_cannot_be_compared_exits_2(work, arguments, cause):
    for name, text in (("p", "name: p"), ("was-broken", "tols: 1"), ("is-broken", "name: x")):
        work.preset(text, name)
    commit()
    work.preset("name: x", "was-broken")
    work.preset("tols: 1", "is-broken")
    done = forge_cli("diff", *arguments, "--fail-on-wider")
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)


def test_the_recipe_passes_a_rewrite_and_fails_a_loosening_until_it_is_labelled(work, tmp_path):
    steps = YAML(typ="safe").load(ROOT / "docs/policy-check.yml")["jobs"]["policy"]["steps"]
    scripts = [step["run"] for step in steps if "run" in step and step.get("name") != "Install"]
    summary = tmp_path / "summary"

    def run(text, strict="yes"):
        work.preset(text, "team")
        summary.write_text("")
        env = {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(summary), "STRICT": strict}
        env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        shell = ["bash", "-eo", "pipefail", "-c"]
        return [
            subprocess.run([*shell, each], env=os.environ | env, capture_output=True).returncode for each in scripts
        ]

    work.preset(TEAM, "team")
    commit()
    git("update-ref", "refs/remotes/origin/main", "main")
    assert run(TEAM.replace("git push, npm publish", "npm publish, git push")) == [0, 0, 0]
    assert run(TEAM.replace(", npm publish", "")) == [0, 0, 1]
    assert re.sub("(?m)^    ", "", summary.read_text()) == REPORT
    assert run(TEAM.replace(", npm publish", ""), strict="") == [0, 0, 0]
