"""Fills the folder that a tool is sent to where there is no overlay, with what it can use of the person's cache.

Commands can write that folder, and may have put links in it. So it is entered by descriptor, and no link is followed.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from forge.policy.protected.cache_folders import CacheFolder

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def _entered(top: str, path: str) -> Iterator[int]:
    """Open the folder at a relative path below `top`, and make it if it is missing."""
    folder = os.open(top, _FOLDER)
    try:
        for name in path.split("/"):
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def _matches(folder: str, patterns: Sequence[str], deadline: float) -> Iterator[str]:
    if not (patterns and os.path.isdir(folder)):
        return
    from wcmatch import glob

    for path in glob.iglob(patterns, root_dir=folder, flags=glob.GLOBSTAR | glob.BRACE):
        if time.monotonic() > deadline:
            return
        yield path.rstrip("/")


def _copy_if_newer(original: str, folder: int, name: str) -> None:
    status = os.lstat(original)
    if not stat.S_ISREG(status.st_mode):
        return
    with suppress(FileNotFoundError):
        if os.lstat(name, dir_fd=folder).st_mtime_ns >= status.st_mtime_ns:
            return
    draft = f".forge-{os.urandom(4).hex()}"
    try:
        new = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(new, "wb") as copy, open(original, "rb") as source:
            shutil.copyfileobj(source, copy)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def fill(caches: str, cache: CacheFolder, may_read: Callable[[str], bool], deadline: float) -> None:
    """Bring the folder for `cache` in `caches` up to date, as far as there is time. A tool fetches what it lacks."""
    links, copies = cache.facts.get("links", ()), cache.facts.get("copies", ())
    own = os.path.join(caches, cache.name)

    def parent_of(path: str) -> str:
        return os.path.dirname(os.path.join(cache.name, path))

    with suppress(OSError), _entered(caches, cache.name):
        pass
    for path in _matches(own, links, deadline):
        # A tool could not fetch a file anew through a link to one that the person has removed.
        if not os.path.exists(os.path.join(own, path)):
            with suppress(OSError), _entered(caches, parent_of(path)) as folder:
                os.unlink(os.path.basename(path), dir_fd=folder)
    for path in _matches(cache.real, links, deadline):
        if not os.path.lexists(os.path.join(own, path)):
            with suppress(OSError), _entered(caches, parent_of(path)) as folder:
                os.symlink(os.path.join(cache.real, path), os.path.basename(path), dir_fd=folder)
    for path in _matches(cache.real, copies, deadline):
        # The sandbox hides what a link leads to, but it could not hide a copy.
        if may_read(original := os.path.join(cache.real, path)):
            with suppress(OSError), _entered(caches, parent_of(path)) as folder:
                _copy_if_newer(original, folder, os.path.basename(path))
