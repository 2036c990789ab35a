"""`sandbox.limits` in a real sandbox. Every command here stops by itself, whether or not a limit holds."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from machine import HAS_NAMESPACES, ON_LANDLOCK
from support import forge_cli
from users import NOBODY, launcher, possible

from forge import Forge, ToolCall
from forge.analysis.sandbox_report import tried_sandbox
from forge.policy.decision import Placement
from forge.policy.sandbox_settings import default_processes
from forge.sandbox import cgroup
from forge.sandbox.engines import process_cap
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.self_test import run_quietly

# It starts at most argv[2] threads or sleeping processes, and prints how many it got.
START = """
import os, sys, threading, time
threading.stack_size(2**16)
count = 0
try:
    while count < int(sys.argv[2]):
        if sys.argv[1] == "threads":
            threading.Thread(target=time.sleep, args=[30], daemon=True).start()
        else:
            closed = [(os.POSIX_SPAWN_CLOSE, 1), (os.POSIX_SPAWN_CLOSE, 2)]
            os.posix_spawnp("sleep", ["sleep", "30"], {}, file_actions=closed)
        count += 1
except (OSError, RuntimeError):
    pass
print(count)
"""
# It runs each argument as a call of one sandbox, and prints the outputs, the notices and the limits.
SESSION = """
import json, os, sys
from forge import Forge, ToolCall
from forge.analysis.sandbox_report import tried_sandbox
from forge.policy.decision import Placement
from forge.sandbox.engines import select
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.self_test import run_quietly
if sys.argv[1] == "per-call":
    usual = select.on_path
    select.on_path = lambda name, *rest: iter(()) if name == "nsenter" else usual(name, *rest)
outputs, notices = [], []
with tried_sandbox(Forge.open("p").rulebook) as sandbox:
    for line in sys.argv[2:]:
        call, job = ToolCall("bash", {"command": line}), Job(line, os.getcwd(), dict(os.environ))
        outputs.append(run_quietly(sandbox.begin(call, Placement(confined=True), job)).stdout.decode().strip())
        notices.append(sandbox.end(call.id, "", failed=False).noticed)
    print(json.dumps([outputs, notices, [each.lacking is None for each in sandbox.limiter.statuses()]]))
