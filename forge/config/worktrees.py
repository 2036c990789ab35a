"""Which folders are checkouts of one repository, read from git's files without running git."""

import os
import re
from contextlib import suppress
from pathlib import Path

_MAX_POINTER_BYTES = 8192


def _named_in(file: Path, prefix: str = "") -> Path | None:
    try:
        with open(file if file.is_file() else os.devnull, "rb") as opened:
            text = os.fsdecode(opened.read(_MAX_POINTER_BYTES)).rstrip("\r\n")
    except OSError:
        return None
    if not text or not text.startswith(prefix) or "\0" in text:
        return None
    return Path(os.path.realpath(file.parent / text.removeprefix(prefix)))


def linked_to(tree: Path) -> Path | None:
    """The git folder that a linked worktree shares. It must point back, since anyone can write a `.git` file."""
    own = _named_in(tree / ".git", "gitdir: ")
    if own and own.parent.name == "worktrees" and _named_in(own / "gitdir") == tree / ".git":
        return own.parent.parent
    return None


def git_folder(tree: Path) -> Path:
    """The same for every checkout of a repository."""
    return linked_to(tree) or _named_in(tree / ".git", "gitdir: ") or Path(os.path.realpath(tree / ".git"))


def main_checkout(tree: Path) -> Path | None:
    """None unless `tree` is a linked worktree and has one. It may have been moved, and so need not be pointed at."""
    own = _named_in(tree / ".git", "gitdir: ")
    if not own or own.parent.name != "worktrees":
        return None
    shared = own.parent.parent
    if shared.name == ".git":
        return shared.parent
    # A submodule's git folder names its checkout.
    with suppress(OSError):
        if named := re.search(rb"(?m)^\s*worktree = (.+)$", (shared / "config").read_bytes()):
            return Path(os.path.realpath(shared / os.fsdecode(named[1])))
    return None
