"""Writes several files so that Forge sees all of the new versions or none of them.

Before the first file changes, a journal with both versions of each goes into the user's own folder, and it is deleted
after the last. Whoever finds a journal whose writer is gone puts the old versions back before reading any of the files.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from forge.base.errors import ConfigError, ForgeError, Origin, error, printable
from forge.base.folder_names import PROJECT_FOLDERS

VERSION = 1

_JOURNAL = "unfinished-change"
_STAGED = ".saving-"
# In this encoding any bytes are text, which JSON can hold.
_ANY_BYTES = "latin-1"


class Conflict(ForgeError):
    """The file is no longer as it was read."""


class FileStep(NamedTuple):
    """What happens to one file. None stands for no file."""

    path: Path
    before: bytes | None
    after: bytes | None
    mode: int | None = None
    """The file's permissions. Without them, a new file gets the usual ones."""
    link: str | None = None
    """If the file to delete is a link, where it leads."""


def _holds(path: Path, content: bytes | None) -> bool:
    if content is None or not os.path.isfile(path):
        return content is None and not os.path.isfile(path)
    with open(path, "rb") as file:
        return file.read(len(content) + 1) == content


def require_unchanged(step: FileStep) -> None:
    if not _holds(step.path, step.before):
        raise Conflict(f"{step.path} {'exists already' if step.before is None else 'has changed on disk'}.")


def _flush(folder: Path) -> None:
    """Makes a folder's entries outlast a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _staged(step: FileStep) -> Iterator[Path | None]:
    """Writes the new version beside the file, under a name that Forge ignores."""
    if step.after is None:
        yield None
        return
    step.path.parent.mkdir(parents=True, exist_ok=True)
    new = step.path.with_name(f"{_STAGED}{os.urandom(6).hex()}")
    try:
        with open(new, "xb") as file:
            if step.mode is not None:
                os.fchmod(file.fileno(), step.mode)
            file.write(step.after)
            file.flush()
            os.fsync(file.fileno())
        yield new
    finally:
        with suppress(OSError):
            new.unlink()


def _take(step: FileStep, new: Path | None) -> None:
    require_unchanged(step)
    if new:
        os.replace(new, step.path)
    else:
        os.unlink(step.path)
    _flush(step.path.parent)


def _take_alone(step: FileStep) -> None:
    with _staged(step) as new:
        _take(step, new)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f".{_JOURNAL}.lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _encoded(steps: Sequence[FileStep]) -> bytes:
    rows = [step._asdict() for step in steps]

    def as_text(value: Path | bytes) -> str:
        return value.decode(_ANY_BYTES) if isinstance(value, bytes) else str(value)

    return json.dumps({"version": VERSION, "steps": rows}, default=as_text, indent=2).encode()


def _decoded(content: bytes) -> list[FileStep]:
    def as_bytes(text: str | None) -> bytes | None:
        return None if text is None else text.encode(_ANY_BYTES)

    def as_step(row: dict[str, Any]) -> FileStep:
        if not (isinstance(row["mode"], int | None) and isinstance(row["link"], str | None)):
            raise TypeError
        return FileStep(Path(row["path"]), as_bytes(row["before"]), as_bytes(row["after"]), row["mode"], row["link"])

    try:
        if (stored := json.loads(content))["version"] != VERSION:
            raise ValueError("another version of Forge wrote its record")
        return list(map(as_step, stored["steps"]))
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as problem:
        raise ValueError("its record is damaged") from problem


def _require_forges_own(path: Path, users_folder: Path) -> None:
    """The user's folder may be a clone of somebody's repository, so a journal must not lead a write anywhere else."""
    real = Path(os.path.realpath(path.parent), path.name)
    is_inside = real.is_relative_to(users_folder.resolve()) or any(f"/{name}/" in str(real) for name in PROJECT_FOLDERS)
    if not (is_inside and path.is_absolute() and path.name != ".."):
        raise ValueError(f"its record names {printable(str(path))}, which is outside Forge's folders")


def _undo(journal: Path) -> None:
    if not os.path.lexists(journal):
        return
    for step in reversed(_decoded(journal.read_bytes())):
        # An earlier step may have made a link, so each path is looked at only when its turn comes.
        _require_forges_own(step.path, journal.parent)
        # The writer left new versions here that never took their places. Removing them may also make room on the disk.
        for staged in step.path.parent.glob(f"{_STAGED}*"):
            with suppress(OSError):
                staged.unlink()
        # A file that somebody has written since is theirs, and a folder that is gone is not made again.
        if not (_holds(step.path, step.after) and step.path.parent.is_dir()):
            continue
        if step.link is None:
            _take_alone(step._replace(before=step.after, after=step.before))
        elif not os.path.lexists(step.path):
            step.path.symlink_to(step.link)
    journal.unlink()


def _undo_or_say_why(journal: Path, lock: ExitStack | None = None) -> None:
    try:
        if lock:
            lock.enter_context(_locked(journal.parent))
        _undo(journal)
    except (OSError, ValueError, Conflict) as problem:
        message = (
            f"a change to several of Forge's files was cut short, and cannot be undone ({problem}). Fix that, or put "
            "the files right from the versions in this file and then delete it."
        )
        raise ConfigError(error(Origin(str(journal), 1), message)) from problem


def undo_unfinished(folder: Path) -> None:
    """Waits for a change that is under way, and undoes one that was cut short. Raises `ConfigError` if it cannot."""
    if os.path.lexists(folder / _JOURNAL):
        with ExitStack() as lock:
            _undo_or_say_why(folder / _JOURNAL, lock)


def take_all(folder: Path, steps: Sequence[FileStep]) -> None:
    """Takes the steps in order, or none of them. `folder` is the user's own, which holds the journal."""
    undo_unfinished(folder)
    if len(steps) < 2:
        for step in steps:
            _take_alone(step)
        return
    journal = folder / _JOURNAL
    with _locked(folder), ExitStack() as staging:
        # A full disk or a closed folder shows here, while nothing has changed yet.
        staged = [staging.enter_context(_staged(step)) for step in steps]
        for step in steps:
            require_unchanged(step)
        _take_alone(FileStep(journal, None, _encoded(steps), 0o600))
        try:
            for step, new in zip(steps, staged, strict=True):
                _take(step, new)
            journal.unlink()
        except BaseException:
            _undo_or_say_why(journal)
            raise
        _flush(folder)
