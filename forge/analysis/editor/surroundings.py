"""Noticing a change in the files, other than Forge's own, from which Pi builds a request."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from forge.config.layout import Layout
from forge.policy.protected.needed_paths import CONTEXT_FILES
from forge.policy.protected.pi_settings import agents_folders

# The folders are searched only a little way down, because the editor looks again every few seconds.
_IN_A_PI_FOLDER = (
    "SYSTEM.md",
    "APPEND_SYSTEM.md",
    "settings.json",
    "models.json",
    "mcp.json",
    "extensions/*",
    "extensions/*/index.*",
    "skills/*.md",
    "skills/*/SKILL.md",
    "skills/*/*/SKILL.md",
)


def _paths(layout: Layout) -> Iterator[Path]:
    yield from (folder / name for folder in (layout.agent, layout.cwd, *layout.cwd.parents) for name in CONTEXT_FILES)
    for folder in (layout.agent, layout.cwd / ".pi", *map(Path, agents_folders(layout))):
        for pattern in _IN_A_PI_FOLDER:
            with suppress(OSError):
                yield from sorted(folder.glob(pattern))


def surroundings(layout: Layout) -> tuple[tuple[Path, int, int], ...]:
    """Returns a value that differs once a context file, a skill, an extension or Pi's settings have changed."""
    found = []
    for path in _paths(layout):
        with suppress(OSError):
            status = os.stat(path)
            found.append((path, status.st_mtime_ns, status.st_size))
    return tuple(found)
