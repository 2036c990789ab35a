"""Limits on Pi's script tools: no model API if the preset says so, and no listing of forbidden tools."""

from collections.abc import Iterator

from forge.hookspecs import hookimpl
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall
from forge.session.state import Session


@hookimpl
def subscriptions(session: Session) -> Iterator[str]:
    if session.restricted and session.host.has("codemode"):
        yield "scripts"
        if any(not each.model.codemode.models for each in session.setup.presets):
            yield "scripts_without_models"


@hookimpl
def tool_call(session: Session, call: ToolCall) -> Decision | None:
    if call.tool != "codemode" or session.host.script_models_off:
        return None
    for each in session.setup.presets:
        if not each.model.codemode.models:
            why = "the preset turns off model access in scripts, and Forge cannot confirm that it is off"
            remedy = "The user can remove the extension that replaces Pi's codemode, or allow models in the preset."
            rule = each.model.codemode.at("models")
            return Decision.of(Cause(causes.TOOL, "deny", call.tool, rule, detail=why, remedy=remedy))
    return None
