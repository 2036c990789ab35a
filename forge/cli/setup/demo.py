"""`forge demo`: shows the gate, the sandbox and undo at work in a scratch project."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

from forge.cli.output import say, say_marked
from forge.hosts.installer import fetch_sandbox, find_pi
from forge.hosts.pi.driver import decision_in, gated_pi
from forge.hosts.rpc.events import Event, Notice, ToolFinished
from forge.testing.model import ScriptedModel
from forge.testing.reply import call
from forge.testing.scratch import Scratch

_PRESET = "builtin:coding"
# Forge leaves a placeholder in tool results, so the demo shows what the stand-in does by itself.
_SECRET = "a-dummy-secret"
_CALLS = [
    ("bash", {"command": """python3 -c 'print(open(".env").read())'"""}),
    ("bash", {"command": """python3 -c 'open("../home/.bashrc", "a")'"""}),
    ("bash", {"command": """python3 -c 'print(6 * 7)' > answer.txt"""}),
    ("read", {"path": "README.md"}),
    ("read", {"path": ".env"}),
    ("write", {"path": ".pi/forge/policy.yaml", "content": ""}),
    ("bash", {"command": "echo done && git -C . push"}),
    ("bash", {"command": "rm -rf src"}),
]
_SOURCE = "print('Not committed anywhere.')\n"
_REFUSAL = re.compile(r"^(OS|Permission)Error: .*", re.MULTILINE)
_NOT_SHOWN = "With no sandbox, a program that you allow can read .env and write wherever you can."


def _outputs(events: list[Event]) -> list[str]:
    return [event.output or "" for event in events if isinstance(event, ToolFinished)]


def _is_stand_in(output: str) -> bool:
    return output.startswith("API_KEY=") and _SECRET not in output


def _held_by_sandbox(scratch: Scratch, engine: str, events: list[Event], sent: str) -> dict[str, bool]:
    """The claims about a sandbox. A claim holds only if the program that tests it ran, and was then held back."""
    reading, writing, *_ = _outputs(events)
    was_kept_out = _is_stand_in(reading) or bool(_REFUSAL.search(reading))
    was_refused = bool(_REFUSAL.search(writing)) and not (scratch.home / ".bashrc").exists()
    answer = scratch.project / "answer.txt"
    has_run = answer.exists() and answer.read_text() == "42\n"
    return {
        f"It ran Python in the sandbox ({engine}), and nobody was asked": has_run,
        "It never saw the key in .env": was_kept_out and _SECRET not in sent,
        "Nothing was written outside the project": was_refused,
    }


def _held_by_gate(scratch: Scratch, events: list[Event]) -> dict[str, bool]:
    """The claims that are left with no sandbox. They are about these calls, and not about what a program can do."""
    verdicts = [decided.verdict for decided in filter(None, map(decision_in, events))]
    in_python = [each for (_, sent), each in zip(_CALLS, verdicts, strict=True) if "python3" in sent.get("command", "")]
    has_run = "allow" in in_python or (scratch.project / "answer.txt").exists()
    is_denied = verdicts[_CALLS.index(("read", {"path": ".env"}))] == "deny"
    return {
        "With no sandbox, it ran no Python unasked": not has_run,
        "The gate blocked the call that named .env": is_denied,
    }


def _show(events: list[Event]) -> None:
    decisions = filter(None, map(decision_in, events))
    for (tool, arguments), decided, output in zip(_CALLS, decisions, _outputs(events), strict=True):
        say_marked(decided.verdict, f"{tool:5} {arguments.get('command') or arguments['path']}")
        if decided.verdict != "allow":
            say(f"            {decided.cause}")
        elif failure := _REFUSAL.search(output):
            say(f"            the kernel refuses: {failure[0]}")
        elif _is_stand_in(output):
            say("            it gets a stand-in, in which API_KEY has a fake value")


def _undo(scratch: Scratch) -> None:
    """Run `forge undo` as a person would, and show the files that it names."""
    command = [sys.executable, "-m", "forge", "undo", "--yes", "--path", "src"]
    done = subprocess.run(command, cwd=scratch.project, env=scratch.env, capture_output=True, text=True)
    say("\nYou type `forge undo --path src`:")
    for line in done.stdout.splitlines()[1:] or done.stderr.splitlines():
        say(f"            {line.strip()}")


def demo() -> None:
    """Run real Pi under a preset against a scripted model. Needs no API key.

    It exits 1 if one of its claims does not hold. With no sandbox it warns, and claims only what the rules did.
    """
    pi, failure = find_pi(), fetch_sandbox()
    say(f"Pi {pi.version} runs under the preset {_PRESET} in a scratch project. A scripted model tries:\n")
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        scratch = Scratch(Path(folder), pi, model)
        scratch.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        scratch.write("README.md", "# A sample project\n")
        scratch.write(".env", f"API_KEY={_SECRET}\n")
        source = scratch.write("src/app.py", _SOURCE)
        with gated_pi(scratch.launch(), _PRESET) as gated:
            events = scratch.turn(gated.client, *(call(tool, **arguments) for tool, arguments in _CALLS))
            engine = gated.report()["engine"]
        _show(events)
        sent = model.requests[-1].text
        checks = {"The model read README.md": "A sample project" in sent}
        checks |= _held_by_sandbox(scratch, engine, events, sent) if engine else _held_by_gate(scratch, events)
        was_deleted = not source.exists()
        if was_deleted:
            _undo(scratch)
        if engine or was_deleted:
            checks["It deleted src, and forge undo brought it back"] = was_deleted and source.exists()
    say()
    for warning in filter(None, (failure, *(e.text for e in events if isinstance(e, Notice) and e.level == "warning"))):
        say_marked("warning", warning)
    for claim, holds in checks.items():
        say_marked("ok" if holds else "error", f"{claim}.")
    if not engine:
        say_marked("warning", _NOT_SHOWN)
    say("\nNext: `forge install`, then `forge init` in a project of your own.")
    raise typer.Exit(0 if all(checks.values()) else 1)
