"""The hooks that a plugin can implement. Forge's own plugins are called first, in a fixed order, then the rest."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pluggy

from forge.policy.decision import Decision, ToolCall
from forge.prompt.facts import Macro, Slot
from forge.prompt.messages import Message, Request
from forge.sandbox.consent import ConsentReply, Need
from forge.sandbox.refusals import Refusal
from forge.session.effects import Flow
from forge.session.state import Session

hookspec = pluggy.HookspecMarker("forge")
hookimpl = pluggy.HookimplMarker("forge")


class Command(NamedTuple):
    """A subcommand of one of Forge's slash commands. `run` gets the session and the arguments."""

    name: str
    """The command as it is typed, without the slash: `preset use`."""
    usage: str
    """The arguments, written as `<required>`, `[optional]`, or `<text...>` for the rest of the line."""
    about: str
    run: Callable[..., str | Flow[str]]
    complete: Callable[[Session], Iterable[str]] | None = None
    parses_itself: bool = False
    """Whether `run` gets the rest of the line as one text, whatever `usage` says."""


class Hooks:
    """Where a hook says "Subscribe to", the host sends its event only while `subscriptions` returns that name."""

    @hookspec
    def before_agent_start(self, session: Session, prompt: str | None) -> None:
        """A run begins. `prompt` is None if the agent was woken without a prompt from the user."""

    @hookspec
    def context_with_system(self, session: Session, request: Request) -> None:
        """Edit a request in place before it goes to the model. If this raises, it is not sent."""

    @hookspec
    def tool_call(self, session: Session, call: ToolCall) -> Decision | None:
        """Judge a call. The strictest answer wins, raising denies, and any answer freezes the input."""

    @hookspec
    def tool_decided(self, session: Session, call: ToolCall, decision: Decision) -> None:
        """Observe the final decision on a live call, after any question."""

    @hookspec
    def sandbox_refused(
        self,
        session: Session,
        call: ToolCall,
        refused: Sequence[Refusal],
        noticed: Sequence[str],
        approved: Sequence[str],
    ) -> None:
        """Observe what the sandbox kept a call from doing, what was found after it, and what a person then allowed."""

    @hookspec
    def sandbox_asked(self, session: Session, call: ToolCall | None, need: Need, reply: ConsentReply) -> None:
        """Observe the answer to what a running command needed: a host, a signature, or opening its server."""

    @hookspec(firstresult=True)
    def tool_result(self, session: Session, call: ToolCall, text: str) -> str | None:
        """Replace a tool's output. Subscribe to `tool_result:NAME`."""

    @hookspec
    def message_end(self, session: Session, messages: list[Message]) -> None:
        """Replace the one message in the list before it is stored. Subscribe to `message_end`."""

    @hookspec(firstresult=True)
    def turn_end(self, session: Session, tokens: int) -> Flow[Mapping[str, Any] | None] | None:
        """Return a flow whose result is a compaction entry. Subscribe to `turn_end`."""

    @hookspec
    def provider_request(self, session: Session, payload: Any) -> None:
        """Observe what is sent to the provider. Subscribe to `provider_request`."""

    @hookspec
    def setup_loaded(self, session: Session) -> None:
        """A preset, or none, has taken effect in this process."""

    @hookspec
    def state_changed(self, session: Session, kind: str, detail: Mapping[str, Any]) -> None:
        """The `preset` or a `capability` has changed."""

    @hookspec
    def subscriptions(self, session: Session) -> Iterable[str] | None:
        """The optional events and details that this plugin needs from the host just now."""

    @hookspec
    def forge_slots(self) -> Mapping[str, Slot] | None:
        """Return the plugin's prompt slots, by name."""

    @hookspec
    def forge_macros(self) -> Mapping[str, Macro] | None:
        """Macros by name, for `{{ extensions.NAME }}`."""

    @hookspec
    def forge_folders(self) -> Iterable[str | os.PathLike[str]] | None:
        """Absolute paths of folders laid out like `.pi/forge`, for the scope `package`. Asked once, at the start."""

    @hookspec
    def forge_commands(self) -> Iterable[Command] | None:
        """Subcommands of /preset, /capability, /profile and /forge."""
