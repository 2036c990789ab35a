"""Tells the calls that the sandbox refused from those that were allowed and ran.

The log is only ever appended to. A call's decision is written before it runs, and what the sandbox refused it comes in
a later record, so a reader has to look ahead before it calls a decision allowed.
"""

from collections import deque
from collections.abc import Iterable, Iterator

from forge.records.lines import Record
from forge.records.logged_calls import is_refusal

REFUSED = "refused"
LOOK_AHEAD = 1000
"""How many records may lie between a call's decision and its refusal. It bounds the reader's memory."""

_IS_OLD = "isOld"
"""Marks a decision whose refusal has no `outcome`, because an earlier release wrote it."""


def outcome_of(record: Record) -> str:
    """Return the record's verdict, or `REFUSED` for either record of a call that the sandbox refused."""
    if record.get("outcome") == REFUSED or is_refusal(record):
        return REFUSED
    return str(record.get("verdict"))


def is_told_by_its_refusal(record: Record) -> bool:
    """Whether a record is the decision on a refused call, and holds no answer that the refusal's record lacks."""
    return record.get("event") == "decision" and outcome_of(record) == REFUSED and "answer" not in record


def as_exported(record: Record) -> Record:
    """Return a record as `--json` prints it. One from an earlier release is printed just as it was written."""
    if _IS_OLD in record:
        return {key: value for key, value in record.items() if key not in (_IS_OLD, "outcome")}
    return record


def with_outcomes(records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records in their order, with `outcome` added to the decision on each call that was then refused."""
    waiting: deque[Record] = deque()
    for record in records:
        if is_refusal(record):
            _mark_decision(waiting, record)
        waiting.append(record)
        if len(waiting) > LOOK_AHEAD:
            yield waiting.popleft()
    yield from waiting


def _mark_decision(waiting: deque[Record], refusal: Record) -> None:
    # Some models use one id for many calls, so only the latest is meant.
    for distance, record in enumerate(reversed(waiting), 1):
        is_allowed = record.get("event") == "decision" and record.get("verdict") == "allow"
        if is_allowed and all(record.get(key) == refusal.get(key) for key in ("session", "call", "tool")):
            waiting[-distance] = record | {"outcome": REFUSED}
            if "outcome" not in refusal:
                waiting[-distance][_IS_OLD] = True
            return
