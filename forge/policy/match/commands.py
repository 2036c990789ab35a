"""Matches one entry of a rule's `commands` against a command.

An entry that grants is matched word for word. One that restricts is matched in any spelling, and the answer may be that
it possibly matches.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from functools import lru_cache

from forge.base.macos import folded
from forge.base.tool_names import matches
from forge.config.command_words import words_of
from forge.shell.programs import flags
from forge.shell.programs.options import Option, parse
from forge.shell.programs.table import Program, program_named
from forge.shell.steps import Step, Word

Certainty = bool | None
"""Whether something matches. None means that it depends on something that is not known until the line runs."""

_ANY_WORDS = "*"
# In an entry's words this stands for a star that was quoted, and so is not a wildcard.
_PLAIN_STAR = "\1"
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_HOME = re.compile(rf"""(?<!\S)(~|"?\$HOME"?|\$\{{HOME\}})(?![^/\s])|{_QUOTED}""")
_BESIDES_WORDS = re.compile(rf"{_QUOTED}|(\A(?:\w+=\S*\s*)+|(?<!\S)[\d&]?(?:>>?|<)\s*\S*)")
_PIPE = re.compile(rf"{_QUOTED}|(\|)")


def best(results: Iterable[Certainty]) -> Certainty:
    """Like `any`, but None if nothing is certainly true and something may be."""
    found = set(results)
    if True in found:
        return True
    return None if None in found else False


def weakest(results: Iterable[Certainty]) -> Certainty:
    """Like `all`, but None if nothing is certainly false and something may be."""
    found = set(results)
    if False in found:
        return False
    return None if None in found else True


def _split_at_pipes(text: str) -> list[str]:
    """Split an entry at each `|` that is not quoted."""
    parts, start = [], 0
    for found in _PIPE.finditer(text):
        if found[1]:
            parts.append(text[start : found.start()])
            start = found.end()
    parts.append(text[start:])
    # No command can hold a NUL, so one in an entry is read as a separator too, and the entry still restricts.
    return [piece for part in parts for piece in part.split("\0")]


def _words(text: str, home: str) -> list[str]:
    """Split an entry into words, with the home folder filled in and each quoted star made plain."""
    text = _HOME.sub(lambda found: shlex.quote(home) if found[1] else found[0].replace("*", _PLAIN_STAR), text)
    try:
        return list(words_of(text))
    except ValueError:
        return text.split()


def _fits(pattern: str, text: str) -> bool:
    if "*" not in pattern:
        return pattern.replace(_PLAIN_STAR, "*") == text
    return matches(pattern, text.replace("*", _PLAIN_STAR))


def _starts_with(words: Sequence[Word], wanted: Sequence[str], exact: bool) -> bool:
    """Whether the words begin with the wanted ones, word for word. With `exact`, no word may be left over."""
    # These are the numbers of words that the patterns so far can have consumed.
    reached = {0}
    for pattern in wanted:
        if not reached:
            return False
        if pattern == _ANY_WORDS:
            reached = set(range(min(reached), len(words) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(words) and words[i].exact and _fits(pattern, words[i].text)}
    return len(words) in reached if exact else bool(reached)


def _is(pattern: str, word: Word) -> Certainty:
    """Whether a command's word is the one that a pattern describes. A path matches in its normalised form too."""
    if word.exact and "/" not in word.text and "/" not in pattern and pattern:
        return _fits(pattern, word.text)
    spellings = {word.text, os.path.normpath(word.text)} if "/" in word.text else {word.text}
    if any(_fits(each, text) for text in spellings for each in (pattern, pattern.rstrip("/") or "/")):
        return True
    if word.exact:
        return False
    start, fixed = word.known_start, pattern.partition("*")[0]
    is_glob = word.is_known and any(mark in word.text for mark in "*?[")
    may_grow_into_pattern = fixed.startswith(start)
    may_fit_wildcard = "*" in pattern and not word.is_known and start.startswith(fixed)
    return None if word.splits or is_glob or may_grow_into_pattern or may_fit_wildcard else False


