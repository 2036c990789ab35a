"""Files as they were when first read, so that a restarted process sees what its predecessor saw."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forge.config.diagnostics import ConfigError, Origin, error

MAX_FILE_BYTES = 2**20
SUFFIXES = (".yaml", ".yml", ".json")


def _read(path: str) -> dict[str, Any]:
    try:
        if not Path(path).is_file():
            return {
                "line": 1,
                "problem": "this is a folder, not a file" if os.path.isdir(path) else "there is no such file",
            }
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            return {"line": 1, "problem": f"the file is larger than {MAX_FILE_BYTES:,} bytes"}
        return {"text": Path(path).read_text(encoding="utf-8-sig")}
    except UnicodeDecodeError as problem:
        line = problem.object.count(b"\n", 0, problem.start) + 1
        return {"line": line, "problem": "the file is not UTF-8. Save it as UTF-8"}
    except OSError as problem:
        return {"line": 1, "problem": f"the file cannot be read: {problem.strerror}"}


def _list(folder: Path) -> list[str]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as problem:
        raise ConfigError(error(None, f"{folder} cannot be read: {problem.strerror}.")) from problem
    return sorted(name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith("."))


class Snapshot:
    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        self._folders: dict[str, list[str]] = dict(saved["folders"]) if saved else {}
        self._files: dict[str, dict[str, Any]] = dict(saved["files"]) if saved else {}

    def save(self) -> dict[str, Any]:
        return {"folders": self._folders, "files": self._files}

    def files_in(self, folder: Path) -> list[Path]:
        if str(folder) not in self._folders:
            self._folders[str(folder)] = _list(folder)
        return [folder / name for name in self._folders[str(folder)]]

    def text(self, path: str) -> str:
        if path not in self._files:
            self._files[path] = _read(path)
        found = self._files[path]
        if "problem" in found:
            raise ConfigError(error(Origin(path, found["line"]), f"{found['problem']}."))
        return str(found["text"])
