"""`forge doctor`: checks the installation by running the user's Pi against the scripted model."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import typer

from forge.analysis.check import undeclared_tool_warnings
from forge.analysis.offline import Project
from forge.analysis.sandbox_report import caches_of, tried_sandbox
from forge.base.errors import ForgeError
from forge.base.fs import Disk
from forge.cli.output import Approve, AsJson, say_json, say_marked
from forge.config.layout import find_layout
from forge.hosts.installer import Pi, fetch_sandbox, find_pi, pi_on_path
from forge.hosts.matrix import load_matrix
from forge.hosts.pi.driver import GateNotLoaded, PresetRefused, gated_pi
from forge.hosts.pi.loader import installed_path, loader_settings
from forge.hosts.pi.pi_forge_conflict import conflicts
from forge.hosts.rpc.errors import PiError
from forge.loading.review import remembered_files
from forge.policy.rulebook import Rulebook
from forge.sandbox.limits import LimitStatus
from forge.sandbox.runner import SandboxRunner
from forge.sandbox.workspace.guard import finish_abandoned_checks
from forge.sandbox.workspace.unconfirmed import reminders
from forge.testing.model import ScriptedModel
from forge.testing.project import settings_that_drop, visit
from forge.testing.reply import call
from forge.testing.scratch import users_own_launch

Finding = tuple[str, str]

_TEXT = "This sentence comes from forge doctor."
_UNCONFINED = "Forge can check only the text of a command, and a program that it allows has all your rights."
_OTHER_EXTENSIONS = "Another extension may be in the way. Remove Pi's other extensions in turn, and run this again."
_DOCKER_FLAGS = {"processes": "--pids-limit", "memory": "--memory"}
_PRESET = f"system: {_TEXT}\ntools: {{allow: [write]}}\nrules: [{{verdict: deny, paths: [forbidden.txt]}}]\n"


def _self_test(pi: Pi, loader: Path) -> Iterator[Finding]:
    """Check in a scratch folder that a preset's text is sent, an allowed call runs and a forbidden one does not."""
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
        yield ("ok", f"{claim}.") if holds else ("error", f'The check "{claim}" failed. {_OTHER_EXTENSIONS}')


def _in_project(pi: Pi, loader: Path, approve: bool) -> Iterator[Finding]:
    """Check that calls reach the gate when Pi starts in the current folder."""
    here, trust = Path.cwd(), ["--approve"] if approve else []
    try:
        seen = visit(pi, loader, here, *trust)
        if seen.needs_trust:
            # In a terminal Pi would ask the user for trust, so this is only a warning.
            remedy = "To check it as trusted, run `forge doctor --approve`."
            yield "warning", f"Until Pi trusts this project, Forge blocks all work here. {remedy}\n{seen.stopped}"
            seen = visit(pi, loader, here, *trust, "--preset=none")
    except GateNotLoaded:
        cause = f"Pi does not load {loader}. Look at {here / '.pi'}, where an extension may displace it"
        yield "error", f"Forge does not protect {here}: {cause}"
        return
    except PiError as problem:
        yield "error", f"Forge could not confirm that it protects {here}: {problem}"
        return
    if seen.stopped:
        yield "error", f"Forge blocks all work in {here} until you fix this: {seen.stopped}"
    elif seen.gated:
        yield "ok", f"Forge checks tool calls in {here}."
        yield from (("warning", found.message) for found in undeclared_tool_warnings(seen.undeclared))
    else:
        yield "error", f"Forge did not get to check a tool call in {here}. {_OTHER_EXTENSIONS}"


def _gate(loader: Path, *, files_load: bool, approve: bool) -> Iterator[Finding]:
    if (pi := pi_on_path()) is None:
        pi = find_pi()
        remedy = f"Install one with `{load_matrix().install_command}`."
        yield "warning", f"No working pi is on PATH, so Forge's own copy of Pi {pi.version} is used here. {remedy}"
    elif load_matrix().is_certified(pi.version):
        yield "ok", f"Pi {pi.version} is certified."
    elif caution := load_matrix().caution(pi.version):
        yield "warning", caution
    else:
        yield "ok", f"Pi {pi.version} is supported."
    layout = find_layout()
    try:
        # Pi reads the settings of the folder that it starts in, and no others.
        dropping = settings_that_drop(pi, loader, (layout.cwd, layout.root, layout.top))
        for file in dropping:
            remedy = f"Remove the entry under `extensions` or `packages` that matches {loader}."
            yield "error", f"{file} drops Forge's loader, so a Pi that trusts it runs without Forge. {remedy}"
        if not dropping:
            yield from _self_test(pi, loader)
            if files_load:
                yield from _in_project(pi, loader, approve)
    except PresetRefused as problem:
        yield "error", str(problem)
    except ForgeError as problem:
        yield "error", f"{problem}\nFix that, or run `forge install` again."


