"""`forge sandbox`: describes a preset's sandbox, or runs a command in it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Annotated

import typer

from forge.analysis.sandbox_report import describe, tried_sandbox
from forge.base.errors import ForgeError, one_line
from forge.cli.output import AsJson, complain, say, say_json
from forge.cli.project import open_gate
from forge.config.layout import parsed_files_folder
from forge.engine.live_questions import ENV_UNATTENDED
from forge.hosts.installer import fetch_sandbox
from forge.policy.decision import Placement, ToolCall
from forge.sandbox.engines.base import SHELL, Job
from forge.sandbox.runner import SandboxRunner
from forge.sandbox.workspace.pending import Answer

_NO_PRESET = "No preset applies by itself here. Name one, as in `forge sandbox coding`, or make one with `forge init`."
_HEADINGS = {
    "writable": "Writable",
    "readOnly": "Read-only within those",
    "shared": "Shared, so that commands can make new names there but cannot change your files",
    "hidden": "Hidden",
    "masked": "Masked, so that commands see a copy with fake secrets",
    "warmCaches": "Your caches that commands can use but not change",
    "coldCaches": "Your caches that commands cannot fully use",
    "network": "Hosts that commands reach",
    "localPorts": "Ports of this machine that commands reach",
    "publish": "Ports in the sandbox that you can open",
    "limits": "Limits",
    "withheld": "Variables that are faked or left out",
    "credentials": "Credentials, and the hosts that get their real value",
    "outside": "Commands that run outside the sandbox",
}


def _run(box: SandboxRunner, command: str) -> int:
    """Run a command in the sandbox, report what was refused, and return the exit status as a shell would."""
    call = ToolCall("bash", {"command": command})
    job = Job(command, os.getcwd(), os.environ, shutil.which("bash", path=os.defpath) or SHELL)
    placement = Placement(confined=True)
    if box.engine:
        for entry in box.waiting_names(call, placement):
            complain(f"warning: {ENV_UNATTENDED.format(entry)}")
    line, env, shell = box.begin(call, placement, job)
    # With no controlling terminal, a command cannot type into the person's shell.
    with subprocess.Popen([shell, "-c", line], env=env, start_new_session=True) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
    refused, noticed, pending, _ = box.end(call.id, "", failed=False)
    noticed += [box.settle(change, Answer.NOBODY_TO_ASK) for change in pending]
    for text in (*(f"refused: {each}." for each in refused), *noticed):
        complain(f"forge: {text}")
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _show(box: SandboxRunner) -> None:
    report = describe(box)
    state = "It works, with {engine}." if report["live"] else "It cannot start: {problem}. {remedy}"
    say(f"Mode: {report['mode']}. {state.format_map(report)}")
    if not report["live"]:
        say("None of what follows is enforced. It shows what a sandbox would do.")
    for name, heading in _HEADINGS.items():
        say("\n  ".join([f"{heading}:", *(one_line(str(entry), 4096) for entry in report[name] or ["none"])]))
    say(f"Signing commits and tags with your key: {report['sign']}")
    if report["differences"]:
        say("\n  ".join(["With this engine:", *report["differences"]]))


def _words_after_dashes() -> list[str]:
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []


def sandbox(
    preset: Annotated[
        str | None, typer.Argument(help="An id, scope:id or a file's path. Default: the automatic one.")
    ] = None,
    command: Annotated[list[str] | None, typer.Argument(help="After --: a command to run there.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a preset's sandbox lets commands write, see and reach, or run a command in it."""
    # The parser drops `--`, and so takes the first word of `forge sandbox -- ls -l` for the preset.
    if preset is not None and _words_after_dashes() == [preset, *(command or [])]:
        preset, command = None, _words_after_dashes()
    gate = open_gate(preset, parsed_files_folder())
    rulebook = gate.rulebook
    if rulebook.sandbox_settings.mode == "off":
        if preset is None and gate.preset is None:
            raise ForgeError(_NO_PRESET)
        name = "The automatic preset" if preset is None else f"'{preset}'"
        raise ForgeError(f"{name} has no sandbox. Add `sandbox: {{mode: auto}}` to it, or extend coding.")
    failure = fetch_sandbox(parsed_files_folder())
    with tried_sandbox(rulebook) as box:
        for warning in filter(None, (failure, *box.warnings)):
            complain(f"warning: {warning}")
        if command:
            raise typer.Exit(_run(box, command[0] if len(command) == 1 else shlex.join(command)))
        if as_json:
            say_json(describe(box))
        else:
            _show(box)
        raise typer.Exit(0 if box.engine else 1)
