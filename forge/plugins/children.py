"""Has subagents load Forge, and denies the call that would start one without it."""

from collections.abc import Iterator

from forge.hookspecs import hookimpl
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall
from forge.session.state import Session


@hookimpl
def subscriptions(session: Session) -> Iterator[str]:
    if session.preset or session.restricted:
        yield "children"
    if session.restricted or session.problem:
        yield "restricted"


@hookimpl
def tool_call(session: Session, call: ToolCall) -> Decision | None:
    obstacle = session.host.child_obstacle
    if not (obstacle and session.restricted and session.setup.rulebook.declarations.lists("children", call.tool)):
        return None
    why = f"a subagent would run without these restrictions, since {obstacle}"
    remedy = "Do the work yourself. The user can update pi-subagents and Forge, then restart Pi."
    return Decision.of(Cause(causes.TOOL, "deny", call.tool, detail=why, remedy=remedy))
