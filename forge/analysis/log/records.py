"""Choosing records of the audit log."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

from forge.analysis.log.outcomes import is_told_by_its_refusal, outcome_of, with_outcomes
from forge.base.tool_names import matches
from forge.config.layout import Layout
from forge.records.audit import AuditLog
from forge.records.lines import Record
from forge.records.logged_calls import subject_of
from forge.records.questions import question_in

ON_CALLS = ("decision", "sandbox", "answer")


def was_asked(record: Record) -> bool:
    return question_in(record) is not None


class Filter(NamedTuple):
    verdict: str | None = None
    tool: str | None = None
    preset: str | None = None
    session: str | None = None
    earliest: str = ""
    """The earliest time to show, in UTC and in the form that the log writes."""
    changes: bool = False
    asked: bool = False
    text: str = ""
    project: Path | None = None
    by_part: bool = False
    """Whether any part of a tool's or a preset's name will do, in either case, as for a person who is typing it."""

    def passes(self, record: Record) -> bool:
        return self._fits_event(record) and self._fits_circumstances(record) and self._fits_call(record)

    def _is_part(self, typed: str | None, name: str) -> bool:
        return self.by_part and matches(f"*{(typed or '').strip().casefold()}*", name.casefold())

    def _fits_event(self, record: Record) -> bool:
        is_wanted_event = self.changes or record.get("event") in ON_CALLS
        if self.verdict == "deny":
            # A refusal is a denial too.
            return is_wanted_event and record.get("verdict") == "deny"
        return is_wanted_event and self.verdict in (None, outcome_of(record))

    def _fits_circumstances(self, record: Record) -> bool:
        key = str(record.get("preset") or "no preset")
        has_preset = self.preset in (None, key, key.rpartition(":")[2]) or self._is_part(self.preset, key)
        is_in_session = str(record.get("session")).startswith(self.session or "")
        is_recent = str(record.get("time")) >= self.earliest
        is_in_project = self.project is None or f"{record.get('cwd')}/".startswith(f"{self.project}/")
        return has_preset and is_in_session and is_recent and is_in_project

    def _fits_call(self, record: Record) -> bool:
        tool = str(record.get("tool") or "no call")
        if self.tool is not None and not (matches(self.tool, tool) or self._is_part(self.tool, tool)):
            return False
        if self.asked and not was_asked(record):
            return False
        return self.text.strip().casefold() in f"{subject_of(record)}\n{record.get('reason')}".casefold()


def newest(layout: Layout, wanted: Filter, count: int) -> list[Record]:
    """Returns the last `count` records that pass the filter and are worth showing, newest first."""
    records = with_outcomes(AuditLog(layout.user).read(lambda _: None))
    shown = (record for record in records if wanted.passes(record) and not is_told_by_its_refusal(record))
    return list(reversed(deque(shown, count)))
