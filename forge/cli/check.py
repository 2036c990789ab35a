"""forge check"""

from pathlib import Path
from typing import Annotated

import typer

from forge.cli.output import Approve, AsJson, PresetArguments, say, say_json, say_marked
from forge.config.diagnostics import ConfigError, Diagnostic, ForgeError, error, errors_in
from forge.config.document import Document
from forge.config.library import KINDS, PRESETS, Library, is_path
from forge.engine import Forge
from forge.hosts.installer import find_pi
from forge.plugins.tool_names import renames, restrictions
from forge.policy.mcp import unmatched
from forge.session.review import review, review_all
from forge.testing.rehearsal import rehearsal


def _document(library: Library, selector: str) -> Document:
    """A path may name any kind of file, and its folder says which."""
    if not is_path(selector):
        return library.select(PRESETS, selector)
    path = Path(selector).resolve()
    policy = next((found for found in library.policies() if Path(found.path).resolve() == path), None)
    kind = next((kind for kind in KINDS if path.parent.name in kind.folders), PRESETS)
    return policy or library.select(kind, selector)


def _as_json(found: Diagnostic) -> dict[str, object]:
    path, line = found.origin or (None, None)
    return {"level": found.level, "file": path, "line": line, "message": found.message}


def _live(selector: str, approve: bool) -> list[Diagnostic]:
    setup = Forge.open(selector).session.setup
    with rehearsal(find_pi(accept_unsupported=True), selector, approve=approve) as live:
        return [*renames(setup, live.registered), *unmatched(restrictions(setup), live.registered)]


def check(
    presets: PresetArguments = None,
    live: Annotated[bool, typer.Option("--live", help="Also hold tool names against your Pi's tools.")] = False,
    approve: Approve = False,
    as_json: AsJson = False,
) -> None:
    """Validate presets, capabilities, profiles and policies."""
    session = Forge().session
    library = Library(session.layout)
    found = [error(None, session.plugin_failure)] if session.plugin_failure else []
    for selector in presets or ():
        try:
            found += review(session, library, _document(library, selector))
        except ConfigError as problem:
            found += problem.diagnostics
    if presets:
        found += [diagnostic for policy in library.policies() for diagnostic in policy.diagnostics]
    else:
        found += review_all(session, library)
    if live and not errors_in(found):
        own = [document.key for document in library.all(PRESETS, ("project", "global"))]
        for selector in presets or own or ["none"]:
            try:
                found += _live(selector, approve)
            except ForgeError as problem:
                found.append(error(None, str(problem)))
    found = list(dict.fromkeys(found))
    errors = len(errors_in(found))
    if as_json:
        say_json({"ok": not errors, "diagnostics": [_as_json(diagnostic) for diagnostic in found]})
    else:
        for diagnostic in found:
            say_marked(diagnostic.level, str(diagnostic))
        say(f"Errors: {errors}. Warnings: {len(found) - errors}." if found else "No problems found.")
    raise typer.Exit(1 if errors else 0)
