"""Warnings about rules that can never match, that defeat each other, or that allow more than they seem to."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from forge.base.errors import Diagnostic, warning
from forge.base.globs import with_plain_brackets
from forge.base.tool_names import grants, permitted, restriction_on, restricts
from forge.config.command_words import words_of
from forge.config.models import Rule
from forge.config.node import origin_of
from forge.policy.match.commands import CommandEntry
from forge.policy.match.paths import split_pattern
from forge.policy.match.rule import Matcher
from forge.policy.rulebook import Rulebook, RuleSet
from forge.policy.toolset import ESCALATION_TOOL, FILE_TOOLS, PI_TOOLS
from forge.shell.programs import flags, traits
from forge.shell.steps import Step, Word

_PLAIN = re.compile(r"\w[\w.:@/-]*(?<!/)")
_LONG_FLAG = re.compile(r"--\w[\w-]*")


def _required_words(entry: CommandEntry) -> list[str]:
    """The words and flags that a command must have to match the entry, or just the empty word if there are none."""
    plain = list(takewhile(_PLAIN.fullmatch, entry.words[1:]))
    head = entry.words[: len(plain) + 2]
    is_flag = len(head) > len(plain) + 1 and _LONG_FLAG.fullmatch(head[-1])
    options = flags.read(list(map(Word, head))).options if is_flag else []
    return [*plain, *(option.name for option in options)] or [""]


def _words_in(step: Step) -> Iterator[str]:
    """The words and flags of a command, in every spelling that `_required_words` may give."""
    yield ""
    for word in step.written[1:]:
        yield from (word.text, os.path.normpath(word.text))
    reading = flags.read(step.written)
    for option in reading.options:
        yield from flags.names_of(option.name, reading.program)


class Shadows:
    """Finds the deny or ask rule that makes an allow entry useless.

    Each entry is indexed by its rarest word, so that a command is not compared with every rule on its program.
    """

    def __init__(self, owner: RuleSet) -> None:
        self._filed: dict[tuple[str, str], list[tuple[int, CommandEntry, Rule]]] = {}
        for program, matchers in owner.restricting.items():
            entries = [
                (entry, matcher.rule, _required_words(entry))
                for matcher in matchers
                if not (matcher.rule.exact or matcher.rule.except_)
                for entry in matcher.entries_for(program)
            ]
            counts = Counter(word for _, _, needs in entries for word in needs)
            for order, (entry, rule, needs) in enumerate(entries):
                self._filed.setdefault((program, min(needs, key=counts.__getitem__)), []).append((order, entry, rule))
        self._programs = owner.restricting.keys()

    def over(self, command: str) -> Rule | None:
        """The first deny or ask rule that covers the command, if one does."""
        words = list(map(Word, words_of(command)))
        program, step = os.path.basename(words[0].text), Step(command, words, words)
        if "*" in command or program not in self._programs:
            return None
        candidates = sorted(each for word in set(_words_in(step)) for each in self._filed.get((program, word), ()))
        return next((rule for _, entry, rule in candidates if entry.restricts(step)), None)


def _never_matches(rule: Rule, owner: RuleSet, rulebook: Rulebook) -> str | None:
    """The reason why a rule can never match, or None if it can."""

    def can_run(tool: str) -> bool:
        return permitted(tool, owner.tools.allow, owner.tools.deny)

    applies_to: tuple[str, ...] = ()
    if rule.commands:
        applies_to = ("bash",)
    elif rule.paths:
        applies_to = ("bash", *FILE_TOOLS)
    if applies_to and rule.tools and not any(restriction_on(tool, rule.tools) for tool in applies_to):
        declared = [tool for tool, _, kind in rulebook.declarations.every() if kind == "shell" or not rule.commands]
        if not any(restricts(own, tool) or restricts(tool, own) for tool in declared for own in rule.tools):
            return f"{'commands' if rule.commands else 'paths'} apply only to {', '.join(applies_to)}"
    tools = rule.tools or applies_to
    if tools and not any("*" in tool or "__" in tool or can_run(tool) for tool in tools):
        return "the preset's tools already forbid everything that it applies to"
    for name, entries in (("paths", rule.paths), ("domains", rule.domains), ("commands", rule.commands)):
        if entries and set(entries) <= set(rule.except_):
            return f"except takes back all of its {name}"
    if rule.excepted_tools and all(grants(rule.excepted_tools, tool) for tool in rule.tools):
        return "except takes back all of its tools"
    return None


def _allow_findings(command: str, owner: RuleSet, shadows: Shadows, *, exact: bool, confined: bool) -> Iterator[str]:
    words = words_of(command)
    writers = [tool for tool in ("write", "edit") if permitted(tool, owner.tools.allow, owner.tools.deny)]
    if {"|", ">", "<", ">>"} & set(command.split()) or "=" in words[0]:
        yield f"`{command}` can never match: a rule sees one bare command."
    elif stricter := shadows.over(command):
        yield f"allowing `{command}` has no effect: the rule at {stricter.origin} wins."
    elif "*" in command.split()[:-1]:
        example = command.replace("* ", "other words ", 1)
        yield f"the lone * in `{command}` matches any words, so this also allows `{example}`."
    elif traits.runs_any_code(words, exact=exact):
        yield f"`{command}` runs any code, so it gets round every other rule."
    elif writers and not confined and traits.runs_project_files(words):
        yield f"`{command}` runs the project's files and {writers[0]} can change them: together they run any code."


def _restriction_findings(command: str, entry: CommandEntry) -> Iterator[str]:
    if entry.piped:
        parts = ", ".join(part.strip() for part in command.split("|"))
        yield f"a rule sees one command, so `{command}` means a line with them all. For each, write [{parts}]."
    elif entry.marks:
        yield f"`{command}` matches only a command that is spelt so. Write its bare words, and use paths for a file."
    elif re.search(r"(^| )(~|\$HOME)(/| |$)", command):
        yield f'~ in `{command}` is taken for your home folder. A rule with paths: ["~"] covers every command.'


def _path_findings(pattern: str, matcher: Matcher, rulebook: Rulebook) -> Iterator[str]:
    _, base, rest = split_pattern(pattern if "/" in pattern else f"./{pattern}", matcher.layout)
    if not rest and rulebook.disk.is_folder(base):
        yield f"this covers the folder but not its files. Write {pattern}/**."
    elif rest and re.fullmatch(r"\[+(\.\.\.)?\w{2,}\]+.*", rest[0]) and rulebook.disk.exists(f"{base}/{rest[0]}"):
        yield f"brackets mean any of these letters, and a name here too. Write '{with_plain_brackets(pattern)}'."


def _idle_exceptions(rule: Rule) -> list[str]:
    """The entries of `except` that exempt none of the rule's tools. Most likely they are commands or paths."""
    names_only_pi_tools = set(rule.tools) <= set(PI_TOOLS)
    covered = list(rule.tools)
    if "bash" in rule.tools:
        covered.append(ESCALATION_TOOL)
    return [
        each
        for each in rule.excepted_tools
        if "/" in each or (names_only_pi_tools and not any(grants([each], tool) for tool in covered))
    ]


def lint_rules(rulebook: Rulebook) -> Iterator[Diagnostic]:
    shadows = {owner: Shadows(owner) for owner in rulebook.sets}
    confined = rulebook.sandbox_settings.own is not None
    for matcher, owner in rulebook.owners.items():
        rule = matcher.rule
        if reason := _never_matches(rule, owner, rulebook):
            yield warning(rule.origin, f"this rule can never match: {reason}.")
            continue
        for name in _idle_exceptions(rule):
            remedy = "To except a command or a path, give the rule commands or paths."
            yield warning(origin_of(name), f"'{name}' excepts nothing: it is none of this rule's tools. {remedy}")
        entries = {each.text: each for group in matcher.commands.values() for each in group}
        for command in rule.commands:
            found = (
                _allow_findings(command, owner, shadows[owner], exact=rule.exact, confined=confined)
                if rule.verdict == "allow"
                else _restriction_findings(command, entries[command])
            )
            yield from (warning(origin_of(command), message) for message in found)
        for pattern in rule.paths:
            yield from (warning(origin_of(pattern), message) for message in _path_findings(pattern, matcher, rulebook))
