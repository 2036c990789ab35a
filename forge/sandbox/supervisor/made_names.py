"""Remembers which names in a folder that everybody shares, such as /tmp, the session has made.

The record lies on the disk, so that a resumed session has it too. It holds when each file was born, because a file
that the person later makes under the same name may get the same inode.
"""

import ctypes
import hashlib
import os
import struct
from contextlib import suppress

from forge.sandbox.supervisor import kernel

VERSION = b"1"
"""A record is a link whose text is this version, the inode, the time of birth and the path, with spaces between."""

_STATX_INO, _STATX_BTIME = 0x100, 0x800
_INODE_AND_BIRTH = struct.Struct("=32xQ40xqI")


def _record_text(path: bytes) -> bytes:
    status = ctypes.create_string_buffer(256)
    kernel.call("statx", kernel.AT_FDCWD, path, kernel.AT_SYMLINK_NOFOLLOW, _STATX_INO | _STATX_BTIME, status)
    inode, seconds, nanoseconds = _INODE_AND_BIRTH.unpack_from(status)
    return b"%s %d %d.%d %s" % (VERSION, inode, seconds, nanoseconds, path)


class MadeNames:
    """Each `path` is that of an entry directly in a shared folder."""

    def __init__(self, folder: bytes) -> None:
        """No command may be able to write in `folder`."""
        self._folder = folder

    def _record(self, path: bytes) -> bytes:
        return os.path.join(self._folder, hashlib.sha256(path).hexdigest().encode())

    def holds(self, path: bytes) -> bool:
        try:
            return os.readlink(self._record(path)) == _record_text(path)
        except OSError:
            return False

    def paths(self) -> list[bytes]:
        found = []
        with suppress(FileNotFoundError):
            for name in os.listdir(self._folder):
                with suppress(OSError):
                    found.append(os.readlink(os.path.join(self._folder, name)).split(b" ", 3)[-1])
        return list(filter(self.holds, found))

    def add(self, path: bytes) -> None:
        self.remove(path)
        # A link's text is written in one step, so a record is never half there.
        os.symlink(_record_text(path), self._record(path))

    def remove(self, path: bytes) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._record(path))
