"""Collects the paths that may have changed since the last checkpoint."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from forge.checkpoints.recording.scan import Look

if TYPE_CHECKING:
    from forge.base.linux.inotify import FolderWatcher

_MAX_PATHS = 50_000


def _new_watcher() -> "FolderWatcher[str] | None":
    if sys.platform == "linux":
        from forge.base.linux import inotify

        with suppress(OSError):
            return inotify.FolderWatcher(inotify.WRITES)
    return None


class ChangedPaths:
    """Where inotify cannot watch a folder, that folder is listed at every checkpoint."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._watcher = _new_watcher()
        self._unwatched: set[str] = set()
        self._root_inodes: dict[str, int | None] = {}
        self._paths: dict[str, Look] = {}
        self.doubt_everything()

    def descriptors(self) -> list[int]:
        return [self._watcher.fileno()] if self._watcher else []

    def doubt_everything(self) -> None:
        self._paths = {path: look for path, look in self._paths.items() if Look.CONTENT in look}
        if len(self._paths) >= _MAX_PATHS // 2:
            self._paths = {}
        self._paths |= dict.fromkeys(self._roots, Look.BELOW)

    def watch(self, folder: str, device: int) -> None:
        if not (self._watcher and self._watcher.watch(folder, device, folder)):
            self._unwatched.add(folder)

    def listen(self) -> None:
        """Empty the kernel's queue, which overflows after a few thousand files."""
        if self._watcher is None:
            return
        from forge.base.linux.inotify import Overflow

        try:
            for event in self._watcher.heard():
                path = os.path.join(event.folder, event.name).rstrip("/")
                look = Look.BELOW if event.is_folder else Look.STAMP
                self._paths[path] = self._paths.get(path, look) | look | (Look.CONTENT if event.was_written else 0)
                if len(self._paths) > _MAX_PATHS:
                    self.doubt_everything()
        except Overflow:
            self.doubt_everything()
            self.listen()

    def take(self) -> dict[str, Look]:
        self.listen()
        paths, self._paths = self._paths, {}
        unwatched, self._unwatched = self._unwatched, set()
        for path in unwatched:
            paths[path] = paths.get(path, Look.STAMP) | Look.LISTING
        # Nothing watches the folder that holds a root, so no event says that the root has gone or come back.
        for root in self._roots:
            inode = _inode_at(root)
            if inode is None or inode != self._root_inodes.get(root):
                paths[root], self._root_inodes[root] = Look.BELOW, inode
        return paths


def _inode_at(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
