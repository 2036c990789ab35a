"""Finds the project's hard links to hidden files. Nothing is searched unless a hidden file has several links."""

import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from forge.base.errors import ForgeError
from forge.base.paths import Target, inside
from forge.policy.file_access import FileAccess
from forge.policy.links.other_names import HiddenFiles, Inode, shared_inode
from forge.policy.links.project_listing import PACKAGE_FOLDERS
from forge.sandbox.plan.scan import MAX_SECONDS, Found

HardLink = tuple[str, Target]
"""A path in the project, and the selected file of which it is another name."""


class _Links(NamedTuple):
    """What the last search found of one file."""

    paths: set[str]
    total: int
    """How many links the file had, in the project or not."""
    changed_ns: int

    def still_hold(self, inode: Inode, status: os.stat_result) -> bool:
        if status.st_nlink != self.total or any(shared_inode(path) != inode for path in self.paths):
            return False
        # A link that lay elsewhere may have been moved in, which changes the file's time.
        return len(self.paths) == self.total or status.st_ctime_ns == self.changed_ns


def _search(top: str, wanted: dict[Inode, _Links], with_packages: bool) -> None:
    """Add to each file's paths, until all its links are found. A listing gives inodes, so no file is opened."""
    numbers, pending, packages = {number for _, number in wanted}, deque([top]), deque[str]()
    deadline = time.monotonic() + MAX_SECONDS
    while (pending or packages) and any(len(each.paths) < each.total for each in wanted.values()):
        if time.monotonic() > deadline:
            raise ForgeError(f"{top} is too large to search for hard links in {MAX_SECONDS} seconds. Try again.")
        with suppress(OSError), os.scandir((pending or packages).popleft()) as listing:
            for entry in listing:
                if not entry.is_dir(follow_symlinks=False):
                    inode = shared_inode(entry.path) if entry.inode() in numbers else None
                    if inode and inode in wanted:
                        wanted[inode].paths.add(entry.path)
                elif entry.name in PACKAGE_FOLDERS:
                    if with_packages:
                        packages.append(entry.path)
                elif not entry.path.endswith("/.git/objects"):
                    pending.append(entry.path)


class HardLinks:
    """Remembers each search for as long as the file's links stay as they were."""

    def __init__(self, file_access: FileAccess) -> None:
        self._file_access = file_access
        self._hidden = HiddenFiles.of(file_access.rulebook)
        self._known: dict[Inode, _Links] = {}
        self._selected: tuple[Sequence[Found], list[tuple[str, str]]] | None = None
        """The latest scan, and the entries in it that a rule may select."""

    @classmethod
    def of(cls, file_access: FileAccess) -> "HardLinks":
        return file_access.rulebook.derive(("hard links", file_access), lambda: cls(file_access))

    def to(self, found: Sequence[Found]) -> list[HardLink]:
        top, selected = self._file_access.top, self._selected
        if selected is None or selected[0] != found:
            in_project = (each for each in found if inside(each.path, top))
            selected = self._selected = (list(found), self._hidden.selected_among(in_project))
        files = self._hidden.with_hard_links(selected[1], self._file_access.disk)
        return [
            (path, file)
            for inode, links in self._links_of(files).items()
            for path in sorted(links.paths)
            for file in files[inode]
            if path != file.real and inside(path, top) and self._hidden.counts_at(path, file)
        ]

    def _links_of(self, files: dict[Inode, list[Target]]) -> dict[Inode, _Links]:
        known, wanted, top = {}, {}, self._file_access.top
        for inode, names in files.items():
            with suppress(OSError):
                status, links = os.stat(names[0].real), self._known.get(inode)
                if links and links.still_hold(inode, status):
                    known[inode] = links
                else:
                    wanted[inode] = _Links(
                        {os.path.realpath(each.real) for each in names}, status.st_nlink, status.st_ctime_ns
                    )
        _search(top, wanted, any(inside(file.name, top) for inode in wanted for file in files[inode]))
        self._known = known | wanted
        return known | wanted
