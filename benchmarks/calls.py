"""What tool calls cost in real Pi under `coding`, with checkpoints, stand-ins and scrubbing on.

Usage: python benchmarks/calls.py [ROUNDS [MEASURE...]]. Each run is a new `pi -p`, and is timed from the model's first
reply to its last request. So Pi's start is left out, while the first call, which starts the sandbox, counts.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from contestants import FORGE, compare, contestants

from forge.hosts.installer import fetch_sandbox
from forge.testing.model import Received, ScriptedModel
from forge.testing.reply import Reply, call
from forge.testing.scratch import Scratch

READ = call("read", path="src/0/0.py")
GIT = call("bash", command="git status --short && echo ran")
THINKING = 0.5
SECRET = "API_KEY=q8Zr4Tn1Vb7Kx2Lm9Wd3\n"

Runs = dict[str, Callable[[], float]]


def fill(scratch: Scratch, *, tracked: Sequence[str] = (), env_files: int = 1) -> Scratch:
    """A repository of 200 files, with an ignored `.env` and the secrets of an ordinary home folder."""
    for number in range(200):
        scratch.write(f"src/{number // 10}/{number}.py", "ran\n")
    for number in range(1, env_files):
        scratch.write(f"packages/{number}/.env", f"API_KEY=q8Zr4Tn1Vb7Kx2Lm{number:04}\n")
    for path in (".env", *tracked, scratch.home / ".ssh/id", scratch.home / ".config/gh/hosts.yml"):
        scratch.write(path, SECRET)
    scratch.write(".gitignore", ".env\n.pi\n")
    # Git reads again each file that is as new as its index.
    time.sleep(1)
    commit = "git init -q && git add -A && git -c user.name=Test -c user.email=test@example.com commit -qm Start"
    subprocess.run(commit, shell=True, cwd=scratch.project, env=scratch.env, check=True)
    return scratch


def timed(
    scratch: Scratch, preset: str | None, reply: Reply, count: int, *, thinking: float = 0, left_out: int = 0
) -> float:
    """Return the seconds that `count` calls take after the first `left_out`. `thinking` delays the first reply."""
    replied: list[float] = []

    def answer(request: Received) -> Reply:
        if not replied:
            time.sleep(thinking)
        replied.append(time.perf_counter())
        return reply if len(replied) <= left_out + count else Reply("Done.")

    scratch.model.fallback = answer
    scratch.print_mode(*(("--preset", preset) if preset else ()), "Go on.").check_returncode()
    assert scratch.model.requests[-1].texts("tool") == ["ran\n"] * (left_out + count)
    scratch.model.requests.clear()
    return replied[-1] - replied[left_out]


def against_bare_pi(
    folder: Path, model: ScriptedModel, reply: Reply, count: int, thinking: float = 0, preset: str = "coding"
) -> Runs:
    return {
        name: partial(timed, fill(each), preset if name == FORGE else None, reply, count, thinking=thinking)
        for name, each in contestants(folder, model).items()
    }


def with_tracked_env(folder: Path, model: ScriptedModel) -> Runs:
    runs: Runs = {}
    for name, tracked in (("without", []), ("with .env.test", [".env.test"])):
        scratch = fill(contestants(folder / str(len(tracked)), model)[FORGE], tracked=tracked)
        runs[name] = partial(timed, scratch, "coding", GIT, 50, thinking=THINKING)
    return runs


def among_env_files(folder: Path, model: ScriptedModel) -> Runs:
    runs: Runs = {}
    for count in (7, 700):
        scratch = fill(contestants(folder / str(count), model)[FORGE], env_files=count)
        runs[f"among {count}"] = partial(timed, scratch, "coding", GIT, 10, left_out=1)
    return runs


def command_line(folder: Path, model: ScriptedModel) -> Runs:
    scratch = fill(contestants(folder, model)[FORGE])

    def forge(*arguments: str) -> float:
        start = time.perf_counter()
        argv = [sys.executable, "-m", "forge", *arguments]
        subprocess.run(argv, cwd=scratch.project, env=scratch.env, check=True, capture_output=True)
        return time.perf_counter() - start

    return {
        "forge --version": partial(forge, "--version"),
        "forge sandbox coding -- true": partial(forge, "sandbox", "coding", "--", "true"),
    }


MEASURES: dict[str, Callable[[Path, ScriptedModel], Runs]] = {
    "reads": partial(against_bare_pi, reply=READ, count=100),
    "reads_after_thinking": partial(against_bare_pi, reply=READ, count=100, thinking=THINKING),
    "reads_with_rules": partial(against_bare_pi, reply=READ, count=100, thinking=THINKING, preset="rules"),
    "git": partial(against_bare_pi, reply=GIT, count=50),
    "git_after_thinking": partial(against_bare_pi, reply=GIT, count=50, thinking=THINKING),
    "tracked_env": with_tracked_env,
    "env_files": among_env_files,
    "command_line": command_line,
}


if __name__ == "__main__":
    assert fetch_sandbox() is None
    for name in sys.argv[2:] or MEASURES:
        with ScriptedModel() as scripted, tempfile.TemporaryDirectory(dir="/var/tmp") as scratch_folder:
            compare(name, MEASURES[name](Path(scratch_folder), scripted), int(sys.argv[1]) if sys.argv[1:] else 7)
