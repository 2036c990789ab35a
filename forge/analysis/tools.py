"""Where each of a host's tools stands under the rules in force."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from forge.engine import Forge
from forge.policy import causes
from forge.policy.decision import ToolCall


class Standing(NamedTuple):
    name: str
    source: str
    state: Literal["on", "reachable", "denied"]
    """A `reachable` tool is not declared to the model, but the gate would let a call to it through."""
    why: str
    rule: str | None = None

    def seen(self, sources: Mapping[str, str], declared: Collection[str]) -> "Standing":
        """With what only a request shows: a tool can be active and yet hidden from the model."""
        known = self._replace(source=sources.get(self.name, ""))
        if self.state == "on" and self.name not in declared:
            return known._replace(state="reachable", why="it is active, but only another tool can call it")
        return known


def _standing(forge: Forge, name: str) -> Standing:
    # Other causes depend on a call's arguments.
    whole = [c for c in forge.tool_call(ToolCall(name)).causes if c.ground in (causes.TOOL, causes.TOOL_RULE)]
    if denial := next((cause for cause in whole if cause.verdict == "deny"), None):
        return Standing(name, "", "denied", ". ".join(filter(None, (denial.sentence, denial.remedy))), denial.cited)
    asks = "".join(f"; {cause.sentence}" for cause in whole[:1])
    rule = whole[0].cited if whole else None
    if name in forge.host.active:
        return Standing(name, "", "on", _why_on(forge, name) + asks, rule)
    return Standing(name, "", "reachable", "it is not active, but nothing forbids it" + asks, rule)


def _why_on(forge: Forge, name: str) -> str:
    limits = forge.preset.model.tools if forge.preset else None
    if limits and name in (limits.initial or ()):
        return "it is among the initial tools"
    return "it is among the allowed tools" if limits and limits.allow else "it is active, and nothing forbids it"


def standings(forge: Forge) -> list[Standing]:
    return [_standing(forge, name) for name in forge.host.tools]
