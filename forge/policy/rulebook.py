"""Every rule in force, as one value. It needs no session, and its files need not be on disk."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from forge.base.errors import Origin
from forge.base.fs import Disk
from forge.config.document import Document
from forge.config.layout import Layout, stores_folder
from forge.config.library import PRESETS, Library
from forge.config.models import Checkpoints, Policy, Preset, ToolArguments, Tools, Verdict
from forge.config.presets import LoadedPreset, load_preset, users_files
from forge.config.skill_limits import allows_skill, limits_skills
from forge.policy.capabilities import Activation
from forge.policy.match.coding_rules import with_shared_exceptions
from forge.policy.match.rule import Matcher
from forge.policy.protected.gate_files import Protection
from forge.policy.protected.private_rule import PrivateMatcher, is_private_rule, shown_by_host
from forge.policy.sandbox_settings import ProjectRequests, SandboxSettings
from forge.policy.toolset import CONTROL_TOOL, ToolInfo, ToolSet, limits_tools
from forge.shell.steps import Wrappers

if TYPE_CHECKING:
    from forge.policy.match.outside_commands import OutsideCommands
    from forge.policy.protected.pi_resources import PiResources
    from forge.policy.tool_arguments import Declarations

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class RuleSet:
    """One file's rules. Its allow rules exempt from its own `other_commands` only."""

    matchers: tuple[Matcher, ...]
    tools: Tools
    other_commands: Verdict = "allow"
    origin: Origin | None = None
    """The line from which `other_commands` follows."""
    is_written: bool = False
    """Whether the file sets `otherCommands` itself. If it does not, a live sandbox can relax the default."""

    @cached_property
    def restricting(self) -> dict[str, list[Matcher]]:
        """By program, the deny and ask rules that look at nothing but the command."""
        found: dict[str, list[Matcher]] = {}
        for matcher in self.matchers:
            rule = matcher.rule
            looks_beyond_command = any((rule.paths, rule.domains, rule.tools, rule.when, rule.unless))
            if rule.verdict != "allow" and not looks_beyond_command:
                for program in matcher.commands:
                    found.setdefault(program, []).append(matcher)
        return found


class ToolRules(NamedTuple):
    """The rules that can match one tool, sorted by what they look at."""

    on_call: list[Matcher]
    by_program: dict[str, list[Matcher]]
    on_paths: list[Matcher]
    on_hosts: list[Matcher]


def _other_commands(preset: Preset) -> tuple[Verdict, Origin | None, bool]:
    """A preset's values for `RuleSet.other_commands`, `origin` and `is_written`."""
    if preset.other_commands:
        return preset.other_commands, preset.at("other_commands"), True
    allowing = next((rule for rule in preset.rules if rule.verdict == "allow"), None)
    return ("ask", allowing.origin, False) if allowing else ("allow", None, False)


