"""Every rule in force, as one value. It needs no session, and its files need not be on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from forge.config.diagnostics import Origin
from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import PRESETS, Library
from forge.config.models import Policy, Preset, Tools, Verdict
from forge.config.presets import LoadedPreset, load_preset
from forge.policy.disk import Disk
from forge.policy.protection import Protection
from forge.policy.rules import Matcher


@dataclass(frozen=True, eq=False)
class RuleSet:
    """One file's rules. Its allow rules exempt from its own `other_commands` only."""

    matchers: tuple[Matcher, ...]
    tools: Tools
    other_commands: Verdict = "allow"
    origin: Origin | None = None
    """The line from which `other_commands` follows."""


class ToolRules(NamedTuple):
    """The rules that can match one tool, sorted by what they look at."""

    on_call: list[Matcher]
    by_program: dict[str, list[Matcher]]
    on_paths: list[Matcher]
    any_on_lines: bool


def _other_commands(preset: Preset) -> tuple[Verdict, Origin | None]:
    if preset.other_commands:
        return preset.other_commands, preset.at("other_commands")
    allowing = next((rule for rule in preset.rules if rule.verdict == "allow"), None)
    return ("ask", allowing.origin) if allowing else ("allow", None)


@dataclass(frozen=True, eq=False)
class Rulebook:
    sets: tuple[RuleSet, ...]
    protection: Protection
    layout: Layout
    disk: Disk

    @classmethod
    def of(cls, presets: Sequence[LoadedPreset], policies: Sequence[Document], layout: Layout, disk: Disk) -> Self:
        """The first of `presets` is the active one; any other only narrows it."""

        def matchers(file: Preset | Policy) -> tuple[Matcher, ...]:
            return tuple(Matcher(rule, layout, disk) for rule in file.rules)

        sets = (
            *(RuleSet(matchers(each.model), each.model.tools, *_other_commands(each.model)) for each in presets),
            *(RuleSet(matchers(each.valid()), Tools(deny=each.model.tools.deny)) for each in policies),
        )
        documents = (*policies, *(document for each in presets for document in each.documents))
        return cls(sets, Protection(layout, [document.path for document in documents], disk), layout, disk)

    @classmethod
    def read(cls, library: Library, selector: str | None, disk: Disk | None = None) -> Self:
        """A preset, or none, with the policies, as the library's snapshot has them."""
        presets = [] if selector is None else [load_preset(library, library.select(PRESETS, selector))]
        return cls.of(presets, library.policies(), library.layout, disk or Disk())

    @cached_property
    def owners(self) -> dict[Matcher, RuleSet]:
        return {matcher: owner for owner in self.sets for matcher in owner.matchers}

    @cached_property
    def has_path_rules(self) -> bool:
        return any(matcher.rule.paths for matcher in self.owners)

    @cached_property
    def _by_tool(self) -> dict[str, ToolRules]:
        return {}

    def for_tool(self, tool: str) -> ToolRules:
        if tool not in self._by_tool:
            matchers = [matcher for matcher in self.owners if matcher.covers_tool(tool)]
            by_program: dict[str, list[Matcher]] = {}
            for matcher in matchers:
                for program in matcher.commands:
                    by_program.setdefault(program, []).append(matcher)
            on_paths = [m for m in matchers if m.rule.paths and not m.commands]
            on_lines = bool(by_program or on_paths) or any(each.other_commands != "allow" for each in self.sets)
            on_call = [m for m in matchers if not m.commands and not m.rule.paths]
            self._by_tool[tool] = ToolRules(on_call, by_program, on_paths, on_lines)
        return self._by_tool[tool]
