"""Running views under bubblewrap, where each is a mount namespace.

A mount belongs to one directory entry, so Linux drops it when the person saves that file by renaming another over it.
A file that they create has none.
"""

import os
import stat
from collections.abc import Sequence

from forge.base.fs import TICK_NS
from forge.policy.file_access import FileAccess
from forge.policy.links.other_names import shared_inode
from forge.sandbox.engines.mount_options import marker_for
from forge.sandbox.live import processes
from forge.sandbox.live.disk_writes import DiskWrites
from forge.sandbox.live.mender import Mender
from forge.sandbox.live.running_view import Lack, Launched, RunningView


class MountedView(RunningView):
    """The namespace is held open, because Linux reuses the number of one that has ended."""

    def __init__(self, call: Launched, file_access: FileAccess, namespace: int, mender: Mender) -> None:
        super().__init__(call, file_access)
        self._namespace, self._number, self._mender = namespace, os.fstat(namespace).st_ino, mender
        self._members: list[str] = []
        self.disk_writes = DiskWrites(self._number)
        self._its_own: set[str] = set()

    def note_members(self, members: list[str]) -> None:
        self._members = members
        if self.call.ended_at is None:
            self.disk_writes.sample(members)

    def covered_paths(self) -> set[str] | None:
        return processes.mount_points(self._members)

    def add(self, lacks: Sequence[Lack]) -> None:
        self._mender.cover(self._namespace, [each.cover for each in lacks])
        self.shown |= {each.cover[0]: each.data for each in lacks}

    def end_processes(self) -> None:
        processes.end_all(self._number)

    def _may_have_made(self, path: str, real: str, data: bytes | None) -> bool:
        if path in self._its_own:
            return True
        try:
            status = os.lstat(real)
        except OSError:
            return True
        # A file with nothing to hide can wait. It may be a copy that shares its blocks, which counts as no write.
        if not stat.S_ISREG(status.st_mode) or self._file_access.rulebook.disk.content(real) in (data, b""):
            return True
        # A new link can bring an older file under a rule, or be another name of one that is covered.
        is_linked = status.st_nlink > 1
        is_older = status.st_ctime_ns < self.call.began_ns - TICK_NS or (is_linked and self._is_covered(status))
        if not is_older and self.disk_writes.may_include(real, status):
            self._its_own.add(path)
        return path in self._its_own

    def _is_covered(self, status: os.stat_result) -> bool:
        covered = map(self._file_access.on_disk, self.shown)
        return (status.st_dev, status.st_ino) in map(shared_inode, covered)

    def close(self) -> None:
        os.close(self._namespace)


class MountedViews:
    def __init__(self, file_access: FileAccess, folder: str) -> None:
        self._file_access, self._mender = file_access, Mender(folder)
        self._views: dict[int, MountedView] = {}

    def views_of(self, calls: Sequence[Launched]) -> list[RunningView]:
        members = processes.by_namespace()
        files = {call.file for call in calls}
        for number, view in list(self._views.items()):
            # The calls of a kept sandbox have the same file and namespace, one after the other.
            is_taken_over = view.call not in calls and view.call.file in files
            if number not in members or is_taken_over:
                self._views.pop(number).close()
        self._find_new(calls, members)
        for number, view in self._views.items():
            view.note_members(members[number])
        return list(self._views.values())

    def _find_new(self, calls: Sequence[Launched], members: dict[int, list[str]]) -> None:
        seen = {view.call for view in self._views.values()}
        sought = {marker_for(call.file): call for call in calls if call.job.starts_later or call not in seen}
        for number in members.keys() - self._views.keys() if sought else ():
            markers = sought.keys() & (processes.mount_points(members[number]) or ())
            namespace = processes.open_namespace(number, members[number]) if markers else None
            if namespace is not None:
                self._views[number] = MountedView(sought[markers.pop()], self._file_access, namespace, self._mender)
                self._mender.start()

    def forget(self) -> None:
        while self._views:
            self._views.popitem()[1].close()

    def close(self) -> None:
        self._mender.close()
