"""Runs, their calls, and every change that a checkpoint has found.

A *step* holds the changes that one checkpoint found and that have the same possible makers. Several calls share a step
if they ran at the same time. An undo is a step too, which is what a redo reverses.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from forge.checkpoints.versions import Version, decode_version, encode_version

StepKind = Literal["call", "between", "unknown", "undo", "redo"]
"""`between` is the person's. `unknown` also lies between calls, but a process of the agent's was running."""

_CHANGE = "changes.step, changes.path, before, after, is_undone"


class RunRecord(NamedTuple):
    id: str
    session: str
    time: float
    prompt: str


class CallRecord(NamedTuple):
    id: str
    run: str
    time: float
    anchor: str
    """Names the call in Pi's session tree, also after a fork."""
    tool: str
    command: str | None = None
    path: str | None = None
    """For `write` and `edit`, the one file that the call can change."""
    is_confined: bool = False
    owner: str | None = None
    """While it runs, the recorder that will take its last checkpoint."""
    doubt: str | None = None
    """Why its changes may be missing or mixed with others, if they may."""


class FileChangeRecord(NamedTuple):
    step: int
    path: str
    before: Version | None
    after: Version | None
    is_undone: bool = False

    def reversed(self) -> "FileChangeRecord":
        return self._replace(before=self.after, after=self.before)


def chains(changes: Iterable[FileChangeRecord]) -> dict[str, list[FileChangeRecord]]:
    """The changes by path. Those between which nobody else changed the path are joined into one."""
    found: dict[str, list[FileChangeRecord]] = {}
    for change in changes:
        chain = found.setdefault(change.path, [])
        is_continued = bool(chain) and chain[-1].after == change.before
        chain.append(chain.pop()._replace(after=change.after) if is_continued else change)
    return found


def new_id() -> str:
    return os.urandom(4).hex()


