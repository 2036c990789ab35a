"""The kept sandbox, with no Pi and no rules in front of it."""

import os
import shlex
import signal
from pathlib import Path

import psutil
import pytest
from sandboxed import SECRET

from forge.policy.file_access import Level
from forge.sandbox.engines.base import CommandLine, Job, Overlay
from forge.sandbox.engines.kept import keeper, launcher
from forge.sandbox.engines.self_test import self_test
from forge.sandbox.plan.mounts import Confinement, Mount

pytestmark = pytest.mark.only_on("bubblewrap", "only bubblewrap keeps a sandbox from call to call")


@pytest.fixture
def shared(start):
    return start("shared")


def plan(project, *hidden):
    usual = [Mount("/", Level.READ_ONLY, "folder", "/"), Mount(str(project), Level.WRITABLE, "folder", str(project))]
    return Confinement(()).with_mounts(
        [*usual, *(Mount(str(each), Level.HIDDEN, "file", str(each)) for each in hidden)]
    )


@pytest.fixture
def cache(shared):
    """A package cache of the person's, with an overlay."""
    overlay = Overlay(*(str(shared.session.parent / name) for name in ("points/1", "cache", "upper", "work")))
    for folder in overlay:
        os.makedirs(folder)
    (shared.session / "lock").touch()
    return overlay


def run_with_cache(shared, cache, line):
    """As before any call, the overlay is first brought up to date. The cache's `tool/token` is hidden."""
    assert shared.engine.mount_overlays([cache], str(shared.session / "lock")) == {}
    cover = Mount(cache.lower, Level.WRITABLE, "folder", cache.point)
    confinement = plan(shared.project, f"{cache.lower}/tool/token").with_mounts([cover])
    return run_kept(shared.engine, confinement, Job(line, cache.lower, {"PATH": os.defpath}))


def run_kept(engine, confinement, job):
    """Returns the sandbox, the command's output, and the last line that the launcher has reported."""
    kept = engine.keeper.sandbox_for(confinement, job)
    pipes = kept.open_pipes()
    kept.start(job)
    Path(pipes.go).write_text("\n")
    output, report = Path(pipes.output).read_text(), Path(pipes.report).read_text()
    engine.keeper.take_back(kept, lambda: not engine.has_processes())
    return kept, output, report.splitlines()[-1]


def test_the_self_test_passes_through_the_launcher(shared):
    class ThroughTheLauncher:
        enforces = shared.engine.enforces

        def launch(self, confinement, job, file):
            run_kept(shared.engine, confinement, job)
            return CommandLine(":", {})

    assert self_test(ThroughTheLauncher(), str(shared.session), str(shared.session)) is None


def test_a_sandbox_is_kept_only_for_the_same_mounts_of_the_same_files(shared):
    vault, job = shared.project / "deep/vault", Job("cat deep/vault", str(shared.project), {"PATH": os.defpath})
    vault.parent.mkdir()
    first, second = (run_kept(shared.engine, plan(shared.project, vault), job)[0] for _ in range(2))
    assert first is second
    vault.write_text(SECRET)
    assert "Permission denied" in run_kept(shared.engine, plan(shared.project, vault), job)[1]
    assert run_kept(shared.engine, plan(shared.project), job)[1] == SECRET


@pytest.mark.parametrize("moved", ["deep/vault", "deep"])
def test_a_sandbox_that_has_missed_a_file_as_it_was_set_up_is_not_kept(shared, moved):
    vault, job = shared.write("deep/vault", SECRET), Job("cat deep/vault", str(shared.project), {"PATH": os.defpath})
    launch, away = shared.engine.keeper._launch, shared.project / "away"

    def launch_without_it(*arguments):
        (shared.project / moved).rename(away)
        line = launch(*arguments)
        away.rename(shared.project / moved)
        return line

    shared.engine.keeper._launch = launch_without_it
    run_kept(shared.engine, plan(shared.project, vault), job)
    shared.engine.keeper._launch = launch
    assert "Permission denied" in run_kept(shared.engine, plan(shared.project, vault), job)[1]


