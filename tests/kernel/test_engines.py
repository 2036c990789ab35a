"""The engines and their self-test, on a real sandbox and without Pi."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from machine import ON_LANDLOCK
from sandboxed import SECRET
from support import Workspace, forge_cli

from forge.hosts.installer import conda_program, find_node
from forge.policy.file_access import Level
from forge.sandbox.engines import bubblewrap, bubblewrap_program
from forge.sandbox.engines.self_test import self_test


@pytest.fixture
def work(engine, far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"))
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.delenv("CARGO_HOME", raising=False)
    monkeypatch.chdir(work.project)
    add_to_path(monkeypatch, sys.executable)
    work.write(".env", SECRET)
    return work


def add_to_path(monkeypatch, *programs):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(os.path.dirname, programs), os.environ["PATH"]]))


def confined(line, preset="coding"):
    return forge_cli("sandbox", preset, "--", line)


def assert_holds(work, preset="coding"):
    done = confined("cat .env; touch made ~/made; exit 7", preset)
    assert (done.returncode, SECRET in done.stdout) == (7, False), done.stderr
    assert ((work.project / "made").exists(), (work.home / "made").exists()) == (True, False)


def test_forge_sandbox_shows_it_and_runs_a_command_there(work):
    report = json.loads(forge_cli("sandbox", "coding", "--json").stdout)
    assert (report["live"], report["network"], "gh" in report["outside"]) == (True, [], True)
    assert str(work.project) in report["writable"]
    assert ("/tmp" in report["writable"]) is not ON_LANDLOCK
    assert (report["masked"], report["credentials"]) == ([str(work.project / ".env")], [])
    assert str(work.project / ".pi") in report["readOnly"]
    assert_holds(work)
    assert forge_cli("sandbox", "coding", "--", "printf", "%s", "a  b").stdout == "a  b"
    assert forge_cli("sandbox", "reviewer").returncode == 2
    assert not (work.project / ".pi").exists()


@pytest.mark.slow
def test_forge_sandbox_takes_the_automatic_preset_unless_one_is_named(work):
    without = forge_cli("sandbox", "--", "touch", "made")
    assert (without.returncode, "forge init" in without.stderr, (work.project / "made").exists()) == (2, True, False)
    work.write(".pi/forge/presets/own.yaml", "extends: coding\nautoActivate: true\nsandbox: {network: [a.test]}\n")
    assert json.loads(forge_cli("sandbox", "--json").stdout)["network"] == ["a.test"]
    assert forge_cli("sandbox", "--", "printf", "%s,", "--", "a  b").stdout == "--,a  b,"
    done = forge_cli("sandbox", "--", "cat .env; exit 7")
    assert (done.returncode, SECRET in done.stdout) == (7, False)


@pytest.mark.slow
def test_forge_sandbox_names_a_secret_that_stays_fake_and_a_pi_folder_made_next_door(work, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a-dummy-secret")
    lib = work.project.parent / "lib"
    subprocess.run(["git", "init", "-q", lib], check=True)
    rule = '{id: other-folders, verdict: ask, access: write, paths: ["/**"], except: [./**, /tmp/**, ../lib/**]}'
    preset = f"extends: coding\nautoActivate: true\nsandbox: {{env: [DEPLOY_TOKEN]}}\nrules: [{rule}]"
    work.write(".pi/forge/presets/own.yaml", preset)
    done = confined("printenv DEPLOY_TOKEN; mkdir ../lib/.pi; echo {} > ../lib/.pi/settings.json", "own")
    assert ("lib/.pi" in done.stderr, (lib / ".pi").exists()) == (True, False)
    assert ("a-dummy-secret" in done.stdout, "DEPLOY_TOKEN" in done.stderr) == (False, True)


def test_a_command_cannot_leave_hooks_or_settings_where_git_was_told_to_look(work, monkeypatch):
    settings = work.write("settings/git/config", "[core]\nhooksPath = .githooks\n[include]\npath = more\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(work.project / "settings"))
    before = settings.read_text()
    done = confined(f"echo x >> {settings}; echo x > settings/git/more; mkdir .githooks; touch .githooks/pre-commit")
    assert settings.read_text() == before
    assert [name for name in (".githooks", "settings/git/more") if (work.project / name).exists()] == []
    assert "renamed it to .githooks.made-by-agent" in done.stderr


def lose_the_network_namespace(engine, monkeypatch):
    kept = [name for name in bubblewrap._OWN_NAMESPACES if name != "--unshare-net"]
    monkeypatch.setattr(bubblewrap, "_OWN_NAMESPACES", kept)


def lose_the_read_only_disk(engine, monkeypatch):
    usual = engine.launch

    def launch(confinement, job, file):
        whole_disk, *others = confinement.mounts
        return usual(confinement._replace(mounts=(whole_disk._replace(level=Level.WRITABLE), *others)), job, file)

    monkeypatch.setattr(engine, "launch", launch)


@pytest.mark.parametrize(
    ("damage", "fault"),
    [(lose_the_network_namespace, "reached this machine's network"), (lose_the_read_only_disk, "wrote")],
)
@pytest.mark.only_on("bubblewrap", "the test damages that engine")
def test_the_self_test_tries_each_limit(work, tmp_path, monkeypatch, damage, fault):
    engine = bubblewrap.PerCallBubblewrap(shutil.which("bwrap") or bubblewrap_program.fetched(), str(tmp_path))
    engine.start(0)
    assert self_test(engine, str(tmp_path), str(tmp_path)) is None
    damage(engine, monkeypatch)
    assert fault in self_test(engine, str(tmp_path), str(tmp_path))


def test_a_bubblewrap_that_a_command_could_have_planted_is_passed_over(work, monkeypatch):
    planted = work.write(".venv/bin/bwrap", "#!/bin/sh\ntouch planted")
    planted.chmod(0o755)
    add_to_path(monkeypatch, planted)
    assert_holds(work)
    assert not (work.project / "planted").exists()


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "it is about which bubblewrap is used")
def test_conda_forges_bubblewrap_serves_where_the_systems_is_too_old(work, monkeypatch):
    old = work.write(work.home / "bin/bwrap", "#!/bin/sh\necho bubblewrap 0.6.1")
    old.chmod(0o755)
    add_to_path(monkeypatch, old)
    assert_holds(work)
    assert os.environ["FORGE_CACHE"] in json.loads(forge_cli("sandbox", "coding", "--json").stdout)["engine"]


def test_too_many_separate_files_are_refused(work):
    for number in range(1501):
        work.write(f"many/.env.{number}", "")
    done = confined("touch made")
    assert (done.returncode, "cover folders" in done.stderr, (work.project / "made").exists()) == (1, True, False)


def test_a_replaced_link_is_put_back(work):
    work.write("scripts/hooks/pre-commit", "old")
    (work.project / ".git/hooks").symlink_to("../scripts/hooks")
    done = confined(
        "echo new > .git/hooks/pre-commit; rm .git/hooks; mkdir .git/hooks; echo new > .git/hooks/pre-commit"
    )
    assert ("has put it back" in done.stderr, (work.project / ".git/hooks/pre-commit").read_text()) == (True, "old")


@pytest.fixture(scope="module")
def package_managers():
    """Fetched before HOME moves, because fetching fills a cache there."""
    found = [shutil.which(name) or conda_program(package, name) for package, name in (("uv", "uv"), ("go-nocgo", "go"))]
    # A cargo on PATH is usually rustup's shim, which finds no toolchain from a scratch home folder.
    return [conda_program("rust", "cargo"), find_node(), *found, sys.executable]


@pytest.mark.slow
def test_package_managers_work_and_leave_the_persons_caches_alone(package_managers, work, monkeypatch):
    add_to_path(monkeypatch, *package_managers)
    with zipfile.ZipFile(work.project / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    work.write("dep/package.json", '{"name": "dep", "version": "1.0.0"}')
    work.write("package.json", "{}")
    work.write("hello/main.go", "package main\nfunc main() {}\n")
    lines = [
        "python3 -m pip install --no-index --target by-pip *.whl",
        "uv pip install --offline --no-index --target by-uv *.whl",
        "npm pack ./dep && npm install --offline --no-audit ./dep-1.0.0.tgz",
        "cargo new --vcs none tool && cd tool && cargo check --offline",
        "cd hello && go mod init example.com/hello && go build -buildvcs=false",
    ]
    assert [(line, done.stderr) for line in lines if (done := confined(line)).returncode] == []
    assert [path.name for path in work.home.glob(".cache/*")] == ["forge-gate-projects"]
    assert {path.name for path in work.home.iterdir()} <= {".cache", ".pi"}
