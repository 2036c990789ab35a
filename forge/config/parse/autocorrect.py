"""Corrects typos and pasted characters in entries that could never match as written.

An entry that restricts applies both as it is written and as its author plainly meant it. An entry that permits is never
corrected, because it would then permit more than it did.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from forge.base import domains
from forge.base.errors import Diagnostic, Origin, error, printable, warning
from forge.config.command_words import words_of
from forge.config.models import Capability, Names, Policy, Preset, Rule, ToolChanges
from forge.config.node import origin_of, respelt
from forge.config.parse.characters import has_unusual, kind_of, plain, with_straight_quotes
from forge.config.parse.syntax import Location

_QUOTED = r"""'[^']*'|"[^"]*"|\\."""
_IN_QUOTES = re.compile(r"""([`'"])((?:(?!\1).)+)\1""")
_OTHER_AGENTS = re.compile(r"(?i:bash|shell|read|write|edit)\((.+)\)")
# A comma between words of a list, and not inside one as in `cut -f1,2`.
_BETWEEN_COMMANDS = re.compile(rf"{_QUOTED}|(\s*(?:,\s|;|&&|\|\||\n)\s*|,\Z)")
_BARE_LIST = re.compile(r"[a-z][\w-]*( [a-z][\w-]*)*(,[a-z][\w-]*( [a-z][\w-]*)*)+")
_BETWEEN_PATHS = re.compile(r"\{[^}]*\}|(\s*,\s*)")
_PREFIX_MARK = re.compile(r"(\S+|(?:git|docker|kubectl|gh|npm|pip|cargo|go) \S+|.* -\S+):\*")

_BLANKS = " \t\n"
_APOSTROPHE = "\u2019"
# Real file names begin or end with an apostrophe, or with the corner brackets of Chinese and Japanese.
_USUAL_IN_FILE_NAMES = f"{_APOSTROPHE}\u300c\u300d\u300e\u300f"
# Emoji and several scripts need joiners and variation selectors after their own characters.
_JOINER = re.compile("[\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]")


class Meaning(NamedTuple):
    spellings: list[str]
    """What the author should have written. For a sound entry, that is the entry itself."""
    others: tuple[str, ...] = ()
    """Further readings, which apply too but are no cause for a warning."""


def _split(text: str, separators: re.Pattern[str]) -> list[str]:
    """Splits a text wherever the pattern's first group matches. Its other matches, such as quoted text, stay whole."""
    marked = separators.sub(lambda found: "\0" if found[1] else found[0], text)
    return [part.strip() for part in marked.split("\0") if part.strip()]


def _unwrapped(entry: str) -> str:
    """The entry without quotes around it, and without another agent's syntax such as `Bash(...)`."""
    if found := _OTHER_AGENTS.fullmatch(entry):
        return found[1].removesuffix(":*")
    return found[2] if (found := _IN_QUOTES.fullmatch(entry)) else entry


def _has_words(command: str) -> bool:
    try:
        return bool(words_of(command))
    except ValueError:
        return False


def _typed(command: str, invisible: str) -> str:
    """The command as it would be typed on a keyboard, with `invisible` in place of each invisible character."""
    typed = with_straight_quotes(plain(command, invisible=invisible))
    # A curly quote that has no partner quotes nothing.
    return typed if _has_words(typed) else plain(command, invisible=invisible, quote="")


def _commands_in(entry: str) -> list[str]:
    whole = _unwrapped(entry.strip()).removeprefix("$ ")
    parts = whole.split(",") if _BARE_LIST.fullmatch(whole) else _split(whole, _BETWEEN_COMMANDS)
    return [found[1] if (found := _PREFIX_MARK.fullmatch(part)) else part for part in map(_unwrapped, parts)]


def _commands_meant(entry: str) -> Meaning:
    # An invisible character may stand where a space belongs, and an operand may really hold an unusual character.
    others = (_typed(entry, " "), with_straight_quotes(entry), entry)
    return Meaning(_commands_in(_typed(entry, "")), tuple(each for text in others for each in _commands_in(text)))


def is_path_pattern(pattern: str) -> bool:
    """Whether a text can be a path pattern. Variables, negation and `~user` have no meaning in one."""
    return bool(pattern) and not re.match(r"[$!]|~[^/]", pattern)