def _rules_here() -> tuple[Rulebook, str | None]:
    """Return as much of this project's rules as can be loaded, and the error that stopped the rest, if any."""
    try:
        return Project.find().open().rulebook, None
    except ForgeError as problem:
        with suppress(ForgeError):
            return Project.find().open("none").rulebook, str(problem)
        return Rulebook.of(None, (), find_layout(), Disk()), str(problem)


def _caches(sandbox: SandboxRunner) -> Finding:
    if cold := caches_of(sandbox)["coldCaches"]:
        effect = "so installs in the sandbox may download again"
        return "warning", f"Commands cannot make full use of these package caches, {effect}: {'; '.join(cold)}."
    return "ok", "Commands can use all of your package caches."


def _limit(limit: LimitStatus) -> Finding:
    cap = f"{limit.name} (sandbox.limits.{limit.name}: {limit.value})"
    if not limit.lacking:
        return "ok", f"The limit on {cap} is enforced."
    return "warning", (
        f"The limit on {cap} is not enforced here, so a runaway command could overload the machine. "
        f"The rest of the sandbox is not affected. In Docker, use `docker run {_DOCKER_FLAGS[limit.name]}`. "
        f"Forge's own limit needs {limit.lacking}."
    )


def _sandbox(rulebook: Rulebook) -> Iterator[Finding]:
    failure = fetch_sandbox()
    with tried_sandbox(rulebook) as sandbox:
        if sandbox.engine:
            is_off = rulebook.sandbox_settings.mode == "off"
            unused = ", but the rules here do not turn it on. A preset that extends coding does" if is_off else ""
            yield "ok", f"The sandbox works, with {sandbox.engine.name}{unused}."
            yield from (("warning", warning) for warning in sandbox.warnings)
            if not is_off:
                yield _caches(sandbox)
                for limit in sandbox.limiter.statuses() if sandbox.limiter else ():
                    yield _limit(limit)
        else:
            is_denied = sandbox.status.stops_commands(rulebook.sandbox_settings.mode)
            level, outcome = ("error", "Every command is denied.") if is_denied else ("warning", _UNCONFINED)
            yield level, f"No sandbox can start: {sandbox.status.problem}. {sandbox.status.remedy}\n{outcome}"
            if failure:
                yield "warning", failure


def _unconfirmed(rulebook: Rulebook) -> Iterator[Finding]:
    if rulebook.sandbox_settings.mode != "off":
        finish_abandoned_checks(rulebook)
    if text := reminders(rulebook.layout):
        yield "warning", text


def _findings(approve: bool) -> Iterator[Finding]:
    loader = installed_path(find_layout().agent)
    settings = loader_settings(loader)
    if settings is None:
        yield "error", f"Forge is not installed in Pi, as there is no loader at {loader}. Run `forge install`."
    elif settings["python"] == sys.executable:
        yield "ok", f"Forge is installed in Pi, at {loader}."
    else:
        yield "warning", f"Pi uses another Forge, in {settings['python']}. To use this one, run `forge install`."
    yield from (("error", conflict) for conflict in conflicts(find_layout()))
    yield from (("warning", found.message) for found in remembered_files(Project.find().read_files()))
    rulebook, failure = _rules_here()
    if failure:
        yield "error", f"Forge blocks all work in this project until you fix this: {failure}"
    if settings:
        yield from _gate(loader, files_load=not failure, approve=approve)
    try:
        yield from _sandbox(rulebook)
        yield from _unconfirmed(rulebook)
    except ForgeError as problem:
        yield "error", str(problem)


def doctor(approve: Approve = False, as_json: AsJson = False) -> None:
    """Prove that Pi loads Forge in this project and that a forbidden call is blocked, and test the sandbox."""
    findings = []
    for level, message in _findings(approve):
        findings.append({"level": level, "message": message})
        if not as_json:
            say_marked(level, message)
    healthy = all(finding["level"] != "error" for finding in findings)
    if as_json:
        say_json({"ok": healthy, "findings": findings})
    raise typer.Exit(0 if healthy else 1)
