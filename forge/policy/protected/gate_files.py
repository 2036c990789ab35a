"""The files that make up the gate. While any restriction is in force, no tool may write to them."""

import fnmatch
import os
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from forge.base.bundled import DATA, PACKAGE, supervisor_libraries
from forge.base.folder_names import FORGE_FOLDER
from forge.base.fs import Disk
from forge.base.macos import folded
from forge.base.paths import Target, descend, inside, lineage
from forge.config.layout import Layout, programs_folder
from forge.config.library import KINDS, is_policy


def links_on_the_way(paths: Iterable[str], disk: Disk) -> set[str]:
    """Every symlink that opening one of the paths would follow."""
    found: set[str] = set()
    pending = list(paths)
    while pending:
        for step in lineage(os.path.normpath(pending.pop())):
            if target := disk.link(step):
                folder, name = os.path.split(step)
                link = os.path.join(disk.resolve(folder), name)
                if link not in found:
                    found |= {link, step}
                    pending.append(os.path.join(os.path.dirname(link), target))
    return found


def _environment() -> list[str]:
    """Where a file can put code into Forge's own process."""
    installed = [sys.prefix] if sys.prefix != sys.base_prefix else [*site.getsitepackages(), site.getusersitepackages()]
    # An environment can borrow another's packages. The rest of sys.path may be the project that is being worked on.
    borrowed = [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages")]
    folders = [*installed, *borrowed, os.path.dirname(os.__file__)]
    # These run outside the sandbox, and PYTHONPATH can lead to them anywhere.
    libraries = (str(each) for each in supervisor_libraries().values() if each)
    elsewhere = [each for each in libraries if not any(inside(each, folder) for folder in folders)]
    return [*folders, *elsewhere, sys.executable]


def _shipped(layout: Layout) -> Iterator[Path]:
    """The files and folders that plugins ship, and the code that names them."""
    for package in layout.packages:
        if layout.root.is_relative_to(package.folder):
            # The project lies in the plugin's folder. Protecting all of that folder would stop all work on it.
            yield from (package.folder / name for kind in KINDS for name in kind.folders)
            yield from filter(is_policy, package.folder.glob("*.*"))
        else:
            yield package.folder
        if package.code:
            yield Path(package.code)


class Protection:
    """The paths that no tool may write, because they decide what the gate does.

    They are the files in force, Pi's and Forge's folders, and the Python that runs Forge. A path is covered by its name
    and by its real path, and whether or not it exists, since a later start would read a file planted there.
    """

    def __init__(self, layout: Layout, files: Iterable[str], disk: Disk) -> None:
        self._disk = disk
        self._layout = layout
        self._files = list(files)
        folders = [layout.root / ".pi", layout.cwd / ".pi", layout.user, layout.agent, PACKAGE, DATA / "presets"]
        self._named = [*map(str, (*folders, DATA / "capabilities", DATA / "compat", *_shipped(layout))), *self._files]

    def _around(self) -> Iterator[Path]:
        """What a later start would read, or find its files by, whether or not it is there yet."""
        layout = self._layout
        for place in layout.places:
            # Some tools keep their worktrees in a .pi folder.
            holds_work = layout.root.is_relative_to(place / ".pi")
            if not holds_work:
                yield place / ".pi"
            if holds_work or self._disk.exists(str(place / FORGE_FOLDER)):
                yield place / FORGE_FOLDER
        if layout.checkouts:
            yield layout.top / ".git"

    @cached_property
    def _trees(self) -> list[str]:
        """The checkouts and projects in which every `.pi` folder is protected, innermost first."""
        outer = (place for place in self._layout.places if self._disk.exists(str(place / FORGE_FOLDER)))
        return sorted(map(str, {self._layout.top, *self._layout.checkouts, *outer}), key=len, reverse=True)

    def _is_in_pi_folder(self, path: str) -> bool:
        tree = next((tree for tree in self._trees if inside(path, tree)), None)
        return tree is not None and "/.pi/" in folded(f"/{path[len(tree) :]}/")

    @cached_property
    def paths(self) -> list[str]:
        named = (*self._named, *map(str, self._around()), str(programs_folder()), *_environment())
        return sorted({form for path in named for form in (path, self._disk.resolve(path))})

    @cached_property
    def links(self) -> set[str]:
        """The symlinks on the way to a file in force. Only they are protected, not all else that they lead to."""
        return links_on_the_way(self._files, self._disk)

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(folded(f"{path}/") for path in self.paths)

    def covers(self, target: Target) -> bool:
        if target.name in self.links:
            return True
        # A .pi folder anywhere in the repository would be the project for a Pi started there.
        return any(folded(f"{path}/").startswith(self._prefixes) or self._is_in_pi_folder(path) for path in target)

    def lies_within(self, folder: Target, names: str) -> bool:
        """Whether acting on everything below a folder whose name matches `names` would reach a protected file."""
        for path in self.paths:
            if inside(path, folder.real) and self._disk.exists(path):
                below = (found.name for found in descend(Target(path, path), self._disk))
                if any(fnmatch.fnmatch(os.path.basename(each), names) for group in ([path], below) for each in group):
                    return True
        return False
