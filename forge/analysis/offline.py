"""The gate with no host and no session, for the commands that only ask what it would decide."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

from forge.base.errors import ForgeError
from forge.config.layout import Layout, find_layout
from forge.config.library import Library
from forge.config.models import ToolChanges
from forge.config.presets import LoadedPreset
from forge.config.remembered import recall
from forge.engine.gate import deny_on_failure, plugin_answers
from forge.engine.plugins import Plugins, load_plugins
from forge.loading.extensions import gather_extensions
from forge.loading.setup import Choice, Setup, SetupLoader, chosen, require_policies
from forge.policy.capabilities import Activation, from_case
from forge.policy.decision import UNOPPOSED, Decision, ToolCall, strictest
from forge.policy.judge.call import calls_behind, judge
from forge.policy.judge.host_facts import HostFacts
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import NO_SANDBOX, SandboxStatus, assumed_sandbox
from forge.policy.toolset import DEFAULT_ACTIVE, ToolInfo, ToolSet, stock_tools
from forge.prompt.facts import Extensions
from forge.session.host import Host


@dataclass(frozen=True)
class Project:
    """Where the files are, and the installed plugins, which can add files, slots and verdicts of their own."""

    layout: Layout
    plugins: Plugins

    @classmethod
    def find(
        cls,
        cwd: str | os.PathLike[str] = ".",
        root: str | None = None,
        cache: Path | None = None,
        plugins: Iterable[object] = (),
    ) -> Self:
        """Finds the project around `cwd`. The given `plugins` are loaded beside the installed ones."""
        loaded = load_plugins(plugins)
        return cls(find_layout(cwd, root, cache)._replace(packages=loaded.packages), loaded)

    @cached_property
    def extensions(self) -> Extensions:
        return gather_extensions(self.plugins.manager.hook)

    def read_files(self) -> Library:
        """Returns the files as Pi would find them, with remembered copies in the place of those that are gone."""
        return recall(Library(self.layout))

    def loader(self, library: Library | None = None) -> SetupLoader:
        """Returns a loader that reads the files as Pi would, unless a `library` stands in for them."""
        return SetupLoader(self.layout, library or self.read_files(), self.extensions)

    def open(self, selector: str | None = None, library: Library | None = None) -> "OfflineGate":
        """Returns the gate under a preset, or under the automatic one. Raises `ForgeError` if Pi would stop."""
        if self.plugins.failure:
            raise ForgeError(self.plugins.failure)
        loader = self.loader(library)
        require_policies(loader.library)
        return self.open_choice(loader.automatic().choice if selector is None else chosen(selector), loader.library)

    def open_choice(self, choice: Choice, library: Library) -> "OfflineGate":
        return OfflineGate(self, self.loader(library).load(choice), stock_tools())


class _SessionView(NamedTuple):
    """The parts of a session that docs/reference/plugins.md lets another plugin use."""

    preset: LoadedPreset | None
    host: Host
    notify: Callable[..., None] = lambda text, level="info": None


@dataclass(frozen=True)
class OfflineGate:
    """One preset's rules, and the circumstances in which calls are put to them.

    It calls the same judge as the live gate, and asks the same installed plugins. It never changes: `assuming`
    gives another one, which shares the rules.
    """

    project: Project
    setup: Setup
    registered: Mapping[str, ToolInfo]
    baseline: Sequence[str] = DEFAULT_ACTIVE
    """The tools that would be active without Forge."""
    capabilities: Sequence[Activation] = ()
    sandbox: SandboxStatus = NO_SANDBOX

    @property
    def rulebook(self) -> Rulebook:
        return self.setup.rulebook

    @property
    def preset(self) -> LoadedPreset | None:
        return self.rulebook.preset

    def assuming(
        self,
        registered: Mapping[str, ToolInfo],
        baseline: Sequence[str],
        capabilities: Sequence[str | ToolChanges] = (),
        *,
        sandbox: bool = True,
    ) -> Self:
        enabled = [from_case(entry, self.preset, self.setup.library) for entry in capabilities]
        status = assumed_sandbox(live=sandbox)
        return replace(self, registered=registered, baseline=baseline, capabilities=enabled, sandbox=status)

    @cached_property
    def tools(self) -> ToolSet:
        return self.rulebook.tool_set(self.registered, self.baseline, self.capabilities)

    @cached_property
    def host(self) -> Host:
        """A description of the host, with those tools active that Forge would have made active."""
        chooses_tools = self.rulebook.chooses_tools or self.capabilities
        active = self.tools.active(self.baseline) if chooses_tools else self.baseline
        # Pi keeps its own order unless the set of tools changes.
        return Host(tools=self.registered, active=self.baseline if set(active) == set(self.baseline) else active)

    @property
    def selected_tools(self) -> list[str]:
        """The tools that a prompt should speak of."""
        return list(self.tools.effective if self.rulebook.chooses_tools or self.capabilities else self.baseline)

    def judge(self, call: ToolCall) -> Decision | None:
        """Returns the decision on a call, or None if neither a rule nor a plugin has anything to say."""
        facts = HostFacts(self.sandbox, script_models_off=True)
        own = deny_on_failure(judge.__module__, partial(judge, self.rulebook, self.tools, call, facts))
        hook, behind = self.project.plugins.manager.hook.tool_call, calls_behind(self.rulebook, self.tools, call)
        others = list(plugin_answers(hook, _SessionView(self.preset, self.host), call, behind))
        return strictest([own, *others] if own else others)

    def tool_call(self, call: ToolCall) -> Decision:
        return self.judge(call) or UNOPPOSED


def started_plainly(gate: OfflineGate) -> OfflineGate | None:
    """Returns the gate that Pi would have if it were started without `--preset`.

    That is None unless this gate's preset is the automatic one and others restrict it. Raises `ForgeError` if the
    preset activates itself and Pi would stop.
    """
    project, library = gate.project, gate.setup.library
    try:
        choice = project.loader(library).automatic().choice
    except ForgeError:
        if gate.preset and gate.preset.model.auto_activate:
            raise
        return None
    if not choice.overlay or choice.preset != gate.setup.choice.preset:
        return None
    return project.open_choice(choice, library)


def restricted_by(gate: OfflineGate) -> list[str]:
    return [overlay.key for overlay in gate.rulebook.overlays]
