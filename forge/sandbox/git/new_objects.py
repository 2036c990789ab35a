"""Which of a repository's objects a confined command may have stored.

A command can give a commit any author, date and branch, but it has to store it. So Forge lists the object files
whenever commands start or stop running, and remembers those that have appeared while one ran.
"""

import os
import time

from forge.base.fs import tick_of

_FOLDERS = frozenset(("pack", *(f"{number:02x}" for number in range(256))))


def folders_in(objects: str) -> frozenset[str]:
    """The folders of a repository's `objects` that may hold one. One listing spares a look at each missing folder."""
    try:
        # Some file systems let git reach `ab` under the name `AB`.
        return _FOLDERS.intersection(map(str.casefold, os.listdir(objects)))
    except OSError:
        # A folder that cannot be listed may still be entered.
        return _FOLDERS


class NewObjects:
    def __init__(self, objects: str) -> None:
        """`objects` is the repository's folder of that name."""
        self._objects = objects
        self._stamps: dict[str, tuple[int, int]] = {}
        self._names: dict[str, set[str]] = {}
        self._loose: set[str] = set()
        self._pack_indexes: list[bytes] = []
        self._has_lost_track = False
        self.look(by_commands=False)

    def look(self, *, by_commands: bool) -> None:
        """`by_commands` says whether a confined command may have run since the last look."""
        # With this file, git also finds objects in other folders.
        self._has_lost_track |= os.path.lexists(f"{self._objects}/info/alternates")
        try:
            for folder in folders_in(self._objects):
                names = self._new_in(folder)
                if by_commands and folder == "pack":
                    self._pack_indexes += [self._read(f"pack/{name}") for name in names if name.endswith(".idx")]
                elif by_commands:
                    self._loose.update(folder + name for name in names)
        except OSError:
            self._has_lost_track = True

    def _new_in(self, folder: str) -> set[str]:
        path = f"{self._objects}/{folder}"
        try:
            status = os.stat(path)
            stamp = (status.st_ino, status.st_ctime_ns)
            if self._stamps.get(folder) == stamp:
                return set()
            if time.time_ns() - status.st_ctime_ns > tick_of(status.st_ctime_ns):
                self._stamps[folder] = stamp
            names = set(os.listdir(path))
        except FileNotFoundError:
            return set()
        before, self._names[folder] = self._names.get(folder, set()), names
        return names - before

    def _read(self, name: str) -> bytes:
        # A command could have put a pipe there.
        with open(os.open(f"{self._objects}/{name}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(os.fstat(file.fileno()).st_size) or b""

    def may_be_a_commands(self, id: str) -> bool:
        """It stays so when git later moves the object into a pack. A pack's index holds each id as plain bytes."""
        is_packed = any(bytes.fromhex(id) in index for index in self._pack_indexes)
        return self._has_lost_track or is_packed or id in self._loose
