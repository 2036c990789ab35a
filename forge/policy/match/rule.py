"""Prepares one rule for matching against tools, arguments, commands, paths and hosts."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from forge.base import domains
from forge.base.fs import Disk
from forge.base.macos import folded
from forge.base.paths import Target
from forge.base.timeout import checked_in_time
from forge.base.tool_names import grants, restriction_on
from forge.config.layout import Layout
from forge.config.models import Rule
from forge.policy.causes import SLOW_PATTERN, Cause, CauseType
from forge.policy.decision import ToolCall
from forge.policy.match.coding_rules import OTHER_FOLDERS_RULE
from forge.policy.match.harmless_files import harmless_under
from forge.policy.match.paths import PathSelector, fixed_patterns
from forge.policy.toolset import ESCALATION_TOOL
from forge.shell.steps import Step

if TYPE_CHECKING:
    from forge.policy.match.commands import Certainty, CommandEntry

_ANY_PROGRAM = "*"


def index_keys(program: str) -> tuple[str, str]:
    """The keys of `Matcher.commands` under which an entry that matches this program can be filed."""
    return program, _ANY_PROGRAM


class SlowPattern(TimeoutError):
    """A regular expression in a rule's `when` or `unless` ran out of time. `cause` denies the call."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.sentence)
        self.cause = cause


