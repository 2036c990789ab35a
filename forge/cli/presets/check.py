"""`forge check`: validates the configuration files."""

from typing import Annotated

import typer

from forge.analysis.check import check_files, check_tool_names, undeclared_tool_warnings
from forge.analysis.offline import Project
from forge.base.errors import Diagnostic, ForgeError, error, errors_in
from forge.cli.output import Approve, AsJson, PresetArguments, say, say_json, say_marked
from forge.config.library import PRESETS
from forge.hosts.installer import find_pi
from forge.testing.dry_run import dry_run


def _as_json(found: Diagnostic) -> dict[str, object]:
    path, line = found.origin or (None, None)
    return {"level": found.level, "file": path, "line": line, "message": found.message}


def _live(selector: str, approve: bool) -> list[Diagnostic]:
    """Start the user's Pi, and check the preset against the tools that it really has."""
    gate = Project.find().open(selector)
    with dry_run(find_pi(accept_unsupported=True), selector, approve=approve) as live:
        return [*check_tool_names(gate.rulebook, live.registered), *undeclared_tool_warnings(live.undeclared)]


def check(
    presets: PresetArguments = None,
    live: Annotated[bool, typer.Option("--live", help="Also check tool names against your Pi's tools.")] = False,
    approve: Approve = False,
    as_json: AsJson = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Validate presets, capabilities, profiles and policies."""
    project = Project.find()
    library = project.read_files()
    found = check_files(project, library, presets or ())
    if live and not errors_in(found):
        own = [document.key for document in library.all(PRESETS, ("project", "global"))]
        for selector in presets or own or ["none"]:
            try:
                found += _live(selector, approve)
            except ForgeError as problem:
                found.append(error(None, str(problem)))
    found = list(dict.fromkeys(found))
    errors = len(errors_in(found))
    failed = bool(found if strict else errors)
    if as_json:
        say_json({"ok": not failed, "diagnostics": [_as_json(diagnostic) for diagnostic in found]})
    else:
        for diagnostic in found:
            say_marked(diagnostic.level, str(diagnostic))
        say(f"Errors: {errors}. Warnings: {len(found) - errors}." if found else "No problems found.")
    raise typer.Exit(1 if failed else 0)
