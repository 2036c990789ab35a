"""forge check"""

from pathlib import Path

import typer

from forge.cli.output import AsJson, PresetArguments, say, say_json, say_marked
from forge.config.diagnostics import ConfigError, Diagnostic, error, errors_in
from forge.config.document import Document
from forge.config.library import KINDS, PRESETS, Library, is_path
from forge.engine import Forge
from forge.session.review import review, review_all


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


def check(presets: PresetArguments = None, as_json: AsJson = False) -> None:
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
    found = list(dict.fromkeys(found))
    errors = len(errors_in(found))
    if as_json:
        say_json({"ok": not errors, "diagnostics": [_as_json(diagnostic) for diagnostic in found]})
    else:
        for diagnostic in found:
            say_marked(diagnostic.level, str(diagnostic))
        say(f"Errors: {errors}. Warnings: {len(found) - errors}." if found else "No problems found.")
    raise typer.Exit(1 if errors else 0)
