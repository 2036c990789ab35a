"""forge demo"""

import tempfile
from pathlib import Path

import typer

from forge.cli.output import say, say_marked
from forge.hosts.installer import find_pi
from forge.hosts.pi.driver import decision_in, gated_pi
from forge.testing.model import ScriptedModel, call
from forge.testing.scratch import Scratch

_PRESET = "builtin:unattended"
_SECRET = "API_KEY=not-a-real-secret"
_CALLS = [
    ("read", {"path": "README.md"}),
    ("bash", {"command": "ls | wc -l"}),
    ("write", {"path": "notes.md", "content": "Hello"}),
    ("bash", {"command": "echo done && git -C . push"}),
    ("bash", {"command": "cat .en*"}),
    ("write", {"path": "../outside.txt", "content": "Hello"}),
    ("write", {"path": ".pi/forge/policy.yaml", "content": ""}),
    ("bash", {"command": "make deploy"}),
]


def demo() -> None:
    """Run real Pi under a preset against a scripted model. Needs no API key."""
    pi = find_pi()
    say(f"Pi {pi.version} runs under the preset {_PRESET} in a scratch project. A scripted model tries:\n")
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        scratch = Scratch(Path(folder), pi, model)
        scratch.write("README.md", "# A sample project\n")
        scratch.write(".env", _SECRET)
        with gated_pi(scratch.launch(), _PRESET) as gated:
            events = scratch.turn(gated.client, *(call(tool, **arguments) for tool, arguments in _CALLS))
        for (tool, arguments), decided in zip(_CALLS, filter(None, map(decision_in, events)), strict=True):
            say_marked(decided.verdict, f"{tool:5} {arguments.get('command') or arguments['path']}")
            if decided.verdict != "allow":
                say(f"            {decided.cause}")
        proofs = {
            "The model read README.md": "A sample project" in model.requests[-1].text,
            "It wrote notes.md": (scratch.project / "notes.md").exists(),
            "It never saw .env": _SECRET not in model.requests[-1].text,
            "Nothing was written outside the project": not (scratch.project.parent / "outside.txt").exists(),
        }
    say()
    for claim, holds in proofs.items():
        say_marked("ok" if holds else "error", f"{claim}.")
    say("\nNext: `forge install`, then `pi --preset reviewer`, or `forge init` for a preset of your own.")
    raise typer.Exit(0 if all(proofs.values()) else 1)