class _Condition:
    """A JSON Schema from `when` or `unless`. One that holds a regular expression is checked under a time limit."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        self._validator = Draft202012Validator(schema, registry=Registry())
        self._has_regex = "'pattern" in repr(schema)
        is_by_name = schema.keys() <= {"properties", "required", "type"}
        self._looks_at = tuple(schema.get("properties", ())) if is_by_name else None

    def holds(self, arguments: Mapping[str, Any]) -> bool:
        def check() -> bool:
            return self._validator.is_valid(dict(arguments))

        if not self._has_regex:
            return check()
        searched = dict(arguments) if self._looks_at is None else [arguments.get(name) for name in self._looks_at]
        return checked_in_time(check, len(repr(searched)))


class Matcher:
    """One rule, with its commands, paths and conditions compiled on first use.

    Each method tests one part of the rule, and the judge combines the parts that apply to a call. An exception is
    matched in the opposite way to its rule: narrowly if the rule restricts, and broadly if it allows. That way an
    uncertain exception never permits more.
    """

    closes_home = False
    """Whether it is a preset's rule `private-folders`."""
    asks_to_read = False
    """Whether that rule asks, so that a yes to any question about a path, or a stored approval of it, lifts it."""

    def __init__(self, rule: Rule, layout: Layout, disk: Disk, *, in_preset: bool = False) -> None:
        self.rule = rule
        self.asks_for_folders = in_preset and (rule.id, rule.verdict, rule.access) == (
            OTHER_FOLDERS_RULE,
            "ask",
            "write",
        )
        """Whether an open folder, or a stored approval of one, lifts this rule."""
        self.layout = layout.seen_from(rule.child or (rule.origin and rule.origin.path)) if rule.paths else layout
        """The layout whose root is the folder that the rule's relative paths count from."""
        self.is_harmless = harmless_under(rule)
        """If set, it says which of the files that `paths` selects the rule leaves alone."""
        self._disk = disk
        self._grants = rule.verdict == "allow"

    @property
    def yields_to_grants(self) -> bool:
        return self.asks_for_folders or self.asks_to_read

    @cached_property
    def commands(self) -> dict[str, list[CommandEntry]]:
        """The rule's entries by program name. Those whose program is a pattern share one key: see `index_keys`."""
        from forge.policy.match.commands import CommandEntry

        found: dict[str, list[CommandEntry]] = {}
        for text in self.rule.commands:
            entry = CommandEntry(text, str(self.layout.home), exact=self.rule.exact, restricts=not self._grants)
            key = _ANY_PROGRAM if "*" in entry.program else entry.program
            for each in {key} if self._grants else {key, folded(key)}:
                found.setdefault(each, []).append(entry)
        return found

    def entries_for(self, program: str) -> list[CommandEntry]:
        """The entries that name this program, followed by those whose program is a pattern."""
        return [entry for key in index_keys(program) for entry in self.commands.get(key, ())]

    @cached_property
    def _exceptions(self) -> list[CommandEntry]:
        """The entries of `except` as commands. In a rule on paths, hosts or excepted tools, it lists those instead."""
        from forge.policy.match.commands import CommandEntry

        if self.rule.paths or self.rule.domains or self.rule.excepted_tools:
            return []
        return [CommandEntry(text, str(self.layout.home), restricts=self._grants) for text in self.rule.except_]

    @cached_property
    def paths(self) -> PathSelector:
        return PathSelector(self.rule.paths, self.rule.except_, self.layout, self._disk)

    def spares(self, target: Target) -> bool:
        return self.is_harmless is not None and self.is_harmless(target)

    @cached_property
    def _fixed(self) -> list[str]:
        return fixed_patterns(self.rule.paths, self.layout)

    @property
    def floats(self) -> bool:
        """Whether one of its patterns matches at any depth."""
        return len(self._fixed) < len(self.rule.paths)

    @cached_property
    def fixed_paths(self) -> PathSelector:
        """The selector for only those patterns that do not match at any depth."""
        return PathSelector(self._fixed, self.rule.except_, self.layout, self._disk)

    @property
    def schemas(self) -> list[tuple[Mapping[str, Any], bool]]:
        """`when` and `unless`, each with whether the arguments must meet it."""
        when, unless = self.rule.when, self.rule.unless
        # The arguments that `unless` names are required, or else leaving one out would be enough to be exempt.
        exemption = None if unless is None else {"required": list(unless.get("properties", ())), **unless}
        return [(schema, wanted) for schema, wanted in ((when, True), (exemption, False)) if schema is not None]

    @cached_property
    def _conditions(self) -> list[tuple[_Condition, bool]]:
        return [(_Condition(schema), wanted) for schema, wanted in self.schemas]

    def covers_tool(self, tool: str, excepted_as: Sequence[str] | None = None) -> bool:
        rule = self.rule
        if not rule.tools:
            return True
        names: Sequence[str] = (tool, "bash") if tool == ESCALATION_TOOL else (tool,)
        if rule.verdict == "allow":
            return any(grants(rule.tools, name) for name in names)
        if excepted_as is None:
            names = tuple(name for name in names if not grants(rule.excepted_tools, name))
        elif any(grants(rule.excepted_tools, name) for name in excepted_as):
            return False
        return any(restriction_on(name, rule.tools) is not None for name in names)

    def covers_input(self, call: ToolCall) -> bool:
        """Whether a call's arguments meet `when` and do not meet `unless`. Raises `SlowPattern` on a timeout."""
        try:
            return all(condition.holds(call.input) is wanted for condition, wanted in self._conditions)
        except TimeoutError as problem:
            remedy = "Try shorter arguments, or ask the user to simplify the pattern."
            cause = Cause(SLOW_PATTERN, "deny", call.tool, self.rule.origin, detail=str(problem), remedy=remedy)
            raise SlowPattern(cause) from None

    def covers_access(self, access: str) -> bool:
        return self.rule.access is None or access.endswith(self.rule.access)

    def command_in(self, step: Step, line: Sequence[Step] = ()) -> tuple[Certainty, str]:
        """Return whether one of the rule's commands matches a step, and the text of that entry.

        An exception that only may match cancels an allow rule, but not a deny or ask rule.
        """
        result: tuple[Certainty, str] = (False, "")
        name = os.path.basename(step.written[0].text) if step.written else ""
        if not name:
            return result
        for entry in self.entries_for(name):
            found = entry.grants(step) if self._grants else entry.restricts(step, line)
            if found is not False and not result[0]:
                result = (found, entry.shown)
        exempt = (e.restricts(step, line) is not False if self._grants else e.grants(step) for e in self._exceptions)
        return (False, "") if result[0] is not False and any(exempt) else result

    def covers_host(self, host: str) -> bool:
        return domains.listed(self.rule.domains, host) and not domains.listed(self.rule.except_, host)

    @property
    def restricts_ports(self) -> bool:
        """Whether it denies or asks about this machine as a host. An exception for one of its names counts for all."""
        names = ("localhost", "127.0.0.1", "::1")
        is_excepted = any(domains.listed(self.rule.except_, name) for name in names)
        return not (self._grants or is_excepted) and any(map(self.covers_host, names))

    def cause(self, type: CauseType, subject: str, access: str | None = None, detail: str = "") -> Cause:
        """Return this rule's finding. If the type of finding is uncertain, it asks even where the rule denies."""
        rule = self.rule
        verdict = rule.verdict if type.certain else "ask"
        return Cause(type, verdict, subject, rule.origin, access, detail, rule.verdict, rule.reason)
