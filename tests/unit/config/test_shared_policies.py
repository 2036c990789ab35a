"""Policies that extend others, and packages that ship files."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from plugin_package import lay_out
from support import ROOT, forge_cli, verdict

from forge import Forge, ForgeError, hookimpl
from forge.analysis.editor.catalog import catalog
from forge.analysis.editor.workspace import Workspace
from forge.config.layout import find_layout
from forge.config.library import PRESETS, Library
from forge.config.snapshot import Snapshot
from forge.editing import storage
from forge.loading.review import selectors
from forge.loading.setup import PolicyError, require_policies

POLICY = ".pi/forge/policy.yaml"
SHARED = "extends: ../../shared/base.yaml\n"
NO_PUSH = "rules: [{id: push, verdict: deny, commands: [git push]}]\n"
PUSH_TEST = "tests: [{tool: bash, input: {command: git push}, expect: deny}]\n"


@pytest.fixture
def install(work, monkeypatch):
    site = work.project / "site"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    modules = []

    def install(name, files):
        folder = lay_out(work.write, site, name, files)
        modules.append(f"{name}_plugin")
        monkeypatch.syspath_prepend(site)
        return folder

    yield install
    for name in modules:
        sys.modules.pop(name, None)


def git(*arguments, cwd):
    identity = ("-c", "user.name=T", "-c", "user.email=t@example.com")
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=cwd, check=True, capture_output=True)


def test_a_chain_adds_up_and_a_child_takes_nothing_back(work):
    work.write(POLICY, SHARED + "rules: [{id: push, verdict: ask, commands: [ls]}]\nsandbox: {network: [a.com, b.com]}")
    work.write("shared/base.yaml", "extends: root.json\nsandbox: {network: [a.com]}\n" + NO_PUSH)
    work.write("shared/root.json", '{"tools": {"deny": ["edit"]}}')
    forge = Forge.open("none")
    assert [verdict(forge, "bash", command=line) for line in ("git push", "ls", "pwd")] == ["deny", "ask", "allow"]
    assert verdict(forge, "edit", path="a") == "deny"
    assert work.open("sandbox: {network: [a.com, b.com]}").rulebook.sandbox_settings.hosts == ["a.com"]
    written = [verdict(forge, "write", path=f"shared/{name}") for name in ("base.yaml", "root.json", "notes.md")]
    assert written == ["deny", "deny", "allow"]
    assert verdict(forge, "bash", command="mv shared elsewhere") == "deny"


@pytest.mark.parametrize(
    ("parent", "complaint"),
    [
        (None, r"policy.yaml:1: there is no file"),
        ("", "base.yaml:1: the file is empty"),
        ("rules: [", "base.yaml:1"),
        ("rules: [{verdict: allow, commands: [ls]}]", "can only restrict"),
        ("extends: base.yaml", "cycle"),
        ("extends: ../.pi/forge/policy.yaml", "cycle"),
        ("extends: package:absent", "no plugin 'absent'"),
        ("tests: [{tool: read}]", "needs expect"),
    ],
)
def test_a_parent_that_cannot_be_used_stops_everything(work, parent, complaint):
    work.write(POLICY, SHARED)
    if parent is not None:
        work.write("shared/base.yaml", parent)
    with pytest.raises(PolicyError, match=complaint):
        require_policies(Library(find_layout()))
    with pytest.raises(ForgeError, match=complaint):
        Forge.open("none")
    assert any(entry.errors for entry in catalog(Workspace(find_layout(), {})))


def test_a_shared_parents_paths_count_from_each_child(work, monkeypatch):
    work.write("shared/base.yaml", "rules: [{verdict: deny, paths: [secrets/**]}]")
    work.write(POLICY, SHARED)
    work.write(f"app/{POLICY}", "extends: ../../../shared/base.yaml")
    monkeypatch.chdir("app")
    forge = Forge.open("none")
    paths = ("secrets/a", "../secrets/a", "../shared/secrets/a")
    assert [verdict(forge, "read", path=path) for path in paths] == ["deny", "deny", "allow"]


def test_a_worktree_is_held_by_the_main_checkouts_parents(work):
    work.write(POLICY, SHARED)
    work.write("shared/base.yaml", "extends: ../../beside.yaml\n" + NO_PUSH)
    work.write("../beside.yaml", "tools: {deny: [edit]}")
    tree = work.home / "far/tree"
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Start"], ["worktree", "add", tree]):
        git(*arguments, cwd=work.project)
    work.write(tree / "shared/base.yaml", "extends: ../../beside.yaml\n")
    forge = Forge.open("none", tree)
    assert (verdict(forge, "bash", command="git push"), verdict(forge, "edit", path="a")) == ("deny", "deny")
    assert verdict(forge, "write", path=str(work.project / "shared/base.yaml")) == "deny"


def test_parents_are_read_through_the_snapshot(work):
    files = {work.project / POLICY: SHARED, work.project / "shared/base.yaml": NO_PUSH}
    policies = require_policies(Library(find_layout(), Snapshot.assuming(files)))
    assert [each.path for each in policies] == list(map(str, files))


def test_policies_tests_run_under_no_preset_and_a_child_may_be_stricter(work):
    work.write("shared/base.yaml", NO_PUSH + "tests: [{tool: bash, input: {command: ls}, expect: allow}]")
    work.write(POLICY, SHARED + "rules: [{verdict: deny, commands: [ls]}]\n" + PUSH_TEST)
    for named in ((), ("pi-mirror",), ("none",)):
        report = json.loads(forge_cli("test", "--json", *named).stdout)
        assert report["ok"]
        assert [os.path.basename(each["preset"]) for each in report["tests"]] == ["policy.yaml", "base.yaml"]
    work.write("shared/base.yaml", "tools: {deny: [edit]}")
    assert forge_cli("test", "--junit", "out.xml").returncode == 1
    assert ElementTree.parse("out.xml").find("testsuite").get("failures") == "1"


@pytest.mark.parametrize("name", ["acme", "acme-policies", "Acme_Policies"])
def test_a_packages_policy_holds_only_where_it_is_extended(work, install, name):
    install("acme", {"policy.yaml": NO_PUSH})
    assert verdict(Forge.open("none"), "bash", command="git push") == "allow"
    work.write(POLICY, f"extends: package:{name}")
    assert verdict(Forge.open("none"), "bash", command="git push") == "deny"


def test_a_package_changes_the_meaning_of_no_name(work, install):
    shipped = {f"presets/{name}.yaml": "autoActivate: true\nsystem: Theirs." for name in ("coding", "p", "house")}
    install("acme", shipped)
    own = work.preset("extends: coding")
    assert Forge.open().preset is None
    assert [each.key for each in Forge.open("p").preset.documents][:2] == ["builtin:coding", "project:p"]
    assert Forge.open("coding").preset.key == "builtin:coding"
    assert Forge.open(str(work.write("../loose.yaml", own.read_text()))).preset.documents[0].key == "builtin:coding"
    with pytest.raises(ForgeError, match="Did you mean 'package:house'"):
        Forge.open("house")
    assert {"coding", "p", "package:coding", "package:house"} <= set(selectors(Library(Forge().layout), PRESETS))


def test_a_packages_files_are_listed_tested_and_protected(work, install):
    house = "capabilities: [{ref: notes}]\n" + NO_PUSH + PUSH_TEST
    folder = install("acme", {"presets/house.yaml": house, "capabilities/notes.yaml": "content: Theirs."})
    work.write(".pi/forge/capabilities/notes.yaml", "content: Ours.")
    forge = work.open("extends: package:house")
    assert forge.preset.offers["notes"].capability.content == "Theirs."
    paths = (folder / "presets/new.yaml", folder.parent / "acme_plugin.py", folder.parent / "other.py")
    assert [verdict(forge, "write", path=str(path)) for path in paths] == ["deny", "deny", "allow"]
    listed = json.loads(forge_cli("list", "--json").stdout)["presets"]
    assert [row["id"] for row in listed if row["scope"] == "package"] == ["house"]
    assert forge_cli("test", "package:house").stdout == "1 passed, 0 failed\n"
    assert forge_cli("check", "package:house").returncode == 0
    (entry,) = (each for each in catalog(Workspace(find_layout(), {})) if each.name == "house")
    assert (entry.scope, entry.errors) == ("package", 0)
    assert "read-only" in storage.obstacle(find_layout(), entry.path)


def test_an_id_that_two_packages_share_is_refused_when_selected(work, install):
    folder = install("acme", {"presets/house.yaml": NO_PUSH})
    install("other", {"presets/house.yaml": "system: Other."})
    assert Forge.open("reviewer").problem is None
    with pytest.raises(ForgeError, match="also used by"):
        Forge.open("package:house")
    assert verdict(Forge.open(str(folder / "presets/house.yaml")), "bash", command="git push") == "deny"


@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: ["/no/such/folder"], lambda: ["."], lambda: [3], exit])
def test_a_hook_that_fails_stops_everything(work, answer):
    class Plugin:
        @hookimpl
        def forge_folders(self):
            return answer()

    with pytest.raises(ForgeError, match="plugin failed to load"):
        Forge.open("none", plugins=[Plugin()])


def test_strict_fails_on_a_warning(work):
    work.write(POLICY, "tools: {deny: [wirte]}")
    results = [forge_cli("check", "--json", *flags) for flags in ((), ("--strict",))]
    assert [(each.returncode, json.loads(each.stdout)["ok"]) for each in results] == [(0, True), (1, False)]


@pytest.mark.slow
def test_the_pre_commit_hook_sees_a_deleted_parent(work):
    hooks = work.home / "hooks"
    for name in ("forge", "presets", "capabilities", "compat"):
        shutil.copytree(ROOT / name, hooks / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, hooks)
    config = {"repos": [{"repo": str(hooks), "rev": "v1", "hooks": [{"id": "forge-check"}]}]}
    work.write(".pre-commit-config.yaml", json.dumps(config))
    work.write(POLICY, SHARED)
    work.write("shared/base.yaml", NO_PUSH)
    for folder in (hooks, work.project):
        for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Start"], ["tag", "v1"]):
            git(*arguments, cwd=folder)

    def pre_commit():
        env = os.environ | {"PRE_COMMIT_HOME": str(work.home / "pre-commit"), "PIP_NO_COMPILE": "0"}
        return subprocess.run([sys.executable, "-m", "pre_commit", "run"], env=env, capture_output=True, text=True)

    assert "Passed" in pre_commit().stdout
    git("rm", "shared/base.yaml", cwd=work.project)
    refused = pre_commit()
    assert (refused.returncode, "there is no file" in refused.stdout) == (1, True)


def test_a_link_on_the_way_to_a_parent_cannot_be_pointed_elsewhere(work):
    work.write("real/company.yaml", "rules: [{verdict: deny, commands: [dd]}]\n")
    (work.project / "middle").symlink_to("real")
    (work.project / "vendor").symlink_to("middle")
    work.write(".pi/forge/policy.yaml", "extends: ../../vendor/company.yaml\n")
    forge = Forge.open()
    lines = ("ln -sfn other vendor", "rm middle", "touch vendor/notes.txt")
    assert [verdict(forge, "bash", command=line) for line in lines] == ["deny", "deny", "allow"]
