"""The object that a host drives: events go in, results and effects come out."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pluggy

from forge.config.diagnostics import ForgeError
from forge.config.layout import find_layout
from forge.engine import asking
from forge.hookspecs import Hooks
from forge.plugins import built_in_plugins
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall, strictest
from forge.policy.disk import Disk
from forge.prompt.messages import Request
from forge.session import baseline, effects, lifecycle, selection
from forge.session.effects import Effect, Flow, finish
from forge.session.entries import Entry
from forge.session.host import Host
from forge.session.state import Choice, Session

UNOPPOSED = Decision("allow", "nothing forbids it")


class Forge:
    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        host: Host | None = None,
        plugins: Iterable[object] = (),
        disk: Disk | None = None,
        root: str | None = None,
        audit: bool = False,
        cache: Path | None = None,
    ) -> None:
        self._manager = pluggy.PluginManager("forge")
        self._manager.add_hookspecs(Hooks)
        self.session = Session(find_layout(cwd, root, cache), host or Host(), self._manager.hook, disk or Disk())
        self.session.plugin_failure = self._register(plugins, audit)

    @classmethod
    def open(cls, preset: str | None = None, cwd: str | os.PathLike[str] = ".", **options: Any) -> Self:
        """A started Forge under a preset, or the automatic one. Raises `ForgeError` if it cannot be loaded."""
        forge = cls(cwd, **options)
        finish(forge.start(selection.chosen(preset) if preset is not None else None))
        forge.require_ready()
        return forge

    def _register(self, plugins: Iterable[object], audit: bool) -> str | None:
        failure = None
        try:
            for plugin in plugins:
                self._manager.register(plugin)
            self._manager.load_setuptools_entrypoints("forge")
            self._manager.check_pending()
        except (Exception, SystemExit) as problem:
            failure = f"A Forge plugin failed to load: {problem!r}. Mend or uninstall it, then restart Pi."
        # pluggy calls the last registered first.
        for plugin in reversed(built_in_plugins(audited=audit)):
            self._manager.register(plugin)
        return failure

    @property
    def problem(self) -> str | None:
        """Why nothing may run, if that is so."""
        return self.session.problem

    def require_ready(self) -> None:
        if self.problem:
            raise ForgeError(self.problem)

    def take_effects(self) -> list[Effect]:
        effects, self.session.effects = self.session.effects, []
        return effects

    def start(
        self,
        choice: Choice | None = None,
        reason: str = "startup",
        entries: Sequence[Entry] = (),
        memory: Mapping[str, Any] | None = None,
    ) -> Flow[None]:
        yield from lifecycle.start(self.session, choice, reason, entries, memory or {})
        self.sync()

    def sync(self) -> None:
        """Bring the host's active tools in line, through a `set_tools` effect."""
        baseline.sync(self.session)

    def before_agent_start(self, prompt: str | None = None) -> None:
        self.require_ready()
        lifecycle.begin_run(self.session, prompt)
        self.sync()
        self.session.hooks.before_agent_start(session=self.session, prompt=prompt)

    def context_with_system(self, request: Request) -> None:
        """Edits the request in place. If this raises, the request must not be sent."""
        self.require_ready()
        if self.session.run is None:
            self.before_agent_start()
        self.sync()
        self.session.hooks.context_with_system(session=self.session, request=request)

    def agent_settled(self) -> None:
        lifecycle.end_run(self.session)
        self.sync()

    def tool_call(self, call: ToolCall) -> Decision:
        """What the plugins make of a call. It asks nobody, records nothing and never raises."""
        return self.judge(call) or UNOPPOSED

    def judge(self, call: ToolCall) -> Decision | None:
        """As `tool_call`, but None if no plugin had anything to say."""
        if self.problem:
            return Decision.of(Cause(causes.TOOL, "deny", call.tool, detail=self.problem))
        # Not through pluggy's own call, in which a wrapper could overrule the other plugins.
        answers = [self._answer(plugin, call) for plugin in reversed(self._manager.hook.tool_call.get_hookimpls())]
        return strictest(answer for answer in answers if answer is not None)

    def _answer(self, plugin: pluggy.HookImpl, call: ToolCall) -> Decision | None:
        arguments, name = {"session": self.session, "call": call}, plugin.function.__module__
        try:
            answer = plugin.function(*(arguments[wanted] for wanted in plugin.argnames))
            if not (answer is None or isinstance(answer, Decision)):
                raise TypeError(f"it returned {type(answer).__name__}, not a Decision")
        except (Exception, SystemExit) as problem:
            answer = Decision("deny", f"the plugin {name} failed: {problem!r}", remedy="Mend or uninstall it.")
        if answer is None or answer.verdict == "allow" or answer.causes:
            return answer
        cause = Cause(causes.PLUGIN, answer.verdict, name, answer.rule, detail=answer.reason, remedy=answer.remedy)
        return replace(answer, causes=(cause,))

    def gate(self, call: ToolCall, ask: Callable[[str, list[str]], str | None] | None = None) -> Decision:
        """The final allow or deny on a live call. `ask` gets a question and its answers, and picks one."""
        self.session.host.can_ask = ask is not None
        flow = self.resolve(call, self.tool_call(call))
        return finish(flow, effects.selecting(ask))

    def tool_result(self, call: ToolCall, text: str) -> str:
        """A tool's output as the model may see it."""
        self.require_ready()
        replacement: str | None = self.session.hooks.tool_result(session=self.session, call=call, text=text)
        return text if replacement is None else replacement

    def resolve(self, call: ToolCall, decision: Decision) -> Flow[Decision]:
        """Turn a decision into a final allow or deny, asking a person if need be, and report it."""
        if decision.verdict == "ask":
            decision = yield from asking.settle(self.session, call, decision, lambda: self.tool_call(call))
        self.session.hooks.tool_decided(session=self.session, call=call, decision=decision)
        return decision

    def describe(self, call: ToolCall, decision: Decision) -> str:
        """The tool, the preset, the cause and what to do next."""
        preset = f"the preset '{self.session.preset.id}'" if self.session.preset else "no preset"
        verb = "blocked" if decision.verdict == "deny" else causes.VERBS[decision.verdict]
        text = f"Forge {verb} {call.tool} under {preset}: {decision.reason.rstrip('.')}."
        if decision.verdict == "deny":
            text += " " + (decision.remedy or "Do not work around this; go on without it, or tell the user.")
        return text
