"""Blocks calls to tools that are not authorised, and says what would change that."""

import json
from dataclasses import replace

from forge.hookspecs import hookimpl
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import CONTROL_TOOL, Refusal
from forge.prompt.messages import Request
from forge.session import activations
from forge.session.state import Session


def _why(session: Session, tool: str, refusal: Refusal) -> str:
    if refusal.cause == "denied":
        return f"it matches the deny entry '{refusal.entry}'"
    if refusal.cause == "removed":
        names = [active.name for active in session.activations if refusal.entry in active.remove]
        return f"the capability '{names[0]}' removes it" if names else "the parent session removed it"
    if refusal.cause == "outside":
        return "it is not among the allowed tools"
    return "it is not enabled now" if tool in session.host.tools else "no tool of that name is registered"


def _remedy(session: Session, tool: str) -> str:
    helpful = [
        offer
        for offer in (session.preset.offers.values() if session.preset else ())
        if not activations.obstacle(session, offer.capability.tools.add)
        and not session.tools_with([*session.activations, activations.from_offer(session, offer)]).refusal(tool)
    ]
    for offer in helpful:
        if activations.open_to_model(offer) and CONTROL_TOOL in session.tools.effective:
            return f"To get it, call {CONTROL_TOOL} with {json.dumps({'action': 'enable', 'id': offer.binding.id})}."
    return f"Ask the user to run /capability enable-bound {helpful[0].binding.id}." if helpful else ""


@hookimpl
def tool_call(session: Session, call: ToolCall) -> Decision | None:
    refusal = session.tools.refusal(call.tool)
    # Allowing a proxy tool allows what it reaches, short of what is denied by name.
    if refusal is None or (call.via and refusal.cause not in ("denied", "removed")):
        return None
    remedy = _remedy(session, call.tool) if refusal.cause == "off" else ""
    why = _why(session, call.tool, refusal)
    return Decision.of(Cause(causes.TOOL, "deny", call.tool, refusal.origin, detail=why, remedy=remedy))


@hookimpl
def context_with_system(session: Session, request: Request) -> None:
    """A tool that registers late is declared before Forge can switch it off, so take that back here."""
    if not session.tools.gate_on:
        return
    forbidden = session.derive("forbidden", (session.tools,), lambda: frozenset(forbidden_tools(session)))
    forbidden = forbidden.difference(session.host.active)
    for index, message in enumerate(request.messages):
        if message.tools and (withheld := tuple(name for name in message.tools if name in forbidden)):
            request.messages[index] = replace(message, withheld=withheld)


def forbidden_tools(session: Session) -> list[str]:
    """The registered tools that nothing can enable under this preset."""
    unchanged = session.tools_with(())
    refusals = {name: unchanged.refusal(name) for name in session.host.tools}
    return [name for name, refusal in refusals.items() if refusal and refusal.cause != "off"]
