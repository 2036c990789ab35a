"""Python starts a notice or a question while a command runs, and any failure ends the command."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from support import DATA, eventually, notices, on_oldest_and_newest, outputs, preset, processes_in

from forge.hosts.rpc.events import Notice, ToolFinished
from forge.testing.reply import call

pytestmark = on_oldest_and_newest


@pytest.fixture
def pi(bare, engine):
    folder = bare.home / "venv"
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    bare.write(packages / "real.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    bare.write(packages / "asking-1.dist-info/METADATA", "Name: asking\nVersion: 1\n")
    bare.write(packages / "asking-1.dist-info/entry_points.txt", "[forge]\nasking = asking_plugin\n")
    shutil.copy(DATA / "asking_plugin.py", packages)
    loader = bare.install()
    loader.write_text(loader.read_text().replace(sys.executable, f"{folder}/bin/python"))
    preset(bare, "sandbox: {mode: required}")
    return bare


def wishing(wish):
    """A command that cannot end before the plugin's thread has its answer."""
    waits = "until [ -e answer ]; do sleep 0.02; done"
    return call("bash", command=f"echo {wish} > w; mv w wish; {waits}; cat answer; rm answer; touch went-on")


def test_a_notice_arrives_while_the_command_runs(pi):
    seen = pi.project / "seen"
    command = "echo notice > w; mv w wish; until [ -e seen ]; do sleep 0.02; done"
    with pi.start("--preset", "p") as client:
        pi.model.script.append(call("bash", command=command, timeout=20))
        events = []
        for event in client.prompt("Go."):
            events.append(event)
            if isinstance(event, Notice) and "half done" in event.text:
                seen.touch()
    (finished,) = [event for event in events if isinstance(event, ToolFinished)]
    assert (seen.exists(), finished.failed) == (True, False)


def test_the_command_gets_the_persons_answer(pi):
    asked, answers = [], ["Yes", "No", None]
    with pi.start("--preset", "p") as client:
        client.on_dialog = lambda dialog: asked.append(dialog.title) or answers.pop(0)
        results = [outputs(pi.turn(client, wishing("question"))) for _ in range(3)]
    assert results == [["Yes"], ["No"], ["None"]]
    assert asked == ["May it go on?\nIt is running."] * 3


def test_a_question_is_withdrawn_when_its_command_ends(pi):
    def agree_too_late(dialog):
        pi.write("asked", "")
        eventually((pi.project / "answer").exists)
        return "Yes"

    gives_up = call("bash", command="echo question > w; mv w wish; until [ -e asked ]; do sleep 0.02; done")
    with pi.start("--preset", "p") as client:
        client.on_dialog = agree_too_late
        pi.turn(client, gives_up)
    assert (pi.project / "answer").read_text() == "None"


def test_a_question_that_fails_ends_the_command(pi):
    with pi.start("--preset", "p") as client:
        events = pi.turn(client, wishing("failure"))
        assert "on purpose" in notices(events, "error")
        assert not (pi.project / "went-on").exists()
        assert outputs(pi.turn(client, call("bash", command="echo again"))) == ["again\n"]


def test_a_yes_counts_for_nothing_once_python_has_died(pi):
    def kill_then_agree(dialog):
        (python,) = processes_in(pi, "forge.hosts.pi.server")
        python.kill()
        eventually(lambda: python not in processes_in(pi))
        return "Yes"

    with pi.start("--preset", "p") as client:
        client.on_dialog = kill_then_agree
        (finished,) = [each for each in pi.turn(client, wishing("question")) if isinstance(each, ToolFinished)]
    assert (finished.failed, (pi.project / "went-on").exists()) == (True, False)


@pytest.mark.parametrize("how", ["by-command", "by-name"])
def test_a_question_that_is_withdrawn_in_the_queue_is_never_shown(bare, how):
    argv = [bare.pi.command[0], "--expose-gc", DATA / "queued_questions.mjs", how]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert done.stdout == '["first","last"]\n', done.stderr
