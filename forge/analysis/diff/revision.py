"""Reading Forge's files as a git revision has them."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from forge.base.errors import ForgeError, one_line
from forge.base.folder_names import FORGE_FOLDER
from forge.config import snapshot
from forge.config.snapshot import Snapshot


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    done = subprocess.run(["git", "-C", folder, *arguments], input=given, capture_output=True)
    return None if done.returncode else done.stdout


def commit_of(top: Path, revision: str) -> str:
    found = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not found:
        raise ForgeError(f"git knows no revision '{one_line(revision)}' in {top}. In a shallow clone, fetch it first.")
    return found.decode().strip()


def projects(top: Path, commit: str) -> list[Path]:
    """Returns the folders that have Forge's files, either at the commit or now. Ignored files do not count."""
    then = _git(top, "ls-tree", "-r", "-z", "--name-only", commit)
    now = _git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = (f"/{name}/" for name in os.fsdecode((then or b"") + (now or b"")).split("\0"))
    parts = (name.partition(f"/{FORGE_FOLDER}/") for name in names)
    return sorted({top / folder[1:] for folder, found, _ in parts if found})


class AtRevision(Snapshot):
    """A snapshot that reads files from a commit instead of from the disk.

    Files that git does not keep, such as the user's own, installed ones and ignored ones, are read as they are now.
    """

    def __init__(self, top: Path, commit: str) -> None:
        super().__init__()
        self._top, self._commit = top, commit

    def _is_kept(self, path: Path) -> bool:
        is_installed = sys.prefix != sys.base_prefix and path.is_relative_to(sys.prefix)
        return path.is_relative_to(self._top) and not is_installed

    def _is_ignored(self, path: Path) -> bool:
        return _git(self._top, "check-ignore", "--quiet", "--", str(path)) is not None

    def _holder(self, path: Path) -> tuple[Path, str]:
        """Returns the repository or submodule that a path lies in, and the commit to read it at."""
        top, commit = self._top, self._commit
        for folder in reversed([each for each in path.parents if each.is_relative_to(top) and each != top]):
            if (folder / ".git").exists() and (link := _git(top, "rev-parse", f"{commit}:{folder.relative_to(top)}")):
                top, commit = folder, commit_of(folder, link.decode().strip())
        return top, commit

    def _object(self, path: Path) -> tuple[list[bytes], bytes]:
        """Returns the git object at a path: the words of its `git cat-file` header, and its content."""
        top, commit = self._holder(path)
        name = b"%s:%s\n" % (commit.encode(), b"" if path == top else bytes(path.relative_to(top)))
        header, _, content = (_git(top, "cat-file", "--batch", "--follow-symlinks", given=name) or b"").partition(b"\n")
        return header.split(), content[:-1]

    def _list(self, folder: Path) -> list[str]:
        if not self._is_kept(folder) or (header := self._object(folder)[0])[:1] == [b"symlink"]:
            return super()._list(folder)
        tree = header[0].decode() if header[1:2] == [b"tree"] else None
        listing = tree and _git(self._holder(folder)[0], "ls-tree", "-z", "--name-only", tree)
        ignored = (name for name in super()._list(folder) if self._is_ignored(folder / name))
        return snapshot.listed({*(listing or b"").decode(errors="surrogateescape").split("\0"), *ignored})

    def _read(self, path: str) -> dict[str, Any]:
        if not self._is_kept(Path(path)):
            return super()._read(path)
        header, content = self._object(Path(path))
        if header[1:2] == [b"blob"]:
            return snapshot.decoded(content)
        return super()._read(path) if header[:1] == [b"symlink"] or self._is_ignored(Path(path)) else snapshot.MISSING
