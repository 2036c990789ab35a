"""Tells whether the mounts that were made for one call are still what the next call would get.

An unchanged plan is not enough. Linux drops a mount when the person saves its file by renaming another over it, and the
mount moves along when they rename the file. Either changes the text of the kernel's list of mounts, so that text is
compared. Inodes alone would not do, as a new file can get the number of the old one.
"""

import os
from collections.abc import Sequence

from forge.base.linux.mountinfo import mount_rows
from forge.sandbox.engines.base import Overlay
from forge.sandbox.plan.mounts import Confinement, Mount

_MADE_AFRESH = ("/dev", "/dev/shm")


def _identity(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mode


def _changed_at(path: str, folder: int | None = None) -> int | None:
    try:
        return os.lstat(path, dir_fd=folder).st_ctime_ns
    except OSError:
        return None


def _held_in_caches(confinement: Confinement, overlays: Sequence[Overlay]) -> list[str]:
    """Return the person's paths of which an overlay cannot forget what it knows, because a mount is using them."""
    used = [*confinement.pins(), *(each.source for each in confinement.mounts)]
    return [
        overlay.lower + path.removeprefix(overlay.point)
        for overlay in overlays
        for path in used
        if path.startswith(f"{overlay.point}/")
    ]


class KeptMounts:
    """Notes the disk just before a sandbox is set up. `take_from` then notes the mounts that it has got."""

    def __init__(self, confinement: Confinement, own_folder: str, overlays: Sequence[Overlay], marker: str) -> None:
        """`own_folder` holds Forge's stand-ins and copies, and `marker` is the mount by which the sandbox is known."""
        self._confinement = confinement
        # Looking at these also finds what has appeared since, and has Linux notice a change on a network's disk.
        self._paths = [each.path if each.source.startswith(own_folder) else each.source for each in confinement.mounts]
        self._identities = list(map(_identity, self._paths))
        self._held = {path: _changed_at(path) for path in _held_in_caches(confinement, overlays)}
        pairs = zip(confinement.mounts, self._identities, strict=True)
        self._missing = {mount.path for mount, identity in pairs if identity is None and mount.source == mount.path}
        self._made_afresh = (*_MADE_AFRESH, marker)
        self._descriptors: list[int] = []
        self._state: object = None

    def take_from(self, pid: int) -> None:
        """`pid` is a process in the sandbox. Its two files in /proc stay usable when it has ended."""
        for name in ("mountinfo", "root"):
            self._descriptors.append(os.open(f"/proc/{pid}/{name}", os.O_RDONLY))
        text, times = self._look()
        if self._has_every_mount(text):
            self._state = (text, times)

    def still_hold_for(self, mounts: Sequence[Mount]) -> bool:
        if self._state is None or mounts != self._confinement.mounts:
            return False
        if any(_changed_at(path) != before for path, before in self._held.items()):
            return False
        try:
            return list(map(_identity, self._paths)) == self._identities and self._look() == self._state
        except OSError:
            return False

    def _look(self) -> tuple[bytes, list[int | None]]:
        """The times show whether a command has left something in the folders that each call gets afresh.

        They also show whether it has made a missing path in an overlay, where the real disk still lacks it.
        """
        mountinfo, root = self._descriptors
        with open(mountinfo, "rb", buffering=0, closefd=False) as file:
            file.seek(0)
            text = file.readall()
        return text, [_changed_at(f".{path}", root) for path in (*self._made_afresh, *self._missing)]

    def _has_every_mount(self, text: bytes) -> bool:
        """A file that was replaced while the mounts were made has none, which no later comparison would show."""
        # That module loads only on Linux, while this one is imported on a Mac too.
        from forge.sandbox.engines.view import PINS

        points = {row.point for row in mount_rows(text) if not row.root.endswith("//deleted")}
        for mount in self._confinement.mounts:
            is_missing = mount.path in self._missing
            if not (mount.path in points or is_missing or mount.kind == "link" or mount.path.startswith("/proc/")):
                return False
        pins = self._confinement.pins()
        top = os.path.commonpath([os.path.dirname(pin) for pin in pins]) if pins else "/"
        return all(f"{PINS}/{pin[len(top) :].lstrip('/')}" in points or not os.path.isdir(pin) for pin in pins)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