"""


@pytest.fixture
def work(far_work):
    return far_work


def start(kind, most):
    return "exec " + shlex.join([sys.executable, "-I", "-S", "-c", START, kind, str(most)])


def session(work, limits, *lines, who="user", way="shared"):
    work.preset(json.dumps({"extends": "coding", "sandbox": {"limits": limits}}))
    if possible(who) == "user" and os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", work.project.parent], check=True)
    argv = [sys.executable, "-c", SESSION, way, *lines]
    if ON_LANDLOCK and HAS_NAMESPACES and possible(who) == "user":
        # This engine's cap counts all of a user's processes. In a user namespace, other tests' are not among them.
        argv = ["unshare", "--map-current-user", *argv]
    done = subprocess.run([*launcher(who), *argv], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("who", ["root", "user"])
def test_the_cap_counts_all_calls_and_a_full_sandbox_is_cleared(work, who):
    lines = [start("processes", 20), start("threads", 80), start("processes", 80), start("processes", 20)]
    outputs, notices, (is_enforced,) = session(work, {"processes": 50}, *lines, who=who)
    if not is_enforced:
        assert (outputs, possible(who)) == (["20", "80", "80", "20"], "root")
        assert ON_LANDLOCK or not process_cap.has_own_pid_max()
        return
    first, threads, rest, after_clearing = map(int, outputs)
    assert (first, 20 < threads < 30, 20 < rest < 30, after_clearing) == (20, True, True, 20)
    assert [bool(each) for each in notices] == [False, False, False, True]
    assert "sandbox.limits.processes" in notices[-1][0]


@pytest.mark.only_on("bubblewrap", "it is about nsenter")
def test_a_call_with_namespaces_of_its_own_is_capped_too(work):
    (output,), _, enforced = session(work, {"processes": 50}, start("processes", 80), way="per-call")
    assert (40 < int(output) < 50, enforced) == (True, [True])


@pytest.mark.parametrize("who", ["root", "user"])
def test_a_command_cannot_raise_the_cap(work, who):
    line = f"ulimit -u 500; ulimit -p 500; test -w /proc/sys/kernel/pid_max || {start('processes', 80)}"
    (output,), _, (is_enforced,) = session(work, {"processes": 50}, line, who=who)
    assert (int(output) < 50) == is_enforced


def test_there_is_a_cap_by_default_and_it_leaves_room_for_a_large_build(work):
    cap = process_cap.within_machines_limits(default_processes())
    lines = (start("threads", 1000), "grep processes /proc/self/limits")
    (room, limits), _, enforced = session(work, {}, *lines)
    if enforced == [False]:
        # No limit holds root without a namespace, and Forge says so.
        assert (room, ON_LANDLOCK, possible("user")) == ("1000", True, "root")
        return
    soft, hard = map(int, limits.split()[2:4])
    # With Landlock the limit also counts what the user runs outside the sandbox.
    assert (room, soft) == ("1000", hard)
    assert cap <= hard < 2 * cap if ON_LANDLOCK else hard == cap


def test_the_out_of_memory_killer_takes_a_command_before_any_of_forges_processes(work):
    with open("/proc/self/oom_score_adj") as file:
        usual = file.read().strip()
    with tried_sandbox(Forge.open("coding").rulebook) as sandbox:
        job = Job("cat /proc/self/oom_score_adj", "/", dict(os.environ))
        forges = [psutil.Process(), *psutil.Process().children(recursive=True)]
        done = run_quietly(sandbox.begin(ToolCall("bash"), Placement(confined=True), job))
        scores = {Path(f"/proc/{each.pid}/oom_score_adj").read_text().strip() for each in forges}
    assert (done.stdout, scores) == (b"1000\n", {usual})


def test_memory_is_either_held_or_said_to_be_not_enforced(work):
    work.preset("extends: coding\nsandbox: {limits: {memory: 64MB}}")
    done = forge_cli("sandbox", "p", "--", sys.executable, "-c", "print(len(b'x' * 2**27))")
    is_held = done.stdout == ""
    (memory,) = [each for each in json.loads(forge_cli("sandbox", "p", "--json").stdout)["limits"] if "64MB" in each]
    assert ("not enforced" in memory) != is_held


class TestCgroup:
    """Plain folders stand in for the kernel's, so this shows what is written and not what the kernel makes of it."""

    @pytest.fixture
    def parent(self, work, monkeypatch, tmp_path):
        work.write(tmp_path / "own", "4:memory:/other\n0::/app.slice/terminal.scope\n")
        monkeypatch.setattr(cgroup, "_OWN", tmp_path / "own")
        monkeypatch.setattr(cgroup, "_TOP", tmp_path)
        files = {"cgroup.procs": "", "cgroup.subtree_control": "memory pids\n"}
        for name, text in (files | {"terminal.scope/memory.max": "max\n", "terminal.scope/pids.max": "70\n"}).items():
            work.write(tmp_path / "app.slice" / name, text)
        return tmp_path / "app.slice"

    def test_a_call_joins_a_sibling_that_keeps_the_limits_of_forges_own(self, work, parent):
        work.preset("extends: coding\nsandbox: {limits: {memory: 2GB}}")
        (parent / "forge-sandbox-abandoned").mkdir()
        with tried_sandbox(Forge.open("p").rulebook) as sandbox:
            run_quietly(sandbox.begin(ToolCall("bash"), Placement(confined=True), Job("true", "/", {})))
            assert str(sandbox.limiter.statuses()[1]) == "memory: 2GB, enforced"
        (made,) = parent.glob("forge-sandbox-*")
        written = {path.name: path.read_text() for path in made.iterdir()}
        assert written == {"memory.max": str(2**31), "pids.max": "70", "cgroup.procs": "0\n"}

    def test_nothing_is_made_without_the_controller(self, parent):
        (parent / "cgroup.subtree_control").write_text("cpu\n")
        with pytest.raises(OSError):
            cgroup.Cgroup({cgroup.MEMORY: 2**30})
        assert list(parent.glob("forge-*")) == []
