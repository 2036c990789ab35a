"""What a skill's folder holds, and a copy of it that depends on nothing outside itself."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from forge.base.errors import ForgeError

MAX_FILES = 5000
MAX_TOTAL_BYTES = 50 * 2**20

# A repository's history is no part of a skill, and `.pi` is where the copy goes when a folder is added to itself.
_LEFT_OUT = frozenset((".git", ".pi"))


def _below(folder: Path) -> Iterator[Path]:
    """Yield everything below a folder, each subfolder before its contents. Links are not followed."""
    pending = [folder]
    while pending:
        for path in pending.pop().iterdir():
            if path.name in _LEFT_OUT:
                continue
            yield path
            if path.is_dir() and not path.is_symlink():
                pending.append(path)


def _require_inside(link: Path, folder: Path) -> None:
    target = Path(os.path.realpath(link))
    if not link.exists():
        raise ForgeError(f"{link} is a link that leads nowhere. Delete it or fix it.")
    if not target.is_relative_to(folder) or not _LEFT_OUT.isdisjoint(target.relative_to(folder).parts):
        raise ForgeError(f"{link} is a link that leads out of the skill, to {target}. Put a copy in its place.")


def checked_contents(folder: Path) -> list[Path]:
    """Everything to copy from a folder, given by its real path. Raises `ForgeError` before anything is written."""
    paths: list[Path] = []
    size = 0
    for path in _below(folder):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            _require_inside(path, folder)
        elif stat.S_ISREG(status.st_mode):
            size += status.st_size
        elif not stat.S_ISDIR(status.st_mode):
            raise ForgeError(f"{path} is neither a file nor a folder, so it cannot be copied.")
        paths.append(path)
        if len(paths) > MAX_FILES or size > MAX_TOTAL_BYTES:
            limits = f"{MAX_FILES:,} files and folders, and {MAX_TOTAL_BYTES // 2**20} MiB"
            raise ForgeError(f"{folder} is too large: a skill may hold at most {limits}.")
    return paths


def copy_contents(folder: Path, paths: list[Path], destination: Path) -> None:
    destination.mkdir()
    for path in paths:
        copy = destination / path.relative_to(folder)
        if path.is_symlink():
            # An absolute link would still lead into the original.
            copy.symlink_to(os.path.relpath(path.resolve(), path.parent))
        elif path.is_dir():
            copy.mkdir()
        else:
            shutil.copyfile(path, copy)
            copy.chmod(path.stat().st_mode & 0o755 | 0o600)
