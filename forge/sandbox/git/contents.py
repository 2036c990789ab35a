"""A file's content on disk, and whether it is a version that git knows."""

import hashlib
import os
import stat
from functools import lru_cache
from typing import NamedTuple

from forge.sandbox.git.plumbing import Blob

MAX_BYTES = 2**22
_SHA1_LENGTH = 40


class Content(NamedTuple):
    data: bytes
    """For a symlink, its target."""
    is_link: bool = False
    is_executable: bool = False


def read_content(path: str) -> Content | None:
    """None if there is no file or link. It never follows a link, and raises `OSError` for what it cannot read whole."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return Content(os.readlink(os.fsencode(path)), is_link=True)
    if not stat.S_ISREG(status.st_mode):
        return None
    # A running command could have put a link or a pipe there since the look above.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        data = file.read(MAX_BYTES + 1) or b""
    if len(data) > MAX_BYTES:
        raise OSError(f"{path} is larger than {MAX_BYTES:,} bytes")
    return Content(data, is_executable=bool(status.st_mode & stat.S_IXUSR))


@lru_cache(maxsize=4096)
def ids_of(data: bytes) -> tuple[str, ...]:
    """The id of exactly these bytes, in each hash that a repository may use."""
    return tuple(hashlib.new(name, b"blob %d\0%b" % (len(data), data)).hexdigest() for name in ("sha1", "sha256"))


def blob_ids(content: Content, like: str) -> set[str]:
    """The ids that git could have stored it under, in the same hash as the id `like`. It may have added CRs."""
    algorithm = "sha1" if len(like) == _SHA1_LENGTH else "sha256"
    forms = {content.data, content.data.replace(b"\r\n", b"\n")}
    return {hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest() for data in forms}


def is_version(content: Content | None, blob: Blob | None) -> bool:
    """Whether a file is what a checkout of that version gives. No file is the version None."""
    if content is None or blob is None:
        return content is None and blob is None
    return content.is_link == blob.is_link and blob.id in blob_ids(content, blob.id)


def holds_version(path: str, blob: Blob | None) -> bool:
    """As `is_version`, for the file at a path. One that cannot be read is no version."""
    try:
        return is_version(read_content(path), blob)
    except OSError:
        return False