def _follows(wanted: Sequence[str], words: Sequence[Word], exact: bool) -> Certainty:
    """Whether `words` begin with `wanted`, ignoring any options that stand between them."""

    known: dict[tuple[int, int], Certainty] = {}

    def from_(place: int, start: int) -> Certainty:
        if (place, start) not in known:
            known[place, start] = work_out(place, start)
        return known[place, start]

    def work_out(place: int, start: int) -> Certainty:
        if place == len(wanted):
            rest = [word for word in words[start:] if not word.text.startswith("-")] if exact else []
            return not rest or (None if all(word.splits for word in rest) else False)
        if wanted[place] == _ANY_WORDS:
            return best(from_(place + 1, index) for index in range(start, len(words) + 1))
        results: list[Certainty] = []
        certain: Certainty = True
        for index in range(start, len(words)):
            text, previous = words[index].text, words[index - 1].text if index else ""
            found = _is(wanted[place], words[index])
            results.append(weakest([from_(place + 1, index + 1), certain]) if found else found)
            if not text.startswith(("-", "+")):
                if not previous.startswith("-") or "=" in previous:
                    break
                # This word may be the previous option's value or the subcommand, so a later match is uncertain.
                certain = None
        return best(results)

    return from_(0, 0)


def matches_any_words(word: str) -> bool:
    """Whether a word of an entry is a lone star, which stands for any number of words."""
    return word == _ANY_WORDS


def fill_wildcards(word: str, filler: str) -> str:
    """Returns an entry's word with `filler` for each wildcard. A star that was quoted stays a star."""
    return word.replace("*", filler).replace(_PLAIN_STAR, "*")


def stand_in_for(words: Sequence[str]) -> Step:
    """Return one command that stands for all that an entry's words match.

    Each wildcard becomes a character that only another wildcard fits.
    """
    made = [Word(fill_wildcards(word, "\x7f")) for word in words]
    return Step(" ".join(words), made, made)


class CommandEntry:
    """One entry of a rule's `commands`, such as `git push --force`.

    The two ways to match are deliberately unequal. `grants` needs the entry's own words in order, so an allow rule
    covers no more than its author wrote. `restricts` also accepts other spellings and orders of flags, so rewording a
    command does not get it past a deny or ask rule. Only an entry made with `restricts=True` understands pipes,
    assignments and redirects.
    """

    def __init__(self, text: str, home: str, *, exact: bool = False, restricts: bool = False) -> None:
        self.text, self.exact = text, exact
        self.piped: list[CommandEntry] = []
        """The other commands that the line must hold, such as the `sh` of `curl | sh`."""
        self.marks: list[str] = []
        """The assignments and redirects that the command must show, as in `CI=1 make` and `echo > file`."""
        if restricts:
            text, *others = _split_at_pipes(text)
            self.piped = [CommandEntry(each.strip(), home, restricts=True) for each in others if each.strip()]
            self.marks = [mark for found in _BESIDES_WORDS.finditer(text) if found[1] for mark in _marks_in(found[1])]
            text = _BESIDES_WORDS.sub(lambda found: " " if found[1] else found[0], text)
        self.words = _words(text, home) or [_ANY_WORDS]
        self.program = os.path.basename(self.words[0])

    @property
    def shown(self) -> str:
        is_plain = not (self.piped or self.marks or re.search(r"[~$]", self.text))
        return " ".join(self.words).replace(_PLAIN_STAR, "*") if is_plain else self.text

    def grants(self, step: Step) -> bool:
        """Whether the command is certainly this entry, with no assignment or option that changes what it runs."""
        if step.altered:
            return False
        must_be_whole = self.exact and (step.hides_words or _hides_a_flag(step))
        lists = [step.written] if must_be_whole else [step.words, step.written]
        return any(_starts_with(words, self.words, self.exact) for words in lists)

    def restricts(self, step: Step, line: Sequence[Step] = ()) -> Certainty:
        """Whether the command is this entry in any spelling. `line` holds the steps in which to look for `piped`."""
        if not (step.written and matches(folded(self.program), folded(os.path.basename(step.written[0].text)))):
            return False
        shown = re.sub(r"[\s'\"]", "", step.shown) if self.marks else ""
        if not all(matches(f"*{mark}*", shown) for mark in self.marks):
            return False
        wanted = self.words if self.words[0] == _ANY_WORDS else self.words[1:]
        own = _starts_with(step.written[1:], wanted, self.exact) or self._in_any_spelling(step, wanted)
        return weakest([own, *(best(entry.restricts(other) for other in line) for entry in self.piped)])

    def _in_any_spelling(self, step: Step, wanted: Sequence[str]) -> Certainty:
        if not (self.exact or any(word.startswith("-") for word in wanted) or step.written[0].text == "rm"):
            return _follows(wanted, step.words[1:], False)
        reading = flags.read(step.written)
        return best(self._with_flags(step, reading, *form) for form in _forms(tuple(wanted), reading.program))

    def _with_flags(
        self, step: Step, reading: flags.Reading, plain: Sequence[str], wanted: Sequence[Option]
    ) -> Certainty:
        """Whether the command has the entry's plain words and all of its flags, wherever the flags stand."""
        if reading.program.operands == "write" and not self.exact:
            # `rm -rf /` is meant to cover `rm -rf build /` too.
            operands = weakest(best(_is(each, word) for word in reading.plain) for each in plain if each != _ANY_WORDS)
        else:
            known_values = {id(option.value) for option in reading.options if option.declared}
            guesses = {
                id(option.value)
                for option in reading.options
                if any(_gives(option, each, reading) for each in wanted if each.value)
            }
            without = [word for word in step.words[1:] if id(word) not in known_values | guesses]
            lists = [step.words[1:], without]
            if known_values or guesses:
                lists.append([word for word in without if not word.text.startswith("-")])
            operands = best(_follows(plain, words, self.exact) for words in lists)
        if operands is False:
            return False
        present = [_has_flag(each, reading) for each in wanted]
        surplus = self.exact and any(
            not any(_gives(o, each, reading) is not False for each in wanted) for o in _own_options(step, reading)
        )
        return weakest([operands, *present, not surplus])


