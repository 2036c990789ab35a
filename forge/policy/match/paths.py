"""Matches paths against the patterns under a rule's `paths` and `except`."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache

from forge.base import macos
from forge.base.fs import Disk
from forge.base.globs import (
    alternatives,
    escape,
    is_anchored,
    path_regex,
    required_texts,
    split_fixed,
    with_plain_brackets,
)
from forge.base.paths import Target, inside
from forge.config.layout import Layout
from forge.policy.match.moved_settings import moved_places


def _anchored(pattern: str, layout: Layout, exempts: bool) -> tuple[str, str]:
    """Return the folder that a pattern counts from, and the pattern relative to that folder."""
    pattern = re.sub(r"(?<=[^/])/+\Z", "/**", pattern)
    if pattern == "~" or pattern.startswith("~/"):
        return str(layout.home), pattern[2:]
    if pattern.startswith(("/", "**/")):
        return "/", pattern.lstrip("/")
    if not is_anchored(pattern):
        # A pattern with no anchor restricts everywhere, but exempts only inside the project. Both err on the safe side.
        return str(layout.root) if exempts else "/", f"**/{pattern}"
    return str(layout.root), pattern


def split_pattern(pattern: str, layout: Layout, *, exempts: bool = False) -> tuple[str, str, list[str]]:
    """Return a pattern's anchor, the literal path that it starts with, and the segments after that."""
    anchor, relative = _anchored(pattern, layout, exempts)
    return anchor, *_split(anchor, relative)


def fixed_patterns(patterns: Iterable[str], layout: Layout) -> list[str]:
    """Return the patterns that do not match at any depth."""
    return [each for each in patterns if "**" not in split_pattern(each, layout)[2][:-1]]


def _split(anchor: str, relative: str) -> tuple[str, list[str]]:
    fixed, rest = split_fixed(relative)
    return os.path.normpath(os.path.join(anchor, *fixed)), rest


def _readings(pattern: str) -> set[str]:
    """Return a pattern's alternatives, each with its brackets read both as a character class and as plain text."""
    return {reading for each in alternatives(pattern) for reading in (each, with_plain_brackets(each))}


def _in_agent_folder(path: str, layout: Layout) -> str:
    """Map a path in `~/.pi/agent` to where that folder really is, since the environment can move it."""
    usual = f"{layout.home}/.pi/agent"
    return f"{layout.agent}{path.removeprefix(usual)}" if inside(path, usual) else path


@lru_cache(maxsize=4096)
def _compiled(globs: tuple[str, ...], ignores_case: bool) -> re.Pattern[str]:
    """Compile globs into one regex. Links are resolved beforehand, so the cached result is independent of the disk."""
    return re.compile(path_regex(globs, ignores_case=ignores_case))


def _telling_text(pattern: str) -> str:
    """Some text that every match holds. It comes from the pattern's end, as most paths share the start."""
    texts = [part for text in required_texts(pattern) for part in text.split("/")]
    return next((text for text in reversed(texts) if len(text) > 2), "")


class PathSet:
    """The paths that some patterns match.

    A pattern that restricts is read in every plausible way, and also matches where its links lead. With `exempts`, it
    is read narrowly.
    """

    def __init__(self, patterns: Iterable[str], layout: Layout, disk: Disk, *, exempts: bool = False) -> None:
        globs = []
        # An accent is one character or two, depending on what saved the file.
        for pattern in {unicodedata.normalize(form, each) for each in patterns for form in ("NFC", "NFD")}:
            anchor, relative = _anchored(pattern, layout, exempts)
            for base, rest in (_split(anchor, each) for each in ([relative] if exempts else _readings(relative))):
                # A link that the project controls must not widen an exemption.
                inside_project = exempts and anchor == str(layout.root)
                moved = () if exempts else (_in_agent_folder(base, layout), *moved_places(base, str(layout.home)))
                bases = {base, *moved, *(() if exempts else macos.spellings(base))}
                for prefix in bases if inside_project else {*bases, *map(disk.resolve, bases)}:
                    globs.append(os.path.join(escape(prefix), *rest))
                    if rest[-1:] == ["**"]:
                        globs.append(os.path.join(escape(prefix), *rest[:-1]))
        self.globs = globs
        self._ignores_case = sys.platform == "darwin"

    @cached_property
    def regex(self) -> str:
        return path_regex(self.globs, ignores_case=self._ignores_case)

    @cached_property
    def _by_text(self) -> list[tuple[str, tuple[str, ...]]]:
        """Compiling every glob would slow the start. So one is compiled only for a path that holds its text."""
        groups: dict[str, set[str]] = {}
        for each in self.globs:
            groups.setdefault("" if self._ignores_case else _telling_text(each), set()).add(each)
        return [(text, tuple(sorted(globs))) for text, globs in groups.items()]

    def __contains__(self, path: str) -> bool:
        return any(_compiled(globs, self._ignores_case).match(path) for text, globs in self._by_text if text in path)


