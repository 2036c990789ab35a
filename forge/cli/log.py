"""forge log"""

from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from forge.analysis.history import ON_CALLS, Filter, subject_of
from forge.cli.output import AsJson, complain, say_json, say_marked
from forge.config.diagnostics import one_line
from forge.config.layout import find_layout
from forge.records.audit import AuditLog
from forge.records.lines import Record


def _show(record: Record) -> None:
    where = f"{str(record.get('time'))[:19]}Z {record.get('preset') or 'no preset'}"
    if record.get("event") in ON_CALLS:
        subject = one_line(subject_of(record), 200)
        rule = f" ({record['rule']})" if record.get("rule") else ""
        why = "" if record.get("verdict") == "allow" else f"\n      {record.get('reason')}{rule}"
        say_marked(str(record.get("verdict")), f"{where} {record.get('tool')} {subject}{why}")
    else:
        say_marked("ok", f"{where} {record.get('event')} {record.get('action')} {record.get('capability', '')}")


def log(
    verdict: Annotated[Literal["allow", "deny"] | None, typer.Option(help="Only this final verdict.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only tools that match this pattern.")] = None,
    preset: Annotated[str | None, typer.Option(help="Only this preset: id or scope:id.")] = None,
    session: Annotated[str | None, typer.Option(help="Only the session whose id starts so.")] = None,
    since: Annotated[datetime | None, typer.Option(help="Only from this local time on.")] = None,
    last: Annotated[int | None, typer.Option(min=0, help="Only this many of the newest.")] = None,
    changes: Annotated[bool, typer.Option("--changes", help="Also changes of preset and capability.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new records.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show past decisions from the audit log."""
    earliest = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" if since else ""

    wanted = Filter(verdict, tool, preset, session, earliest, changes).passes
    audit = AuditLog(find_layout().user)
    batches: Iterable[Iterable[Record]] = audit.follow(complain) if follow else [audit.read(complain)]
    for index, batch in enumerate(batches):
        records: Iterable[Record] = filter(wanted, batch)
        for record in records if index or last is None else deque(records, last):
            if as_json:
                say_json(record, indent=None)
            else:
                _show(record)
