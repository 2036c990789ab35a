"""What a sandbox keeps and what it leaves behind, through kills, full disks and slow starts, in real Pi."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from machine import ON_LANDLOCK
from sandboxed import Box, tree, unseen
from support import CONTROLS, NEWEST, command, eventually, extension, forge_in, notices, outputs, preset, processes_in

from forge.engine.answers import ONCE
from forge.hosts.installer import Pi, install_pi
from forge.sandbox.engines.bubblewrap_program import fetched
from forge.sandbox.workspace.cleanup_process import SHORT_TMP
from forge.testing.reply import Reply, call

OTHER_GITS = """
import dulwich.repo, pygit2
print(pygit2.Repository(".").head.target, dulwich.repo.Repo(".").head().decode())
"""
KEEPER = "seccompy" if ON_LANDLOCK else "init.py"
"""How an argument ends of the process that the sandbox's commands depend on."""
# With Landlock /tmp is the machine's, and only TMPDIR is the session's own.
PRIVATE = "$TMPDIR" if ON_LANDLOCK else "/tmp"


def sessions(box):
    return box.home / ".cache/forge-gate-projects/sessions"


def started_by(client, script):
    """The processes below this Pi that run one of Forge's scripts."""
    children = psutil.Process(client.pid).children(recursive=True)
    alive = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in alive if any(word.endswith(script) for word in each.cmdline())]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(processes):
    """Kill these processes as a power cut would: none gets to react to the end of another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            if not has_ended(process):
                process.send_signal(number)
    eventually(lambda: all(map(has_ended, processes)))


@pytest.mark.slow
def test_the_private_tmp_is_there_again_when_the_session_is_resumed(one_box):
    box = one_box
    box.write("dev.db", "rows")
    box.write(sessions(box) / "other/tmp/notes", "another session's")
    old = box.write(sessions(box) / "old/tmp/notes", "").parents[1]
    os.utime(old, (0, 0))
    with box.open() as client:
        _, listed, read = box.run(
            f"mv dev.db {PRIVATE}/dev.db.bak",
            unseen(f"find {sessions(box)} -mindepth 1; echo end"),
            call("read", path=f"{sessions(box)}/other/tmp/notes"),
        )
        assert (listed.split("\n")[0], "closed in the sandbox" in read) == ("end", True)
        tmp = sessions(box) / client.session_id / "tmp"
        in_use = os.readlink(tmp.parent / SHORT_TMP) if ON_LANDLOCK else str(tmp)
        assert in_use in command(box, client, "/forge status")
        assert json.loads(command(box, client, "/forge status --json"))["tmp"] == in_use
    # With Landlock the files stay in /tmp if that is another file system.
    assert ON_LANDLOCK or tree(tmp.parent) == ["tmp", "tmp/dev.db.bak"]
    assert (old.exists(), (sessions(box) / "other/tmp/notes").exists()) == (False, True)
    with box.start("--preset", "p", "-c") as box.client:
        assert box.run(f"cat {PRIVATE}/dev.db.bak") == ["rows"]


@pytest.mark.slow
def test_the_repository_is_ordinary_while_pi_runs_and_after_any_end(one_box):
    box = one_box
    preset(box, "extends: coding")
    before, head = tree(box.project), box.git("rev-parse", "HEAD").strip()
    serve = "setsid sleep 300 >/dev/null 2>&1 &"
    with box.open() as client:
        box.run(serve)
        assert (box.project / ".git/commondir").exists()
        config = box.write(box.folder / "root/.gitconfig", "[safe]\ndirectory = *\n")
        env = {"HOME": str(config.parent)}
        seen = subprocess.run([sys.executable, "-c", OTHER_GITS], cwd=box.project, env=env, capture_output=True)
        assert seen.stdout.decode().split() == [head, head], seen.stderr

        for script in ("cleanup_process.py", KEEPER):
            kill(started_by(client, script))
            assert box.run(f"echo fine; {serve}") == ["fine\n"]
            assert started_by(client, script)
        pi = psutil.Process(client.pid)
        kill([pi, *pi.children(recursive=True)])
    assert tree(box.project) != before

    with box.start("--preset", "p") as box.client:
        assert tree(box.project) == before
        box.run(serve)
        (cleanup,) = started_by(box.client, "cleanup_process.py")
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            cleanup.send_signal(number)
        os.kill(box.client.pid, signal.SIGKILL)
        eventually(lambda: has_ended(cleanup))
    assert tree(box.project) == before
    assert not sessions(box).exists()


def sleepers(box):
    return [each for each in processes_in(box) if not has_ended(each) and each.name() == "sleep"]


@pytest.mark.slow
def test_a_server_ends_with_whichever_process_is_killed_and_the_next_call_works(one_box):
    box, serve = one_box, "setsid sleep 300 >/dev/null 2>&1 & echo fine"
    with box.open() as client:
        for script in (KEEPER, "pi.server", None):
            assert box.run(serve) == ["fine\n"]
            eventually(lambda: sleepers(box))
            # The supervisor comes before the reapers that it has forked, and the init process after its bubblewrap.
            victim = started_by(client, script)[0 if ON_LANDLOCK else -1] if script else client
            os.kill(victim.pid, signal.SIGKILL)
            eventually(lambda: not sleepers(box))


@pytest.mark.slow
def test_a_timeout_ends_the_calls_group_and_a_grant_ends_all_that_its_call_started(one_box):
    box = one_box
    granted = box.write(box.folder / "other/file", "").parent
    leave = "mkfifo ready; setsid sh -c 'echo left > ready; exec sleep 300' >/dev/null 2>&1 & cat ready"
    with box.open(answers=[ONCE]):
        timed_out, left = box.run(
            call("bash", command="sleep 300 & echo started; sleep 300", timeout=3),
            call("bash_escalated", command=unseen(leave), reason="A test.", write=[str(granted)]),
        )
        assert ("started" in timed_out, "timed out" in timed_out, left) == (True, True, "left\n")
        eventually(lambda: not sleepers(box))


@pytest.mark.slow
def test_a_session_repairs_the_empty_commondir_of_an_earlier_release_at_its_start(one_box):
    one_box.write(".git/commondir", "")
    with pytest.raises(subprocess.CalledProcessError):
        one_box.git("status")
    with one_box.open():
        assert one_box.git("log", "--format=%s") == "Start\n"


def with_own_mounts(box, steps):
    """Have Pi run in a mount namespace of its own, after these shell steps have succeeded there."""
    *launcher, node, program = box.pi.command
    script = f'{steps} && exec "$@"'
    box.pi = Pi(box.pi.version, (*launcher, "unshare", "--mount", "sh", "-c", script, "sh", node, program))


def on_a_small_disk(box, folder):
    """Have Pi find, in the place of `folder`, a copy on a small tmpfs."""
    path = shlex.quote(str(folder))
    with_own_mounts(box, f"(cd {path} && mount -t tmpfs -o size=1m none {path} && cp -a . {path})")


def fill(folder):
    """Fill a tmpfs that `on_a_small_disk` has mounted, and return the file that does it."""
    status = os.statvfs(folder)
    assert status.f_blocks * status.f_frsize == 2**20
    (folder / "filler").write_bytes(bytes(status.f_bavail * status.f_frsize))
    return folder / "filler"


@pytest.mark.slow
@pytest.mark.needs_namespaces("it mounts a small disk")
@pytest.mark.parametrize("full", ["project/.git", "home/.cache"])
def test_a_full_disk_denies_the_call_and_the_next_one_tries_again(engine, far_from_tmp, model, full):
    box = Box(far_from_tmp, install_pi(NEWEST), model, "root")
    (box.folder / full).mkdir(exist_ok=True)
    on_a_small_disk(box, box.folder / full)
    extension(box, CONTROLS)
    with box.open() as client:
        root = Path(f"/proc/{client.pid}/root{box.folder}")
        filler = fill(root / full)
        for _ in range(2):
            (denied,) = box.run("touch ran")
            assert ("No space left on device" in denied, "--security-opt" in denied) == (True, False)
            assert not (box.project / "ran").exists()
            commondir = root / "project/.git/commondir"
            assert not commondir.exists() or commondir.read_text() == "./"
            command(box, client, "/do-reload")
        filler.unlink()
        box.run(unseen("touch ran ~/outside"))
    assert ((box.project / "ran").exists(), (box.home / "outside").exists()) == (True, False)


@pytest.mark.slow
@pytest.mark.needs_namespaces("it mounts a small disk")
def test_the_sandbox_starts_although_the_real_tmp_is_full(engine, far_from_tmp, model):
    box = Box(far_from_tmp, install_pi(NEWEST), model, "root")
    with_own_mounts(box, "mount -t tmpfs -o size=1m none /tmp && head -c 1048576 /dev/zero > /tmp/filler")
    # Pi itself would exit, as it could not cache the compiled loader in /tmp.
    box.env["JITI_FS_CACHE"] = "false"
    # With Landlock the session's temporary folder is on that full disk too.
    file = "a" if ON_LANDLOCK else "/tmp/a"
    with box.open():
        assert box.run(f"echo kept > {file}; cat {file}", unseen("touch ~/outside"))[0] == "kept\n"
    assert ((box.home / "outside").exists(), box.questions) == (False, [])


def faulty_bubblewrap(box):
    """Put a bubblewrap on PATH that first runs the returned file."""
    fault = box.write(box.home / "bin/fault", "")
    real = shutil.which("bwrap") or fetched()
    box.program(box.home / "bin/bwrap", f'. {fault}\nexec {real} "$@"')
    box.env["FORGE_SANDBOX_ENGINE"] = "bubblewrap"
    return fault


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "the fault is put into its program")
def test_a_slow_start_never_lets_a_command_run_unconfined(one_box):
    box, fault = one_box, faulty_bubblewrap(one_box)
    box.write("Makefile", "test:\n\ttouch ran ~/outside\n")
    fault.write_text('test "$1" = --version || exec sleep 60')
    with box.open() as client:
        denied, wrote = box.run("make test", call("write", path=f"/tmp/{box.folder.name}", content="kept"))
        assert ("did not answer in time" in denied, "--security-opt" in denied + notices(box.events)) == (True, False)
        assert ((box.project / "ran").exists(), os.path.exists(f"/tmp/{box.folder.name}")) == (False, False), wrote
        fault.write_text("")
        assert box.run("make test", f"cat /tmp/{box.folder.name}")[1] == "kept"
        assert json.loads(command(box, client, "/forge status --json"))["sandbox"] == "live"
    assert ((box.project / "ran").exists(), (box.home / "outside").exists(), box.questions) == (True, False, [])


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "the fault is put into its program")
def test_once_a_sandbox_has_been_live_no_failure_turns_it_off(one_box):
    box, fault = one_box, faulty_bubblewrap(one_box)
    extension(box, CONTROLS)
    with box.open() as client:
        assert box.run("echo one") == ["one\n"]
        fault.write_text("echo 'bwrap: No permissions' >&2; exit 1")
        for replace in (lambda: command(box, client, "/do-reload"), lambda: kill(started_by(client, "pi.server"))):
            replace()
            assert "No permissions" in box.run("touch ran")[0]
        assert not (box.project / "ran").exists()
        fault.write_text("")
        assert box.run("echo two") == ["two\n"]
        shutil.rmtree(box.home / ".cache")
        assert box.run("echo three > /tmp/a; cat /tmp/a") == ["three\n"]


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "only there is /tmp private")
def test_a_long_home_folder_in_tmp_shows_only_the_sessions_own_files(pi, engine):
    cache = pi.home / ("long" * 30)
    pi.env["XDG_CACHE_HOME"] = str(cache)
    pi.write(cache / "forge-gate-projects/sessions/other/tmp/notes", "another session's")
    # Without a working nsenter each call is confined alone, which takes a unix socket in the session's folder.
    for nsenter in ("", "exit 1"):
        if nsenter:
            pi.write(pi.home / "tools/nsenter", f"#!/bin/sh\n{nsenter}").chmod(0o755)
            pi.env["PATH"] = f"{pi.home}/tools:{pi.env['PATH']}"
        line = unseen(f"echo own > /tmp/a; cat /tmp/a; find {cache}/forge-gate-projects/sessions -mindepth 1")
        with pi.start("--preset", "coding") as client:
            assert outputs(pi.turn(client, call("bash", command=line))) == ["own\n"]
            folder = cache / "forge-gate-projects/sessions" / client.session_id
            assert bool(list(folder.glob("launch-*/ports"))) == bool(nsenter)
        assert tree(folder) == ["tmp", "tmp/a"]


@pytest.mark.slow
def test_the_commands_that_try_a_sandbox_keep_no_folder(pi, engine):
    assert forge_in(pi, "sandbox", "coding", "--", f"echo x > {PRIVATE}/a; cat {PRIVATE}/a").stdout == "x\n"
    assert "The sandbox works" in forge_in(pi, "doctor").stdout
    assert not sessions(pi).exists()


def test_a_sandbox_that_got_ready_for_no_call_leaves_nothing(one_box):
    def answer_once_it_has_started(request):
        eventually(lambda: list(one_box.home.glob(".cache/**/sessions/*/tmp")))
        return Reply("Done.")

    one_box.write(".env", "API_KEY=a-dummy-secret\n")
    before = sorted(one_box.project.rglob("*"))
    one_box.model.fallback = answer_once_it_has_started
    assert one_box.print_mode("--preset", "coding", "Hello.").stdout == "Done.\n"
    eventually(lambda: not processes_in(one_box))
    assert sorted(one_box.project.rglob("*")) == before
