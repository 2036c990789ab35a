"""Reads Linux's list of a process's mounts, /proc/PID/mountinfo."""

import os
import re
from typing import NamedTuple


class MountRow(NamedTuple):
    device: int
    root: str
    """The path within its file system that is shown. Linux ends it with `//deleted` once that has been removed."""
    point: str
    file_system: str


def _path(field: bytes) -> str:
    if b"\\" in field:
        field = re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field)
    return os.fsdecode(field)


def mount_rows(text: bytes) -> list[MountRow]:
    rows = []
    for line in text.split(b"\n")[:-1]:
        fields = line.split(b" ")
        major, minor = map(int, fields[2].split(b":"))
        file_system = os.fsdecode(fields[fields.index(b"-") + 1])
        rows.append(MountRow(os.makedev(major, minor), _path(fields[3]), _path(fields[4]), file_system))
    return rows