class PathSelector:
    """The paths that one rule selects: its `paths`, less its `except`.

    A file is selected by its name or by its real path. Its real path must be exempt for an exemption to count, so a
    link with an exempt name does not expose its target. Patterns that are relative to the project also apply in the
    repository's other checkouts.
    """

    def __init__(self, paths: Iterable[str], exempt: Iterable[str], layout: Layout, disk: Disk) -> None:
        paths, exempt = list(paths), list(exempt)
        self._paths = PathSet(paths, layout, disk)
        self._exempt = PathSet(exempt, layout, disk, exempts=True)
        self._tree = str(layout.top)
        # What a rule guards in a worktree, it guards in the checkout that the worktree came from.
        relative = [each for each in paths if _anchored(each, layout, False)[0] == str(layout.root)]
        self._twins = [PathSelector(relative, exempt, twin, disk) for twin in layout.twins() if relative]
        # A rule from an enclosing project is also read from the session's own root.
        inner = layout.inner and layout._replace(root=layout.inner, inner=None)
        self._inner = [PathSelector(paths, exempt, inner, disk)] if inner else []
        # If the rule's project encloses the main checkout, a worktree elsewhere is matched as if it were that checkout.
        around = (each for each in layout.checkouts if each.is_relative_to(layout.root))
        self._stands_for = None if layout.top.is_relative_to(layout.root) else next(around, None)

    @property
    def globs(self) -> list[str]:
        return [
            *self._paths.globs,
            *self._exempt.globs,
            *(each for other in (*self._twins, *self._inner) for each in other.globs),
        ]

    @property
    def regexes(self) -> list[tuple[str, str, str, str]]:
        """For a process with no rulebook: regexes for the paths and the exempt ones, and a pair of `stand_ins`."""
        trees = [("", ""), (self._tree, str(self._stands_for))] if self._stands_for else [("", "")]
        own = [(self._paths.regex, self._exempt.regex, *pair) for pair in trees]
        return [*own, *(each for other in self._inner for each in other.regexes)]

    @property
    def selecting_globs(self) -> list[str]:
        """Globs of which every selected file matches one, by its name, its real path or its path in a stand-in."""
        return [*self._paths.globs, *(each for other in (*self._twins, *self._inner) for each in other.selecting_globs)]

    @property
    def stand_ins(self) -> list[tuple[str, str]]:
        """Each tree whose files are also matched as if they lay in another, and that other."""
        own = [(self._tree, str(self._stands_for))] if self._stands_for else []
        return [*own, *(each for other in (*self._twins, *self._inner) for each in other.stand_ins)]

    def selects(self, target: Target) -> bool:
        if self._inner and self._inner[0].selects(target):
            return True
        if self._stands_for and inside(target.real, self._tree):
            twin = f"{self._stands_for}{target.real[len(self._tree) :]}"
            if twin in self._paths:
                return twin not in self._exempt and target.real not in self._exempt
        name, real = target
        if self._twins and not inside(real, self._tree) and any(twin.selects(target) for twin in self._twins):
            return True
        if name != real and macos.usual_path(name) != name and name in self._paths and name not in self._exempt:
            # A firmlink is followed only so that a rule restricts more. It gets nobody an exemption.
            return True
        if real in self._paths:
            return real not in self._exempt
        return name != real and name in self._paths and name not in self._exempt and real not in self._exempt
