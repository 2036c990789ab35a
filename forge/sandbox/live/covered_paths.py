"""Follows what the rules cover on the disk as it is now, for the thread that mends running views."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from forge.base.linux.inotify import NAMES, WRITTEN, FolderWatcher, Overflow
from forge.policy.file_access import FileAccess
from forge.sandbox.live.running_view import Covers, Launched, covers_in
from forge.sandbox.plan.mounts import Confinement, MountPlanner
from forge.sandbox.plan.scan import Found, Scanner
from forge.sandbox.secrets.stand_in_files import StandInFiles


def _stamp(path: str) -> tuple[int, int] | None:
    """Links are followed, so that a change anywhere along them shows. Only a folder's identity matters."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, 0 if os.path.isdir(path) else status.st_ctime_ns
    return None


class CoveredPaths:
    """It shares the session's scanners, and has a planner of its own, since a planner serves only one thread."""

    def __init__(self, file_access: FileAccess, scanners: Callable[[], Sequence[Scanner]], folder: str) -> None:
        self._file_access, self._scanners = file_access, scanners
        self._stand_ins = StandInFiles(file_access, folder)
        self._planner: MountPlanner | None = None
        self._found: list[Found] = []
        self._covers: dict[Launched, Covers] = {}
        self._followed: set[str] = set()
        """The paths of the real disk whose change may change a cover."""
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self.state = object()
        """Another object whenever one of them has changed."""
        self._saves: FolderWatcher[str] | None = None
        with suppress(OSError):
            self._saves = FolderWatcher(NAMES | WRITTEN)

    def descriptors(self, *, with_scans: bool) -> list[int]:
        """These become readable when a followed path, or with `with_scans` any name in the project, changes."""
        scans = [each.descriptor for each in self._scanners()] if with_scans else []
        return [each for each in (self._saves.fileno() if self._saves else None, *scans) if each is not None]

    def has_heard_a_save(self) -> bool:
        try:
            events = list(self._saves.heard()) if self._saves else []
        except Overflow:
            return self._note_change()
        is_followed = any(os.path.join(each.folder, each.name) in self._followed for each in events)
        return is_followed and self._note_change()

    def _note_change(self) -> bool:
        self.state, self._covers = object(), {}
        return True

    def scan(self) -> None:
        found = list(dict.fromkeys(entry for scanner in self._scanners() for entry in scanner.run()))
        # A folder that a command has closed for a moment must not stay empty for it.
        found = [each for each in found if each.kind != "unreadable"]
        if found != self._found:
            self._found = found
            self._note_change()
            self._follow(each.path for each in found if each.kind != "folder")
        if any(_stamp(path) != stamp for path, stamp in self._stamps.items()):
            self._stamps = {path: _stamp(path) for path in self._followed}
            self._note_change()

    def _follow(self, paths: Iterable[str]) -> None:
        new = set(map(self._file_access.on_disk, paths)) - self._followed
        for folder in set(map(os.path.dirname, new)):
            # Where inotify does not work, the stamps show the change.
            with suppress(OSError):
                if self._saves:
                    self._saves.watch(folder, os.stat(folder).st_dev, folder)
        self._followed |= new
        self._stamps |= {path: _stamp(path) for path in new}

    def covers_for(self, call: Launched) -> Covers:
        if call not in self._covers:
            self._follow(call.covers)
            if self._planner is None or not self._planner.is_for(call.matchers, call.opened):
                self._planner = MountPlanner(self._file_access, call.matchers, call.opened)
            planned = Confinement(self._planner.mounts(self._found))
            covers = covers_in(planned, self._stand_ins.wanted(planned, self._found, call.matchers, call.opened))
            self._covers[call] = covers
            if not self._followed.issuperset(map(self._file_access.on_disk, covers)):
                # It may have changed between being read and being followed, so the next look reads it again.
                self._follow(covers)
                self._note_change()
            return covers
        return self._covers[call]

    def forget(self, call: Launched) -> None:
        self._covers.pop(call, None)

    def close(self) -> None:
        if self._saves:
            self._saves.close()
