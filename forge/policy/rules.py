"""One rule, ready to be matched."""

import os
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from forge.config.layout import Layout
from forge.config.models import Rule
from forge.config.names import grants, restriction_on
from forge.config.timelimit import within_limit
from forge.policy.causes import Cause, Ground
from forge.policy.decision import ToolCall
from forge.policy.disk import Disk
from forge.policy.paths import PathSelector, split_pattern
from forge.policy.shell.steps import UNKNOWN, Step, Word
from forge.policy.toolset import ESCALATION_TOOL

Certainty = bool | None
"""None: it depends on something that is not known until the line runs."""


class _Condition:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        self._validator = Draft202012Validator(schema, registry=Registry())
        self._has_regex = "'pattern" in repr(schema)

    def holds(self, arguments: Mapping[str, Any]) -> bool:
        def check() -> bool:
            return self._validator.is_valid(dict(arguments))

        return within_limit(check) if self._has_regex else check()


def _could_be(word: Word, wanted: str) -> bool:
    return not word.exact and (word.splits or wanted.startswith(word.text.partition(UNKNOWN)[0]) or _globbed(word))


def _globbed(word: Word) -> bool:
    return UNKNOWN not in word.text and any(mark in word.text for mark in "*?[")


def _follows(wanted: Sequence[str], words: Sequence[Word]) -> Certainty:
    """Whether `words` go on with `wanted`. Options in between do not hide it."""
    if not wanted:
        return True
    result: Certainty = False
    certain = True
    for index, word in enumerate(words):
        if word.text == wanted[0] and (rest := _follows(wanted[1:], words[index + 1 :])) is not False:
            return rest if certain else None
        if _could_be(word, wanted[0]):
            result = None
        if not word.text.startswith(("-", "+")):
            previous = words[index - 1].text if index else ""
            if not previous.startswith("-") or "=" in previous:
                break
            # Either the value of that option, or the subcommand itself.
            certain = False
    return result


def _starts_with(words: Sequence[Word], wanted: Sequence[str]) -> bool:
    return len(words) >= len(wanted) and all(word == Word(text) for word, text in zip(words, wanted, strict=False))


class Matcher:
    def __init__(self, rule: Rule, layout: Layout, disk: Disk) -> None:
        self.rule = rule
        self._layout = layout
        self._disk = disk
        self.commands: dict[str, list[list[str]]] = {}
        for words in map(shlex.split, rule.commands):
            self.commands.setdefault(os.path.basename(words[0]), []).append(words)

    @cached_property
    def paths(self) -> PathSelector:
        return PathSelector(self.rule.paths, self.rule.except_, self._layout, self._disk)

    @cached_property
    def _fixed(self) -> list[str]:
        return [pattern for pattern in self.rule.paths if "**" not in split_pattern(pattern, self._layout)[2][:-1]]

    @property
    def floats(self) -> bool:
        """Whether one of its patterns matches at any depth."""
        return len(self._fixed) < len(self.rule.paths)

    @cached_property
    def fixed_paths(self) -> PathSelector:
        return PathSelector(self._fixed, self.rule.except_, self._layout, self._disk)

    @cached_property
    def _conditions(self) -> list[tuple[_Condition, bool]]:
        when, unless = self.rule.when, self.rule.unless
        # Otherwise leaving an argument out would be enough to be exempt.
        exemption = None if unless is None else {"required": list(unless.get("properties", ())), **unless}
        return [
            (_Condition(schema), wanted) for schema, wanted in ((when, True), (exemption, False)) if schema is not None
        ]

    def covers_tool(self, tool: str) -> bool:
        rule = self.rule
        if not rule.tools:
            return True
        names = (tool, "bash") if tool == ESCALATION_TOOL else (tool,)
        if rule.verdict == "allow":
            return any(grants(rule.tools, name) for name in names)
        return any(restriction_on(name, rule.tools) is not None for name in names)

    def covers_input(self, call: ToolCall) -> bool:
        return all(condition.holds(call.input) is wanted for condition, wanted in self._conditions)

    def covers_access(self, access: str) -> bool:
        return self.rule.access is None or access.endswith(self.rule.access)

    def command_in(self, step: Step) -> tuple[Certainty, str]:
        """Whether one of the rule's commands is this step, and which."""
        result: tuple[Certainty, str] = (False, "")
        for wanted in self.commands.get(os.path.basename(step.written[0].text), ()) if step.written else ():
            if self.rule.verdict == "allow":
                found: Certainty = _starts_with(step.words, wanted) or _starts_with(step.written, wanted)
            else:
                found = _starts_with(step.written[1:], wanted[1:]) or _follows(wanted[1:], step.words[1:])
            if found is not False and not result[0]:
                result = (found, " ".join(wanted))
        return result

    def cause(self, ground: Ground, subject: str, access: str | None = None, detail: str = "") -> Cause:
        """What cannot be known for certain is asked about, not denied."""
        rule = self.rule
        verdict = rule.verdict if ground.certain else "ask"
        return Cause(ground, verdict, subject, rule.origin, access, detail, rule.verdict, rule.reason)
