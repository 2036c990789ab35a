"""The deny or ask rule, if any, that wins over a command which the same file allows."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from forge.config.models import Rule
from forge.config.words import words_of
from forge.policy.entries import ANY_RUN, Entry
from forge.policy.rulebook import RuleSet
from forge.policy.shell import flags
from forge.policy.shell.steps import Step, Word

_PLAIN = re.compile(r"\w[\w.:@/-]*(?<!/)")
_LONG_FLAG = re.compile(r"--\w[\w-]*")


def _needs(entry: Entry) -> list[str]:
    """Words and flags without which no command is this entry. The empty word stands for none."""
    plain = list(takewhile(_PLAIN.fullmatch, entry.words[1:]))
    head = entry.words[: len(plain) + 2]
    is_flag = len(head) > len(plain) + 1 and _LONG_FLAG.fullmatch(head[-1])
    options = flags.read(list(map(Word, head))).options if is_flag else []
    return [*plain, *(option.name for option in options)] or [""]


def _offers(step: Step) -> Iterator[str]:
    yield ""
    for word in step.written[1:]:
        yield from (word.text, os.path.normpath(word.text))
    reading = flags.read(step.written)
    for option in reading.options:
        yield from flags.names_of(option.name, reading.program)


class Shadows:
    """Each entry is filed under its rarest word, so that a command is not held against every rule on its program."""

    def __init__(self, owner: RuleSet) -> None:
        self._filed: dict[tuple[str, str], list[tuple[int, Entry, Rule]]] = {}
        for program, matchers in owner.restricting.items():
            entries = [
                (entry, matcher.rule, _needs(entry))
                for matcher in matchers
                if not (matcher.rule.exact or matcher.rule.except_)
                for entry in (*matcher.commands[program], *matcher.commands.get(ANY_RUN, ()))
            ]
            counts = Counter(word for _, _, needs in entries for word in needs)
            for order, (entry, rule, needs) in enumerate(entries):
                self._filed.setdefault((program, min(needs, key=counts.__getitem__)), []).append((order, entry, rule))
        self._programs = owner.restricting.keys()

    def over(self, command: str) -> Rule | None:
        words = list(map(Word, words_of(command)))
        program, step = os.path.basename(words[0].text), Step(command, words, words)
        if "*" in command or program not in self._programs:
            return None
        candidates = sorted(each for word in set(_offers(step)) for each in self._filed.get((program, word), ()))
        return next((rule for _, entry, rule in candidates if entry.restricts(step)), None)
