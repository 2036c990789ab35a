"""What no mount can stop, caught afterwards: a new `.pi` folder, a replaced link, a new file that a rule covers."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from forge.config.diagnostics import one_line
from forge.policy.bounds import Bounds, Level
from forge.policy.paths import inside
from forge.sandbox.confinement import Planner
from forge.sandbox.disarm import disarm
from forge.sandbox.janitor import put_back, set_aside
from forge.sandbox.survey import Found

_MAX_NAMED = 5


class Watch:
    """Holds the disk against how it was when no command was running."""

    def __init__(self, bounds: Bounds, planner: Planner, found: Sequence[Found]) -> None:
        self._bounds, self._planner = bounds, planner
        self._known = set(found)
        lasting = (each for each in found if each.kind == "link" and self._lasts(each.path))
        self._links = {
            path: bounds.disk.link(path) or "" for path, _ in lasting if self._is_guarded(Found(path, "link"))
        }

    def _lasts(self, path: str) -> bool:
        return self._bounds.on_disk(path) == path and self._bounds.in_reach(path)

    def _is_guarded(self, found: Found) -> bool:
        """A command could have made it only because it was not there to be mounted on."""
        level = self._planner.level
        around = level(os.path.dirname(found.path), "folder")
        return (
            around is Level.WRITABLE
            and min(level(found.path), level(found.path, "file" if found.kind == "file" else "folder")) < Level.WRITABLE
        )

    def for_janitor(self) -> dict[str, Any]:
        known = sorted(path for path, _ in self._known if os.path.basename(path) == ".pi")
        return {"root": self._bounds.root, "known": known, "links": self._links}

    def accept(self, paths: Sequence[str]) -> None:
        self._known.update(Found(path, kind) for path in paths for kind in ("file", "folder"))

    def check(self, found: Sequence[Found]) -> Iterator[str]:
        """Mends what it can, and says what it found."""
        for link, target in self._links.items():
            if os.path.isdir(os.path.dirname(link)) and put_back(link, target):
                yield f"A command replaced or removed the link {self._shown(link)}, so Forge has put it back."
        yield from self._newcomers(found)

    def _newcomers(self, found: Sequence[Found]) -> Iterator[str]:
        fresh = [each for each in found if each not in self._known and self._lasts(each.path)]
        covered: list[str] = []
        for each in fresh:
            if any(inside(each.path, link) for link in self._links) or not os.path.lexists(each.path):
                continue
            if os.path.basename(each.path) == ".pi" and inside(each.path, self._bounds.root):
                new = self._shown(set_aside(each.path))
                yield f"A command made {self._shown(each.path)}, which Pi would load. Forge has renamed it to {new}."
                continue
            self._known.add(each)
            if each.kind == "unreadable":
                yield f"{self._shown(each.path)} can no longer be listed, so the sandbox now hides it."
            elif self._is_guarded(each):
                for new in map(self._shown, disarm(each.path)):
                    yield f"A command made a git setting or hook that could run later as the user. It is now {new}."
                covered += [] if any(inside(each.path, other) for other in covered) else [each.path]
        if covered:
            names = ", ".join(map(self._shown, covered[:_MAX_NAMED])) + (" and more" if covered[_MAX_NAMED:] else "")
            yield f"A command made {names}, which a rule covers. It is closed to commands from now on."

    def _shown(self, path: str) -> str:
        return one_line(path.removeprefix(f"{self._bounds.root}/"), 200)
