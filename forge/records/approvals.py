"""A project's lasting approvals, in the user's own folder, where the agent cannot write."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable

from forge.config.diagnostics import ForgeError
from forge.config.layout import Layout
from forge.policy.approvals import Approval

VERSION = 1

_LOCK_SECONDS = 2


def _approval(stored: dict[str, object]) -> Approval:
    match stored:
        case {
            "kind": "command" | "host" as kind,
            "entry": str(entry),
            "exact": bool(exact),
            "confined": bool(confined),
        }:
            if entry.strip():
                return Approval("host" if kind == "host" else "command", entry, exact, confined)
    raise ValueError(f"{json.dumps(stored)[:200]} is not an approval")


class Approvals:
    def __init__(self, layout: Layout) -> None:
        self._project = str(layout.source)
        self.path = layout.user / "approvals" / f"{hashlib.sha256(os.fsencode(layout.source)).hexdigest()[:16]}.json"

    def read(self) -> list[Approval]:
        """Raises `ForgeError` for a file that it cannot use, which is then never overwritten."""
        try:
            stored = json.loads(self.path.read_text(encoding="utf-8-sig"))
            if stored["version"] != VERSION:
                raise ValueError("it needs a newer Forge")
            return [_approval(each) for each in stored["approvals"]]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as problem:
            where = f"{self.path}:{getattr(problem, 'lineno', 1)}"
            raise ForgeError(
                f"{where}: the approvals cannot be read ({problem}). Mend or delete the file."
            ) from problem

    def change(self, edit: Callable[[list[Approval]], Iterable[Approval]]) -> None:
        """Under a lock, so that what another Pi adds meanwhile is kept. Readers need none."""
        from filelock import FileLock

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
            kept = [each._asdict() for each in dict.fromkeys(edit(self.read()))]
            draft = self.path.with_suffix(".new")
            draft.write_text(json.dumps({"version": VERSION, "project": self._project, "approvals": kept}, indent=2))
            draft.replace(self.path)
