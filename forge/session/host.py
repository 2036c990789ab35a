"""What Forge knows of the program that drives it, and what it asks that program to do."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from forge.policy.toolset import CONTROL_TOOL, PI_TOOLS, SCRIPT_TOOLS, ToolInfo

T = TypeVar("T")


class Effect(NamedTuple):
    kind: str
    data: Mapping[str, Any]


Flow = Generator[Effect, Any, T]
"""Work that needs answers from the host: it yields an effect and is sent that effect's result."""


def finish(flow: Flow[T], perform: Callable[[Effect], Any] = lambda effect: None) -> T:
    """Run a flow to its end. By default no host answers, and every effect gives None."""
    try:
        answer = None
        while True:
            answer = perform(flow.send(answer))
    except StopIteration as done:
        result: T = done.value
        return result


def stock_tools() -> dict[str, ToolInfo]:
    return {name: ToolInfo(name, f"builtin:{name}") for name in (*PI_TOOLS, *SCRIPT_TOOLS, CONTROL_TOOL)}


@dataclass(kw_only=True)
class Host:
    """The host replaces `tools` and `active` when they change; it does not edit them in place."""

    version: str = ""
    features: frozenset[str] | None = None
    """None for a host that lacks nothing."""
    tools: Mapping[str, ToolInfo] = field(default_factory=stock_tools)
    active: Sequence[str] = ("read", "bash", "edit", "write")
    trusted: bool = True
    can_ask: bool = False
    session_id: str = ""
    model: str = ""
    """As `provider/id`."""
    thinking: str = "off"
    system_updates: bool = False
    """Whether the model takes system messages in the middle of a conversation."""
    prompt: Mapping[str, Any] = field(default_factory=dict)
    script_models_off: bool = False
    """Whether codemode scripts are known to have no model API."""

    def has(self, feature: str) -> bool:
        return self.features is None or feature in self.features