def _visible(path: str) -> str:
    kept, may_join = [], False
    for character in path:
        kind = kind_of(character)
        if kind != "invisible":
            kept.append(character)
            may_join = kind is None and not character.isascii()
        elif may_join and _JOINER.match(character):
            kept.append(character)
    return "".join(kept)


def _trimmed(name: str, spared: str) -> str:
    """A file's name without the unusual spaces and quotes at its ends. Those in `spared` stay."""
    strays = "".join(each for each in name if kind_of(each) in ("space", "quote") and each not in spared)
    inner = name.strip(strays)
    if any(kind_of(each) == "quote" and each != _APOSTROPHE for each in inner):
        # The quote at the end has its partner inside the name, so both belong to it.
        return name.strip("".join(each for each in strays if kind_of(each) == "space"))
    return name if inner == name else inner.strip()


def _paths_in(entry: str, spared: str) -> list[str]:
    def bare(part: str) -> str:
        is_half_curly = part.startswith(("'", '"')) or part.endswith(("'", '"'))
        if is_half_curly and _IN_QUOTES.fullmatch(with_straight_quotes(part)):
            part = part[1:-1]
        # A backslash before a letter escapes nothing, so it is Windows's slash.
        path = re.sub(r"\\(?=[\w.]|\*\*)", "/", _unwrapped(part))
        return "/".join(_trimmed(name, spared) for name in path.split("/"))

    # Quotes may stand outside `Read(...)` or inside it, and around a list or each of its parts.
    return [bare(part) for part in _split(bare(bare(entry)), _BETWEEN_PATHS)]


def _paths_meant(entry: str) -> Meaning:
    """What a path entry was meant to say.

    Real names hold wide spaces and curly apostrophes, so inside a name these are read both ways with no warning.
    """
    visible = _visible(entry).strip()
    # An apostrophe that closes a quote is not part of the name.
    is_quoted = any(kind_of(each) == "quote" and each not in _USUAL_IN_FILE_NAMES for each in entry)
    spellings = _paths_in(visible, "" if is_quoted else _USUAL_IN_FILE_NAMES)
    readings = [*spellings, *_paths_in(visible, ""), *_paths_in(entry.strip(), spared=entry)]
    straight = [with_straight_quotes(path) for path in readings]
    return Meaning(spellings, (entry.strip(), *readings, *straight, *map(plain, (*readings, *straight))))


def _name_meant(entry: str) -> Meaning:
    name = plain(entry, quote="").strip()
    return Meaning([_unwrapped(name)] if name else [])


def _is_one_word(entry: str) -> bool:
    return not re.search(r"\s", entry)


def _typo(origin: Origin | None, entry: str, spellings: list[str], outcome: str) -> Diagnostic:
    # Escapes show which character is wrong, where the two spellings would look the same.
    shown = "".join(ascii(each)[1:-1] if kind_of(each) else each for each in entry)
    if not spellings:
        return error(origin, f"'{shown}' names nothing. Retype it or take it out.")
    return warning(origin, f"'{shown}' would not match as meant. {outcome}: write [{printable(', '.join(spellings))}].")


def _is_typo(entry: str, meaning: Meaning) -> bool:
    if not meaning.spellings:
        # An empty entry is for the checks to refuse.
        return has_unusual(entry)
    return meaning.spellings != [entry.strip(_BLANKS)]


