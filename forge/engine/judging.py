"""Hearing every plugin on a call. One that fails denies it."""

from dataclasses import replace

import pluggy

from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall, strictest
from forge.session.state import Session


def judge(session: Session, call: ToolCall) -> Decision | None:
    if session.problem:
        return Decision.of(Cause(causes.TOOL, "deny", call.tool, detail=session.problem))
    # Not through pluggy's own call, in which a wrapper could overrule the other plugins.
    answers = [_answer(session, plugin, call) for plugin in reversed(session.hooks.tool_call.get_hookimpls())]
    return strictest(answer for answer in answers if answer is not None)


def _answer(session: Session, plugin: pluggy.HookImpl, call: ToolCall) -> Decision | None:
    arguments, name = {"session": session, "call": call}, plugin.function.__module__
    try:
        answer = plugin.function(*(arguments[wanted] for wanted in plugin.argnames))
        if not (answer is None or isinstance(answer, Decision)):
            raise TypeError(f"it returned {type(answer).__name__}, not a Decision")
    except (Exception, SystemExit) as problem:
        answer = Decision("deny", f"the plugin {name} failed: {problem!r}", remedy="Mend or uninstall it.")
    if answer is None or answer.verdict == "allow" or answer.causes:
        return answer
    cause = Cause(causes.PLUGIN, answer.verdict, name, answer.rule, detail=answer.reason, remedy=answer.remedy)
    return replace(answer, causes=(cause,))
