"""A project's lasting approvals, in the user's own folder, where the agent cannot write.

Commands and hosts are in one file, and the other kinds in a second one of the same format. A Forge that knows only
those two refuses a file that holds another kind, so this way it can share a home folder with this one and neither loses
an approval.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, get_args

from forge.base.errors import ForgeError
from forge.config.layout import Layout
from forge.policy.approvals import Approval, Kind

VERSION = 1

_LOCK_SECONDS = 2
_FIRST_KINDS = ("command", "host")


def _is_well_formed(kind: str, entry: str) -> bool:
    if kind in ("port", "publish"):
        return entry.isascii() and entry.isdigit() and 0 < int(entry) < 2**16
    if kind in ("read", "write"):
        return entry.startswith("/") and entry == os.path.normpath(entry) and "\0" not in entry
    if kind == "credential":
        return len(entry.split(" to ")) == 2
    return bool(entry.strip())


def _approval(stored: Any) -> Approval:
    match stored:
        case {"kind": str(kind), "entry": str(entry), "exact": bool(exact), "confined": bool()}:
            if kind in get_args(Kind) and _is_well_formed(kind, entry):
                return Approval(stored["kind"], entry, exact, stored["confined"])
    raise ValueError(f"{json.dumps(stored)[:200]} is not an approval")


def _read(path: Path) -> list[Approval]:
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["version"] != VERSION:
            raise ValueError("it needs a newer Forge")
        return [_approval(each) for each in stored["approvals"]]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as problem:
        where = f"{path}:{getattr(problem, 'lineno', 1)}"
        raise ForgeError(f"{where}: the approvals cannot be read ({problem}). Fix or delete the file.") from problem


class Approvals:
    def __init__(self, layout: Layout) -> None:
        self._project = str(layout.source)
        self.path = layout.user / "approvals" / f"{hashlib.sha256(os.fsencode(layout.source)).hexdigest()[:16]}.json"
        self.second_path = self.path.with_suffix(".more.json")

    def read(self) -> list[Approval]:
        """The project's approvals. Raises `ForgeError` for a file that it cannot use, which is never overwritten."""
        return [*_read(self.path), *_read(self.second_path)]

    def change(self, edit: Callable[[list[Approval]], Iterable[Approval]]) -> None:
        """Replaces the approvals with what `edit` makes of them.

        This takes a lock, so that what another Pi adds meanwhile is kept. Readers need none, because each file is
        replaced in one step.
        """
        from filelock import FileLock

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
            kept = dict.fromkeys(edit(self.read()))
            self._write(self.path, [each for each in kept if each.kind in _FIRST_KINDS])
            self._write(self.second_path, [each for each in kept if each.kind not in _FIRST_KINDS])

    def remove(self, unwanted: Collection[Approval]) -> None:
        self.change(lambda current: (each for each in current if each not in unwanted))

    def _write(self, path: Path, approvals: list[Approval]) -> None:
        if not (approvals or path.exists()):
            return
        stored = {"version": VERSION, "project": self._project, "approvals": [each._asdict() for each in approvals]}
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(stored, indent=2))
        draft.replace(path)