@dataclass(frozen=True, eq=False)
class Rulebook:
    """The files in force, and their rules made ready for matching.

    It never changes once built, so whatever is worked out from it can be cached on it. Only `preset` can permit
    something. `overlays` and `policies` can only restrict.
    """

    preset: LoadedPreset | None
    overlays: tuple[LoadedPreset, ...]
    """The automatic presets of projects, where another preset is the active one."""
    policies: tuple[Document, ...]
    sets: tuple[RuleSet, ...]
    protection: Protection
    layout: Layout
    disk: Disk
    sandbox_settings: SandboxSettings
    preset_set: RuleSet | None
    wrappers: Wrappers
    tool_arguments: Sequence[ToolArguments] = ()
    skill_set: RuleSet | None = None
    """The one among `sets` that closes the files of denied skills, if there are any."""

    @classmethod
    def of(
        cls,
        active: LoadedPreset | None,
        policies: Sequence[Document],
        layout: Layout,
        disk: Disk,
        overlays: Sequence[LoadedPreset] = (),
        *,
        has_automatic_profile: bool = False,
    ) -> Self:
        """Builds a rulebook from loaded files. Overlays and policies only narrow what the active preset permits."""
        presets = [active, *overlays] if active else overlays

        def matchers(file: Preset | Policy) -> tuple[Matcher, ...]:
            if isinstance(file, Policy):
                return tuple(Matcher(rule, layout, disk) for rule in file.rules)
            rules = with_shared_exceptions(file.rules)
            return tuple(
                PrivateMatcher(rule, rules, layout, disk)
                if is_private_rule(rule)
                else Matcher(rule, layout, disk, in_preset=True)
                for rule in rules
            )

        sets = (
            *(RuleSet(matchers(each.model), each.model.tools, *_other_commands(each.model)) for each in presets),
            *(RuleSet(matchers(each.valid()), Tools(deny=each.model.tools.deny)) for each in policies),
        )
        documents = (*policies, *(document for each in presets for document in each.documents))
        protection = Protection(layout, [document.path for document in documents], disk)
        narrowing = [each.model.sandbox for each in overlays]
        is_automatic = has_automatic_profile or bool(active and active.model.auto_activate)
        requests = ProjectRequests(users_files(active, layout) if active else (), is_automatic=is_automatic)
        settings = SandboxSettings.of(
            active.model if active else None, [*narrowing, *(each.model.sandbox for each in policies)], requests
        )
        others = (*(each.model for each in overlays), *(each.model for each in policies))
        lists = (active.model.wrappers if active else (), [name for each in others for name in each.wrappers])
        wrappers = Wrappers(*(tuple(tuple(name.split()) for name in names) for names in lists))
        declared = [each.model.tool_arguments for each in documents if isinstance(each.model, Preset | Policy)]
        return cls(
            preset=active,
            overlays=tuple(overlays),
            policies=tuple(policies),
            sets=sets,
            protection=protection,
            layout=layout,
            disk=disk,
            sandbox_settings=settings,
            preset_set=sets[0] if active else None,
            wrappers=wrappers,
            tool_arguments=declared,
        )

    @classmethod
    def read(cls, library: Library, selector: str | None, disk: Disk | None = None) -> Self:
        """Builds a rulebook from the selected preset, if any, and the policies, as the library's snapshot has them."""
        preset = None if selector is None else load_preset(library, library.select(PRESETS, selector))
        return cls.of(preset, library.policies(), library.layout, disk or Disk())

    @property
    def presets(self) -> list[LoadedPreset]:
        return [self.preset, *self.overlays] if self.preset else list(self.overlays)

    @property
    def files(self) -> list[Preset | Policy]:
        """Everything that can hold a deny list or rules."""
        return [*(each.model for each in self.presets), *(each.model for each in self.policies)]

    @cached_property
    def checkpoints(self) -> Checkpoints:
        """The `checkpoints` key with the strictest mode, and of those the active preset's. No key means off."""
        written = [each.model.checkpoints for each in self.presets if "checkpoints" in each.model.written]
        strictness = ("off", "auto", "required")
        return max(written, key=lambda each: strictness.index(each.mode), default=Checkpoints(mode="off"))

    @cached_property
    def stores(self) -> str:
        """The real path of the folder of checkpoints, which holds copies of other projects' files too."""
        return self.disk.resolve(str(stores_folder(self.layout)))

    @cached_property
    def restricts_anything(self) -> bool:
        """Whether these files restrict anything at all. If they do not, Forge leaves every call to the host."""
        if self.limits_skills or self.sandbox_settings.mode != "off" or self.checkpoints.mode != "off":
            return True
        if any(file.rules or file.tools.deny for file in self.files):
            return True
        presets = [each.model for each in self.presets]
        return any(
            limits_tools(preset.tools) or preset.other_commands in ("ask", "deny") or not preset.codemode.models
            for preset in presets
        )

    @cached_property
    def chooses_tools(self) -> bool:
        """Whether these files have a say in the host's list of active tools."""
        if self.sandbox_settings.own or (self.preset and self.preset.offers):
            return True
        if any(policy.model.tools.deny for policy in self.policies):
            return True
        return any(limits_tools(each.model.tools) or each.model.tools.initial is not None for each in self.presets)

    def tool_set(
        self,
        registered: Mapping[str, ToolInfo],
        baseline: Sequence[str],
        capabilities: Sequence[Activation] = (),
        inherited_removals: Sequence[str] = (),
    ) -> ToolSet:
        """The tools that the model may call. `baseline` holds those that would be active without Forge."""
        if self.preset and any(offer.binding.model_callable for offer in self.preset.offers.values()):
            baseline = [*baseline, CONTROL_TOOL]
        own = self.preset.model.tools if self.preset else Tools()
        return ToolSet(
            [own, *(overlay.model.tools for overlay in self.overlays)],
            registered,
            baseline,
            capabilities,
            inherited_removals,
            [pattern for policy in self.policies for pattern in policy.model.tools.deny],
            escalation=self.sandbox_settings.own is not None,
        )

    @property
    def limits_skills(self) -> bool:
        return any(limits_skills(each.model.skills) for each in self.presets)

    def allows_skill(self, name: str) -> bool:
        return allows_skill((each.model.skills for each in self.presets), name)

    def with_skills(self, loaded: Mapping[str, str]) -> Self:
        """A rulebook that also denies the files of denied skills. It is this same object if nothing changes."""
        limiting = [each.model for each in self.presets if limits_skills(each.model.skills)]
        if not limiting:
            return self
        from forge.policy.skills import denied_skill_rules

        rules = denied_skill_rules(limiting, loaded, self.layout, self.disk)
        known = self.skill_set.matchers if self.skill_set else ()
        if [rule.paths for rule in rules] == [matcher.rule.paths for matcher in known]:
            return self
        skill_set = RuleSet(tuple(Matcher(rule, self.layout, self.disk) for rule in rules), Tools())
        others = [each for each in self.sets if each is not self.skill_set]
        return replace(self, sets=(*others, skill_set), skill_set=skill_set)

    def with_host_files(self, folder: str, skills: Mapping[str, str], *, is_in_use: bool = False) -> Self:
        """A rulebook whose closed home folder shows the host's manual and skills. It is this one if nothing changes."""
        shown = list(shown_by_host(folder, skills))
        replaced = {}
        for old in self.sets:
            matchers = tuple(
                each.showing(shown, is_in_use=is_in_use) if isinstance(each, PrivateMatcher) else each
                for each in old.matchers
            )
            if matchers != old.matchers:
                replaced[old] = replace(old, matchers=matchers)
        if not replaced:
            return self
        preset_set = self.preset_set and replaced.get(self.preset_set, self.preset_set)
        return replace(self, sets=tuple(replaced.get(each, each) for each in self.sets), preset_set=preset_set)

    @cached_property
    def private_matchers(self) -> list[PrivateMatcher]:
        return [each for each in self.owners if isinstance(each, PrivateMatcher)]

    @cached_property
    def owners(self) -> dict[Matcher, RuleSet]:
        return {matcher: owner for owner in self.sets for matcher in owner.matchers}

    @cached_property
    def declarations(self) -> "Declarations":
        from forge.policy.tool_arguments import Declarations

        return Declarations(self.tool_arguments, self.layout.cache)

    @cached_property
    def resources(self) -> "PiResources":
        from forge.policy.protected.pi_resources import PiResources

        return PiResources(self.layout, self.disk)

    @cached_property
    def limits_paths(self) -> bool:
        is_guarded = self.sandbox_settings.mode != "off" or self.checkpoints.mode != "off"
        return is_guarded or any(matcher.rule.paths for matcher in self.owners)

    @cached_property
    def _by_tool(self) -> dict[tuple[str, tuple[str, ...] | None], ToolRules]:
        return {}

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def derive(self, key: Hashable, build: Callable[[], T]) -> T:
        """A value that another module works out from these rules. It is built once, and lasts as long as they do."""
        if key not in self._derived:
            self._derived[key] = build()
        value: T = self._derived[key]
        return value

    @cached_property
    def outside(self) -> "OutsideCommands":
        from forge.policy.match.outside_commands import OutsideCommands

        return OutsideCommands(self.sandbox_settings.outside, str(self.layout.home))

    @cached_property
    def closed_hosts(self) -> list[Matcher]:
        """The rules that deny a host to any command."""
        rules = self.for_tool("bash").on_hosts
        return [each for each in rules if each.rule.verdict == "deny" and not (each.rule.when or each.rule.unless)]

    def for_tool(self, tool: str, excepted_as: tuple[str, ...] | None = None) -> ToolRules:
        """The rules that can match a tool. `excepted_as` is as in `ToolCall`."""
        if (key := (tool, excepted_as)) not in self._by_tool:
            matchers = [matcher for matcher in self.owners if matcher.covers_tool(tool, excepted_as)]
            by_program: dict[str, list[Matcher]] = {}
            for matcher in matchers:
                for program in matcher.commands:
                    by_program.setdefault(program, []).append(matcher)
            on_paths = [m for m in matchers if m.rule.paths and not m.commands]
            on_call = [m for m in matchers if not (m.commands or m.rule.paths or m.rule.domains)]
            on_hosts = [m for m in matchers if m.rule.domains and not m.commands]
            self._by_tool[key] = ToolRules(on_call, by_program, on_paths, on_hosts)
        return self._by_tool[key]
