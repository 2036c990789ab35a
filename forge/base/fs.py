"""The read-only view through which policy sees the file system."""

import os
import time

from forge.base.macos import real_path

TICK_NS = 20_000_000
"""A file system's clock moves in ticks, so two of its times that lie this close together prove nothing."""
COARSE_TICK_NS = 2_000_000_000
"""The same for a file system that keeps only whole seconds."""


def tick_of(time_ns: int) -> int:
    """The tick of the file system that gave a file this time. A whole second is taken for the sign of a coarse one."""
    return TICK_NS if time_ns % 10**9 else COARSE_TICK_NS


def stamp_of(path: str) -> object:
    """A value that changes whenever a file does, or a folder's names do. It is None for a path that leads nowhere."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed_at = status.st_ctime_ns
    # A second change within one tick of the file system's clock would not alter the ctime.
    is_settled = abs(time.time_ns() - changed_at) > tick_of(changed_at)
    return (status.st_dev, status.st_ino, status.st_size, changed_at) if is_settled else object()


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "file"


class Disk:
    """The real disk. Subclass it to judge calls against another one."""

    def resolve(self, path: str) -> str:
        return real_path(path)

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def entries(self, folder: str) -> list[tuple[str, str]]:
        """Each name in a folder, with `link`, `folder` or `file`."""
        try:
            with os.scandir(folder) as found:
                return [(entry.name, _kind_of(entry)) for entry in found]
        except OSError:
            return []

    def link(self, path: str) -> str | None:
        """A symlink's target as it is written, or None if the path is not a symlink."""
        try:
            return os.readlink(path)
        except OSError:
            return None

    def text(self, path: str) -> str:
        return self.content(path).decode(errors="replace")

    def content(self, path: str) -> bytes:
        """A regular file's bytes; empty for anything else."""
        if not os.path.isfile(path):
            return b""
        try:
            with open(path, "rb") as file:
                return file.read(2**26)
        except OSError:
            return b""


def shuts_out_root(path: str, access: int) -> bool:
    """Whether another user's file denies `access`, such as `os.W_OK`, to a root that has no special rights."""
    status = os.stat(path)
    is_in_group = status.st_gid in (os.getgid(), *os.getgroups())
    # A mode holds three bits for everybody else, and the group's three just above them.
    granted = status.st_mode >> 3 if is_in_group else status.st_mode
    return status.st_uid != 0 and not granted & access