def _hides_a_flag(step: Step) -> bool:
    """Whether `step.words` leaves out a flag that changes what the command does.

    For example, `npm -g install` means `npm install -g`, whereas `git -C` only changes the folder.
    """
    dropped = {word.text for word in step.written} - {word.text for word in step.words}
    spellings = program_named(os.path.basename(step.written[0].text)).spellings if dropped else ""
    return not dropped.isdisjoint(re.split("[ ,=]", spellings))


def _own_options(step: Step, reading: flags.Reading) -> list[Option]:
    """Return a command's options without those before its subcommand, such as `git -C`."""
    return (
        flags.read(step.words).options
        if len(step.words) < len(step.written) and not step.hides_words
        else reading.options
    )


def _gives(option: Option, wanted: Option, reading: flags.Reading) -> Certainty:
    """Whether an option on the command line is the wanted flag, with the wanted value if there is one."""
    if not any(_fits(wanted.name, name) for name in flags.names_of(option.name, reading.program)):
        return False
    return True if wanted.value is None else option.value is not None and _is(wanted.value.text, option.value)


def _has_flag(wanted: Option, reading: flags.Reading) -> Certainty:
    parts = [Option(name) for name in flags.stands_for(wanted.name, reading.program)]
    ways = [[wanted]]
    if parts:
        ways.append(parts)
    found = best(
        weakest(best(_gives(option, each, reading) for option in reading.options) for each in way) for way in ways
    )
    return None if found is False and reading.may_have_more else found


@lru_cache(maxsize=4096)
def _forms(wanted: tuple[str, ...], program: Program) -> list[tuple[list[str], list[Option]]]:
    """Return each way to read an entry as plain words and flags.

    There can be several, because the word after a flag that Forge does not know may or may not be its value.
    """
    end = wanted.index("--") if "--" in wanted else len(wanted)
    # What follows a star in `--force*` or `-f*` is the rest of that flag, and not a flag of its own.
    starred = [Option(word) for word in wanted[:end] if word.startswith("-") and "*" in word and "=" not in word]
    words = [Word(word) for word in wanted[:end] if Option(word) not in starred]
    options, operands = parse(program, words)
    plain = [word.text for word in operands]
    is_attached = {
        id(o): o.declared or (o.name[1] == "-" and not any(o.value is word for word in words)) for o in options
    }
    bare = [option if is_attached[id(option)] else Option(option.name) for option in options]
    forms = [([*plain, *wanted[end:]], [*starred, *bare])]
    for index, option in enumerate(options):
        if not is_attached[id(option)] and option.value in operands and option.value != Word(_ANY_WORDS):
            others = [word.text for word in operands if word is not option.value]
            forms.append(([*others, *wanted[end:]], [*starred, *bare[:index], option, *bare[index + 1 :]]))
    return forms


def _marks_in(text: str) -> list[str]:
    bare = re.sub(r"['\"]", "", text)
    return bare.split() if "=" in bare else ["".join(bare.split())]
