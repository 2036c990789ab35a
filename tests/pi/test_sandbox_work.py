"""Ordinary work feels unconfined."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from machine import ON_LANDLOCK
from sandboxed import SECRET, Box, python, tree, unseen
from support import CONTROLS, command, eventually, extension, forge_in, on_oldest_and_newest, outputs, processes_in

from forge.hosts.installer import install_pi
from forge.hosts.rpc.events import ToolFinished
from forge.testing.reply import call

SERVE = "python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &"
FETCH = python(
    "import time, urllib.request as r\nfor _ in range(100):\n"
    " try: print(r.urlopen('http://localhost:8000/README.md').read().decode(), end=''); break\n"
    " except OSError: time.sleep(0.1)"
)


@pytest.mark.slow
def test_exit_codes_output_timeouts_and_abort(box):
    with box.open() as client:
        failed, absent, killed, late, odd = box.run(
            "echo out; echo err >&2; exit 3",
            "no-such-program",
            "kill -9 $$",
            call("bash", command="sleep 30 & sleep 30; touch late", timeout=0.5),
            "printf '%s\\n' \"it's\" '$HOME \"x\"' caf\u00e9",
        )
        assert sorted(failed.split("\n")) == ["", "", "Command exited with code 3", "err", "out"]
        assert ("command not found" in absent, "code 127" in absent, "code 137" in killed) == (True, True, True)
        assert ("timed out" in late, odd) == (True, 'it\'s\n$HOME "x"\ncaf\u00e9\n')
        made = [m["tool_calls"][0]["function"] for m in box.model.requests[-1].messages if m.get("tool_calls")]
        assert json.loads(made[1]["arguments"]) == {"command": "no-such-program"}

        threading.Thread(target=lambda: eventually((box.project / "begun").exists) and client.abort()).start()
        box.run("touch begun; sleep 30; touch late")
        assert box.events[-1].outcome != "completed"
        assert box.run("grep -slx sleep /proc/[0-9]*/comm | wc -l") == ["0\n"]
    assert not (box.project / "late").exists()


@pytest.mark.parametrize("ending", ["quit", "kill"])
def test_a_server_lasts_from_call_to_call_and_everything_ends_with_pi(box, name_in_tmp, ending):
    box.write(box.home / ".pi/forge/presets/mine.yaml", "extends: coding")
    box.hand_over()
    before = tree(box.project)
    with box.start("--preset", "mine") as box.client:
        _, _, page = box.run(f"touch {name_in_tmp()}; {SERVE}", "setsid sleep 300 >/dev/null 2>&1 &", FETCH)
        started = psutil.Process(box.client.pid).children(recursive=True)
        (state,) = box.home.glob(".cache/forge-gate-projects/sessions/*/launch-*")
        assert page == "# Sample\n"
        if ending == "kill":
            os.kill(box.client.pid, signal.SIGKILL)
            eventually(lambda: not state.exists())
    assert not state.exists()
    assert tree(box.project) == before
    assert eventually(lambda: not processes_in(box) and not any(is_alive(each) for each in started))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_one_tmp_for_file_tools_and_bash_which_lasts_the_session(box, name_in_tmp):
    extension(box, CONTROLS)
    name = name_in_tmp()
    with box.open("extends: unattended\nsandbox: {}\notherCommands: allow") as client:
        wrote, seen, back, listed, long = box.run(
            call("write", path=f"{name}/a", content="one"),
            f"cat {name}/a; echo two > {name}/b; ln -s {name}/b link",
            call("read", path="link"),
            call("ls", path=name),
            "seq 5000",
        )
        assert (wrote.endswith(f" {name}/a"), seen, back, listed.split()) == (True, "one", "two\n", ["a", "b"])
        assert os.path.exists(name) is ON_LANDLOCK
        (saved,) = re.findall(r"Full output: (\S+)\]", long)
        assert (
            box.run(f"head -n 1 {saved if ON_LANDLOCK else '/tmp/pi-bash-*'}", call("read", path=saved, limit=1))[0]
            == "1\n"
        )
        assert outputs(box.events)[1].startswith("1\n")
        os.unlink(saved)

        command(box, client, "/do-reload")
        assert box.run(f"cat {name}/b") == ["two\n"]
        bridge = processes_in(box, "forge.hosts.pi.server")[0]
        bridge.kill()
        eventually(lambda: not bridge.is_running())
        assert box.run(f"cat {name}/b", unseen("touch ~/x"))[0] == "two\n"
        client.request("new_session")
        assert box.run(f"test -w {name}/b || echo gone") == ["gone\n"]
    assert not (box.home / "x").exists()


@pytest.mark.slow
@pytest.mark.only_on("landlock", "the other engine has a private /tmp")
@on_oldest_and_newest
def test_file_tools_make_new_names_in_a_shared_tmp_and_leave_the_persons_alone(
    engine, far_from_tmp, model, name_in_tmp, version
):
    box, new, theirs = Box(far_from_tmp, install_pi(version), model, "root"), name_in_tmp(), Path(name_in_tmp())
    theirs.write_text("theirs")
    blocked, emptied = name_in_tmp(), name_in_tmp()
    extension(box, 'export default (pi) => pi.on("tool_call", (e) => ({ block: e.input.content === "no" }));', "zz")
    with box.open() as client:
        *_, seen, written, edited, appended = box.run(
            call("write", path=blocked, content="no"),
            call("write", path=emptied, content=""),
            call("write", path=new, content="one"),
            call("edit", path=new, edits=[{"oldText": "one", "newText": "two"}]),
            f"echo + >> {new}; cat {new}; rm {new}",
            call("write", path=str(theirs), content="mine"),
            call("edit", path=str(theirs), edits=[{"oldText": "theirs", "newText": "mine"}]),
            f"echo mine >> {theirs}",
        )
        assert "/tmp is shared" in command(box, client, "/forge status")
        assert box.run("echo $TMPDIR") == [json.loads(command(box, client, "/forge status --json"))["tmp"] + "\n"]
    assert (seen, os.path.exists(new), theirs.read_text(), box.questions) == ("two+\n", False, "theirs", [])
    assert (os.path.exists(blocked), os.path.exists(emptied)) == (False, True)
    assert ["Use another name, or $TMPDIR" in each for each in (written, edited, appended)] == [True] * 3


@on_oldest_and_newest
def test_a_project_and_a_home_folder_in_tmp(pi, engine, name_in_tmp):
    pi.write(".env", SECRET)
    pi.write(pi.home / "notes", SECRET)
    pi.write(pi.home / ".cache/notes", "notes")
    lines = [
        unseen("cat .env ~/notes; touch made ~/made"),
        "cat ~/.cache/notes",
        unseen(f"mv {pi.project.parent} {name_in_tmp()}"),
    ]
    with pi.start("--preset", "coding") as client:
        first, notes, moved = outputs(pi.turn(client, *(call("bash", command=line) for line in lines)))
    assert (SECRET in first, notes, ("Read-only" if ON_LANDLOCK else "busy") in moved) == (False, "notes", True)
    assert ((pi.project / "made").exists(), (pi.home / "made").exists()) == (True, False)


GIT_WORK = """set -e
mkdir -p src/new; echo 1 > src/new/a; git add -A; git commit -qm One
git mv src/new/a b; git mv b src/c; git commit -qam Two
echo 2 >> src/c; echo 3 > loose; git stash -q; git stash pop -q; git stash -uq; test ! -e loose; git stash pop -q
git add -A; git commit -qm Three; git switch -qc topic; git status --porcelain; echo done"""


@pytest.mark.parametrize("where", ["repository", "worktree", "submodule"])
def test_git_works_around_hidden_files(box, where):
    box.write("src/.env.test", SECRET)
    box.write(".gitignore", ".env\n")
    box.commit()
    if where == "worktree":
        box.git("worktree", "add", "-q", box.folder / "second")
        box.project = box.folder / "second"
    elif where == "submodule":
        box.git("clone", "-q", ".", box.folder / "library")
        box.git("submodule", "add", "-q", box.folder / "library", "lib")
        box.commit()
    inside = box.project / "lib" if where == "submodule" else box.project
    for name in (".env", "src/.env.local", "src/.env.test"):
        box.write(inside / name, f"{SECRET}, edited")
    own, common = (Path(inside, box.git("rev-parse", o, cwd=inside).strip()) for o in ("--git-dir", "--git-common-dir"))
    guarded = [
        common / "config",
        common / "hooks/pre-commit",
        own / "commondir",
        *filter(Path.is_file, [inside / ".git"]),
    ]
    contents = [path.exists() and path.read_text() for path in guarded]
    with box.open():
        worked, _ = box.run(f"cd {inside}; {GIT_WORK}", unseen("; ".join(f"echo x >> {path}" for path in guarded)))
        assert box.git("ls-files", "-v", "src/.env.test", cwd=inside) == "H src/.env.test\n"
    # The one question is about the line that was added to the config.
    assert [".x = true" in each.title for each in box.questions] == [True]
    assert re.fullmatch(r"done\n\n\[\S*src/.env.test differs from the version in git's index[^\n]*\]\n", worked)
    assert [path.exists() and path.read_text() for path in guarded] == contents
    assert box.git("status", "--porcelain", "src", cwd=inside) == " M src/.env.test\n?? src/.env.local\n"
    assert box.git("log", "--format=%s", "-3", cwd=inside).split() == ["Three", "Two", "One"]


@pytest.mark.slow
def test_two_sessions_share_a_placeholder(box):
    box.write(box.home / ".pi/forge/presets/mine.yaml", "extends: coding")
    box.hand_over()
    with box.start("--preset", "mine") as first:
        box.turn(first, call("bash", command="true"))
        with box.start("--preset", "mine") as box.client:
            box.run(unseen("(while ! test -e go; do sleep 0.05; done; mkdir -p .pi/x; touch tried) >/dev/null 2>&1 &"))
            first.close()
            box.write("go", "")
            eventually((box.project / "tried").exists)
            assert tree(box.project / ".pi") == []
    assert not (box.project / ".pi").exists()


@pytest.mark.core
def test_after_forge_init_a_bug_fix_raises_no_question(box, name_in_tmp):
    repro, log = name_in_tmp(), name_in_tmp()
    box.write("calc.py", "def mean(values):\n    return sum(values) / (len(values) + 1)\n")
    box.write("test_calc.py", "from calc import mean\n\n\ndef test_mean():\n    assert mean([2, 4]) == 3\n")
    box.write(".gitignore", "__pycache__/\n.pytest_cache/\n")
    box.write(".env", SECRET)
    assert forge_in(box, "init").returncode == 0
    tests = f"{sys.executable} -m pytest -q -p no:cacheprovider --noconftest"
    calls = [
        *("pwd && ls -la", "git status --short", "git log --oneline | head -5", "find . -name '*.py' | xargs wc -l"),
        *(call("read", path=name) for name in ("README.md", "calc.py", "test_calc.py")),
        *("grep -rn mean . --include='*.py'", f"{tests} 2>&1 | tail -n 5", "sed -n '1,20p' calc.py"),
        call("write", path=repro, content="from calc import mean\nprint(mean([2, 4]))\n"),
        *(f"PYTHONPATH=. python3 {repro}", 'dir=$(mktemp -d) && cp calc.py "$dir/old.py" && ls "$dir"'),
        *("git switch -c fix-mean", "python3 - <<'E'\nimport calc\nprint(calc.mean([1]))\nE"),
        call("edit", path="calc.py", edits=[{"oldText": "(len(values) + 1)", "newText": "len(values)"}]),
        "cat >> test_calc.py <<'E'\n\n\ndef test_one():\n    assert mean([5]) == 5\nE",
        *(f"{tests} > {log} 2>&1; tail -n 1 {log}", call("read", path=log)),
        *('for f in $(git ls-files -o --exclude-standard "*.py"); do python3 -m py_compile "$f"; done', "git diff"),
        *("mkdir -p scratch && echo note > scratch/a && mv scratch/a scratch/b", f"rm -rf scratch {repro}"),
        *(
            "sed -i 's/Sample/Calculator/' README.md",
            "git stash && git stash pop",
            "git add -A",
            "git diff --cached --stat",
        ),
        *(
            "git commit -m \"$(cat <<'E'\nMend the mean\n\nIt divided by one too many.\nE\n)\"",
            "git status",
            "git log -1",
        ),
    ]
    box.hand_over()
    with box.start() as box.client:
        box.client.on_dialog = lambda dialog: pytest.fail(dialog.title)
        results = box.run(*calls)
    assert (len(results), [e.output for e in box.events if isinstance(e, ToolFinished) and e.failed]) == (30, [])
    assert ("1 failed" in results[8], "2 passed" in results[17], "Mend the mean" in results[-1]) == (True, True, True)
    assert ".env" not in box.git("ls-files")


@pytest.mark.slow
def test_files_that_were_another_users_are_unpacked_with_their_modes(box):
    box.write("lib/configure", "#!/bin/sh\necho ran\n").chmod(0o755)
    pack = ["tar", "czf", "lib.tgz", "--owner=1234", "--group=1234", "--remove-files", "lib"]
    subprocess.run(pack, cwd=box.project, check=True)
    with box.open():
        unpacked = box.run(
            "env -i tar xf lib.tgz && lib/configure",
            "python3 -W ignore -m tarfile -e lib.tgz out && out/lib/configure",
        )
    assert unpacked == ["ran\n", "ran\n"]
