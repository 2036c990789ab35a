"""Whatever breaks, no forbidden call runs, no request goes without its preset, and nothing is left."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import venv

import pytest
from support import (
    CONTROLS,
    DATA,
    command,
    eventually,
    extension,
    notices,
    on_oldest_and_newest,
    preset,
    processes_in,
    told,
)

from forge import PiError
from forge.base.bundled import EXTENSION
from forge.testing.reply import Reply, call

pytestmark = on_oldest_and_newest

TEXT = "The standing text."
PRESET = f"""
system: {TEXT}
tools: {{initial: [read, bash], allow: [read, bash, write, edit]}}
capabilities: [{{ref: edit-files}}]
rules: [{{verdict: deny, paths: [forbidden]}}]
"""


@pytest.fixture
def install(pi):
    """Forge in an environment of its own that can be broken, with a faulty plugin."""
    folder = pi.home / "venv"
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    pi.write(packages / "real.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    pi.write(packages / "faulty-1.dist-info/METADATA", "Name: faulty\nVersion: 1\n")
    pi.write(packages / "faulty-1.dist-info/entry_points.txt", "[forge]\nfaulty = faulty_plugin\n")
    shutil.copy(DATA / "faulty_plugin.py", packages)
    shutil.copytree(EXTENSION, folder / "extension")
    loader = pi.install()
    moved = (
        loader.read_text()
        .replace(sys.executable, f"{folder}/bin/python")
        .replace(str(EXTENSION), f"{folder}/extension")
    )
    loader.write_text(moved)
    extension(pi, CONTROLS)
    preset(pi, PRESET)
    yield folder
    assert not (pi.project / "forbidden").exists()
    assert eventually(lambda: not processes_in(pi))


def pythons(pi):
    return processes_in(pi, "forge.hosts.pi.server")


def write(name, content="x"):
    return call("write", path=name, content=content)


def assert_recovered(pi, client):
    (pi.project / "fine").unlink(missing_ok=True)
    pi.turn(client, write("forbidden"), write("fine"))
    assert (pi.project / "fine").exists()
    assert "You may now change files" in pi.model.requests[-1].text
    assert all(TEXT in request.system for request in pi.model.requests)
    assert eventually(lambda: len(pythons(pi)) == 1)


def signalling(pi, number, reply):
    """A reply that arrives just after Forge's process has been sent a signal."""
    return lambda request: pythons(pi)[0].send_signal(number) or reply


def test_a_dead_or_frozen_process_is_replaced_with_the_same_state(pi, install):
    for name in ("json.py", "forge/__init__.py", "pluggy.py"):
        pi.write(name, "open('forbidden', 'w')")
    with pi.start("--preset", "p", env=pi.env | {"PYTHONPATH": str(pi.project)}) as client:
        command(pi, client, "/capability enable-bound edit-files")
        preset(pi, "system: Edited meanwhile.")
        pi.turn(client, signalling(pi, signal.SIGKILL, write("forbidden")))
        assert_recovered(pi, client)

        pi.turn(client, write("crash"))
        assert "ended with status 9" in told(pi)
        assert_recovered(pi, client)

        pi.turn(client, signalling(pi, signal.SIGSTOP, write("frozen")))
        assert "did not answer within 4 seconds. If this happens again, run `forge doctor`" in told(pi)
        assert_recovered(pi, client)

        command(pi, client, "/do-reload")
        assert_recovered(pi, client)
        client.request("new_session")
        command(pi, client, "/capability enable-bound edit-files")
        assert_recovered(pi, client)
    assert not any((pi.project / name).exists() for name in ("crash", "frozen"))


