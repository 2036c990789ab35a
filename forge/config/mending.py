"""Entries that could never match as written. In a deny or ask rule they hold as their author plainly meant them."""

import re
from collections.abc import Callable, Iterator

from forge.config.diagnostics import Diagnostic, warning
from forge.config.models import Names, Rule
from forge.config.node import origin_of, respelt

_STRAIGHT = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_QUOTED = r"""'[^']*'|"[^"]*"|\\."""
_IN_QUOTES = re.compile(r"""([`'"])((?:(?!\1).)+)\1""")
_OTHER_AGENTS = re.compile(r"(?i:bash|shell|read|write|edit)\((.+)\)")
# A comma between words of a list, and not inside one as in `cut -f1,2`.
_BETWEEN_COMMANDS = re.compile(rf"{_QUOTED}|(\s*(?:,\s|;|&&|\|\||\n)\s*|,\Z)")
_BARE_LIST = re.compile(r"[a-z][\w-]*( [a-z][\w-]*)*(,[a-z][\w-]*( [a-z][\w-]*)*)+")
_BETWEEN_PATHS = re.compile(r"\{[^}]*\}|(\s*,\s*)")
_PREFIX_MARK = re.compile(r"(\S+|(?:git|docker|kubectl|gh|npm|pip|cargo|go) \S+|.* -\S+):\*")


def _split(text: str, separators: re.Pattern[str]) -> list[str]:
    """At each match of the pattern's group. What else it matches is passed over."""
    marked = separators.sub(lambda found: "\0" if found[1] else found[0], text)
    return [part.strip() for part in marked.split("\0") if part.strip()]


def _unwrapped(entry: str) -> str:
    if found := _OTHER_AGENTS.fullmatch(entry):
        return found[1].removesuffix(":*")
    return found[2] if (found := _IN_QUOTES.fullmatch(entry)) else entry


def _commands_meant(entry: str) -> list[str]:
    whole = _unwrapped(entry.translate(_STRAIGHT)).removeprefix("$ ")
    parts = whole.split(",") if _BARE_LIST.fullmatch(whole) else _split(whole, _BETWEEN_COMMANDS)
    return [found[1] if (found := _PREFIX_MARK.fullmatch(part)) else part for part in map(_unwrapped, parts)]


def _paths_meant(entry: str) -> list[str]:
    def bare(part: str) -> str:
        unwrapped = _unwrapped(straight := part.translate(_STRAIGHT))
        # A backslash before a letter escapes nothing, so it is Windows's slash.
        return re.sub(r"\\(?=[\w.]|\*\*)", "/", part if unwrapped == straight else unwrapped)

    return [bare(part) for part in _split(bare(entry), _BETWEEN_PATHS)]


def _mended(entries: Names, meant: Callable[[str], list[str]], found: list[Diagnostic], *, holds: bool) -> Names:
    mended = []
    for entry in entries:
        readings = meant(entry) or [entry]
        # As written it may be right after all, so that reading stays too unless it could not be loaded.
        mended += [entry] if not holds or entry == entry.translate(_STRAIGHT) or meant is _paths_meant else []
        if readings == [entry]:
            continue
        outcome = "It is taken to mean this" if holds else "It allows nothing"
        found.append(
            warning(origin_of(entry), f"'{entry}' would not match as meant. {outcome}: write [{', '.join(readings)}].")
        )
        mended += [respelt(entry, reading) for reading in readings if holds]
    return tuple(mended)


def mend(rule: Rule) -> Iterator[Diagnostic]:
    found: list[Diagnostic] = []
    rule.commands = _mended(rule.commands, _commands_meant, found, holds=rule.verdict != "allow")
    rule.paths = _mended(rule.paths, _paths_meant, found, holds=True)
    if rule.verdict == "allow" and not rule.domains:
        rule.except_ = _mended(rule.except_, _commands_meant, found, holds=True)
    return iter(found)
