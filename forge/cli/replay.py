"""forge replay"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from forge.analysis.replay import replay as replay_file
from forge.cli.output import AsJson, PresetArgument, complain, say, say_json, say_marked
from forge.config.diagnostics import one_line
from forge.records.sessions import SessionFile


def replay(
    preset: PresetArgument,
    session_files: Annotated[list[Path], typer.Argument(help="Pi's .jsonl session files.", show_default=False)],
    as_json: AsJson = False,
) -> None:
    """Show what a preset would have blocked or asked in recorded sessions."""
    counts: Counter[str] = Counter()
    for file in [SessionFile(path, complain) for path in session_files]:
        for (call, line, *_), decision in replay_file(preset, file):
            counts[decision.verdict] += 1
            subject = {name: call.input[name] for name in ("command", "path") if name in call.input}
            if as_json:
                verdict = {
                    "tool": call.tool,
                    "verdict": decision.verdict,
                    "reason": decision.reason,
                    "rule": decision.rule,
                }
                say_json(verdict | subject | {"file": str(file.path), "line": line, "parent": call.parent}, indent=None)
            elif decision.verdict != "allow":
                shown = one_line(" ".join(map(str, subject.values())), 200)
                say_marked(decision.verdict, f"{file.path}:{line}: {call.tool} {shown}\n      {decision.reason}")
    if not as_json:
        say(f"{counts['allow']} allowed, {counts['ask']} asked, {counts['deny']} blocked")
