"""Keeps track of the project's entries that have certain names, so that no call has to search the project."""

import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from forge.base.fs import COARSE_TICK_NS, Disk
from forge.base.paths import inside

if TYPE_CHECKING:
    from forge.base.linux.inotify import FolderWatcher

PACKAGE_FOLDERS = frozenset(("node_modules", "site-packages", "dist-packages"))
"""Package managers fill these with links into their stores."""
_SECONDS_A_CALL = 1
_DISK = Disk()


class _Listed(NamedTuple):
    entries: list[tuple[str, str]]
    subfolders: set[str]


def _stamp_of(folder: str) -> tuple[int, int] | None:
    """None says that the folder is gone, or has changed too recently for its time to prove anything."""
    with suppress(OSError):
        status = os.stat(folder)
        if time.time_ns() - status.st_ctime_ns > COARSE_TICK_NS:
            return status.st_ino, status.st_ctime_ns
    return None


class ProjectListing:
    """Lists a project once, less git's folder and installed packages, and after that only the folders that change.

    The first listing of a very large project is spread over several calls, and the shallow folders come first.
    """

    def __init__(self, top: str, names: re.Pattern[str]) -> None:
        self._top, self._names = top, names
        self._lock = threading.Lock()
        self._changes: FolderWatcher[str] | None = None
        self._start()

    def _start(self) -> None:
        self._folders: dict[str, _Listed] = {}
        self._polled: dict[str, tuple[int, int] | None] = {}
        self._pending = deque([self._top])
        self._entries: list[tuple[str, str]] | None = None
        if self._changes:
            self._changes.close()
        self._changes = None
        if sys.platform == "linux":
            from forge.base.linux.inotify import FolderWatcher

            with suppress(OSError):
                self._changes = FolderWatcher()

    def entries(self, give_way: Callable[[], None] = lambda: None) -> list[tuple[str, str]]:
        """Return each path with `link`, `folder` or `file`. It is the same list until something changes.

        `give_way` is called before each folder is listed. If it raises, the next call goes on from there.
        """
        with self._lock:
            self._note_changes()
            deadline = time.monotonic() + _SECONDS_A_CALL
            while self._pending and time.monotonic() < deadline:
                give_way()
                if self._list(self._pending.popleft()):
                    self._entries = None
            if self._entries is None:
                self._entries = [entry for listed in self._folders.values() for entry in listed.entries]
            return self._entries

    def _note_changes(self) -> None:
        changed = {folder for folder, stamp in self._polled.items() if stamp is None or stamp != _stamp_of(folder)}
        if self._changes:
            from forge.base.linux.inotify import Overflow

            try:
                for event in self._changes.heard():
                    if event.folder in self._folders and (event.is_folder or self._names.match(event.name)):
                        changed.add(event.folder)
                        # Another folder may have taken the name, and nothing known of the old one holds for it.
                        self._forget(os.path.join(event.folder, event.name))
            except Overflow:
                self._start()
                return
        self._pending.extendleft(sorted(changed, reverse=True))

    def _forget(self, folder: str) -> None:
        self._polled.pop(folder, None)
        if listed := self._folders.pop(folder, None):
            for below in listed.subfolders:
                self._forget(below)

    def _list(self, folder: str) -> bool:
        """List one folder. Returns whether the project's entries may be others now."""
        is_watched, stamp = False, _stamp_of(folder)
        with suppress(OSError):
            is_watched = bool(self._changes and self._changes.watch(folder, os.stat(folder).st_dev, folder))
        # Only the parent's watch reports that a folder was replaced.
        if not is_watched or folder == self._top:
            self._polled[folder] = stamp
        listed = _Listed([], set())
        for name, kind in _DISK.entries(folder):
            if name == ".git" or name in PACKAGE_FOLDERS:
                continue
            if self._names.match(name):
                listed.entries.append((os.path.join(folder, name), kind))
            if kind == "folder":
                listed.subfolders.add(os.path.join(folder, name))
        before = self._folders.get(folder, _Listed([], set()))
        for gone in before.subfolders - listed.subfolders:
            self._forget(gone)
        self._folders[folder] = listed
        unknown = [each for each in listed.subfolders if each not in self._folders]
        self._pending.extend(sorted(unknown))
        return listed != before or bool(unknown)


@lru_cache(maxsize=2)
def listing_of(top: str, names: re.Pattern[str]) -> ProjectListing:
    """The editor builds a rulebook at each keystroke, so a listing is kept apart from any rulebook."""
    return ProjectListing(top, names)


def is_installed(path: str, top: str) -> bool:
    """Whether a path lies in a folder of installed packages. The project itself may lie in one."""
    below = path.removeprefix(top) if inside(path, top) else path
    return not PACKAGE_FOLDERS.isdisjoint(below.split("/"))
