"""In real Pi, what the agent changes can be seen and taken back."""

import fcntl
import json
import os
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from recorded import GIT_VIEWS, WORK_IN_PROGRESS, files_in
from sandboxed import SECRET, Box, unseen
from support import (
    CONTROLS,
    NEWEST,
    command,
    entry_ids,
    eventually,
    extension,
    forge_in,
    notices,
    preset,
    processes_in,
    told,
)

from forge.engine.answers import NO, ONCE
from forge.hosts.installer import install_pi
from forge.plugins.undo import KEEP, RESTORE, YES
from forge.testing.model import MODEL, ScriptedModel
from forge.testing.reply import Reply, call

LOSING_LINES = (
    "git checkout -- .",
    "git restore .",
    "git checkout -f",
    "git stash clear",
    "git branch -D feat",
    "rm -rf *",
    "rm dev.db",
    "rm -rf .git/objects",
    'rm -rf "$PWD/$UNSET"',
)


@pytest.fixture
def own_box(engine, far_from_tmp, model):
    """Pi runs as the user who runs the tests, and who can therefore open its store."""
    return Box(far_from_tmp, install_pi(NEWEST), model, "root" if os.getuid() == 0 else "user")


def person(box, script):
    box.hand_over()
    options = {"env": box.env, "user": box.user, "group": box.user, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-ec", script], cwd=box.project, check=True, **options).stdout


def state(box):
    return files_in(box.project), person(box, " && ".join([*GIT_VIEWS, "git fsck --full --no-dangling 2>&1"]))


def runs(box):
    return json.loads(forge_in(box, "changes", "--json").stdout)


def paths(run_or_call):
    return [file["path"] for file in run_or_call["files"]]


def recorders(box):
    return processes_in(box, "forge.checkpoints.recording.process")


def take_back_each(box, lines):
    person(box, WORK_IN_PROGRESS)
    with box.open() as client:
        for number, line in enumerate(lines):
            files, in_git = state(box)
            box.run(line)
            assert "/forge undo takes it back." in notices(box.events), (line, told(box))
            person(box, f"echo {number} > .mine")
            assert "Done." in command(box, client, "/forge undo --yes"), line
            assert person(box, "cat .mine; rm .mine") == f"{number}\n"
            assert state(box) == (files, in_git), line
    assert box.questions == []


@pytest.mark.slow
def test_each_line_that_loses_work_is_taken_back(box):
    take_back_each(box, LOSING_LINES)


@pytest.mark.slow
def test_and_so_is_each_from_a_script(one_box):
    take_back_each(one_box, [unseen(line) for line in (*LOSING_LINES, "rm -rf .git")])


def test_seeing_undoing_and_redoing_in_pi(own_box):
    box = own_box
    person(box, WORK_IN_PROGRESS)
    box.write(".env", SECRET)
    edit = call("edit", path="src/app.py", edits=[{"oldText": "\n3\n", "newText": "\nagent\n"}])
    escalated = call("bash_escalated", command="touch outside.txt", reason="A test.")
    with box.open(answers=[ONCE, "No", YES, YES]) as client:
        box.run(edit, call("write", path="new/file.txt", content="x"), "rm dev.db; git branch -D feat", escalated)
        assert notices(box.events) == "3 files changed, 1 deleted; deleted the branch feat. /forge undo takes it back."
        (run,) = json.loads(command(box, client, "/forge changes --json"))
        assert [(each["path"] or each["command"], paths(each), each["confined"]) for each in run["calls"]] == [
            ("src/app.py", ["src/app.py"], False),
            ("new/file.txt", ["new/file.txt"], False),
            ("rm dev.db; git branch -D feat", ["dev.db"], True),
            ("touch outside.txt", ["outside.txt"], False),
        ]
        assert (run["prompt"], run["session"]) == ("Go on.", client.session_id)
        person(box, "sed -i 15s/.*/person/ src/app.py")
        before = state(box)
        assert (command(box, client, "/forge undo"), state(box)) == ("Nothing was changed.", before)
        command(box, client, "/forge undo")
        assert "bring back dev.db" in box.questions[-1].title
        shown = person(box, "sed -n '3p;15p' src/app.py; cat dev.db; git branch --list feat")
        assert shown.split() == ["3", "person", "rows", "feat"]
        listing, _ = box.run(unseen("ls -A ~/.pi/forge/checkpoints; echo end"), "forge redo --yes")
        assert (listing.strip().splitlines()[-1], "sqlite" in listing, "Forge blocked" in told(box)) == (
            "end",
            False,
            True,
        )
        assert ("The user has taken back run" in box.model.requests[-1].text, notices(box.events)) == (True, "")
        command(box, client, "/forge redo")
        assert state(box) == before
    assert recorders(box) == []


@pytest.mark.slow
def test_what_the_person_saves_during_a_question_stays_theirs(own_box):
    box = own_box
    both = Reply(calls=[("bash", {"command": "touch first"}), ("bash", {"command": "git clean -n"})])
    with box.open() as client:
        client.on_dialog = lambda _: box.write("mine", "") and NO
        box.run(both)
    assert paths(runs(box)[0]) == ["first"]


@pytest.mark.slow
def test_parallel_and_nested_calls_and_another_extensions_tool(own_box):
    box = own_box
    extension(
        box,
        """import { rmSync } from "node:fs";
        export default (pi) => pi.registerTool({ name: "tidy", label: "tidy", description: "Tidies.",
          parameters: { type: "object", properties: {} },
          execute: async () => (rmSync("README.md"), { content: [{ type: "text", text: "Ok" }], details: {} }) });""",
    )
    writes = Reply(calls=[("write", {"path": name, "content": ""}) for name in ("a", "b")])
    script = call("codemode", code="await tools.bash({command: 'touch c'}); await tools.bash({command: 'touch d'})")
    with box.open("extends: coding\ntools: {initial: [write, bash, codemode, tidy]}"):
        before = files_in(box.project)
        box.run(writes, script, call("tidy"))
    found = [(each["tool"], paths(each)) for each in runs(box)[0]["calls"]]
    nested = [("codemode", ["c", "d"]), ("bash", ["c"]), ("bash", ["d"])]
    assert found == [("write", ["a"]), ("write", ["b"]), *nested, ("tidy", ["README.md"])]
    assert (forge_in(box, "undo", "--yes").returncode, files_in(box.project)) == (0, before)


@pytest.mark.slow
def test_going_back_in_the_tree_or_forking_offers_the_files(box):
    extension(box, CONTROLS)

    def made():
        return sorted(path.name for path in box.project.glob("made-*"))

    with box.open(answers=[KEEP, RESTORE, RESTORE, RESTORE]) as client:
        for name in ("a", "b", "c"):
            box.run(f"touch made-{name}")
        prompts, last = entry_ids(client, "user"), entry_ids(client, "assistant")[-1]
        for target, expected in ((prompts[2], "abc"), (last, "abc"), (prompts[1], "a"), (last, "abc")):
            command(box, client, f"/do-tree {target}")
            assert made() == [f"made-{name}" for name in expected]
        client.request("fork", entryId=prompts[2])
        assert (made(), len(box.questions)) == (["made-a", "made-b"], 4)


@pytest.mark.slow
def test_two_pis_in_one_project_each_own_their_changes(own_box):
    box = own_box
    with box.open(), ScriptedModel() as model:
        other = box.write(box.home / "other.json", json.dumps({"providers": {"other": model.provider()}}))
        models = json.loads((box.agent / "models.json").read_text())
        models["providers"] |= json.loads(other.read_text())["providers"]
        box.write(box.agent / "models.json", json.dumps(models))
        with box.start("--preset", "p", model="other/main") as second:

            def second_runs(*replies):
                model.script.extend(replies)
                list(second.prompt("Second.", timeout=90))

            box.run("touch first-1")
            second_runs(call("bash", command="touch second-1"))
            box.run_while(lambda: second_runs(call("write", path="second-2", content="")), "touch first-2")
            assert forge_in(box, "undo", "--yes", "--session", second.session_id).returncode == 0
    assert sorted(path.name for path in box.project.glob("*-?")) == ["first-1", "first-2"]


@pytest.mark.slow
def test_forge_run_reports_its_changes_outside_git(bare):
    (bare.project / ".git").rmdir()
    preset(bare, "checkpoints: {mode: required}")
    bare.write("old.txt", "work")
    bare.model.script += [call("bash", command="mv old.txt new.txt")]
    done = forge_in(bare, "run", "--preset", "p", "--model", MODEL, "--jsonl", "Go.")
    summary = json.loads(done.stdout.splitlines()[-1])["changes"]
    assert summary["text"] == "1 file changed, 1 deleted. forge undo takes it back." and summary["text"] in done.stderr
    assert forge_in(bare, "undo", "--yes", summary["run"]).returncode == 0
    assert [path.name for path in bare.project.glob("*.txt")] == ["old.txt"]


@pytest.mark.slow
def test_a_file_past_the_limit_is_named_and_asked_about(own_box):
    box = own_box
    person(box, "mkdir data && truncate -s 300M data/huge.bin")
    with box.open(answers=[NO]):
        box.run("rm README.md", "rm -r data")
        assert notices(box.events, "warning").count("Undo does not cover data/huge.bin") == 1
        assert ("may discard work for good" in box.questions[0].title, len(box.questions)) == (True, 1)
    with box.open("extends: coding\ncheckpoints: {mode: required}"):
        denied, read = box.run("touch made", call("read", path=".git/HEAD"))
        assert ("checkpoints are required" in denied, read.startswith("ref:")) == (True, True)
    with box.open("extends: coding\ncheckpoints: {mode: required, exclude: [data/**]}"):
        box.run("touch made")
    assert sorted(path.name for path in box.project.glob("[!.]*")) == ["data", "made"]


@pytest.mark.slow
def test_a_checkpoint_that_is_not_ready_does_not_pass_for_one(own_box):
    box = own_box
    with box.open(answers=[NO]):
        box.run("true")
        (folder,) = (box.home / ".pi/forge/checkpoints").glob("*/")
        lock = os.open(folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        box.run("touch made", "git checkout -- .")
        os.close(lock)
        assert ("is not ready" in notices(box.events), "has not recorded all" in notices(box.events)) == (True, True)
        assert ((box.project / "made").exists(), len(box.questions)) == (True, 1)
        box.run("rm README.md")
    newest, uncovered, _ = runs(box)
    assert (paths(newest), paths(uncovered), len(uncovered["calls"])) == (["README.md"], [], 1)
    assert "not recorded" in uncovered["calls"][0]["doubt"]


@pytest.mark.slow
@pytest.mark.parametrize("killed", ["pi", "everything"])
def test_a_kill_during_a_call_loses_nothing(own_box, killed):
    box = own_box
    client = box.open()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(box.run, "rm README.md; sleep 60")
        eventually(lambda: not (box.project / "README.md").exists())
        spared = recorders(box) if killed == "pi" else []
        for process in sorted(set(processes_in(box)) - set(spared), key=lambda each: each not in recorders(box)):
            process.send_signal(signal.SIGKILL)
    client.close()
    eventually(lambda: not recorders(box))
    done = forge_in(box, "undo", "--yes")
    doubt = "came late" if killed == "everything" else "was ended"
    assert ((box.project / "README.md").exists(), doubt in done.stdout) == (True, True)


@pytest.mark.slow
def test_forges_own_work_is_no_part_of_a_call_and_a_server_is_stopped_first(own_box):
    box = own_box
    server = f"nohup sh -c {shlex.quote('while true; do echo x >> server.log; sleep 0.05; done')} > /dev/null 2>&1 &"
    with box.open(answers=[NO, YES]) as client:
        before = files_in(box.project)
        box.run(unseen("echo hook > .envrc"), server, "sleep 0.2")
        assert paths(runs(box)[0]["calls"][0]) == [".envrc.made-by-agent"]
        command(box, client, "/forge undo --force")
        assert ("is stopped first" in box.questions[-1].title, files_in(box.project).keys() - {"server.log"}) == (
            True,
            before.keys(),
        )
        assert not processes_in(box, "server.log")
        assert box.run("echo works")[-1] == "works\n"