def _with_corrections(
    entries: Names, meant: Callable[[str], Meaning], found: list[Diagnostic], loads: Callable[[str], bool] = bool
) -> Names:
    """The entries together with their corrected readings. Warnings and errors are added to `found`.

    `loads` tells whether a text would pass the checks.
    """
    kept = []
    for written in entries:
        # YAML leaves an escaped pair such as "\ud83d\udd11" in two halves, where JSON makes it one character.
        entry = respelt(written, written.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass"))
        meaning = meant(entry)
        if _is_typo(entry, meaning):
            found.append(_typo(origin_of(entry), entry, meaning.spellings, "It is taken to mean this"))
        if not meaning.spellings:
            kept.append(respelt(entry, entry.strip()))
            continue
        # As written it may be right after all, so that reading stays too unless it could not be loaded.
        readings = [entry] if loads(entry) or not has_unusual(entry) else []
        readings += [*meaning.spellings, *filter(loads, meaning.others)]
        kept += [respelt(entry, text) for text in dict.fromkeys(readings)]
    return tuple(kept)


def _warnings_only(entries: Names | None, meant: Callable[[str], Meaning]) -> Iterator[Diagnostic]:
    """Warnings for entries that permit, which stay as they are."""
    for entry in entries or ():
        meaning = meant(entry)
        if meaning.spellings and _is_typo(entry, meaning):
            yield _typo(origin_of(entry), entry, meaning.spellings, "It allows nothing")


def _texts_wanted_by(schema: Any) -> Iterator[str]:
    """The names and values that a JSON Schema asks for, at any depth."""
    if isinstance(schema, list):
        for each in schema:
            yield from _texts_wanted_by(each)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in ("required", "enum", "const"):
                values = value if isinstance(value, list) else [value]
                yield from (each for each in values if isinstance(each, str))
            yield from _texts_wanted_by(value)


def _typos_in_when(rule: Rule) -> Iterator[Diagnostic]:
    """Warns of pasted characters in a rule's `when`, and corrects none.

    A schema's values are data, and under `not` a second reading would permit more.
    """
    for text in _texts_wanted_by(rule.when):
        name = _visible(text)
        if (name != text or has_unusual(name[:1])) and (spellings := _name_meant(text).spellings):
            yield _typo(rule.at("when"), text, spellings, "Under `when` it is matched exactly as written")


def autocorrect(rule: Rule) -> Iterator[Diagnostic]:
    """Corrects a rule in place, at once, and gives the warnings and errors."""
    found = list(_typos_in_when(rule))
    rule.paths = _with_corrections(rule.paths, _paths_meant, found, is_path_pattern)
    if rule.verdict == "allow":
        found += [*_warnings_only(rule.commands, _commands_meant), *_warnings_only(rule.tools, _name_meant)]
        if not rule.domains:
            rule.except_ = _with_corrections(rule.except_, _commands_meant, found, _has_words)
    else:
        rule.pasted_commands = tuple(filter(has_unusual, rule.commands))
        rule.commands = _with_corrections(rule.commands, _commands_meant, found, _has_words)
        rule.tools = _with_corrections(rule.tools, _name_meant, found, _is_one_word)
        rule.domains = _with_corrections(rule.domains, _name_meant, found, domains.is_pattern)
    return iter(found)


def correct_names(node: Preset | Policy | Capability) -> list[Diagnostic]:
    """Corrects, in place, the lists of names that restrict and are not part of a rule."""
    found: list[Diagnostic] = []
    changes: list[ToolChanges] = []
    if isinstance(node, Capability):
        changes.append(node.tools)
    else:
        node.tools.deny = _with_corrections(node.tools.deny, _name_meant, found, _is_one_word)
    if isinstance(node, Preset):
        changes += [binding.overrides.tools for binding in node.capabilities]
        node.skills.deny = _with_corrections(node.skills.deny, _name_meant, found)
        found += [*_warnings_only(node.tools.allow, _name_meant), *_warnings_only(node.skills.allow, _name_meant)]
        for regex in node.regex.rules:
            if regex.roles:
                # The roles are a fixed set, so the mistyped reading cannot be right after all.
                readings = _with_corrections(regex.roles, _name_meant, found)
                regex.roles = tuple(role for role in readings if _name_meant(role).spellings in ([role], []))
    for change in changes:
        change.remove = _with_corrections(change.remove, _name_meant, found, _is_one_word)
    return found


def correct_tool_arguments(node: Preset | Policy, origin_at: Callable[[Location], Origin]) -> list[Diagnostic]:
    """Adds the corrected names to `toolArguments`, since no rule sees an argument declared under a wrong name."""
    found: list[Diagnostic] = []

    def meant(*keys: str) -> str:
        written = keys[-1]
        spellings = _name_meant(written).spellings
        if written and spellings != [written]:
            found.append(_typo(origin_at(("toolArguments", *keys)), written, spellings, "It is taken to mean this"))
        return spellings[0] if spellings else written

    corrected = {tool: dict(kinds) for tool, kinds in node.tool_arguments.items()}
    for tool, kinds in node.tool_arguments.items():
        declared = corrected.setdefault(meant(tool), {})
        for argument, kind in kinds.items():
            declared.setdefault(meant(tool, argument), kind)
    node.tool_arguments = corrected
    return found
