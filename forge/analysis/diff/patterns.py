"""Comparing patterns of names, paths, hosts and commands, and making up examples that fit them.

The `common_` functions find a match that two patterns share. The `_within` functions say whether every match of one
pattern is a match of another.
"""

import itertools
import shlex
import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache

from wcmatch import fnmatch, glob

from forge.base import globs
from forge.base.tool_names import matches
from forge.policy.match.commands import fill_wildcards

# An example has this text where its pattern has a wildcard.
_FILLER = "x"

Words = tuple[str, ...]
"""A command's first words. A lone `*` is any run of them."""

# No pattern spells this character, so only a wildcard can match it.
_ONLY_A_WILDCARD_FITS = "\x7f"
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB


def _meet(a: Sequence[str], b: Sequence[str], run: str, unify: Callable[[str, str], str | None]) -> Words | None:
    """Returns the shortest sequence that fits both patterns, or None if there is none.

    `run` is the wildcard that stands for any number of parts. `unify` gives a part that fits two single parts.
    """

    @cache
    def onward(i: int, j: int) -> Words | None:
        x, y = a[i] if i < len(a) else None, b[j] if j < len(b) else None
        if x is None and y is None:
            return ()
        for skips, after in ((x == run, (i + 1, j)), (y == run, (i, j + 1))):
            if skips and (rest := onward(*after)) is not None:
                return rest
        if x is None or y is None or x == y == run:
            return None
        # A wildcard takes in the other pattern's part and stays in place, since it may take in more.
        if x == run:
            part, after = unify(y, y), (i, j + 1)
        elif y == run:
            part, after = unify(x, x), (i + 1, j)
        else:
            part, after = unify(x, y), (i + 1, j + 1)
        rest = None if part is None else onward(*after)
        return None if part is None or rest is None else (part, *rest)

    return onward(0, 0)


@lru_cache(maxsize=2**12)
def _character(a: str, b: str) -> str | None:
    """Returns a character that fits two tokens of a glob, or None if none is found."""
    candidates = (a[-1], b[-1], _FILLER, *a, *b, *string.ascii_letters, *string.digits)
    return next((each for each in candidates if all(_is_character(each, token) for token in (a, b))), None)


def _is_character(character: str, token: str) -> bool:
    if globs.is_choice(token):
        return fnmatch.fnmatch(character, token, flags=fnmatch.DOTMATCH)
    return character == token[-1]


# Each rule meets every other, and the same few folder names make up most of their paths.
@lru_cache(maxsize=2**16)
def _common_segment(a: str, b: str) -> str | None:
    found = _meet(globs.tokens(a), globs.tokens(b), "*", _character)
    return None if found is None else "".join(found) or _FILLER


def common_name(a: str, b: str) -> str | None:
    """Returns a name that fits both patterns. Only `*` is special, as in tool names and a command's words."""
    found = _meet(a, b, "*", lambda x, y: x if x == y else None)
    return None if found is None else "".join(found) or _FILLER


def example_text(pattern: str) -> str:
    """Returns a readable text that fits a pattern in which only `*` is special."""
    return pattern.replace("*", _FILLER)


def most_general_name(pattern: str) -> str:
    """Returns a name that stands for all of a pattern's matches: another pattern fits it only if it fits them all."""
    return pattern.replace("*", _ONLY_A_WILDCARD_FITS)


def name_within(inner: str, outer: str) -> bool:
    return matches(outer, most_general_name(inner))


def common_path(a: str, b: str) -> str | None:
    found = _meet(globs.segments(a), globs.segments(b), "**", _common_segment)
    return None if found is None else "/" + "/".join(found)


def example_paths(pattern: str, filler: str = _FILLER, depths: Sequence[int] = (0, 2)) -> Iterator[str]:
    """Yields paths that fit an absolute glob, the plainest first. Each `**` becomes `depths` folders in turn."""
    segments = globs.segments(pattern)
    deep = [index for index, segment in enumerate(segments) if segment == "**"]
    for counts in itertools.product(depths, repeat=len(deep)):
        parts: list[str] = []
        for index, segment in enumerate(segments):
            if index in deep:
                depth = counts[deep.index(index)]
                if index == len(segments) - 1:
                    # A last `**` means what is inside the folder, so it needs at least one name.
                    depth = max(depth, 1)
                parts += [filler] * depth
            else:
                tokens = globs.tokens(segment)
                parts.append("".join(filler if t == "*" else _character(t, t) or filler for t in tokens))
        yield "/" + "/".join(parts)


@lru_cache(maxsize=2**12)
def _hardest_examples(inner: str) -> tuple[str, ...]:
    """Returns paths that another pattern fits only if it fits every match of this one."""
    # One example letter cannot stand for all that `?` or `[abc]` matches, so each is widened to `*`.
    general = "".join("*" if globs.is_choice(token) else token for token in globs.tokens(inner))
    examples = [*example_paths(general, _ONLY_A_WILDCARD_FITS, (0, 12))]
    if inner.endswith("/**"):
        examples += example_paths(general.removesuffix("/**") or "/", _ONLY_A_WILDCARD_FITS, (0, 12))
    return tuple(examples)


@lru_cache(maxsize=2**12)
def _covering(outer: str) -> Callable[[str], bool]:
    return glob.compile([outer, outer.removesuffix("/**") or "/"], flags=_FLAGS).match


# A changed rule is held against every other, once for each of its patterns and exceptions.
@lru_cache(maxsize=2**16)
def path_within(inner: str, outer: str) -> bool:
    if inner == outer:
        return True
    if globs.has_wildcard(outer, "?[") and not globs.is_plain(inner):
        return False
    return all(map(_covering(outer), _hardest_examples(inner)))


def common_host(a: str, b: str) -> str | None:
    if name_within(a, b):
        return a
    return b if name_within(b, a) else None


def _without_flags(words: Words) -> Words:
    return tuple(word for word in words if not word.startswith(("-", "+")))


def common_command(a: Words, b: Words) -> Words | None:
    """Returns the words of a command that fits both entries.

    Flags are taken to fit anywhere. So None is certain, whereas a command that is returned only probably fits.
    """
    found = _meet((*_without_flags(a), "*"), (*_without_flags(b), "*"), "*", common_name)
    flags = dict.fromkeys(word for word in (*a, *b) if word not in _without_flags((word,)))
    return None if found is None else (*found, *flags)


def example_line(words: Words) -> str:
    kept = [word for index, word in enumerate(words) if word != "*" or not index]
    return shlex.join(fill_wildcards(word, _FILLER) for word in kept)
