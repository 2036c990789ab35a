"""Tells whether the mounts that were made for one call are still what the next call would get.

An unchanged plan is not enough. Linux drops a mount when the person saves its file by renaming another over it, and the
mount moves along when they rename the file. Either changes the text of the kernel's list of mounts, so that text is
compared. A file's inode would not do, as a new file can get the number of the old one.
"""

import os
from collections.abc import Sequence

from forge.base.linux.mountinfo import mount_rows
from forge.sandbox.plan.mounts import Confinement, Mount

_PINS = "/dev/.forge-pins/buried/"
_WRITABLE_BY_COMMANDS = ("dev", "dev/shm")


def _identity(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mode


class KeptMounts:
    """It is made before the mounts are, and is then shown a process that has them."""

    def __init__(self, confinement: Confinement, own_folder: str) -> None:
        """`own_folder` holds Forge's stand-ins and copies."""
        self._confinement = confinement
        # Looking at these also finds what has appeared since, and has Linux notice a change on a network's disk.
        self._paths = [each.path if each.source.startswith(own_folder) else each.source for each in confinement.mounts]
        self._identities = list(map(_identity, self._paths))
        self._descriptors: list[int] = []
        self._state: object = None

    def take_from(self, pid: int) -> None:
        """The two files stay usable when the process has ended."""
        for name in ("mountinfo", "root"):
            self._descriptors.append(os.open(f"/proc/{pid}/{name}", os.O_RDONLY))
        text, times = self._look()
        if self._has_every_mount(text):
            self._state = (text, times)

    def still_hold_for(self, mounts: Sequence[Mount]) -> bool:
        if self._state is None or mounts != self._confinement.mounts:
            return False
        try:
            return list(map(_identity, self._paths)) == self._identities and self._look() == self._state
        except OSError:
            return False

    def _look(self) -> tuple[bytes, list[int]]:
        """The times show whether a command has left something in the folders that each call gets afresh."""
        mountinfo, root = self._descriptors
        with open(mountinfo, "rb", buffering=0, closefd=False) as file:
            file.seek(0)
            text = file.readall()
        return text, [os.lstat(path, dir_fd=root).st_ctime_ns for path in _WRITABLE_BY_COMMANDS]

    def _has_every_mount(self, text: bytes) -> bool:
        """A file that was replaced while the mounts were made has none, which no later comparison would show."""
        points = {row.point for row in mount_rows(text) if not row.root.endswith("//deleted")}
        for mount, identity in zip(self._confinement.mounts, self._identities, strict=True):
            is_missing = identity is None and mount.source == mount.path
            if not (mount.path in points or is_missing or mount.kind == "link" or mount.path.startswith("/proc/")):
                return False
        pins = self._confinement.pins()
        top = os.path.commonpath([os.path.dirname(pin) for pin in pins]) if pins else "/"
        return all(_PINS + pin[len(top) :].lstrip("/") in points or not os.path.isdir(pin) for pin in pins)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
