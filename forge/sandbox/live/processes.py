"""Finds confined processes and their mounts in /proc."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from forge.base.linux.mountinfo import mount_rows

_GRACE_SECONDS = 0.2
_KILLS = 50


def by_namespace() -> dict[int, list[str]]:
    """By the inode of each mount namespace, the folders in /proc of the processes that are in it.

    Those in Forge's own PID namespace are left out. One of them is the launcher, which has a call's mounts.
    """
    found: dict[int, list[str]] = {}
    own = os.stat("/proc/self/ns/pid").st_ino
    for process in (f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):
            if os.stat(f"{process}/ns/pid").st_ino == own:
                continue
            try:
                found.setdefault(os.stat(f"{process}/ns/mnt").st_ino, []).append(process)
            except FileNotFoundError:
                # A process whose first thread has ended shows its namespace only through the others.
                thread = f"{process}/task/{os.listdir(f'{process}/task')[-1]}"
                found.setdefault(os.stat(f"{thread}/ns/mnt").st_ino, []).append(thread)
    return found


def file_systems(process: str) -> dict[str, str]:
    """By each of a process's mount points, the type of the file system there."""
    return {row.point: row.file_system for row in mount_rows(Path(process, "mountinfo").read_bytes())}


def mount_points(processes: list[str]) -> set[str] | None:
    """Return the paths on which something is mounted for these processes, or None if all of them have ended."""
    for process in processes:
        with suppress(OSError):
            if kinds := file_systems(process):
                return set(kinds)
    return None


def _signal_all(namespace: int, number: int) -> bool:
    processes = by_namespace().get(namespace, [])
    for process in processes:
        with suppress(OSError):
            os.kill(int(process.split("/")[2]), number)
    return bool(processes)


def end_all(namespace: int) -> None:
    """End the processes in a mount namespace. The caller holds it open, so that its inode cannot be another's."""
    # This lets git remove its locks.
    _signal_all(namespace, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    for _ in range(_KILLS):
        if not _signal_all(namespace, signal.SIGKILL):
            return


def open_namespace(namespace: int, processes: list[str]) -> int | None:
    """Return a descriptor for the mount namespace with this inode, or None if these processes have all ended."""
    for process in processes:
        with suppress(OSError):
            descriptor = os.open(f"{process}/ns/mnt", os.O_RDONLY)
            if os.fstat(descriptor).st_ino == namespace:
                return descriptor
            os.close(descriptor)
    return None
