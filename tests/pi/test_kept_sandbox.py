"""The calls of one run use one sandbox, and get from it just what a new one would give them."""

import os
import signal
import threading

import psutil
import pytest
from sandboxed import SECRET, unseen
from support import eventually

from forge.engine.answers import ONCE
from forge.testing.reply import Reply, call

pytestmark = pytest.mark.only_on("bubblewrap", "only bubblewrap keeps a sandbox from call to call")

# The launcher lies outside the sandbox's processes, so its commands have no parent that they can see.
WHERE = 'echo "$PPID $(stat -c %z /dev/shm)"'
LEAVE_RUNNING = "setsid sleep 300 >/dev/null 2>&1 &"
VAULT = "extends: coding\nrules: [{verdict: deny, paths: [./keys/vault.txt]}]"


def launchers(client):
    return [each for each in psutil.Process(client.pid).children(recursive=True) if is_a_launcher(each)]


def is_a_launcher(process):
    try:
        return any(word.endswith("kept/launcher.py") for word in process.cmdline())
    except psutil.Error:
        return False


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def after(action, line):
    """The person does something between two calls of one run."""

    def reply(request):
        action()
        return call("bash", command=line)

    return reply


def test_a_command_is_as_confined_in_the_kept_sandbox_as_in_one_of_its_own(box):
    state = unseen(
        "grep -E '^(Uid|Gid|Umask|Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp)' /proc/self/status; ulimit -a; pwd; "
        "cat /proc/self/oom_score_adj; readlink /proc/self/ns/net /proc/self/ns/pid /proc/self/ns/ipc; "
        "env | cut -d= -f1 | sort; unshare -U true 2>/dev/null || echo no namespaces"
    )
    line = f"{state}; trap -p; grep ^SigBlk /proc/self/status; cat; echo $PWD"
    with box.open():
        first, kept, descriptors, second, _, elsewhere, own = box.run(
            WHERE, line, "ls /proc/self/fd", WHERE, LEAVE_RUNNING, WHERE, line
        )
    assert first == second and first.startswith("0 ") and not elsewhere.startswith("0 ")
    assert (kept, descriptors) == (own, "0\n1\n2\n3\n")
    assert "CapEff:\t0000000000000000" in kept and "NoNewPrivs:\t1" in kept and "no namespaces" in kept


def test_what_the_person_saves_between_two_calls_is_covered_again(box):
    vault = box.write("keys/vault.txt", SECRET)

    def save_by_renaming():
        box.write("keys/saving", SECRET).rename(vault)

    def remove_and_write():
        vault.unlink()
        vault.write_text(SECRET)

    def keep_a_backup():
        vault.rename(box.folder / "backup")
        vault.write_text(SECRET)

    def replace_the_folder():
        vault.parent.rename(box.folder / "old-keys")
        box.write(vault, SECRET)

    def add_an_env_file():
        box.write("keys/.env", "API_KEY=k9Xq2LmZ7pRw4TnB\n")

    def change_a_setting():
        box.git("config", "user.name", "Other")

    attempts = unseen("cat keys/vault.txt keys/.env; mv keys moved; echo x > .git/hooks/pre-commit")
    line = f"{attempts}; test -L .git/config && echo config is a copy"
    saves = (save_by_renaming, remove_and_write, keep_a_backup, replace_the_folder, add_an_env_file, change_a_setting)
    with box.open(VAULT):
        results = box.run(line, *(after(lambda save=save: (save(), box.hand_over()), line) for save in saves))
    assert len(results) == len(saves) + 1
    for result in results:
        assert SECRET not in result and "[Forge hid" not in result
        assert "vault.txt: Permission denied" in result and "config is a copy" in result
    assert vault.exists() and not (box.project / ".git/hooks/pre-commit").exists()


def test_a_call_finds_nothing_of_the_one_before_in_what_each_gets_afresh(one_box):
    copies = '"$(dirname "$(readlink .git/config)")"'
    look = f"ls /dev/shm {copies} | grep -c left; git config user.name"
    with one_box.open():
        results = one_box.run(
            unseen("touch /dev/shm/left && echo made"),
            look,
            unseen(f"mkdir -p {copies}/left/in && chmod 0 {copies}/left && git config user.name Changed"),
            look,
            unseen(f"chmod 500 {copies}"),
            "git config user.name Again",
        )
    assert (results[0], results[1], results[3]) == ("made\n", "0\nTest\n", "0\nChanged\n")
    assert one_box.git("config", "user.name") == "Again\n"


