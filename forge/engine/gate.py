"""Asking every `tool_call` hook about a call. The strictest answer wins, and a hook that fails denies the call."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pluggy

from forge.base.errors import ForgeError, Origin
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL


def is_built_in(plugin: pluggy.HookImpl) -> bool:
    return str(plugin.function.__module__).startswith("forge.plugins.")


def plugin_answers(
    hook: pluggy.HookCaller, session: object, call: ToolCall, behind: Sequence[ToolCall]
) -> Iterator[Decision]:
    """Yield each plugin's decision on a call. `behind` holds the calls that a proxy tool would make for it.

    Each implementation is called by itself, because in pluggy's own loop a wrapper could overrule the others.
    """
    for plugin in reversed(hook.get_hookimpls()):
        name = str(plugin.function.__module__)
        calls = [call] if is_built_in(plugin) else _calls_for_other_plugins([call, *behind])
        for shown in calls:
            arguments = {"session": session, "call": shown}
            answer = deny_on_failure(name, partial(plugin.function, *(arguments[each] for each in plugin.argnames)))
            if answer is not None:
                yield answer if is_built_in(plugin) else _attributed_to(name, answer)


def _calls_for_other_plugins(calls: Sequence[ToolCall]) -> Iterator[ToolCall]:
    """Yield each call, and an escalated one again as `bash`, so that a plugin need not know of either detour."""
    for call in calls:
        yield call
        if call.tool == ESCALATION_TOOL:
            yield replace(call, tool="bash")


def deny_on_failure(name: str, ask: Callable[[], object]) -> Decision | None:
    """The answer of the plugin of this name, or a denial if it raises or answers with anything else."""
    try:
        answer = ask()
        if answer is None or isinstance(answer, Decision):
            return answer
        raise TypeError(f"it returned {type(answer).__name__}, not a Decision")
    except (Exception, SystemExit) as problem:
        failure = Decision("deny", f"the plugin {name} failed: {problem!r}", remedy="Fix or uninstall it.")
        if isinstance(problem, ForgeError) and name.startswith("forge."):
            # One of Forge's own parts has said what is wrong, and nobody could uninstall that part.
            failure = Decision("deny", str(problem), remedy="If it happens again, tell the user.")
        return _attributed_to(name, failure)


def _attributed_to(name: str, answer: Decision) -> Decision:
    """Give another plugin's answer one cause that names the plugin, and drop any say in where the call runs."""
    origin = Origin.parse(str(answer.rule))
    rule = origin or answer.rule
    cause = Cause(causes.PLUGIN, answer.verdict, name, rule, detail=answer.reason, remedy=answer.remedy)
    return replace(answer, causes=() if answer.verdict == "allow" else (cause,), placement=None, origin=origin)


def describe(call: ToolCall, decision: Decision, preset_id: str | None) -> str:
    """Explain a decision in a message that names the tool, the preset, the cause and what to do next."""
    preset = f"the preset '{preset_id}'" if preset_id is not None else "no preset"
    verb = "blocked" if decision.verdict == "deny" else causes.VERBS[decision.verdict]
    text = f"Forge {verb} {call.tool} under {preset}: {decision.reason.rstrip('.')}."
    if decision.verdict == "deny":
        text += " " + (decision.remedy or "Do not work around this; go on without it, or tell the user.")
    return text
