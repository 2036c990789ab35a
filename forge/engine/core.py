"""The object that a host drives: events go in, results and effects come out."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from forge.base.errors import ForgeError
from forge.base.fs import Disk
from forge.config.layout import Layout, find_layout
from forge.config.library import Library
from forge.config.models import ToolChanges
from forge.config.presets import LoadedPreset
from forge.engine import commands, publish, readiness
from forge.engine.checkpoints import SessionCheckpoints
from forge.engine.gate import deny_on_failure, describe, is_built_in, plugin_answers
from forge.engine.plugins import load_plugins
from forge.engine.sandbox import SessionSandbox, sparing_caches
from forge.loading.setup import Choice, chosen
from forge.plugins import built_in_plugins, capability_tool, shims, skills, system_prompt
from forge.plugins.status import Capture, StatusPlugin
from forge.plugins.undo import UndoPlugin
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import UNOPPOSED, Decision, ToolCall, strictest
from forge.policy.judge.call import calls_behind
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import assumed_sandbox
from forge.policy.toolset import ToolInfo
from forge.prompt.messages import Message, Request
from forge.session import activations, baseline, effects, lifecycle
from forge.session.effects import Effect, Flow, finish
from forge.session.entries import SessionEntry
from forge.session.host import Host
from forge.session.secrets import SessionSecrets, hides_secrets, known_secrets, refusal_of_marker
from forge.session.state import Process, Session

if TYPE_CHECKING:
    from forge.sandbox.engines.base import CommandLine, Job, StartedCommand
    from forge.sandbox.workspace.forge_files import Compare


class _Awaited(BaseException):
    """Ends work that nobody has asked for yet. It is no failure, so no handler of failures may catch it."""


class Forge:
    """One conversation under Forge's rules, as a host sees it.

    The host calls a method for each event, and then performs what `take_effects` returns. A method that needs an answer
    from the host returns a `Flow`. While `problem` is set, every call is denied and preparing a request raises.

    docs/reference/plugins.md lists the methods that are public. The rest serve Forge's own hosts.
    """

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
        removed: Sequence[str] = (),
        library: Callable[[Layout], Library] = Library,
        remembers: bool = False,
    ) -> None:
        self._sandbox = SessionSandbox()
        self._secrets = SessionSecrets()
        self._status = StatusPlugin()
        self._checkpoints = SessionCheckpoints()
        self._ready_for: Rulebook | None = None
        self._undo = UndoPlugin(self._sandbox.may_have_processes, lambda: self._sandbox.close(self.session))
        host = host or Host()
        manager, failure, packages = load_plugins(plugins)
        manager.are_own = True
        # pluggy calls the last registered first.
        for plugin in reversed(built_in_plugins(self._status, self._undo, audited=audit)):
            manager.register(plugin)
        process = Process(failure, removed, host.has("context_with_system"), library, remembers)
        layout = find_layout(cwd, root, cache)._replace(packages=packages)
        self.session: Session = Session(layout, host, manager.hook, disk or Disk(), process, self._take_new_rules)

    def _take_new_rules(self) -> None:
        self._sandbox.take_new_rules(self.session)
        self._secrets.take_new_rules()
        # The recorder must not go on reading what the new rules hide.
        self._checkpoints.close()

    @classmethod
    def open(cls, preset: str | None = None, cwd: str | os.PathLike[str] = ".", **options: Any) -> Self:
        """A started Forge under a preset, or the automatic one. Raises `ForgeError` if it cannot be loaded."""
        forge = cls(cwd, **options)
        finish(forge.start(chosen(preset) if preset is not None else None))
        forge.require_ready()
        return forge

    @property
    def problem(self) -> str | None:
        """Why nothing may run, if that is so."""
        return self.session.problem

    @property
    def preset(self) -> LoadedPreset | None:
        return self.session.preset

    @property
    def is_restricted(self) -> bool:
        return self.session.restricted

    @property
    def expects_sandbox(self) -> bool:
        """Whether commands will run in a sandbox: one is live, or only a passing fault keeps it from starting."""
        return self.session.sandbox_state == "live" or self.session.sandbox.is_passing

    @property
    def rulebook(self) -> Rulebook:
        return self.session.rulebook

    @property
    def layout(self) -> Layout:
        return self.session.layout

    @property
    def host(self) -> Host:
        return self.session.host

    @property
    def capture(self) -> Capture:
        return self._status.capture

    def require_ready(self) -> None:
        if self.problem:
            raise ForgeError(self.problem)

    def take_effects(self) -> list[Effect]:
        return self.session.outbox.take_effects()

    def listen(self, wake: Callable[[], None]) -> None:
        """Another thread calls `wake` when it has a notice or a question. The host must then run `collect`."""
        self.session.outbox.listen(wake)

    def collect(self) -> Flow[None]:
        return self.session.outbox.collect()

    def start(
        self,
        choice: Choice | None = None,
        reason: str = "startup",
        entries: Sequence[SessionEntry] = (),
        memory: Mapping[str, Any] | None = None,
    ) -> Flow[None]:
        self._secrets.recall(memory or {})
        yield from lifecycle.start(self.session, choice, reason, entries, memory or {})
        self.sync()

    def sync(self) -> None:
        """Bring the host's active tools in line, through a `set_tools` effect."""
        baseline.sync(self.session)

    def before_agent_start(self, prompt: str | None = None) -> None:
        self.require_ready()
        lifecycle.begin_run(self.session)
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
        self._sandbox.rest(self.session)

    def tool_call(self, call: ToolCall) -> Decision:
        """Return the plugins' decision on a call. This asks nobody, records nothing and never raises."""
        return self.judge(call) or UNOPPOSED

    def judge(self, call: ToolCall) -> Decision | None:
        """As `tool_call`, but None if no plugin had anything to say."""
        session = self.session
        if session.problem:
            return Decision.of(Cause(causes.TOOL, "deny", call.tool, detail=session.problem))
        if refusal := refusal_of_marker(session, call):
            return refusal
        behind = self.calls_behind(call)
        for each in (call, *behind):
            prepare = partial(self._sandbox.before_judging, session, each)
            if failure := deny_on_failure(SessionSandbox.__module__, prepare):
                return failure
        decision = strictest(plugin_answers(session.hooks.tool_call, session, call, behind))
        return deny_on_failure(SessionSandbox.__module__, partial(self._sandbox.with_checkouts, call, decision))

    def calls_behind(self, call: ToolCall) -> list[ToolCall]:
        return calls_behind(self.rulebook, self.session.tools, call)

    def gate(self, call: ToolCall, ask: Callable[[str, list[str]], str | None] | None = None) -> Decision:
        """The final allow or deny on a live call. `ask` gets a question and its answers, and picks one."""
        self.update_host(can_ask=ask is not None)
        flow = self.resolve(call, self.tool_call(call))
        return finish(flow, effects.selecting(ask))

    def tool_result(self, call: ToolCall, text: str) -> str:
        """A tool's output as the model may see it."""
        self.require_ready()
        replacement: str | None = self.session.hooks.tool_result(session=self.session, call=call, text=text)
        shown: str = self.without_secrets(text if replacement is None else replacement)
        return shown

    def learn_secrets(self, env: Mapping[str, str] | None = None) -> None:
        """Take in the real values that are new. A host that filters results itself gets a `hide_secrets` effect."""
        self._secrets.learn(self.session, self._sandbox.scan, env)

    def without_secrets(self, value: Any) -> Any:
        """A text or a JSON value with a marker in the place of each secret. If this raises, it must not be shown."""
        if not hides_secrets(self.session):
            return value
        self.learn_secrets()
        return known_secrets(self.session).replaced_in(value)

    def resolve(self, call: ToolCall, decision: Decision, anchor: str = "") -> Flow[Decision]:
        """Turn a decision into a final allow or deny, asking a person if need be, and report it.

        `anchor` names the call in the host's session tree.
        """

        def ask(undecided: Decision) -> Flow[Decision]:
            from forge.engine import asking

            return asking.settle(self.session, call, undecided, lambda: self.tool_call(call))

        if decision.verdict == "ask":
            decision = yield from ask(decision)
        try:
            self.learn_secrets()
        except Exception as problem:
            if decision.verdict == "allow":
                reason = f"it could not look for the secrets to keep out of the result: {problem}"
                decision = Decision("deny", reason, remedy="Try again, or tell the user.")
        rulebook = self.rulebook
        yield from self._sandbox.ask_about_variables(self.session, call, decision)
        decision = yield from self._checkpoints.admit(self.session, call, decision, anchor, ask)
        # A checkpoint can take seconds, and a person may choose another preset meanwhile.
        if decision.verdict == "allow" and self.rulebook is not rulebook:
            decision = Decision("deny", "the rules changed while its checkpoint was taken", remedy="Try again.")
        decision = sparing_caches(self.session, call, decision)
        if decision.answer and decision.placement:
            from forge.engine.live_questions import note_approved_hosts

            note_approved_hosts(self.session, call, decision)
        self._sandbox.after_deciding(self.session, call, decision)
        self.session.hooks.tool_decided(session=self.session, call=call, decision=decision)
        return decision

    def describe(self, call: ToolCall, decision: Decision) -> str:
        """Explain a decision in a message that names the tool, the preset, the cause and what to do next."""
        return describe(call, decision, self.preset.id if self.preset else None)

    def update_host(self, **facts: Any) -> None:
        """Record new facts about the host. The keywords are the fields of `Host`."""
        lifecycle.update_host(self.session, facts)

    def distrust_host(self, reason: str) -> None:
        """Stop the session for as long as any restriction is in force."""
        lifecycle.distrust_host(self.session, reason)

    def assume_tools(self, registered: Mapping[str, ToolInfo], active: Sequence[str]) -> None:
        baseline.assume(self.session, registered, active)

    def assume_capabilities(self, wanted: Sequence[str | ToolChanges]) -> None:
        activations.assume(self.session, wanted)

    def assume_sandbox(self, live: bool) -> None:
        """Judge as if a sandbox were live, or as if none could start."""
        lifecycle.note_sandbox(self.session, assumed_sandbox(live=live))

    def notify(self, text: str, level: effects.Level = "info") -> None:
        self.session.notify(text, level)

    def publish(self) -> None:
        """Bring the status bar and the children's environment up to date."""
        publish.publish(self.session)

    def subscriptions(self) -> list[str]:
        wanted = {name for names in self.session.hooks.subscriptions(session=self.session) for name in names}
        if self.rulebook.sandbox_settings.mode != "off":
            wanted.add("sandbox")
        if hides_secrets(self.session):
            wanted.add("secrets")
        if self._checkpoints.is_on(self.session):
            wanted.add("checkpoints")
        return sorted(wanted)

    def retry(self) -> Flow[None]:
        return lifecycle.retry(self.session)

    def navigate(self, entries: Sequence[SessionEntry]) -> None:
        lifecycle.navigate(self.session, entries)
        self.sync()

    @property
    def owns_prompt(self) -> bool:
        """Whether a request's system text is Forge's to set."""
        return (
            bool(self.preset or self.session.changes or self.session.rulebook.limits_skills)
            and self.session.process.compiles
        )

    @property
    def leaves_steps_alone(self) -> bool:
        """Whether a request that only adds replies and tool results to the last one needs just the same edits."""
        session = self.session
        is_ours = all(map(is_built_in, session.hooks.context_with_system.get_hookimpls()))
        return is_ours and not (
            session.changes or system_prompt.edits_messages(session) or shims.edits_messages(session)
        )

    def request_not_offered(self) -> None:
        """Note that a request is going out which the host never offered for editing."""
        self.require_ready()
        lifecycle.stop_compiling(self.session, "does not let Forge edit requests")

    def prompt_parts_missing(self) -> None:
        """Stop applying presets' text: the host has not said what its prompt is made of, so slots would be empty."""
        lifecycle.stop_compiling(self.session, "does not tell Forge the parts of its prompt")

    def message_end(self, message: Message) -> Message:
        messages = [message]
        self.session.hooks.message_end(session=self.session, messages=messages)
        return messages[0]

    def turn_end(self, tokens: int | None) -> Flow[Mapping[str, Any] | None]:
        """Compact the conversation if that is due, and return the compaction entry."""
        flow = self.session.hooks.turn_end(session=self.session, tokens=tokens) if tokens and not self.problem else None
        return (yield from flow) if flow else None

    def summary_texts(self, conversation: Sequence[tuple[str, Sequence[str]]]) -> list[list[str]]:
        """The texts of these messages as a request for a summary may hold them."""
        self.require_ready()
        return system_prompt.summary_texts(self.session, conversation)

    def require_skill(self, name: str) -> None:
        """Raises `ForgeError` if the preset denies this skill."""
        skills.require_allowed(self.session, name)

    def provider_request(self, payload: Any) -> None:
        self.session.hooks.provider_request(session=self.session, payload=payload)

    def run_control_tool(self, arguments: Mapping[str, Any]) -> str:
        self.require_ready()
        text = capability_tool.execute(self.session, arguments)
        self.sync()
        return text

    def forbidden_tools(self) -> list[str]:
        return self.session.tools.forbidden()

    def command(self, family: str, text: str) -> Flow[str]:
        return commands.run_command(self.session, family, text)

    def completions(self, family: str, prefix: str) -> list[str]:
        return commands.completions(self.session, family, prefix)

    def offer_sandbox(self, memory: Mapping[str, Any], compare: "Compare") -> None:
        """Note that the host can run what `begin_command` returns. `memory` is the same as for `start`.

        Comparing presets is the work of `analysis`, which lies above the engine, so the host passes that in.
        """
        self._sandbox.attach(self.session, memory, compare)

    def prepare_sandbox(self) -> None:
        self._sandbox.prepare(self.session)

    def begin_command(self, call: str, job: "Job", prefix: str | None) -> "CommandLine | StartedCommand":
        self.require_ready()
        launch = self._sandbox.begin(self.session, call, job, prefix)
        # Only now are the command's own variables at hand, and the folders open that it was granted. A call
        # that has begun must reach its end, where a look that fails again withholds the output.
        with suppress(Exception):
            self.learn_secrets(job.env)
        return launch

    def continue_command(self, call: str, status: int) -> tuple["CommandLine", bool] | None:
        return self._sandbox.next_part(self.session, call, status)

    def end_command(self, call: str, output: str, *, failed: bool) -> Flow[str | None]:
        try:
            # A command can make a secret and print it, as one that fetches a `.env` does.
            self.learn_secrets()
        finally:
            note = yield from self._sandbox.end(self.session, call, output, failed=failed)
        return note

    def share_with_sandbox(self, text: str) -> None:
        self._sandbox.share(text)

    def offer_checkpoints(self, inherited_run: str | None) -> None:
        """Note that the host will call `end_call` for each call that `has_checkpoint`, and `finish_run`."""
        self._checkpoints.attach(inherited_run)

    def get_ready(self, is_awaited: Callable[[], bool]) -> None:
        """Do some of the first call's work ahead of it. This returns soon after `is_awaited` says True."""
        session = self.session
        if session.problem or not session.restricted or self._ready_for is session.rulebook:
            return

        def give_way() -> None:
            if is_awaited():
                raise _Awaited

        with suppress(_Awaited):
            for step in readiness.steps(session, self._sandbox, self._secrets, self._checkpoints, give_way):
                give_way()
                with suppress(Exception):
                    step()
            self._ready_for = session.rulebook

    def expect(self, call: ToolCall) -> None:
        """Let the recorder load in its own process while this one judges a call that may need it."""
        if not self.problem:
            self._checkpoints.get_ready(self.session, call)

    def note_prompt(self, prompt: str | None) -> str | None:
        """Name the run that has just begun. Returns what the model must be told of undos since its last one."""
        return self._checkpoints.begin_run(self.session, prompt)

    def has_checkpoint(self, call: str) -> bool:
        return self._checkpoints.covers(call)

    def end_call(self, call: str) -> Flow[None]:
        return self._checkpoints.end_call(self.session, call, has_processes=self._sandbox.may_have_processes())

    def finish_run(self) -> Flow[None]:
        """As `agent_settled`, but first tell the person what the run has changed."""
        run = self.session.run
        try:
            yield from self._checkpoints.end_run(self.session, has_processes=self._sandbox.may_have_processes())
        finally:
            # The next prompt may have begun while the recorder was awaited.
            if self.session.run is None or run is None or self.session.run.started == run.started:
                self.agent_settled()

    def offer_restore(self, left: Sequence[str], entered: Sequence[str]) -> Flow[None]:
        return self._undo.offer_restore(self.session, left, entered)

    def close_processes(self) -> None:
        """End the sandbox, and then the recorder, which takes the last checkpoint of any call that was running."""
        self._sandbox.close(self.session)
        self._checkpoints.close()

    def shut_down(self) -> bool:
        """Gives the host its tools back. Returns whether it must have none until the next Forge has started."""
        guarded = bool(self.problem or self.session.restricted)
        baseline.release(self.session)
        return guarded
