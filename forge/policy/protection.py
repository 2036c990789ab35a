"""The files that make up the gate. While any restriction is in force, no tool may write to them."""

import fnmatch
import os
import sys
from collections.abc import Iterable
from functools import cached_property

from forge.config.bundled import DATA, PACKAGE
from forge.config.layout import Layout, programs_folder
from forge.policy.disk import Disk
from forge.policy.paths import Target, descend, inside


def _folded(path: str) -> str:
    return path.casefold() if sys.platform == "darwin" else path


def _environment() -> list[str]:
    """Where a file can put code into Forge's own process."""
    import site

    installed = [sys.prefix] if sys.prefix != sys.base_prefix else [*site.getsitepackages(), site.getusersitepackages()]
    return [*installed, sys.executable, os.path.dirname(os.__file__)]


class Protection:
    def __init__(self, layout: Layout, files: Iterable[str], disk: Disk) -> None:
        self._disk = disk
        self._top = str(layout.top)
        folders = [layout.root / ".pi", layout.cwd / ".pi", layout.user, layout.agent, PACKAGE, DATA / "presets"]
        self._named = [*map(str, (*folders, DATA / "capabilities", DATA / "compat")), *files]

    @cached_property
    def paths(self) -> list[str]:
        named = (*self._named, str(programs_folder()), *_environment())
        return sorted({form for path in named for form in (path, self._disk.resolve(path))})

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(_folded(f"{path}/") for path in self.paths)

    def covers(self, target: Target) -> bool:
        # A .pi folder anywhere in the repository would be the project for a Pi started there.
        return any(
            _folded(f"{path}/").startswith(self._prefixes)
            or (inside(path, self._top) and "/.pi/" in _folded(f"/{path[len(self._top) :]}/"))
            for path in target
        )

    def lies_within(self, folder: Target, names: str) -> bool:
        """Whether acting on everything below a folder whose name matches `names` would reach one."""
        for path in self.paths:
            if inside(path, folder.real) and self._disk.exists(path):
                below = (found.name for found in descend(Target(path, path), self._disk))
                if any(fnmatch.fnmatch(os.path.basename(each), names) for group in ([path], below) for each in group):
                    return True
        return False
