"""Learns from inotify which folders have changed, so that a large project need not be scanned for each call."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from inotify_simple import INotify, flags

from forge.base.linux.mountinfo import mount_rows

T = TypeVar("T")

NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB
"""The events by which an entry appears, vanishes or gets another mode."""
WRITTEN = flags.CLOSE_WRITE
"""The event by which a program closes a file that it had open for writing."""
WRITES = NAMES | WRITTEN | flags.MODIFY | flags.MOVE_SELF
"""Those, and the events by which a file's content changes."""

# Only these file systems are watched. On others, such as NFS or a virtual machine's shared folder, inotify misses
# changes that are made elsewhere.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "bcachefs", "tmpfs", "overlay")


class Overflow(Exception):
    """The kernel's queue overflowed, so some changes were lost."""


@dataclass(slots=True)
class FolderEvent(Generic[T]):
    folder: T
    name: str
    """The entry that changed. It is empty if that is the folder itself."""
    is_folder: bool
    was_written: bool
    """Whether a program that had the file open for writing has closed it."""


class FolderWatcher(Generic[T]):
    def __init__(self, events: int = NAMES) -> None:
        """Raises `OSError` if inotify is not available."""
        self._events = events
        # A watcher takes at most a quarter of the user's watches, because their editor needs some too.
        self._budget = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4
        mounts = mount_rows(Path("/proc/self/mountinfo").read_bytes())
        self._devices = {row.device for row in mounts if row.file_system in _LOCAL}
        self._inotify = INotify(nonblocking=True)
        # A folder nearly always has one path, and a dict for each would take megabytes in a large project.
        self._watched: dict[int, tuple[tuple[str, T], ...]] = {}

    def watch(self, path: str, device: int, folder: T) -> bool:
        """Start watching a folder. Returns False if that is not possible, and the caller must then poll it."""
        with suppress(OSError):
            if device in self._devices and len(self._watched) < self._budget:
                watch = self._inotify.add_watch(os.fsencode(path), self._events | flags.ONLYDIR | flags.DONT_FOLLOW)
                others = (each for each in self._watched.get(watch, ()) if each[0] != path)
                self._watched[watch] = (*others, (path, folder))
                return True
        return False

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def heard(self) -> Iterator[FolderEvent[T]]:
        while events := self._inotify.read(timeout=0):
            for event in events:
                if event.mask & flags.Q_OVERFLOW:
                    raise Overflow
                is_folder = bool(event.mask & (flags.ISDIR | flags.IGNORED | flags.MOVE_SELF))
                for _, folder in self._watched.get(event.wd, ()):
                    yield FolderEvent(folder, event.name, is_folder, bool(event.mask & flags.CLOSE_WRITE))
                if event.mask & flags.IGNORED:
                    self._watched.pop(event.wd, None)

    def close(self) -> None:
        self._inotify.close()
