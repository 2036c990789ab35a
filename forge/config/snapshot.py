"""Files as they were when first read, so that a restarted process sees what its predecessor saw."""

import copy
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from forge.base.errors import ConfigError, Origin, error

MAX_FILE_BYTES = 2**20
SUFFIXES = (".yaml", ".yml", ".json")

MISSING = {"line": 1, "problem": "there is no such file"}
_FOLDER = {"line": 1, "problem": "this is a folder, not a file"}
# A folder counts too, because a running sandbox plants an empty one where a protected file is missing.
_GONE = (MISSING, _FOLDER)


def decoded(content: bytes) -> dict[str, Any]:
    """A file's entry in a snapshot: its `text`, or a `problem` and its `line`."""
    if len(content) > MAX_FILE_BYTES:
        return {"line": 1, "problem": f"the file is larger than {MAX_FILE_BYTES:,} bytes"}
    try:
        return {"text": io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()}
    except UnicodeDecodeError as problem:
        line = problem.object.count(b"\n", 0, problem.start) + 1
        return {"line": line, "problem": "the file is not UTF-8. Save it as UTF-8"}


def _read(path: str) -> dict[str, Any]:
    try:
        if not Path(path).is_file():
            return _FOLDER if os.path.isdir(path) else MISSING
        with open(path, "rb") as file:
            return decoded(file.read(MAX_FILE_BYTES + 1))
    except OSError as problem:
        return {"line": 1, "problem": f"the file cannot be read: {problem.strerror}"}


def _refuse_dangling(folder: Path) -> None:
    """Raises `ConfigError` if a folder is missing because of a broken link, which may have led to restrictions."""
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)), None)
    if nearest and not os.path.exists(nearest):
        message = f"{nearest} is a link to {os.readlink(nearest)}, which does not exist. Fix or delete the link."
        raise ConfigError(error(None, message)) from None


def _list(folder: Path) -> list[str]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        _refuse_dangling(folder)
        return []
    except OSError as problem:
        raise ConfigError(error(None, f"{folder} cannot be read: {problem.strerror}.")) from problem
    return listed(names)


def listed(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith("."))


class Snapshot:
    """Reads each file and folder listing once, and gives the same answer until told to `forget` or `update`.

    A failure to read a file is remembered too. `save` gives plain JSON data, from which a replacement process rebuilds
    the snapshot, so that an edit in between does not change the rules in force.
    """

    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        self._folders: dict[str, list[str]] = dict(saved["folders"]) if saved else {}
        self._files: dict[str, dict[str, Any]] = dict(saved["files"]) if saved else {}
        self.copies: Mapping[Path, str] = {}
        """The remembered texts that stand in for files that are gone."""
        self.failure: ConfigError | None = None
        """Why Forge cannot tell which remembered files are gone, if it cannot."""

    @classmethod
    def assuming(cls, files: Mapping[Path, str | bytes | None]) -> Self:
        """The disk as it would be with these files saved. None deletes one."""
        snapshot = cls()
        for path, content in files.items():
            names = {known.name for known in snapshot.files_in(path.parent)} - {path.name}
            snapshot._folders[str(path.parent)] = listed(names if content is None else {*names, path.name})
            saved = content.encode(errors="surrogatepass") if isinstance(content, str) else content
            snapshot._files[str(path)] = MISSING if saved is None else decoded(saved)
        return snapshot

    def with_copies(self, copies: Mapping[Path, str], failure: ConfigError | None = None) -> Self:
        """A separate snapshot in which these texts stand in for files that are gone."""
        other = copy.copy(self)
        other.copies, other.failure = copies, failure
        other._folders = {folder: other._and_copies(Path(folder), names) for folder, names in self._folders.items()}
        other._files = {path: other._or_copy(path, found) for path, found in self._files.items()}
        return other

    def _and_copies(self, folder: Path, names: list[str]) -> list[str]:
        return listed({*names, *(path.name for path in self.copies if path.parent == folder)})

    def _or_copy(self, path: str, found: dict[str, Any]) -> dict[str, Any]:
        if found in _GONE and Path(path) in self.copies:
            return {"text": self.copies[Path(path)], "remembered": True}
        return found

    def is_gone(self, path: str) -> bool:
        return self._file(path) in _GONE

    def is_remembered(self, path: str) -> bool:
        """Whether the file is gone, and its text is a remembered copy."""
        return "remembered" in self._file(path)

    def save(self) -> dict[str, Any]:
        return {"folders": self._folders, "files": self._files}

    def forget(self, folders: Iterable[Path]) -> None:
        """Have the files directly in these folders read afresh."""
        for folder in folders:
            for name in self._folders.pop(str(folder), ()):
                self._files.pop(str(folder / name), None)

    def update(self, newer: "Snapshot") -> None:
        self._folders |= newer._folders
        self._files |= newer._files
        self.failure = newer.failure

    def is_outdated(self, path: str) -> bool:
        if path not in self._files:
            return False
        if self.is_remembered(path):
            return _read(path) not in (*_GONE, {"text": self.text(path)})
        return self._files[path] != _read(path)

    def _list(self, folder: Path) -> list[str]:
        return _list(folder)

    def _read(self, path: str) -> dict[str, Any]:
        return _read(path)

    def files_in(self, folder: Path) -> list[Path]:
        if str(folder) not in self._folders:
            self._folders[str(folder)] = self._and_copies(folder, self._list(folder))
        return [folder / name for name in self._folders[str(folder)]]

    def _file(self, path: str) -> dict[str, Any]:
        if path not in self._files:
            self._files[path] = self._or_copy(path, self._read(path))
        return self._files[path]

    def has(self, path: str) -> bool:
        return self._file(path) != MISSING

    def text(self, path: str) -> str:
        found = self._file(path)
        if "problem" in found:
            raise ConfigError(error(Origin(path, found["line"]), f"{found['problem']}."))
        return str(found["text"])
