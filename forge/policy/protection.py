"""The files that make up the gate. While any restriction is in force, no tool may write to them."""

import fnmatch
import os
import sys
from collections.abc import Iterable

from forge.config.bundled import DATA, PACKAGE
from forge.config.layout import Layout
from forge.policy.disk import Disk
from forge.policy.paths import Target, descend


def _inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _folded(path: str) -> str:
    return path.casefold() if sys.platform == "darwin" else path


class Protection:
    def __init__(self, layout: Layout, files: Iterable[str], disk: Disk) -> None:
        self._disk = disk
        self._top = str(layout.top)
        folders = [layout.root / ".pi", layout.cwd / ".pi", layout.user, layout.agent, PACKAGE, DATA / "presets"]
        named = [*map(str, (*folders, DATA / "capabilities", DATA / "compat")), *files]
        self._paths = sorted({form for path in named for form in (path, disk.resolve(path))})
        self._prefixes = tuple(_folded(f"{path}/") for path in self._paths)

    def covers(self, target: Target) -> bool:
        # A .pi folder anywhere in the repository would be the project for a Pi started there.
        return any(
            _folded(f"{path}/").startswith(self._prefixes)
            or (_inside(path, self._top) and "/.pi/" in _folded(f"/{path[len(self._top) :]}/"))
            for path in target
        )

    def lies_within(self, folder: Target, names: str) -> bool:
        """Whether acting on everything below a folder whose name matches `names` would reach one."""
        for path in self._paths:
            if _inside(path, folder.real) and self._disk.exists(path):
                below = (found.name for found in descend(Target(path, path), self._disk))
                if any(fnmatch.fnmatch(os.path.basename(each), names) for group in ([path], below) for each in group):
                    return True
        return False
