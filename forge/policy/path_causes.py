"""What path rules, and the protection of the gate's files, have against the paths that a call touches."""

import fnmatch
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forge.config.diagnostics import one_line
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.paths import PATH_MAX, Target, descend, target_of
from forge.policy.rulebook import Rulebook
from forge.policy.rules import Matcher
from forge.policy.shell.steps import STREAMS, UNKNOWN, VISIBLE_NAMES, Touch

MAX_SEARCHED_FILES = 50_000


class PathCheck(NamedTuple):
    rulebook: Rulebook
    matchers: Sequence[Matcher]
    near_gate: bool = False
    """The line names a `.pi` folder, so a write to an unknown path is in doubt even without a rule."""

    def _concerned(self, access: str) -> list[Matcher]:
        return [matcher for matcher in self.matchers if matcher.covers_access(access)]

    def touches(self, touches: Sequence[Touch]) -> Iterator[Cause]:
        for touch in dict.fromkeys(touches):
            concerned = self._concerned(touch.access)
            if (touch.access == "read" and not concerned) or STREAMS.fullmatch(touch.path):
                continue
            for target in self._targets(touch):
                if target or concerned or (self.near_gate and touch.access == "write"):
                    yield from self.path(touch.path, target, touch.access)
                if target and touch.within and self.rulebook.disk.is_folder(target.real):
                    yield from self._folder(touch, touch.within, target, concerned)

    def _targets(self, touch: Touch) -> Iterator[Target | None]:
        for path in {os.path.join(folder, touch.path) for folder in touch.place}:
            if UNKNOWN in path:
                yield None
            elif 0 < len(touch.path) <= PATH_MAX:
                yield target_of(path, self.rulebook.disk)

    def path(self, written: str, target: Target | None, access: str) -> Iterator[Cause]:
        certain, concerned = access != "perhaps write", self._concerned(access)
        if target is None:
            if concerned or access == "write":
                rule = concerned[0].rule.origin if concerned else None
                yield Cause(causes.UNKNOWN_PATH, "ask", written.replace(UNKNOWN, "..."), rule, access)
            return
        if access != "read" and self.rulebook.protection.covers(target):
            ground = causes.PROTECTED if certain else causes.PROTECTED_IN_OPTION
            yield Cause(ground, "deny" if certain else "ask", written, access=access)
        for matcher in concerned:
            if matcher.paths.selects(target):
                yield matcher.cause(causes.PATH if certain else causes.PATH_IN_OPTION, written, access)

    def _folder(self, touch: Touch, names: str, folder: Target, matchers: Sequence[Matcher]) -> Iterator[Cause]:
        if touch.access == "write" and self.rulebook.protection.lies_within(folder, names):
            yield Cause(causes.PROTECTED_IN_FOLDER, "deny", touch.path, access="write")
        below = descend(folder, self.rulebook.disk, hidden=names != VISIBLE_NAMES, links=touch.access == "read")
        for found in itertools.islice(below, MAX_SEARCHED_FILES if matchers else 0):
            for matcher in matchers:
                if matcher.paths.selects(found) and fnmatch.fnmatch(os.path.basename(found.name), names):
                    inner = os.path.relpath(found.name, folder.name)
                    yield matcher.cause(causes.PATH_IN_FOLDER, inner, touch.access, one_line(touch.path))
                    return
        if matchers and any(True for _ in below):
            yield matchers[0].cause(causes.LARGE_FOLDER, touch.path, touch.access, f"{MAX_SEARCHED_FILES:,}")
