"""`forge log`: prints or summarises the audit log."""

from collections import deque
from collections.abc import Iterable
from itertools import filterfalse
from typing import Annotated, Any, Literal

import typer

from forge.analysis.log.outcomes import REFUSED, as_exported, is_told_by_its_refusal, outcome_of, with_outcomes
from forge.analysis.log.records import ON_CALLS, Filter
from forge.base.errors import ForgeError, one_line
from forge.cli.output import AsJson, complain, say, say_json, say_marked
from forge.cli.runs.since import earliest
from forge.config.layout import find_layout
from forge.records.answers import EARLIER, answer_in_words
from forge.records.audit import AuditLog
from forge.records.lines import Record
from forge.records.logged_calls import subject_of

_HEADINGS = {"asked": "Most often asked", "blocked": "Most often blocked", "refused": "Refused by the sandbox"}


def _mark(record: Record) -> str:
    """An answer is no verdict on the whole call, which the sandbox may refuse something else."""
    outcome = outcome_of(record)
    if record.get(EARLIER):
        return outcome
    if record.get("event") == "answer" or (record.get("event") == "decision" and outcome == REFUSED):
        return "asked"
    return outcome


def _show(record: Record) -> None:
    where = f"{str(record.get('time'))[:19]}Z {record.get('preset') or 'no preset'}"
    if record.get("event") in ON_CALLS:
        subject = one_line(subject_of(record), 600 if "arguments" in record else 200)
        rule = f" ({record['rule']})" if record.get("rule") else ""
        lines = [f"{where} {record.get('tool') or 'no call'} {subject}"]
        if record.get("verdict") != "allow":
            lines.append(f"{record.get('reason')}{rule}")
        if answer := answer_in_words(record):
            lines.append(answer)
        say_marked(_mark(record), "\n      ".join(lines))
    else:
        say_marked("ok", f"{where} {record.get('event')} {record.get('action')} {record.get('capability', '')}")


def _show_rule(group: dict[str, Any]) -> None:
    say(f"{group['count']:6}  {group['rule'] or 'no rule'}")
    for row in group["reasons"]:
        say(f"{row['count']:12}  {one_line(row['reason'], 200)}")
        say(f"{'':14}Latest: {row['tool']} {row['example']}".rstrip())
        for number, edit in enumerate(row.get("suggestion") or ()):
            say(f"{'':14}{'And' if number else 'To allow it,'} {edit['text']}")
            for reach in edit["also"]:
                say(f"{'':16}{reach}")


def _summarise(records: Iterable[Record], as_json: bool) -> None:
    from forge.analysis.log.summary import summarise

    summary = summarise(records)
    if as_json:
        say_json(summary)
        return
    refused = summary.get("refusedCalls", 0)
    allowed, denied = summary["verdicts"]["allow"] - refused, summary["verdicts"]["deny"]
    counts = f"Calls: {summary['calls']}. Allowed: {allowed}. Denied: {denied}."
    if refused:
        counts += f" Refused by the sandbox: {refused}."
    say(f"{counts} Asked about first: {summary['questions']}.")
    for name, heading in _HEADINGS.items():
        if summary[name]:
            say(f"\n{heading}")
        for group in summary[name]:
            _show_rule(group)
    if "answers" in summary:
        say("\nAnswers")
        for row in summary["answers"]:
            say(f"{row['count']:6}  {row['text']}")
    if not summary["exact"]:
        say("\nThere were too many reasons to keep them all, so a count by rule or reason may be too low.")


def log(
    verdict: Annotated[
        Literal["allow", "deny", "refused"] | None, typer.Option(help="Only this outcome. deny includes refused.")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="Only tools that match this pattern.")] = None,
    preset: Annotated[str | None, typer.Option(help="Only this preset: id or scope:id.")] = None,
    session: Annotated[str | None, typer.Option(help="Only the session whose id starts with this.")] = None,
    since: Annotated[str | None, typer.Option(help="Only the last 30m, 1h or 2d, or from a local time on.")] = None,
    last: Annotated[int | None, typer.Option(min=0, help="Only this many of the newest.")] = None,
    changes: Annotated[bool, typer.Option("--changes", help="Also changes of preset and capability.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new records.")] = False,
    as_json: AsJson = False,
    summary: Annotated[bool, typer.Option("--summary", help="Count what is asked and blocked, by rule.")] = False,
) -> None:
    """Show past decisions from the audit log."""
    if summary and follow:
        raise ForgeError("--summary needs an end, and --follow has none. Give one of them.")
    wanted = Filter(verdict, tool, preset, session, "" if since is None else earliest(since), changes).passes
    audit = AuditLog(find_layout().user)
    batches: Iterable[Iterable[Record]] = audit.follow(complain) if follow else [audit.read(complain)]
    for index, batch in enumerate(batches):
        records: Iterable[Record] = filter(wanted, with_outcomes(batch))
        if not (as_json or summary):
            records = filterfalse(is_told_by_its_refusal, records)
        # --last limits only the first batch, which holds the records that were there at the start.
        if index == 0 and last is not None:
            records = deque(records, last)
        if summary:
            _summarise(records, as_json)
            return
        for record in records:
            if as_json:
                say_json(as_exported(record), indent=None)
            else:
                _show(record)
