"""Undoes what a sandbox did to the real disk, however Forge ends.

It runs as a script, with the standard library alone. Each line of its standard input replaces its list of tasks,
and it does them at the end of that input. What it could not do, because it was killed too or the power failed, the
next session does with the same functions.
"""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import signal
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

MARKER_VERSION = 1
PLACEHOLDER_MTIME = 1_000_000_000
"""The mtime of every placeholder file. A file that a person has saved since has another, whatever it holds."""
UNFINISHED = ".forge-unfinished"
"""The suffix of a placeholder or a marker while it is being written."""

LAUNCH_PREFIX = "launch-"
THROWAWAY_PREFIX = "_once-"
LAYERS = "layers"
"""The name of the folder, beside that of the sessions, that holds the layers over package caches."""
MADE_NAMES = "made-names"
"""The name of the folder, in that of a session, that records what the session has made in a shared /tmp."""
SHORT_TMP = "short-tmp"
"""The name of the link, in a session's folder, to the place in a shared /tmp where its temporary folder is used."""
KEPT_SECONDS = 7 * 24 * 60 * 60


def remove_tree(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.islink(folder) or not os.path.exists(folder):
        return
    # What is left lies in a folder that has been closed, as Go does with its modules.
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(path: str, *, wait: bool) -> Iterator[None]:
    """Hold the exclusive lock on a file or a folder. Without `wait`, raise `BlockingIOError` if it is taken."""
    # NFS locks a file exclusively only if it is open for writing.
    access = os.O_RDONLY if os.path.isdir(path) else os.O_RDWR
    lock = os.open(path, access | os.O_NONBLOCK)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(lock)


def marker_of(markers: str, path: str) -> str:
    return os.path.join(markers, hashlib.sha256(os.fsencode(path)).hexdigest()[:32])


def _read_marker(marker: str) -> tuple[str, str | None]:
    """Return the path and the content of a marker's placeholder. Raises `ValueError` for a later or damaged marker."""
    with open(marker, "rb") as file:
        record = json.load(file)
    match record:
        case {"version": version, "path": str(path), "content": str() | None as content}:
            if version == MARKER_VERSION and marker_of(os.path.dirname(marker), path) == marker:
                return path, content
    raise ValueError(marker)


def _is_untouched(path: str, content: str) -> bool:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_mtime != PLACEHOLDER_MTIME:
        return False
    with open(path, "rb") as file:
        return file.read(len(content) + 1) == content.encode()


def _remove_placeholder(path: str, content: str | None) -> None:
    """Remove a placeholder, unless it is gone or a person has filled or replaced it."""
    try:
        if content is None:
            os.rmdir(path)
            return
        with suppress(FileNotFoundError):
            os.unlink(path + UNFINISHED)
        if _is_untouched(path, content):
            os.unlink(path)
    except OSError as problem:
        if problem.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST):
            raise


def remove_abandoned(markers: str) -> None:
    """Remove every placeholder that no session holds. One that cannot be removed keeps its marker, for a later try."""
    with suppress(OSError), locked(markers, wait=True):
        described = []
        for marker in (os.path.join(markers, name) for name in os.listdir(markers)):
            with suppress(OSError, ValueError):
                if marker.endswith(UNFINISHED):
                    os.unlink(marker)
                else:
                    described.append((_read_marker(marker), marker))
        # In this order a folder comes after the placeholders inside it.
        for (path, content), marker in sorted(described, reverse=True):
            with suppress(OSError), locked(marker, wait=False):
                _remove_placeholder(path, content)
                os.unlink(marker)


def remove_mount_point(point: str, tmp: str) -> None:
    """Remove an empty mount point from a private /tmp, and the folders that held nothing else."""
    with suppress(OSError):
        if os.path.realpath(point) != point:
            return
        if os.path.isfile(point) and os.path.getsize(point) == 0:
            os.unlink(point)
            point = os.path.dirname(point)
        while point.startswith(f"{tmp}/"):
            os.rmdir(point)
            point = os.path.dirname(point)


def is_own_folder(path: str) -> bool:
    """Whether a name in /tmp is a folder of this user's, and nothing that another user has put in its place."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()


def _leave_shared_tmp(folder: str, *, is_expired: bool) -> None:
    """Take a session's temporary folder back from a shared /tmp. On another file system it stays until it expires."""
    link, tmp, records = (os.path.join(folder, name) for name in (SHORT_TMP, "tmp", MADE_NAMES))
    with suppress(OSError):
        short = os.readlink(link)
        if is_own_folder(short):
            os.chmod(short, 0o700)
            if is_expired:
                remove_tree(short)
            elif os.listdir(short):
                os.rename(short, tmp)
            else:
                os.rmdir(short)
        if not os.listdir(tmp):
            os.unlink(link)
    with suppress(OSError):
        for record in (os.path.join(records, name) for name in os.listdir(records)):
            if not os.path.lexists(os.readlink(record).split(" ", 3)[-1]):
                os.unlink(record)
        os.rmdir(records)


def tidy_session(folder: str, mount_points: Sequence[str] = ()) -> None:
    """Remove what is not worth keeping of a session's folder, unless a live process holds it."""
    if os.path.islink(folder) or not os.path.isdir(folder):
        return
    with suppress(OSError), locked(folder, wait=False):
        last_use = os.lstat(folder).st_mtime
        is_expired = os.path.basename(folder).startswith(THROWAWAY_PREFIX) or time.time() - last_use > KEPT_SECONDS
        _leave_shared_tmp(folder, is_expired=is_expired)
        if is_expired:
            remove_tree(folder)
            return
        for name in os.listdir(folder):
            if name.startswith(LAUNCH_PREFIX):
                remove_tree(os.path.join(folder, name))
        os.utime(folder, (last_use, last_use))
        tmp = os.path.join(folder, "tmp")
        for point in mount_points:
            remove_mount_point(point, tmp)
        with suppress(FileNotFoundError):
            os.rmdir(tmp)
        os.rmdir(folder)


def prune_sessions(*holders: str) -> None:
    """Tidy each folder in these. A set of layers over package caches is held and expires as a session's folder does."""
    for holder in holders:
        with suppress(OSError):
            for name in os.listdir(holder):
                tidy_session(os.path.join(holder, name))


def main(folder: str, markers: str, lifeline: int) -> None:
    # A shutdown or a closed terminal signals every process at once, which is just when there is work to do.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    session = os.path.dirname(folder)
    sessions = os.path.dirname(session)
    # Pruning can take long, and Forge must not wait for it when it sends a task.
    pruning = threading.Thread(target=prune_sessions, args=[sessions, os.path.join(os.path.dirname(sessions), LAYERS)])
    pruning.start()
    tasks: dict[str, Any] = {}
    for line in sys.stdin:
        tasks = json.loads(line) if line.endswith("\n") else tasks
    # Nothing is written to the lifeline, so this returns once the last confined process has ended.
    os.read(lifeline, 1)
    remove_abandoned(markers)
    remove_tree(folder)
    if scratch := tasks.get("scratch"):
        remove_tree(scratch)
    pruning.join()
    tidy_session(session, tasks.get("mount_points", ()))
    with suppress(OSError):
        os.rmdir(sessions)
        os.rmdir(os.path.dirname(sessions))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
