"""Turning an `ask` into an allow or a deny."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace

from forge.config.diagnostics import one_line, printable
from forge.config.models import Verdict
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL, SHELL_TOOLS
from forge.session import effects, selection
from forge.session.effects import Flow
from forge.session.state import Session

ONCE, FOR_SESSION, NO = "Allow once", "Allow this exact call for the session", "No"


def _fingerprint(call: ToolCall) -> str:
    return hashlib.sha256(json.dumps([call.tool, call.input], sort_keys=True, default=repr).encode()).hexdigest()


def _question(call: ToolCall, decision: Decision) -> str:
    """A person must see all that they approve, so a command is never shortened."""
    command = call.input.get("command")
    given = [f"The model's reason: {one_line(str(call.input.get('reason')), 500)}"] * (call.tool == ESCALATION_TOOL)
    shown = (
        [command, *given]
        if isinstance(command, str) and call.tool in (*SHELL_TOOLS, ESCALATION_TOOL)
        else [f"{name}: {one_line(json.dumps(value, ensure_ascii=False), 2000)}" for name, value in call.input.items()]
    )
    reasons = [f"Asked because {reason}" for reason in dict.fromkeys(cause.sentence for cause in decision.causes)]
    return printable("\n".join([f"Forge: allow {call.tool}?", *shown, *reasons]))


def settle(session: Session, call: ToolCall, decision: Decision, judge: Callable[[], Decision]) -> Flow[Decision]:
    """`judge` decides the call afresh."""

    def outcome(verdict: Verdict, what: str) -> Decision:
        return replace(decision, verdict=verdict, reason=f"{what}: {decision.reason}", remedy="")

    if _fingerprint(call) in session.selection.approved:
        return outcome("allow", "approved for this session")
    if not session.host.can_ask:
        return outcome("deny", "it needs a person's approval, and nobody is there to ask")
    answer = yield from effects.select(_question(call, decision), [ONCE, FOR_SESSION, NO])
    if answer not in (ONCE, FOR_SESSION):
        return outcome("deny", "the user did not approve it")
    # The preset may have changed while the question was open.
    if (current := judge()).verdict == "deny":
        return current
    if current.placement != decision.placement:
        return outcome("deny", "the rules changed while the user was being asked")
    if answer == FOR_SESSION:
        selection.approve(session, _fingerprint(call))
    return outcome("allow", "approved by the user")
