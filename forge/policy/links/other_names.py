"""The other names of a file that a rule hides: what a covered symlink leads to, and a covered file's hard links.

The judge asks `OtherNames` about one path. The sandbox's planner asks `HiddenFiles` which files have hard links, and
searches for those. Only rules that restrict reading count.
"""

import itertools
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from forge.base.fs import Disk
from forge.base.globs import alternatives, name_regex, only_match, segments
from forge.base.paths import Target, inside
from forge.policy.links.project_listing import is_installed, listing_of
from forge.policy.rulebook import Rulebook

Inode = tuple[int, int]
"""A device, and a file's number on it."""

MAX_IN_FOLDER = 64
"""How many entries of one hidden folder are looked at for hard links, since that is done at each call."""


def shared_inode(path: str) -> Inode | None:
    """Return the inode of a regular file that has several hard links, and None for anything else."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) and status.st_nlink > 1 else None


def _files_in(folder: Target, disk: Disk) -> Iterator[Target]:
    pending, left = deque([folder]), MAX_IN_FOLDER
    while pending and left > 0:
        parent = pending.popleft()
        entries = disk.entries(parent.real)[:left]
        left -= len(entries)
        for name, kind in entries:
            child = Target(f"{parent.name}/{name}", f"{parent.real}/{name}")
            if kind == "file":
                yield child
            # A local clone shares its objects with its origin, and they are no secret.
            elif kind == "folder" and name != ".git":
                pending.append(child)


class HiddenFiles:
    """Where a rulebook's rules on reading point, worked out once."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._top, self._home = str(rulebook.layout.top), str(rulebook.layout.home)
        self._matchers = [
            each for each in rulebook.owners if each.rule.paths and each.covers_access("read") and not each.closes_home
        ]
        globs = {each for matcher in self._matchers for each in matcher.paths.selecting_globs}
        self._globs = [segments(each) for whole in globs for each in alternatives(whole)]
        self._selected: dict[Target, bool] = {}

    @classmethod
    def of(cls, rulebook: Rulebook) -> "HiddenFiles":
        return rulebook.derive("hidden files", lambda: cls(rulebook))

    @cached_property
    def _names(self) -> re.Pattern[str]:
        """Matches each name that a pattern spells out for a file or for a folder above it."""
        names = sorted({name for each in self._globs for name in each if name.strip("*")})
        return re.compile("|".join(map(name_regex, names)) or "(?!)", re.IGNORECASE if sys.platform == "darwin" else 0)

    def in_project(self, give_way: Callable[[], None] = lambda: None) -> list[tuple[str, str]]:
        """The project's entries that a rule may select, each with `link`, `folder` or `file`."""
        return listing_of(self._top, self._names).entries(give_way) if self._matchers else []

    @cached_property
    def _elsewhere(self) -> list[str]:
        """The files and folders outside the project that a pattern starts with, such as `~/.ssh`."""
        starts = ("/" + "/".join(map(str, itertools.takewhile(bool, map(only_match, each)))) for each in self._globs)
        return [
            path
            for path in sorted(set(starts))
            if not (inside(path, self._top) or inside(self._top, path) or inside(self._home, path) or path == "/proc")
        ]

    def _is_selected(self, target: Target) -> bool:
        if target not in self._selected:
            self._selected[target] = any(matcher.paths.selects(target) for matcher in self._matchers)
        return self._selected[target]

    def selected_among(self, in_project: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """Return the entries for `with_hard_links`: those that a rule may select, and the places outside the project.

        This goes by names alone. Installed packages are passed over. pnpm links all files of equal content to one, so
        a package's empty `.env` would hide every empty file.
        """
        selected = [(path, "file") for path in self._elsewhere]
        selected += [(path, kind) for path, kind in in_project if kind == "link" or self._selects(path, path, kind)]
        return [each for each in selected if not is_installed(each[0], self._top)]

    def _selects(self, path: str, real: str, kind: str) -> bool:
        inner = f"{path}/*"
        return self._is_selected(Target(path, real)) or (kind != "file" and self._is_selected(Target(inner, inner)))

    def with_hard_links(self, selected: Iterable[tuple[str, str]], disk: Disk) -> dict[Inode, list[Target]]:
        """Return the files that have several hard links, at or below what `selected_among` gave."""
        found: dict[Inode, list[Target]] = {}
        for path, kind in selected:
            real = disk.resolve(path) if kind == "link" else path
            if kind == "link" and not self._selects(path, real, kind):
                continue
            try:
                status = os.stat(real)
            except (OSError, ValueError):
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            if not is_folder and status.st_nlink == 1:
                continue
            for file in _files_in(Target(path, real), disk) if is_folder else [Target(path, real)]:
                inode = shared_inode(file.real)
                if inode and not is_installed(file.real, self._top) and self._is_selected(file):
                    found.setdefault(inode, []).append(file)
        return found

    def counts_at(self, link: str, file: Target) -> bool:
        """Whether a hard link is covered like this file. One from an installed package to its store is not."""
        return inside(file.name, self._top) or not is_installed(link, self._top)


class OtherNames:
    """Says under which other names a rule may select a file. It is made for one call, and reads the disk only once."""

    def __init__(self, rulebook: Rulebook, disk: Disk) -> None:
        self._rulebook, self._disk = rulebook, disk
        self._latest: tuple[str, Sequence[Target]] = ("", ())

    @cached_property
    def _hidden(self) -> HiddenFiles:
        return HiddenFiles.of(self._rulebook)

    @cached_property
    def _entries(self) -> list[tuple[str, str]]:
        return self._hidden.in_project()

    @cached_property
    def _links(self) -> list[Target]:
        return [Target(path, self._disk.resolve(path)) for path, kind in self._entries if kind == "link"]

    @cached_property
    def _hard_linked(self) -> dict[Inode, list[Target]]:
        return self._hidden.with_hard_links(self._hidden.selected_among(self._entries), self._disk)

    def exist(self) -> bool:
        """Whether any file may have another name. A search asks this first, so as not to look at each file."""
        return bool(self._links or self._hard_linked)

    def of(self, real: str) -> Sequence[Target]:
        if self._latest[0] != real:
            self._latest = (real, [*self._through_links(real), *self._through_hard_links(real)])
        return self._latest[1]

    def _through_links(self, real: str) -> Iterator[Target]:
        for link in self._links:
            # A link to a folder above itself gives no file a name that is worth a rule.
            if inside(real, link.real) and not inside(link.name, link.real):
                yield Target(link.name + real.removeprefix(link.real), real)

    def _through_hard_links(self, real: str) -> Iterator[Target]:
        if inode := shared_inode(real):
            files = self._hard_linked.get(inode, ())
            yield from (file for file in files if file.real != real and self._hidden.counts_at(real, file))