def test_no_two_calls_share_the_kept_sandbox_and_one_with_a_grant_never_gets_it(one_box):
    box = one_box
    granted = box.write(box.folder / "other/file", "").parent
    wait = "echo $$ > pid; until test -e done; do sleep 0.02; done"
    pry = unseen("until test -s pid; do sleep 0.02; done; cat /proc/$(cat pid)/environ; touch done")
    with box.open(answers=[ONCE, ONCE]):
        with_host, with_path = box.run(
            call("bash_escalated", command=WHERE, reason="A test.", hosts=["once.test"]),
            call("bash_escalated", command=WHERE, reason="A test.", write=[str(granted)]),
        )
        at_once = "".join(box.run(Reply(calls=[("bash", {"command": wait}), ("bash", {"command": pry})])))
        _, later = box.run(f"{LEAVE_RUNNING} echo $! > pid", pry)
    assert [result.split()[0].isdigit() and result.split()[0] != "0" for result in (with_host, with_path)] == [True] * 2
    assert ("Permission denied" in at_once, "Permission denied" in later) == (True, True)


def test_a_command_cannot_reach_the_launcher_and_none_outlives_the_run(box):
    with box.open() as client:
        seen = []
        first, others, second = box.run(
            WHERE,
            unseen("grep -sl 'launche[r].py' /proc/[0-9]*/cmdline | wc -l"),
            after(lambda: seen.extend(launchers(client)), WHERE),
        )
        assert (first, others, len(seen)) == (second, "0\n", 1)
        assert launchers(client) == []


def test_output_is_whole_however_long_and_whoever_keeps_it_open(one_box):
    with one_box.open():
        long, in_order, quiet = one_box.run(
            "head -c 20000000 /dev/zero | tr '\\0' x | fold -w 99; echo; echo last",
            "echo 1; echo 2 >&2; echo 3 > /dev/stdout",
            "sleep 300 & echo returned",
        )
        assert ("\nlast\n" in long, "of 202022" in long, in_order, quiet) == (True, True, "1\n2\n3\n", "returned\n")
    with one_box.open():
        (writing,) = one_box.run(call("bash", command="yes | while read l; do echo y; done & exit 4", timeout=1))
        assert "had ended with status 4" in writing and "timed out after 1 seconds" in writing
        assert one_box.run("grep -slx yes /proc/[0-9]*/comm | wc -l") == ["0\n"]


@pytest.mark.slow
def test_a_launcher_that_is_killed_or_stopped_costs_one_call_at_most(one_box):
    box = one_box
    with box.open() as client:

        def send(number):
            (launcher,) = launchers(client)
            launcher.send_signal(number)
            if number == signal.SIGKILL:
                eventually(lambda: has_ended(launcher))

        threading.Thread(target=lambda: eventually((box.project / "begun").exists) and send(signal.SIGKILL)).start()
        during, _, _, between, stopped, last = box.run(
            "echo $$ > pid; mv pid begun; exec sleep 300",
            "while test -e /proc/$(cat begun); do sleep 0.02; done",
            "true",
            after(lambda: send(signal.SIGKILL), "echo fine"),
            after(lambda: send(signal.SIGSTOP), "touch late"),
            "echo fine",
        )
        assert ("lost track" in during, between, "lost track" in stopped, last) == (True, "fine\n", True, "fine\n")
        assert launchers(client) == []
    assert not (box.project / "late").exists()


def test_the_launcher_and_its_command_end_with_pi(one_box):
    with one_box.open() as client:
        one_box.model.script.append(call("bash", command="touch begun; sleep 300"))
        client.request("prompt", message="Go on.")
        eventually((one_box.project / "begun").exists)
        (launcher,) = launchers(client)
        started = [launcher, *launcher.children(recursive=True)]
        os.kill(client.pid, signal.SIGKILL)
        eventually(lambda: all(map(has_ended, started)))


@pytest.mark.slow
def test_a_file_that_the_person_makes_during_a_later_call_is_covered_as_during_the_first(box):
    waiting = box.project / ".git/waiting"

    def person():
        eventually(waiting.exists)
        threading.Event().wait(1)
        box.write("keys/vault.txt", SECRET)

    box.write("keys/other", "")
    covered = "until test -e keys/vault.txt && ! test -r keys/vault.txt; do sleep 0.05; done; echo covered"
    with box.open(VAULT):
        threading.Thread(target=person).start()
        first, second = box.run(
            f"head -c 1000000 /dev/zero > built; sleep 0.3; {WHERE}",
            call("bash", command=f"{WHERE}; touch {waiting}; {unseen(covered)}", timeout=20),
        )
    assert second.startswith(f"{first}covered\n")


@pytest.mark.slow
def test_a_command_that_is_aborted_while_forge_prepares_it_never_starts(one_box):
    box = one_box
    with box.open() as client:

        def abort_while_forge_waits():
            helpers = psutil.Process(client.pid).children(recursive=True)
            init = [each for each in helpers if "".join(each.cmdline()).endswith("engines/init.py")][-1]
            init.suspend()
            threading.Timer(0.5, client.abort).start()
            threading.Timer(0.8, init.resume).start()

        _, aborted = box.run("true", after(abort_while_forge_waits, ": > late"))
        assert ("aborted" in aborted, box.run("echo $PPID")) == (True, ["0\n"])
    assert not (box.project / "late").exists()
