"""The changes that nobody has confirmed, kept in the user's own folder so that the next start can name them.

Each is a small file of its own, so sessions need no lock. While confined processes run, a session also keeps a *watch*
there: how the guarded paths looked before. If the session is killed, the next one finds that watch and finishes the
check. A full or read-only home folder loses a reminder, and never stops a call.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from forge.base.errors import one_line
from forge.config.layout import Layout

VERSION = 1


def _name(path: str | Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


class Unconfirmed:
    """One repository's."""

    def __init__(self, layout: Layout) -> None:
        self.folder = layout.user / "unconfirmed" / _name(layout.top)
        self._watch: IO[str] | None = None

    def add(self, path: str, text: str, *, is_set_aside: bool = False) -> None:
        """The reminder ends by itself once a file that was left in place is gone."""
        lapses = os.path.lexists(path) and not is_set_aside
        with suppress(OSError):
            self._write(f"{_name(path)}.json", {"path": path, "text": text, "lapses": lapses}).close()

    def remove(self, path: str) -> None:
        with suppress(OSError):
            (self.folder / f"{_name(path)}.json").unlink()

    def texts(self) -> list[str]:
        found = []
        for file in self._files(".json"):
            match _read(file):
                case {"version": 1, "path": str(path), "text": str(text), "lapses": bool(lapses)}:
                    if lapses and not os.path.lexists(path):
                        self.remove(path)
                    else:
                        found.append(text)
                case _:
                    found.append(f"{file} tells of another change, but is damaged or needs a newer Forge.")
        return sorted(found)

    def clear(self) -> None:
        for file in self._files(".json"):
            file.unlink(missing_ok=True)

    def start_watch(self, marks: dict[str, Any]) -> None:
        earlier, self._watch = self._watch, None
        with suppress(OSError):
            self._watch = self._write(self._watch_name, marks)
        if earlier:
            earlier.close()

    def end_watch(self) -> None:
        if self._watch:
            with suppress(OSError):
                (self.folder / self._watch_name).unlink()
            self._watch.close()
            self._watch = None

    @property
    def _watch_name(self) -> str:
        return f"{os.getpid()}-{id(self)}.watch"

    def has_watches(self) -> bool:
        return bool(self._files(".watch"))

    def abandoned_watches(self, can_check: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
        """The watches of dead sessions whose root the caller `can_check`. Each is deleted after use."""
        for file in self._files(".watch"):
            with suppress(OSError), open(file) as held:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                match stored := _read(file):
                    case {"version": 1, "root": str(root), "since": float(), "expected": dict(), "marks": dict()}:
                        if _has_whole_marks(stored) and can_check(root):
                            yield stored
                            file.unlink()

    def _files(self, suffix: str) -> list[Path]:
        try:
            return sorted(self.folder / name for name in os.listdir(self.folder) if name.endswith(suffix))
        except OSError:
            return []

    def _write(self, name: str, data: dict[str, Any]) -> IO[str]:
        """Returns the file open and locked, which tells other sessions that its writer is alive."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self.folder / f"{os.getpid()}.new"
        file = open(draft, "w")  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps({"version": VERSION, **data}))
            file.flush()
            draft.replace(self.folder / name)
        except OSError:
            draft.unlink(missing_ok=True)
            file.close()
            raise
        return file


def reminders(layout: Layout) -> str:
    """What a person is told of this repository's unconfirmed changes. It is empty if there are none."""
    texts = [f"- {one_line(text, 1000)}" for text in Unconfirmed(layout).texts()]
    if not texts:
        return ""
    advice = "Look at them, delete what is not yours, and type /forge confirm in Pi."
    return "\n".join(
        [f"Nobody has confirmed these changes in {layout.top}. You or the agent may have made them.", *texts, advice]
    )


def _has_whole_marks(watch: dict[str, Any]) -> bool:
    are_pairs = all(isinstance(mark, list) and list(map(type, mark)) == [str, str] for mark in watch["marks"].values())
    exposed = watch.get("exposed")
    return are_pairs and isinstance(exposed, list) and all(isinstance(path, str) for path in exposed)


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
