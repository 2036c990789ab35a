"""Bare Pi, Pi with Forge and Pi with pi-permission-system, each in a scratch project of its own."""

import json
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

from forge.hosts.installer import install_pi, npm_install
from forge.hosts.matrix import load_matrix
from forge.testing.model import ScriptedModel
from forge.testing.scratch import Scratch

BARE, FORGE, RIVAL = "bare Pi", "Forge", "pi-permission-system"
RIVAL_PACKAGE, RIVAL_VERSION = "@gotgenes/pi-permission-system", "20.7.3"
RIVAL_POLICY = {
    "*": "allow",
    "path": {"*": "allow", "*.env": "deny"},
    "bash": {"*": "ask", "echo *": "allow", "git *": "allow"},
}
# The tools stay Pi's own four, so that every contestant sends requests of the same size.
RULES = "extends: unattended\ntools: {allow: [read, bash, edit, write]}"


def contestants(folder: Path, model: ScriptedModel) -> dict[str, Scratch]:
    """Forge's project has the preset `rules`."""
    pi = install_pi(load_matrix().newest)
    bare, forge, rival = (Scratch(folder / name, pi, model) for name in ("bare", "forge", "rival"))
    forge.install()
    forge.write(".pi/forge/presets/rules.yaml", RULES)
    package = npm_install(f"pi-permission-system-{RIVAL_VERSION}", {RIVAL_PACKAGE: RIVAL_VERSION}) / RIVAL_PACKAGE
    rival.configure(packages=[str(package)])
    rival.write(rival.agent / "extensions/pi-permission-system/config.json", json.dumps({"permission": RIVAL_POLICY}))
    return {BARE: bare, FORGE: forge, RIVAL: rival}


def compare(title: str, runs: Mapping[str, Callable[[], float]], rounds: int) -> None:
    """Time each run in turn, and print the median of each round's ratio to the first run. One round warms up."""
    times = [{name: run() for name, run in runs.items()} for _ in range(rounds + 1)][1:]
    base, *others = runs
    ratios = (f"{name} {statistics.median(each[name] / each[base] for each in times):.2f}x" for name in others)
    milliseconds = statistics.median(each[base] for each in times) * 1000
    print(f"{title}: {base} {milliseconds:.0f} ms, {', '.join(ratios)}", flush=True)
