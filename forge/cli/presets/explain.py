"""`forge explain`: shows the verdict on a call, and the reason for it."""

import json
import sys
from typing import Annotated, Any

import typer

from forge.analysis.cases import Outcome, assuming_registered, decide, read_case
from forge.analysis.editor.trial import input_of
from forge.analysis.offline import OfflineGate, restricted_by, started_plainly
from forge.base.errors import ForgeError, one_line
from forge.cli.output import AsJson, PresetArgument, complain, say, say_json, say_marked
from forge.cli.project import open_gate
from forge.config.models import Case
from forge.engine.gate import describe
from forge.policy.decision import Decision
from forge.policy.toolset import FILE_TOOLS


def _as_json(gate: OfflineGate, outcome: Outcome) -> dict[str, Any]:
    decision = outcome.decision
    return {
        "verdict": decision.verdict,
        "reason": describe(outcome.call, decision, gate.preset.id if gate.preset else None),
        "rule": decision.rule,
        "causes": list({str(found): found for found in (cause.as_json() for cause in decision.causes)}.values()),
        **decision.where,
        "active": outcome.active,
        "parts": [
            {"command": text, "verdict": part.verdict, "reason": part.reason, "rule": part.rule}
            for text, part in decision.parts
        ],
    }


def _live(gate: OfflineGate) -> OfflineGate | None:
    """If this is the automatic preset and others also restrict it, return the gate under all of them."""
    try:
        return started_plainly(gate)
    except ForgeError as problem:
        complain(f"warning: without --preset, Forge would stop here: {problem}")
        return None


def _answer(gate: OfflineGate, live: OfflineGate | None, case: Case) -> dict[str, Any]:
    answer = _as_json(gate, decide(gate, case))
    if live:
        answer["automatic"] = {"restrictedBy": restricted_by(live), **_as_json(live, decide(live, case))}
    return answer


def _explain_lines(gate: OfflineGate, live: OfflineGate | None, no_sandbox: bool) -> None:
    """Answer one JSON case for each line of stdin. A line that cannot be read gets a deny, marked as an error."""
    for number, line in enumerate(sys.stdin.buffer, 1):
        if not line.strip():
            continue
        try:
            case = read_case(json.loads(line), "<stdin>", number)
            case.sandbox = case.sandbox and not no_sandbox
            answer = _answer(gate, live, case)
        except (ForgeError, ValueError, RecursionError) as problem:
            reason = f"line {number} is not a case: {problem}"
            answer = {"verdict": "deny", "reason": reason, "rule": None, "causes": [], "active": [], "error": True}
        say_json(answer, indent=None)


def _why(decision: Decision) -> str:
    return f"{decision.reason} ({decision.rule})" if decision.rule else decision.reason


def explain(
    preset: PresetArgument,
    tool: Annotated[str | None, typer.Argument(show_default=False)] = None,
    argument: Annotated[str | None, typer.Argument(help="The command, the path or a JSON object.")] = None,
    capability: Annotated[list[str] | None, typer.Option(help="Enable this capability first.")] = None,
    no_sandbox: Annotated[bool, typer.Option("--no-sandbox", help="As if the sandbox could not start.")] = False,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Read calls from stdin, one JSON object a line.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a preset decides on one call, and why."""
    if jsonl == (tool is not None):
        raise ForgeError("Give a tool, as in `forge explain reviewer bash ls`, or --jsonl, but not both.")
    gate = open_gate(preset)
    live = _live(gate)
    if tool is None:
        _explain_lines(gate, live, no_sandbox)
        return
    case = Case(tool=tool, input=input_of(tool, argument), capabilities=tuple(capability or ()), sandbox=not no_sandbox)
    case = assuming_registered(case)
    if as_json:
        say_json(_answer(gate, live, case))
        return
    outcome = decide(gate, case)
    say_marked(outcome.decision.verdict, _why(outcome.decision))
    if outcome.decision.remedy:
        say(f"      {outcome.decision.remedy}")
    if outcome.decision.placement and tool not in FILE_TOOLS and outcome.decision.verdict != "deny":
        say(f"      {outcome.decision.placement.describe()}")
    for text, part in outcome.decision.parts:
        say_marked(part.verdict, f"{one_line(text)}\n        {_why(part)}", indent="  ")
    if live:
        decision = decide(live, case).decision
        say(f"When Pi starts here without --preset, it is also restricted by {', '.join(restricted_by(live))}:")
        say_marked(decision.verdict, _why(decision), indent="  ")
