"""Opens the store, locks it, and says how much more it may hold."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from forge.base.errors import ForgeError
from forge.checkpoints.location import DATABASE_NAME
from forge.checkpoints.scope import CheckpointScope, Limits
from forge.checkpoints.store.contents import Contents
from forge.checkpoints.store.journal import Journal
from forge.checkpoints.store.tree import KnownTree

VERSION = 1

_RESERVE_BYTES = 4 * 2**20
_START_AFRESH = "`forge changes --purge` empties it."
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE chunks (hash BLOB NOT NULL UNIQUE, is_compressed INT NOT NULL, data BLOB NOT NULL);
CREATE TABLE files (
    folder BLOB, name BLOB, version BLOB NOT NULL, size INT NOT NULL, left_out TEXT,
    inode INT NOT NULL, stamp TEXT NOT NULL, changed INT NOT NULL, is_linked INT NOT NULL,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX files_left_out ON files (left_out) WHERE left_out IS NOT NULL;
CREATE INDEX files_linked ON files (is_linked) WHERE is_linked = 1;
CREATE TABLE totals (files INT NOT NULL, bytes INT NOT NULL);
INSERT INTO totals VALUES (0, 0);
CREATE TRIGGER file_added AFTER INSERT ON files WHEN new.size >= 0
    BEGIN UPDATE totals SET files = files + 1, bytes = bytes + new.size; END;
CREATE TRIGGER file_removed AFTER DELETE ON files WHEN old.size >= 0
    BEGIN UPDATE totals SET files = files - 1, bytes = bytes - old.size; END;
CREATE TABLE runs (id TEXT PRIMARY KEY, session TEXT NOT NULL, time REAL NOT NULL, prompt TEXT NOT NULL);
CREATE TABLE calls (
    id TEXT NOT NULL UNIQUE, run TEXT NOT NULL, time REAL NOT NULL, anchor TEXT NOT NULL, tool TEXT NOT NULL,
    command TEXT, path BLOB, is_confined INT NOT NULL, owner TEXT, doubt TEXT
);
CREATE INDEX calls_of_run ON calls (run);
CREATE INDEX calls_running ON calls (owner) WHERE owner IS NOT NULL;
CREATE TABLE steps (id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, kind TEXT NOT NULL, run TEXT);
CREATE TABLE step_calls (call TEXT, step INT, PRIMARY KEY (call, step)) WITHOUT ROWID;
CREATE TABLE changes (
    step INT, path BLOB, before BLOB, after BLOB, is_undone INT NOT NULL, PRIMARY KEY (step, path)
) WITHOUT ROWID;
CREATE INDEX changes_of_path ON changes (path, step);
CREATE TABLE flips (undo INT, step INT, path BLOB, PRIMARY KEY (undo, step, path)) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextmanager
def folder_lock(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """The lock is on the folder itself, so taking it needs no free space."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _manage_reserve(stores: Path) -> None:
    """Keep a little space set aside, and give it up once the disk is full, so that an undo can still open the store."""
    reserve, disk = stores / "reserve", os.statvfs(stores)
    free = disk.f_bavail * disk.f_frsize
    with suppress(OSError):
        if free < _RESERVE_BYTES // 4:
            reserve.unlink()
        elif free > 4 * _RESERVE_BYTES and not reserve.exists():
            reserve.write_bytes(bytes(_RESERVE_BYTES))


class CheckpointStore:
    def __init__(self, folder: Path) -> None:
        """Makes the store if it is missing."""
        self.folder = folder
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _manage_reserve(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        self._file = folder / DATABASE_NAME
        if not self._file.exists():
            self._file.touch(mode=0o600)
        self.db = sqlite3.connect(self._file, timeout=30)
        try:
            self._inode = self._file.stat().st_ino
            self._set_up()
        except BaseException:
            self.db.close()
            raise
        self.contents, self.tree, self.journal = Contents(self.db), KnownTree(self.db), Journal(self.db)

    def _set_up(self) -> None:
        if self._pragma("user_version") == 0:
            with folder_lock(self.folder):
                if self._pragma("user_version") == 0:
                    self.db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; {_SCHEMA}")
        if self._pragma("user_version") != VERSION:
            raise ForgeError(f"A newer Forge wrote the checkpoints in {self.folder}. Upgrade, or {_START_AFRESH}")
        # Without `secure_delete`, what has been pruned would stay readable in the file's free pages.
        settings = ("synchronous = NORMAL", "secure_delete = ON", f"journal_size_limit = {_RESERVE_BYTES}")
        self.db.executescript("".join(f"PRAGMA {each};" for each in settings))

    def _pragma(self, name: str) -> int:
        return int(self.db.execute(f"PRAGMA {name}").fetchone()[0])

    def close(self) -> None:
        self.db.close()

    @property
    def was_purged(self) -> bool:
        try:
            return self._file.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other writer out. The work is committed at the end, or rolled back to the last commit."""
        with folder_lock(self.folder), self.db:
            yield

    def flush(self) -> None:
        """Commit, and wait until that would outlast a power cut."""
        self.db.commit()
        for file in self.folder.glob(f"{DATABASE_NAME}-wal"):
            with open(file, "rb") as log:
                os.fsync(log.fileno())

    def fact(self, name: str) -> Any:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (json.dumps(name),)).fetchone()
        return json.loads(row[0]) if row else None

    def set_fact(self, name: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (json.dumps(name), json.dumps(value)))

    def scope(self) -> CheckpointScope | None:
        """The scope of the latest session. None if no checkpoint has been begun."""
        stored = self.fact("scope")
        return CheckpointScope.from_json(stored) if stored else None

    def used_bytes(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")

    def room(self, limits: Limits) -> int:
        """How many more bytes of content may be stored. It is negative if the store is past its share."""
        disk = os.statvfs(self.folder)
        kept_free = min(limits.free_bytes, disk.f_blocks * disk.f_frsize // 20)
        on_disk = disk.f_bavail * disk.f_frsize - kept_free
        # Content lies in the write-ahead log for a while too, so it can need twice its size.
        return min(on_disk // 2, limits.total_bytes + limits.history_bytes - self.used_bytes())


@contextmanager
def opened(folder: Path) -> Iterator[CheckpointStore]:
    """The store for one command. A failure of the database becomes a message for a person."""
    try:
        with closing(CheckpointStore(folder)) as store:
            yield store
    except sqlite3.Error as problem:
        raise ForgeError(describe_failure(problem, folder)) from problem


def describe_failure(problem: Exception, folder: Path) -> str:
    if isinstance(problem, sqlite3.OperationalError | OSError):
        return f"The checkpoints in {folder} cannot be used just now: {problem}. Try again."
    if isinstance(problem, sqlite3.Error):
        return f"The store of checkpoints in {folder} is damaged: {problem}. {_START_AFRESH}"
    return str(problem) if isinstance(problem, ForgeError) else f"A checkpoint failed: {problem!r}."


def purge(folder: Path, *, wait: bool = True) -> None:
    """Delete all that a store holds, whatever its version or state. A running Pi then starts a new one."""
    with folder_lock(folder, wait=wait):
        for file in (*folder.glob(f"{DATABASE_NAME}*"), *folder.glob("*.note")):
            file.unlink(missing_ok=True)
