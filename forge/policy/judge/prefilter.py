"""A quick test that rules out nearly every file in a folder search before the path rules are tried.

It must never rule out a file that a rule selects. `PathCheck.selects` decides on the files that are left.
"""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache

from forge.base.globs import alternatives, required_text, segments
from forge.base.paths import Target, inside
from forge.policy.match.rule import Matcher


def _clue(glob: str) -> tuple[str, bool]:
    """Return text that every match of a glob contains, and whether that text lies in the path's last segment."""
    for distance, segment in enumerate(reversed(segments(glob))):
        if text := required_text(segment):
            return text, distance == 0
    return "", False


def _any_of(texts: Collection[str]) -> re.Pattern[str]:
    pattern = "|".join(map(re.escape, sorted(set(texts)))) if texts else "(?!)"
    return re.compile(pattern, re.IGNORECASE if sys.platform == "darwin" else 0)


class _Clues:
    def __init__(self, clues: Collection[tuple[str, bool]]) -> None:
        self._clues = clues

    @cached_property
    def in_name(self) -> Callable[[str], object]:
        return _any_of([text for text, _ in self._clues]).search

    @cached_property
    def in_folder(self) -> Callable[[str], object]:
        return _any_of([text for text, is_last in self._clues if not is_last]).search


class Prefilter:
    """Picks the rules that might select a file, by looking for text that their globs require.

    It keeps only what the globs say, so a change on the disk does not outdate it.
    """

    def __init__(self, matchers: Sequence[Matcher], renamed: Collection[str]) -> None:
        """Nothing is ruled out below the paths in `renamed`, where the rules see other names than those on disk."""
        self._matchers, self._renamed = matchers, frozenset(renamed)
        found = {
            matcher: {_clue(each) for glob in matcher.paths.selecting_globs for each in alternatives(glob)}
            for matcher in matchers
        }
        self._all = _Clues(set().union(*found.values()))
        self._each = {matcher: _Clues(clues) for matcher, clues in found.items()}
        stand_ins = [(matcher, *pair) for matcher in matchers for pair in matcher.paths.stand_ins]
        self._trees = {tree for _, tree, _ in stand_ins}
        self._always = {matcher for matcher, _, other in stand_ins if self._each[matcher].in_folder(other)}
        self._latest: tuple[tuple[str, str] | None, list[Matcher]] = (None, [])

    def candidates(self, target: Target) -> Sequence[Matcher]:
        """Return the rules that might select a target, in their order."""
        folder, _, name = target.name.rpartition("/")
        real_folder, _, real_name = target.real.rpartition("/")
        if name != real_name or target.real in self._trees or not self._renamed.isdisjoint(target):
            return self._matchers
        known, by_folder = self._latest
        if known != (folders := (folder, real_folder)):
            by_folder = self._by_folder(folders)
            self._latest = folders, by_folder
        if not self._all.in_name(name):
            return by_folder
        return [each for each in self._matchers if self._each[each].in_name(name) or each in by_folder]

    def _by_folder(self, folders: tuple[str, str]) -> list[Matcher]:
        if any(inside(folder, other) for folder in folders for other in self._renamed):
            return list(self._matchers)
        both = "/".join(set(folders))
        if not (self._always or self._all.in_folder(both)):
            return []
        return [each for each in self._matchers if each in self._always or self._each[each].in_folder(both)]


@lru_cache(maxsize=8)
def prefilter_for(matchers: tuple[Matcher, ...], renamed: tuple[str, ...]) -> Prefilter:
    return Prefilter(matchers, renamed)
