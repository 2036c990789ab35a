"""A tool call and the answer to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from forge.config.models import Verdict
from forge.policy.causes import Cause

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
    causes: tuple[Cause, ...] = field(default=(), compare=False)
    """Every reason to ask or deny. The one that decided comes first."""

    @classmethod
    def of(cls, cause: Cause) -> "Decision":
        causes = () if cause.verdict == "allow" else (cause,)
        return cls(cause.verdict, cause.sentence, cause.cited, cause.remedy, causes=causes)

    def __post_init__(self) -> None:
        if self.verdict not in _STRICTNESS:
            raise ValueError(f"{self.verdict!r} is not allow, ask or deny")


def strictest(decisions: Iterable[Decision]) -> Decision | None:
    """The one that decides, with the causes of them all.

    Among equals, one without a remedy wins (the remedy would not be enough), then one with a rule.
    """
    found = list(decisions)
    if len(found) < 2:
        return found[0] if found else None
    winner = max(found, key=lambda each: (_STRICTNESS[each.verdict], not each.remedy, each.rule is not None))
    causes = tuple(dict.fromkeys(cause for each in (winner, *found) for cause in each.causes))
    return winner if causes == winner.causes else replace(winner, causes=causes)
