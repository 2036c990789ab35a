"""Paths as a program will really open them, and walking the folders below one."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forge.base import macos
from forge.base.fs import Disk

PATH_MAX = 4096

# These resolve differently in every process, so what Forge sees there proves nothing.
_PER_PROCESS = re.compile(r"/+(proc/(self|thread-self|\d+)/(cwd|root|fd|task)|dev/fd/\d+/)")


class Target(NamedTuple):
    """A path in both the forms that a rule may name: as it was given, and as it really is."""

    name: str
    real: str
    """With symlinks resolved."""


def inside(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def lineage(path: str) -> Iterator[str]:
    """An absolute path, then each folder above it."""
    while path.strip("/"):
        yield path
        path = path.rpartition("/")[0].rstrip("/")
    yield "/"


def target_of(path: str, disk: Disk) -> Target | None:
    """The `Target` for an absolute path. None if only the process that opens it could tell where it leads."""
    name = "/" + os.path.normpath(path).lstrip("/")
    if _PER_PROCESS.match(name) or _PER_PROCESS.match(path):
        return None
    real = disk.resolve(path)
    return None if macos.hides_its_target(name) or macos.hides_its_target(real) else Target(name, real)


def descend(
    folder: Target, disk: Disk, *, hidden: bool = True, links: bool = False, skips: Sequence[str] = ()
) -> Iterator[Target]:
    """Everything below a folder. With `links`, also what its symlinks lead to, each once.

    Folders whose names match a glob in `skips` are left out, and so are dot files unless `hidden` is true.
    """
    pending, seen = [folder], {folder.real}
    while pending:
        parent = pending.pop()
        for name, kind in disk.entries(parent.real):
            if not hidden and name.startswith("."):
                continue
            real = macos.usual_path(os.path.join(parent.real, name))
            is_named = kind != "file" and any(fnmatch.fnmatchcase(name, glob) for glob in skips)
            if is_named and (kind == "folder" or (links and disk.is_folder(real))):
                continue
            child = Target(os.path.join(parent.name, name), disk.resolve(real) if links and kind == "link" else real)
            yield child
            if (kind == "folder" or (links and kind == "link")) and child.real not in seen:
                seen.add(child.real)
                pending.append(child)
