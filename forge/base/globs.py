"""Taking a path pattern apart: its alternatives, its segments, its fixed start and its wildcards.

wcmatch defines what a pattern matches. The judge, the sandbox's search and `forge diff` also need to look inside a
pattern, and they must all read it as wcmatch does, or a file that a rule covers could be missed. Where a reading is in
doubt, these functions call less of the pattern fixed, which makes their callers look at more paths and never at fewer.

wcmatch's regexes are long, and compiling a preset's hundreds of them took most of the first call. So the usual patterns
get short regexes here, which the tests compare with wcmatch's.

A pattern has `*`, `**`, `?`, `[a-z]`, `{a,b}`, and a backslash that makes the next character plain. Bash's globs and
srt's follow other rules, and are read beside the code that deals with those programs.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_SPECIAL = r"[*?[{\\]"
_ESCAPE = r"(?s)\\(.)"
_NAMED_CLASS = r"\[:(?:alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit):\]"
# A `]` that comes first belongs to the set. Brackets that never close, or that hold a slash, are plain characters.
_CHARACTER_SET = rf"\[[!^]?+\]?+(?:{_NAMED_CLASS}|\\[^/]|[^\]/\\])*+\]"

_PLAIN_TEXT = r"(?:[^*?[\\/]|\\[^/])*+"
_AT_MOST_ONE_STAR = rf"({_PLAIN_TEXT})(?:(\*)({_PLAIN_TEXT}))?"
_ESCAPED = {ord(each): f"\\{each}" for each in "-!~*?()[]|{}\\"}

# A wildcard that starts a segment matches neither an empty name nor `.` or `..`.
_A_NAME_FOLLOWS = r"(?!\.{0,2}(?![^/]))"
_ANY_FOLDERS = rf"(?:/++{_A_NAME_FOLLOWS}[^/]++)*"

_MAX_BRACES = 10
_MAX_SEGMENTS = 50


def escape(path: str) -> str:
    """The pattern that matches just this path."""
    return path.translate(_ESCAPED)


def alternatives(pattern: str) -> list[str]:
    """The patterns that the braces stand for. Escapes are kept."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    return bracex.expand(pattern, keep_escapes=True, limit=0)


def has_too_many_alternatives(pattern: str, limit: int) -> bool:
    """Whether the braces stand for more than `limit` patterns, or would take too long to count."""
    if "{" not in pattern:
        return False
    # bracex expands an inner range whole before it counts, so a long range must not reach it.
    if pattern.count("{") > _MAX_BRACES or re.search(r"\d{5}\.\.|\.\.[-+]?\d{5}", pattern):
        return True
    import bracex

    try:
        return len(bracex.expand(pattern, limit=limit)) > limit
    except bracex.ExpansionLimitException:
        return True


def is_anchored(pattern: str) -> bool:
    """Whether a pattern starts from one folder. The others, such as `*.pem` and `**/.env`, match at any depth."""
    return not pattern.startswith("**/") and ("/" in pattern or pattern in (".", "..", "~"))


def segments(pattern: str) -> list[str]:
    """The parts between slashes, without those that lead nowhere: the empty ones and `.`."""
    return [segment for segment in pattern.split("/") if segment not in ("", ".")]


def is_plain(pattern: str) -> bool:
    """Whether a pattern can be used as a path just as it is written, with no wildcard, brace or escape."""
    return not re.search(_SPECIAL, pattern)


def split_fixed(pattern: str) -> tuple[list[str], list[str]]:
    """The plain segments that a pattern starts with, and the segments after them."""
    parts = segments(pattern)
    count = next((index for index, segment in enumerate(parts) if not is_plain(segment)), len(parts))
    return parts[:count], parts[count:]


def fixed_folder(pattern: str) -> str:
    """The deepest folder that holds every match, as the pattern spells it and with no closing slash."""
    return re.split(_SPECIAL, pattern, maxsplit=1)[0].rpartition("/")[0]


def has_wildcard(pattern: str, kinds: str = "*?[") -> bool:
    """Whether one of the characters in `kinds` stands unescaped. Expand the braces first."""
    unescaped = re.sub(_ESCAPE, "", pattern)
    return any(kind in unescaped for kind in kinds)


