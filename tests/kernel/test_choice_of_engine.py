"""Which engine Forge takes on a machine that withholds something, and what it does when it has none."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from restricted import restricted
from sandboxed import SECRET
from support import Workspace, eventually

from forge.analysis.sandbox_report import tried_sandbox
from forge.base.bundled import supervisor_libraries
from forge.sandbox.engines import landlock
from forge.sandbox.engines.self_test import self_test

DECIDES = """
import json
from forge import Forge, ToolCall
from forge.analysis.sandbox_report import tried_sandbox
from forge.policy.judge.rules import decide
rulebook = Forge.open("p").rulebook
with tried_sandbox(rulebook) as sandbox:
    decision = decide(rulebook, ToolCall("bash", {"command": "ls"}), sandbox.status)
    print(json.dumps([decision.verdict, decision.reason, sandbox.status.is_passing]))
"""
KILLED_IN_THE_TRIAL = """
import os, signal
from forge import Forge
from forge.sandbox.engines import self_test
from forge.sandbox.runner import SandboxRunner
def die(launch):
    print(*os.listdir(".git"), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
self_test.run_quietly = die
SandboxRunner(Forge.open("coding").rulebook).start()
"""


@pytest.fixture
def work(engine, far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.delenv("FORGE_SANDBOX_ENGINE", raising=False)
    monkeypatch.chdir(work.project)
    work.write(".env", SECRET)
    return work


@pytest.fixture
def cache_on_another_disk(work, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert os.stat(folder).st_dev != work.project.stat().st_dev
        monkeypatch.setenv("XDG_CACHE_HOME", folder)
        yield


def run_python(*arguments, under=()):
    return subprocess.run([*under, sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_with_no_namespaces_it_takes_landlock_and_downloads_nothing(work, monkeypatch):
    monkeypatch.setenv("FORGE_CACHE", str(cache := work.home / "programs"))
    done = run_python("-m", "forge", "sandbox", "coding", under=restricted("docker"))
    assert (done.returncode, "It works, with Landlock" in done.stdout, done.stderr) == (0, True, ""), done.stdout
    assert not cache.exists()
    assert "loopback with no question" in done.stdout.partition("With this engine:")[2]


def test_a_forced_engine_that_cannot_start_is_named_and_nothing_is_said_to_hold(work, monkeypatch):
    monkeypatch.setenv("FORGE_SANDBOX_ENGINE", "bubblewrap")
    done = run_python("-m", "forge", "sandbox", "coding", under=restricted("docker"))
    before_the_lists = done.stdout.partition("Writable:")[0]
    assert done.returncode == 1
    assert "FORGE_SANDBOX_ENGINE allows only bubblewrap. Unset it" in before_the_lists
    assert "None of what follows is enforced." in before_the_lists


@pytest.mark.slow
def test_a_download_that_fails_leaves_a_command_confined(work, monkeypatch):
    work.write(work.home / "bin/bwrap", "#!/bin/sh\necho bubblewrap 0.6.1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{work.home / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("FORGE_CACHE", str(work.home / "programs"))
    monkeypatch.setenv("PYTHONPATH", str(work.write(work.home / "lib/rattler.py", "").parent))
    done = run_python("-m", "forge", "sandbox", "coding", "--", "cat .env; touch ~/made; echo ran")
    assert (done.returncode, SECRET in done.stdout, done.stdout.endswith("ran\n")) == (0, False, True), done.stderr
    assert not (work.home / "made").exists()


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("another-listener", "another seccomp supervisor already watches this process"),
        ("strict-yama", "a supervisor may not read the memory of its commands"),
        ("no-landlock", "this kernel has no Landlock"),
    ],
)
def test_where_no_supervisor_can_run_a_required_sandbox_denies_and_gives_both_causes(work, way, cause):
    work.preset("extends: coding\nsandbox: {mode: required}")
    done = run_python("-c", DECIDES, under=restricted("docker", way))
    assert done.returncode == 0, done.stderr
    verdict, reason, is_passing = json.loads(done.stdout)
    assert (verdict, is_passing) == ("deny", False)
    assert "namespace" in reason.partition(f"; Landlock failed too: {cause}")[0] != reason


def test_a_passing_fault_of_bubblewrap_does_not_bring_in_landlock(work, monkeypatch):
    body = "[ $1 = --version ] || { echo 'bwrap: fork: Cannot allocate memory' >&2; exit 1; }"
    work.write(work.home / "bin/bwrap", f"#!/bin/sh\n{body}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{work.home / 'bin'}:{os.environ['PATH']}")
    with tried_sandbox(work.open("extends: coding").rulebook) as sandbox:
        assert (sandbox.engine, sandbox.status.is_passing) == (None, True)
        assert sandbox.status.problem == "bwrap: fork: Cannot allocate memory"


@pytest.mark.usefixtures("cache_on_another_disk")
def test_the_trial_in_a_project_on_another_disk_leaves_nothing_even_after_a_kill(work):
    before = os.listdir(".git")
    with tried_sandbox(work.open("extends: coding").rulebook) as sandbox:
        assert (sandbox.status.problem, os.listdir(".git")) == (None, before)
    done = run_python("-c", KILLED_IN_THE_TRIAL)
    assert (done.returncode, ".forge-self-test-" in done.stdout) == (-signal.SIGKILL, True), done.stderr
    eventually(lambda: os.listdir(".git") == before)


@pytest.fixture
def start_landlock(far_from_tmp):
    engine = landlock.Landlock(str(far_from_tmp), str(far_from_tmp / "made-names"))
    with open(os.devnull) as lifeline:
        yield lambda: engine.start(lifeline.fileno()) or engine
    engine.stop()


def test_landlock_fails_its_trial_where_another_spelling_names_the_hidden_file(
    start_landlock, far_from_tmp, monkeypatch
):
    engine, folder = start_landlock(), str(far_from_tmp)
    assert self_test(engine, folder, folder) is None
    usual = engine.launch

    def launch(confinement, job, file):
        # To a rule by name, a second name for the file is just what a disk that ignores case makes.
        os.link(Path(job.cwd, "secret"), Path(job.cwd, "SECRET"))
        return usual(confinement, job, file)

    monkeypatch.setattr(engine, "launch", launch)
    assert "by another spelling" in self_test(engine, folder, folder)


def test_the_supervisor_imports_nothing_that_lies_beside_its_packages(start_landlock, far_from_tmp, monkeypatch):
    libraries = supervisor_libraries()
    (copy := far_from_tmp / "vendor/landlockpy").parent.mkdir()
    shutil.copytree(libraries["landlockpy"], copy)
    (copy.parent / "seccompy.py").write_text("raise SystemExit('the planted module ran')")
    monkeypatch.setitem(libraries, "landlockpy", copy)
    assert self_test(start_landlock(), str(far_from_tmp), str(far_from_tmp)) is None
