"""Reading a call back from its record in the audit log."""

import json
from typing import Any

from forge.base.secrets import REDACTED
from forge.records.calls import LEFT_OUT, MAX_TEXT
from forge.records.lines import Record


def _arguments(record: Record) -> dict[str, Any]:
    found = record.get("arguments")
    return found if isinstance(found, dict) else {}


def subject_of(record: Record) -> str:
    if arguments := _arguments(record):
        return json.dumps(arguments, ensure_ascii=False)
    return str(record.get("command") or record.get("path") or "")


def input_in(record: Record) -> dict[str, Any]:
    named = {name: record[name] for name in ("command", "path") if isinstance(record.get(name), str)}
    return _arguments(record) | named


def is_refusal(record: Record) -> bool:
    return record.get("event") == "sandbox" and bool(record.get("refused"))


def is_abridged(record: Record) -> bool:
    """Whether the record may lack part of the call's input, so that it cannot be judged again exactly."""
    subject = subject_of(record)
    return len(subject) >= MAX_TEXT or any(mark in subject for mark in (REDACTED, LEFT_OUT))