@lru_cache(maxsize=4096)
def only_match(segment: str) -> str | None:
    """The one name that a segment matches, or None if it may match several. Expand the braces first."""
    return None if has_wildcard(segment) else re.sub(_ESCAPE, r"\1", segment)


def tokens(pattern: str) -> list[str]:
    """Each `*`, and each piece that matches one character: a plain one, an escaped one, a `?` or a set in brackets."""
    return re.findall(rf"(?s)\\.|{_CHARACTER_SET}|.", pattern)


def is_choice(token: str) -> bool:
    """Whether one of `tokens` is a `?` or a set in brackets."""
    return token == "?" or (token.startswith("[") and len(token) > 1)


def required_texts(pattern: str) -> list[str]:
    """The plain pieces of a pattern, in order. A match holds each, though it may have more or fewer slashes."""
    # All from the first opening bracket or brace to the last closing one is skipped, however they pair up.
    return re.split(r"(?s)[\[{].*[\]}]|[*?\[\]{}\\]", pattern)


def required_text(segment: str) -> str:
    """Some text that every name matching the segment holds. It is empty if none is certain."""
    return max(required_texts(segment), key=len)


def with_plain_brackets(pattern: str) -> str:
    """The pattern with its brackets escaped, as for a folder named `[id]` or `[...slug]`."""
    return re.sub(r"\\.|([\[\]])", lambda found: f"\\{found[1]}" if found[1] else found[0], pattern)


@lru_cache(maxsize=4096)
def _short_regex(segment: str) -> str | None:
    """The regex for a segment of plain text with at most one star. Any other segment has none."""
    if not (segment and (found := re.fullmatch(_AT_MOST_ONE_STAR, segment))):
        return None
    before, star, after = (re.escape(re.sub(_ESCAPE, r"\1", each)) for each in found.groups(""))
    return f"{before}[^/]*{after}" if star else before


@lru_cache(maxsize=4096)
def name_regex(segment: str) -> str:
    """The regex for the names that one segment matches. Expand the braces first."""
    if (short := _short_regex(segment)) is not None:
        return rf"{short}\Z"
    from wcmatch import fnmatch

    return "|".join(fnmatch.translate(segment, flags=fnmatch.DOTMATCH, limit=0)[0])


def _short_pieces(pattern: str) -> list[str] | None:
    """One regex for each segment of an absolute pattern and one for its end, or None if it needs wcmatch."""
    first, *parts = pattern.split("/")
    # With several `**` before the end, a plain regex could take very long over a deep path.
    if first or not 0 < len(parts) <= _MAX_SEGMENTS or parts[:-1].count("**") > 1 or parts[-2:] == ["**", "**"]:
        return None
    pieces = []
    for part in parts:
        if part == "**":
            pieces.append(f"(?=/){_ANY_FOLDERS}")
        elif (short := _short_regex(part)) is not None:
            pieces.append(f"/++{_A_NAME_FOLLOWS if part[0] == '*' else ''}{short}")
        else:
            return None
    return [*pieces, r"/*\Z"]


def _joined(sequences: Iterable[list[str]]) -> str:
    """The regex for any of these sequences of pieces. A start that several share is written once."""
    by_first: dict[str, list[list[str]]] = {}
    for first, *rest in sequences:
        by_first.setdefault(first, []).append(rest)
    choices = [first + (_joined(rests) if rests[0] else "") for first, rests in by_first.items()]
    return choices[0] if len(choices) == 1 else f"(?:{'|'.join(choices)})"


def path_regex(patterns: Iterable[str], *, ignores_case: bool = False) -> str:
    """The regex for the paths that any of these patterns matches."""
    pieces = {each: _short_pieces(each) for pattern in patterns for each in alternatives(pattern)}
    regexes = []
    if short := [each for each in pieces.values() if each]:
        regexes.append(f"^(?{'i' if ignores_case else ''}:{_joined(short)})")
    if others := [pattern for pattern, each in pieces.items() if not each]:
        from wcmatch import glob

        flags = glob.GLOBSTAR | glob.DOTGLOB | (glob.IGNORECASE if ignores_case else 0)
        regexes += glob.translate(others, flags=flags, limit=0)[0]
    return "|".join(regexes) or "(?!)"