@pytest.mark.parametrize("left_out", ["_drop_privileges()", "_prctl(_PR_SET_NO_NEW_PRIVS, 1)"])
def test_a_launcher_that_is_less_confined_than_bubblewraps_command_is_not_used(shared, monkeypatch, left_out):
    source = Path(launcher.__file__).read_text()
    assert f"    {left_out}\n" in source
    faulty = shared.write("../faulty.py", source.replace(f"    {left_out}\n", ""))
    monkeypatch.setattr(keeper, "LAUNCHER_LINE", keeper.LAUNCHER_LINE.replace(launcher.__file__, str(faulty)))
    assert shared.engine.keeper.sandbox_for(plan(shared.project), Job("true", "/", {})) is None
    assert not shared.engine.has_processes()
    assert shared.run("echo as usual") == "as usual\n"


@pytest.mark.parametrize(
    "job",
    [Job("echo \0", "/", {}), Job("echo \ud800", "/", {}), Job(":", "/no/such/folder", {}), Job(":", "/", {}, "sh")],
    ids=["null", "surrogate", "missing folder", "shell on PATH"],
)
def test_an_odd_job_is_left_to_the_host(shared, job):
    assert shared.engine.keeper.sandbox_for(plan(shared.project), job) is None


def test_a_command_that_cannot_start_fails_with_the_reason_and_the_next_runs(shared):
    confinement = plan(shared.project)
    first, output, report = run_kept(shared.engine, confinement, Job(f": {'x' * 300_000}", "/", {}))
    assert ("Argument list too long" in output, report) == (True, "ended 126")
    second, output, report = run_kept(shared.engine, confinement, Job(f"echo {shlex.quote('café')}; kill $$", "/", {}))
    assert (second is first, output, report) == (True, "café\n", "ended 143")


def test_a_folder_that_the_person_replaces_in_a_cache_shows_though_it_holds_a_mount(shared, cache):
    tool, old = Path(cache.lower, "tool"), Path(cache.lower, "old")
    shared.write(tool / "token", SECRET)
    first, second = (run_with_cache(shared, cache, "touch tool/own")[0] for _ in range(2))
    assert first is second
    tool.rename(old)
    shared.write(tool / "new")
    (old / "token").rename(tool / "token")
    assert run_with_cache(shared, cache, "ls tool; cat tool/token 2>/dev/null")[1] == "new\nown\ntoken\n"


def test_a_hidden_path_that_a_command_makes_in_a_cache_is_hidden_from_the_next(shared, cache):
    os.mkdir(f"{cache.lower}/tool")
    assert run_with_cache(shared, cache, "echo made > tool/token")[2] == "ended 0"
    assert "Permission denied" in run_with_cache(shared, cache, "cat tool/token")[1]


def test_nothing_stays_in_the_folder_that_marks_the_sandbox(shared):
    write, look = (Job(f"cd /dev/.forge-view-* && {line}", "/", {"PATH": os.defpath}) for line in ("touch left", "ls"))
    results = [run_kept(shared.engine, plan(shared.project), job)[1:] for job in (write, look)]
    assert results == [("", "ended 0")] * 2


def test_a_command_does_not_start_before_the_host_says_so(shared):
    job = Job(": > started", str(shared.project), {})
    kept = shared.engine.keeper.sandbox_for(plan(shared.project), job)
    with open(kept.open_pipes().report) as report:
        kept.start(job)
        kept.release()
        assert (report.read(), (shared.project / "started").exists()) == ("", False)


def test_a_launcher_that_has_stalled_cannot_start_its_command_once_the_processes_are_counted(shared):
    job = Job(": > started", str(shared.project), {})
    kept = shared.engine.keeper.sandbox_for(plan(shared.project), job)
    pipes = kept.open_pipes()
    kept._process.send_signal(signal.SIGSTOP)
    kept.start(job)
    Path(pipes.go).write_text("\n")

    with open(pipes.report) as report:

        def is_idle():
            kept._process.send_signal(signal.SIGCONT)
            return report.read() == ""

        assert shared.engine.keeper.take_back(kept, is_idle)
    assert not (shared.project / "started").exists()


def test_a_sandbox_whose_init_process_has_died_is_not_handed_out(shared):
    job = Job("true", "/", {})
    run_kept(shared.engine, plan(shared.project), job)
    (init,) = psutil.Process(shared.engine._init_process.pid).children()
    init.kill()
    shared.engine._init_process.wait()
    assert not shared.engine.has_processes()
    # This error has the runner start the engine afresh.
    with pytest.raises(BrokenPipeError):
        shared.engine.keeper.sandbox_for(plan(shared.project), job)
