"""A tool call and the answer to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from forge.config.models import Verdict

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


@dataclass(frozen=True)
class ToolCall:
    tool: str
    input: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""
    parent: str | None = None
    """The id of the call that this one is nested in."""
    raw_input: str | None = None
    """The arguments as the model streamed them, where the host does not check them itself."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str = ""
    rule: str | None = None
    """The `file:line` that caused it."""
    remedy: str = ""
    """A step that would get the call through, if there is one."""
    parts: tuple[tuple[str, "Decision"], ...] = ()
    """For a shell line, each command with its own decision."""

    def __post_init__(self) -> None:
        if self.verdict not in _STRICTNESS:
            raise ValueError(f"{self.verdict!r} is not allow, ask or deny")


def cite(origin: object) -> str | None:
    return None if origin is None else str(origin)


def strictest(decisions: Iterable[Decision]) -> Decision | None:
    """Among equals, one without a remedy wins (the remedy would not be enough), then one with a rule."""
    return max(
        decisions,
        key=lambda decision: (_STRICTNESS[decision.verdict], not decision.remedy, decision.rule is not None),
        default=None,
    )
