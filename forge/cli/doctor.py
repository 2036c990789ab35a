"""forge doctor"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import typer

from forge.analysis.confinement import tried_sandbox
from forge.cli.output import AsJson, say_json, say_marked
from forge.config.diagnostics import ForgeError
from forge.config.layout import find_layout
from forge.engine import Forge
from forge.hosts.installer import Pi, fetch_sandbox, find_pi, pi_on_path
from forge.hosts.matrix import load_matrix
from forge.hosts.pi.driver import gated_pi
from forge.hosts.pi.loader import installed_path, loader_settings
from forge.policy.rulebook import Rulebook
from forge.testing.model import ScriptedModel, call
from forge.testing.scratch import users_own_launch

Finding = tuple[str, str]

_TEXT = "This sentence comes from forge doctor."
_PRESET = f"system: {_TEXT}\ntools: {{allow: [write]}}\nrules: [{{verdict: deny, paths: [forbidden.txt]}}]\n"


def _proof(pi: Pi, loader: Path) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        folder = Path(scratch)
        (folder / "doctor.yaml").write_text(_PRESET)
        launch = users_own_launch(pi, model, folder, PI_FORGE_GLOBAL_DIR=str(folder / "user"))
        model.script += [call("write", path=name, content="") for name in ("allowed.txt", "forbidden.txt")]
        with gated_pi(launch, str(folder / "doctor.yaml"), installed=loader) as gated:
            list(gated.client.prompt("Write both files.", timeout=60))
        checks = {
            "The preset's text reaches the model": any(_TEXT in request.system for request in model.requests),
            "An allowed call runs": (folder / "allowed.txt").exists(),
            "A forbidden call is blocked": len(model.requests) > 2 and not (folder / "forbidden.txt").exists(),
        }
    for claim, holds in checks.items():
        yield ("ok", f"{claim}.") if holds else ("error", f"Not so: {claim}.")


def _here() -> Forge:
    """Under the automatic preset if that loads. `forge check` is for what is wrong with it."""
    try:
        return Forge.open()
    except ForgeError:
        return Forge.open("none")


def _sandbox(rulebook: Rulebook) -> Iterator[Finding]:
    failure = fetch_sandbox()
    with tried_sandbox(rulebook) as sandbox:
        if sandbox.engine:
            yield "ok", f"The sandbox holds, with {sandbox.engine.name}."
            yield from (("warning", warning) for warning in sandbox.warnings)
        else:
            level = "error" if rulebook.terms.mode == "required" else "warning"
            yield level, f"No sandbox can start: {sandbox.standing.problem}. {failure or sandbox.standing.remedy}"


def _findings() -> Iterator[Finding]:
    loader = installed_path(find_layout().agent)
    settings = loader_settings(loader)
    if settings is None:
        yield "error", f"There is no loader at {loader}, so Pi runs ungated. Run `forge install`."
        return
    if settings["python"] == sys.executable:
        yield "ok", f"The loader is at {loader}."
    else:
        yield (
            "warning",
            f"The loader starts {settings['python']}, not this Forge. `forge install` changes that.",
        )
    if (pi := pi_on_path()) is None:
        pi = find_pi()
        yield "warning", f"No working pi is on PATH, so Forge's own copy of Pi {pi.version} is used here."
    elif caution := load_matrix().caution(pi.version):
        yield "warning", caution
    else:
        yield "ok", f"Pi {pi.version} is supported."
    try:
        yield from _proof(pi, loader)
    except ForgeError as problem:
        yield "error", f"{problem}\nMend that, or run `forge install` again."
    try:
        yield from _sandbox(_here().rulebook)
    except ForgeError as problem:
        yield "error", str(problem)


def doctor(as_json: AsJson = False) -> None:
    """Prove that Pi loads Forge, that a forbidden call is blocked, and that the sandbox holds."""
    findings = []
    for level, message in _findings():
        findings.append({"level": level, "message": message})
        if not as_json:
            say_marked(level, message)
    healthy = all(finding["level"] != "error" for finding in findings)
    if as_json:
        say_json({"ok": healthy, "findings": findings})
    raise typer.Exit(0 if healthy else 1)
