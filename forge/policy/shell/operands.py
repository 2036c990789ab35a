"""A program's arguments as options and operands, and the paths that they name."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from forge.policy.disk import Disk
from forge.policy.shell.programs import Program
from forge.policy.shell.steps import UNKNOWN, VISIBLE_NAMES, Place, Touch, Word


class Option(NamedTuple):
    name: str
    value: Word | None = None
    declared: bool = False
    """Whether the table says that it takes a value. Otherwise the value is a guess."""


class Arguments(NamedTuple):
    options: list[Option]
    operands: list[Word]

    def has(self, names: str) -> str | None:
        return next((option.name for option in self.options if among(option.name, names)), None)

    def values(self, names: str) -> list[Word]:
        return [option.value for option in self.options if option.value and among(option.name, names)]


@cache
def _split(names: str) -> tuple[str, ...]:
    return tuple(names.split())


def among(option: str, names: str) -> bool:
    """Long options may be abbreviated."""
    known = _split(names)
    return option in known or (option[:2] == "--" and len(option) > 4 and any(n.startswith(option) for n in known))


@cache
def _valued(program: Program) -> frozenset[str]:
    return frozenset(" ".join((program.valued, program.text, program.outputs, program.chdir)).split())


def parse(program: Program, words: Sequence[Word], *, leading: bool = False) -> Arguments:
    """With `leading`, the first operand ends the options."""
    parsed, valued, index = Arguments([], []), _valued(program), 0
    while index < len(words):
        word, index = words[index], index + 1
        if word.text == "--":
            break
        if not word.text.startswith("-") or word.text == "-" or word.splits:
            parsed.operands.append(word)
            if leading:
                break
            continue
        for name, attached in _options_in(word.text, valued):
            value = None if attached is None else word._replace(text=attached)
            if value is None and index < len(words) and (name in valued or not words[index].text.startswith("-")):
                value = words[index]
                index += name in valued and not value.splits
            parsed.options.append(Option(name, value, name in valued))
    parsed.operands.extend(words[index:])
    return parsed


def _options_in(text: str, valued: frozenset[str]) -> Iterator[tuple[str, str | None]]:
    if text.startswith("--"):
        name, equals, value = text.partition("=")
        yield name, value if equals else None
        return
    for index, letter in enumerate(text[1:17], 2):
        yield f"-{letter}", text[index:] or None
        if f"-{letter}" in valued or not text[index : index + 1].isalnum():
            return


def _spellings(text: str, home: str) -> list[str]:
    """A path may follow `if=`, `@`, `HEAD:` or `file://`."""
    if not re.search(r"[=@:~]", text):
        return [text]
    inner = re.split(r"file://|[=@:]", text)[1:] if not re.search(r"\s", text) else []
    return [text, *(home + part[1:] if part.startswith("~/") else part for part in (text, *inner[:8]) if part)]


def _read(word: Word, place: Place, home: str, within: str | None = None) -> Iterator[Touch]:
    for spelling in dict.fromkeys(_spellings(word.text, home)):
        yield Touch(spelling, "read", place, within if spelling == word.text else None)


def option_touches(program: Program, arguments: Arguments, place: Place, home: str) -> Iterator[Touch]:
    for name, value, declared in arguments.options:
        if value is None or name in _split(program.text) or program.operands == "text":
            continue
        if among(name, program.outputs):
            if program.operands not in ("copy", "move"):
                yield Touch(value.text, "write", place)
            continue
        # A guessed value that is a word of its own is also an operand, and is read as one.
        separate = not declared and any(value is operand for operand in arguments.operands)
        if not separate:
            yield from _read(value, place, home)
        if not (program.harmless or declared or (separate and program.operands != "read")):
            yield from (Touch(path, "perhaps write", place) for path in _spellings(value.text, home))


def _copies(program: Program, arguments: Arguments, place: Place, disk: Disk, within: str | None) -> Iterator[Touch]:
    folders = arguments.values(program.outputs)
    sources = arguments.operands if folders else arguments.operands[:-1]
    for target in folders or arguments.operands[-1:]:
        is_folder = any(UNKNOWN not in (path := os.path.join(f, target.text)) and disk.is_folder(path) for f in place)
        if not sources or arguments.has("-T --no-target-directory") or not (folders or is_folder):
            yield Touch(target.text, "write", place, within)
            continue
        for source in sources:
            names = [os.path.basename(source.text.rstrip("/"))]
            if names == ["."] and UNKNOWN not in source.text and UNKNOWN not in place:
                names = [name for folder in place for name, _ in disk.entries(os.path.join(folder, source.text))]
            yield from (Touch(os.path.join(target.text, name), "write", place, within) for name in names)
    for source in sources:
        yield Touch(source.text, "read", place, within)
        if program.operands == "move" or arguments.has("-l -s --link --symbolic-link"):
            yield Touch(source.text, "write", place, within)


def _descent(name: str, program: Program, arguments: Arguments) -> list[str | None]:
    """Globs for the names that the program reaches below a folder, or [None] if it does not descend."""
    leaves = "outside" in program.recursive and any(word.text.startswith(("/", "..")) for word in arguments.operands)
    if not (program.recursive == "always" or leaves or arguments.has(program.recursive)):
        return [None]
    globs = [word.text for word in arguments.values(program.filters) if not word.text.startswith("!")]
    if arguments.has("--exclude --iglob") or any(re.search(r"[/{\\\[\0]", glob) for glob in globs):
        return ["*"]
    skips_hidden = name == "rg" and not arguments.has("-. -u --hidden --unrestricted -t --type")
    return [*globs] or [VISIBLE_NAMES if skips_hidden else "*"]


def operand_touches(
    name: str, program: Program, arguments: Arguments, place: Place, home: str, disk: Disk
) -> Iterator[Touch]:
    descent = _descent(name, program, arguments)
    operands = arguments.operands
    if program.operands in ("copy", "move"):
        yield from _copies(program, arguments, place, disk, descent[0])
        return
    if program.operands == "pattern":
        if operands and not operands[0].splits and not arguments.has(program.patterns):
            operands = operands[1:]
        operands = operands or ([Word(".")] if descent[0] else [])
    for word, within in itertools.product(operands if program.operands != "text" else (), descent):
        if program.operands != "write" or name == "ln":
            yield from _read(word, place, home, within)
        restored = program.operands == "restore" and any(_exists(folder, word, disk) for folder in place)
        if program.operands == "write" or restored or arguments.has(program.in_place):
            yield Touch(word.text, "write", place, within)
        elif name == "dd" and word.text.startswith("of="):
            yield Touch(_spellings(word.text, home)[-1], "write", place)


def _exists(folder: str, word: Word, disk: Disk) -> bool:
    return UNKNOWN in (path := os.path.join(folder, word.text)) or disk.exists(path)