def _change(row: Any) -> FileChangeRecord:
    return FileChangeRecord(row[0], os.fsdecode(row[1]), decode_version(row[2]), decode_version(row[3]), bool(row[4]))


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add_run(self, run: RunRecord) -> None:
        """A subagent adds its calls to its parent's run, which is there already."""
        self._db.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?)", run._replace(prompt=_storable(run.prompt)))

    def runs(self) -> list[RunRecord]:
        """Newest first."""
        return [RunRecord(*row) for row in self._db.execute("SELECT * FROM runs ORDER BY time DESC")]

    def add_call(self, call: CallRecord) -> None:
        row = call._asdict() | {
            "command": call.command and _storable(call.command),
            "path": call.path and os.fsencode(call.path),
        }
        self._db.execute(f"INSERT INTO calls VALUES ({', '.join(f':{name}' for name in row)})", row)

    def remove_call(self, call: str) -> None:
        self._db.execute("DELETE FROM calls WHERE id = ?", (call,))

    def end_call(self, call: str, doubt: str | None = None) -> None:
        self._db.execute("UPDATE calls SET owner = NULL, doubt = coalesce(?, doubt) WHERE id = ?", (doubt, call))

    def add_doubt(self, call: str, doubt: str) -> None:
        self._db.execute("UPDATE calls SET doubt = coalesce(doubt, ?) WHERE id = ?", (doubt, call))

    def _calls(self, condition: str, *values: object) -> list[CallRecord]:
        calls = (CallRecord(*row) for row in self._db.execute(f"SELECT * FROM calls WHERE {condition}", values))
        found = [each._replace(path=each.path and os.fsdecode(each.path)) for each in calls]
        return sorted(found, key=lambda each: each.time)

    def calls(self) -> list[CallRecord]:
        return self._calls("1")

    def calls_of(self, run: str) -> list[CallRecord]:
        return self._calls("run = ?", run)

    def running_calls(self) -> list[CallRecord]:
        return self._calls("owner IS NOT NULL")

    def revision(self) -> tuple[int, ...]:
        """A value that is quick to get, and differs once a run, a call or a step has begun, ended or been pruned."""
        counts = ("runs", "calls", "calls WHERE owner IS NOT NULL", "steps")
        return tuple(self._db.execute(f"SELECT count(*) FROM {each}").fetchone()[0] for each in counts)

    def add_step(self, kind: StepKind, calls: Iterable[str] = (), run: str | None = None) -> int:
        step = self._db.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?)", (time.time(), kind, run)).lastrowid
        assert step
        self._db.executemany("INSERT INTO step_calls VALUES (?, ?)", ((call, step) for call in calls))
        return step

    def steps_of(self, calls: Iterable[CallRecord]) -> list[int]:
        query = "SELECT step FROM step_calls WHERE call = ?"
        return sorted({step for call in calls for (step,) in self._db.execute(query, (call.id,))})

    def steps_of_kind(self, kind: StepKind, run: str | None = None) -> list[int]:
        rows = self._db.execute("SELECT id FROM steps WHERE kind = ? AND run IS ? ORDER BY id", (kind, run))
        return [step for (step,) in rows]

    def add_change(self, step: int, path: str, before: Version | None, after: Version | None) -> None:
        """If one checkpoint sees a path change twice, the step holds the first version and the last."""
        self._db.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET after = excluded.after",
            (step, os.fsencode(path), encode_version(before), encode_version(after)),
        )

    def remove_change(self, step: int, path: str) -> None:
        self._db.execute("DELETE FROM changes WHERE step = ? AND path = ?", (step, os.fsencode(path)))

    def changes(self, steps: Sequence[int]) -> Iterator[FileChangeRecord]:
        for step in steps:
            yield from map(_change, self._db.execute(f"SELECT {_CHANGE} FROM changes WHERE step = ?", (step,)))

    def deletions(self, folder: str, since: int) -> list[FileChangeRecord]:
        """What anybody has deleted below a folder, from this step on."""
        path = os.fsencode(folder)
        query = f"SELECT {_CHANGE} FROM changes WHERE path > ? AND path < ? AND step >= ? AND after IS NULL"
        return list(map(_change, self._db.execute(query, (path + b"/", path + b"0", since))))

    def first_change(self, path: str, since: int) -> FileChangeRecord | None:
        query = f"SELECT {_CHANGE} FROM changes WHERE path = ? AND step >= ? ORDER BY step LIMIT 1"
        row = self._db.execute(query, (os.fsencode(path), since)).fetchone()
        return _change(row) if row else None

    def was_made_by_a_call(self, path: str) -> bool:
        query = "SELECT kind FROM changes JOIN steps ON id = step WHERE path = ? AND before IS NULL ORDER BY step DESC"
        return bool(self._db.execute(query, (os.fsencode(path),)).fetchone() == ("call",))

    def flip(self, changes: Iterable[FileChangeRecord]) -> None:
        """Mark each change as undone, or as in effect again."""
        keys = ((each.step, os.fsencode(each.path)) for each in changes)
        self._db.executemany("UPDATE changes SET is_undone = NOT is_undone WHERE step = ? AND path = ?", keys)

    def note_flips(self, undo: int, changes: Iterable[FileChangeRecord]) -> None:
        """Remember which changes an undo has flipped, so that a redo can flip them back."""
        rows = ((undo, each.step, os.fsencode(each.path)) for each in changes)
        self._db.executemany("INSERT INTO flips VALUES (?, ?, ?)", rows)

    def forget_flips(self, undo: int, changes: Iterable[FileChangeRecord]) -> None:
        rows = ((undo, each.step, os.fsencode(each.path)) for each in changes)
        self._db.executemany("DELETE FROM flips WHERE undo = ? AND step = ? AND path = ?", rows)

    def flipped_by(self, undo: int) -> list[FileChangeRecord]:
        query = f"SELECT {_CHANGE} FROM flips JOIN changes USING (step, path) WHERE undo = ? ORDER BY step"
        return list(map(_change, self._db.execute(query, (undo,))))
