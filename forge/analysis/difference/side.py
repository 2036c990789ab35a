"""One version of the rules, and its verdict on a described call."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from forge.analysis.cases import arrange
from forge.analysis.difference.atoms import STRICTNESS, Atom, atoms_of
from forge.config.models import Case, RegisteredTool, ToolChanges
from forge.engine import Forge
from forge.policy import causes
from forge.policy.decision import Decision, ToolCall
from forge.policy.hearing import Hearing
from forge.policy.rulebook import NO_SANDBOX, Standing
from forge.policy.toolset import ESCALATION_TOOL
from forge.session.host import stock_tools


class Side:
    def __init__(self, forge: Forge) -> None:
        self.forge, self.book = forge, forge.rulebook
        self._decisions: dict[str, Decision] = {}
        self._circumstances: object = None

    @cached_property
    def atoms(self) -> list[Atom]:
        return atoms_of(self.book)

    def _arrange(self, data: Mapping[str, Any]) -> None:
        """The tool is taken to exist beside Pi's own."""
        case = Case(tool=data["tool"])
        case.registered = tuple(RegisteredTool(name=name) for name in (*stock_tools(), case.tool))
        case.baseline = tuple(data.get("baseline", case.baseline))
        case.capabilities = tuple(ToolChanges(add=tuple(each["add"])) for each in data.get("capabilities", ()))
        arrange(self.forge, case)

    def decide(self, data: Mapping[str, Any]) -> Decision:
        if (key := json.dumps(data)) not in self._decisions:
            circumstances = {name: value for name, value in data.items() if name not in ("input", "sandbox")}
            if circumstances != self._circumstances:
                self._arrange(data)
                self._circumstances = circumstances
            self.forge.assume_sandbox(data.get("sandbox", True))
            self._decisions[key] = self.forge.tool_call(ToolCall(data["tool"], data["input"]))
        return self._decisions[key]

    def refuses(self, data: Mapping[str, Any]) -> bool:
        """Whether the tool itself is kept out, whatever its arguments."""
        found = self.decide({**data, "input": {}}).causes
        return any(cause.ground is causes.TOOL and cause.verdict == "deny" for cause in found)

    def can_run(self, tool: str) -> bool:
        return not self.refuses({"tool": tool, **turned_on(tool)})

    def fallback(self, *, live: bool) -> int:
        """How strictly a command is treated that no rule names."""
        hearing = Hearing.of(self.book, ToolCall("bash"), Standing() if live else NO_SANDBOX)
        return max((STRICTNESS[each.verdict] for each in hearing.fallbacks), default=0)


def turned_on(tool: str) -> dict[str, Any]:
    return {"capabilities": [{"add": ["bash" if tool == ESCALATION_TOOL else tool]}]}