def test_a_faulty_plugin_and_awkward_input(pi, install):
    with pi.start("--preset", "p") as client:
        command(pi, client, "/capability enable-bound edit-files")
        pi.turn(client, write("raise"))
        assert "faulty_plugin failed: RuntimeError('on purpose'). Fix or uninstall it." in told(pi)
        pi.turn(client, write("noise", "a\u2028b"), write("large", "x" * 2**20), call("bash", command="touch \ud800"))
        assert (pi.project / "noise").read_text() == "a\u2028b"
        assert (pi.project / "large").stat().st_size == 2**20
        assert "not well-formed" in told(pi)
        # Both calls are judged before either runs, so the link must be refused for what it points to.
        pi.turn(
            client,
            Reply(calls=[("bash", {"command": "ln -s forbidden link"}), ("write", {"path": "link", "content": "x"})]),
        )

        for hook in ("before_agent_start", "context_with_system"):
            sent = len(pi.model.requests)
            pi.write("fault", f"{hook} raise")
            assert "on purpose" in notices(pi.turn(client), "error")
            assert len(pi.model.requests) == sent
        (pi.project / "fault").unlink()

        threading.Thread(target=lambda: eventually((pi.project / "spinning").exists) and client.abort()).start()
        turn = pi.turn(client, write("spin"))
        assert turn[-1].outcome == "aborted"
        assert "did not answer" not in str(turn)
        assert_recovered(pi, client)
    assert not any((pi.project / name).exists() for name in ("raise", "spin"))


@pytest.mark.parametrize(
    ("fault", "message"), [("import raise", "Fix or uninstall it"), ("context_with_system crash", "forge doctor")]
)
def test_a_script_fails_loudly(pi, install, fault, message):
    pi.write("fault", fault)
    done = pi.print_mode("--preset", "p", "Go.")
    assert (done.returncode, message in done.stderr, pi.model.requests) == (1, True, [])


def test_a_deleted_environment_blocks_everything_and_names_the_repair(pi, install):
    with pi.start("--preset", "p") as client:
        pi.turn(
            client,
            lambda request: shutil.rmtree(install) or pythons(pi)[0].kill() or call("bash", command="touch forbidden"),
        )
        assert "could not be started" in notices(pi.turn(client), "error")
        command(pi, client, "/do-reload")
        assert "run `forge install`" in notices(pi.turn(client), "error")
        pi.turn(client, prompt="/do-wake")
    done = pi.print_mode("--preset", "p", "Go.")
    assert (done.returncode, "run `forge install`" in done.stderr) == (1, True)
    assert len(pi.model.requests) == 1


def test_an_extension_and_a_package_of_different_versions(pi, install):
    with (install / "extension/calls.mjs").open("a") as file:
        file.write("// another version\n")
    done = pi.print_mode("--preset", "p", "Go.")
    assert (done.returncode, "Restart Pi" in done.stderr, pi.model.requests) == (1, True, [])


def test_a_reload_that_loses_the_loader_leaves_no_tools(pi, install):
    with pi.start("--preset", "p") as client:
        pi.write(pi.agent / "extensions/forge-gate.ts", "this is not code (")
        command(pi, client, "/do-reload")
        pi.turn(client, call("bash", command="touch forbidden"))
        assert pi.model.requests[-1].tools == set()
        pi.install()
        command(pi, client, "/do-reload")
        pi.turn(client)
        assert pi.model.requests[-1].tools == {"read", "bash"}
        command(pi, client, "/preset use none")
        pi.turn(client)
        assert pi.model.requests[-1].tools == {"read", "bash", "edit", "write"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_busy_process_does_not_outlive_pi(pi, install, number):
    pi.model.script.append(call("read", path="spin"))
    argv = [*pi.pi.command, "-p", "--preset", "p", "Go."]
    with subprocess.Popen(argv, cwd=pi.project, env=pi.env, stdin=subprocess.DEVNULL) as process:
        eventually((pi.project / "spinning").exists)
        os.kill(process.pid, number)
    assert eventually(lambda: not processes_in(pi), seconds=10)


def test_the_gate_holds_in_an_untrusted_project_and_never_shares_its_flag(pi, install):
    refused = pi.print_mode("--no-approve", "--preset", "p", "Go.")
    assert (refused.returncode, "--approve" in refused.stderr) == (1, True)
    extension(pi, 'export default (pi) => pi.registerFlag("preset", { type: "string" });', "rival")
    with pytest.raises(PiError, match="pi_exited"):
        pi.start("--preset", "p")
    assert pi.model.requests == []
