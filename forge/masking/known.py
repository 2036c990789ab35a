"""The real values that a session knows, and their replacement in text.

Pi's extension has the same search in `spellings.mjs`, so that a result need not travel to Python. One property test
holds both to the same answers.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

MIN_SPELLING = 5
"""Spellings are filed under this many of their first characters."""
MARKER = r"\[Forge hid the secret [A-Za-z0-9_ ./-]{1,100}\]"

# Encoders wrap their lines. The lines may then be indented, be quoted in JSON, or be part of a diff.
_LINE_BREAKS = (r"(?:\r?\n|\\n)[ \t]*", r"\r?\n[-+ ][ \t]*")


class KnownValue(NamedTuple):
    value: str
    label: str
    """Names the variable or the key that holds it."""
    before: str = ""
    after: str = ""
    """A value that is too common to replace everywhere counts only between these two, as in `user:` and `@`."""


class SecretSpelling(NamedTuple):
    text: str
    label: str
    lead: int = 0
    trail: int = 0
    """How many characters at the start and at the end only show where the value is, and so stay."""

    @property
    def marker(self) -> str:
        return f"[Forge hid the secret {re.sub(r'[^A-Za-z0-9_ ./-]', '_', self.label)[-100:]}]"


class _Hit(NamedTuple):
    start: int
    end: int
    spelling: SecretSpelling


class KnownSecrets:
    """It only grows: a value that the person has changed may still be valid, and may still be printed."""

    def __init__(self) -> None:
        self.values: dict[KnownValue, None] = {}
        self._by_start: dict[str, dict[str, SecretSpelling]] = {}

    def add(self, value: KnownValue, spellings: Iterable[SecretSpelling]) -> None:
        self.values[value] = None
        for each in spellings:
            self._by_start.setdefault(each.text[:MIN_SPELLING], {}).setdefault(each.text, each)

    def _candidates(self, text: str) -> Iterator[SecretSpelling]:
        if len(text) < len(self._by_start):
            starts = {text[index : index + MIN_SPELLING] for index in range(len(text))} & self._by_start.keys()
        else:
            starts = {start for start in self._by_start if start in text}
        return (each for start in starts for each in self._by_start[start].values())

    def _hits(self, text: str) -> Iterator[_Hit]:
        for each in self._candidates(text):
            start = -1
            while (start := text.find(each.text, start + 1)) >= 0:
                yield _Hit(start + each.lead, start + len(each.text) - each.trail, each)

    def _wrapped_hits(self, text: str, line_break: str) -> Iterator[_Hit]:
        joined, count = re.subn(line_break, "", text)
        if not (count and (hits := list(self._hits(joined)))):
            return
        places, removed = [], [0]
        for found in re.finditer(line_break, text):
            places.append(found.start() - removed[-1])
            removed.append(removed[-1] + len(found[0]))
        for start, end, spelling in hits:
            yield _Hit(
                start + removed[bisect_right(places, start)], end + removed[bisect_right(places, end - 1)], spelling
            )

    def _shortened_hits(self, text: str) -> Iterator[_Hit]:
        """The starts of values that were cut off with three dots."""
        for each in self._candidates(text) if "..." in text else ():
            for found in re.finditer(re.escape(each.text[:MIN_SPELLING]), text):
                end = text.find("...", found.start(), found.start() + len(each.text) + 3)
                if end > found.start() + each.lead and each.text.startswith(text[found.start() : end]):
                    yield _Hit(found.start() + each.lead, end, each)

    def replaced(self, text: str, marker: str | None = None, *, is_shortened: bool = False) -> str:
        """The text with a marker in the place of each value. By default the marker names the value's key."""
        if not self._by_start or len(text) < MIN_SPELLING:
            return text
        hits = list(self._hits(text))
        if "\n" in text or "\\n" in text:
            hits += (hit for each in _LINE_BREAKS for hit in self._wrapped_hits(text, each))
        if is_shortened:
            hits += self._shortened_hits(text)
        pieces, done = [], 0
        for start, end, spelling in sorted(hits, key=lambda hit: (hit.start, -hit.end)):
            if start >= done:
                pieces += [text[done:start], marker or spelling.marker]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def replaced_in(self, value: Any, marker: str | None = None, *, is_shortened: bool = False) -> Any:
        """As `replaced`, for every text in a JSON value."""

        def walk(each: Any) -> Any:
            if isinstance(each, dict):
                return {walk(name): walk(entry) for name, entry in each.items()}
            if isinstance(each, list | tuple):
                return [walk(entry) for entry in each]
            return self.replaced(each, marker, is_shortened=is_shortened) if isinstance(each, str) else each

        return walk(value) if self._by_start else value
