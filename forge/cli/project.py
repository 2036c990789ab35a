"""Opening the project for a command, and saying so when a remembered copy stands in for one of its files."""

from functools import cache
from pathlib import Path

from forge.analysis.offline import OfflineGate, Project
from forge.cli.output import complain
from forge.config.library import Library
from forge.config.remembered import notice


@cache
def _warn_once(text: str) -> None:
    complain(f"warning: {text}")


def warn_of_remembered(library: Library) -> None:
    failure = library.snapshot.failure
    if text := str(failure) if failure else notice(map(str, library.snapshot.copies)):
        _warn_once(text)


def open_gate(selector: str | None, cache: Path | None = None) -> OfflineGate:
    """Return the gate under a preset, or under the automatic one. Raises `ForgeError` if Pi would stop."""
    project = Project.find(cache=cache)
    library = project.read_files()
    if not library.snapshot.failure:
        warn_of_remembered(library)
    return project.open(selector, library)
