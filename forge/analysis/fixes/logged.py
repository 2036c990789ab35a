"""What a record of the audit log wanted: a call from some folder, and perhaps more of the sandbox."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from forge.base.errors import one_line
from forge.config.layout import Layout, find_layout
from forge.policy.toolset import ESCALATION_TOOL
from forge.records.lines import Record
from forge.records.logged_calls import input_in, is_refusal
from forge.records.questions import upgraded

REQUESTS = ("hosts", "ports", "read", "write")


class SandboxNeed(NamedTuple):
    """One thing that a command wanted from inside the sandbox."""

    kind: str
    """One of `REQUESTS`, or else a kind of refusal that no rule lifts."""
    subject: str

    def __str__(self) -> str:
        wording = {"hosts": "the host {}", "ports": "port {}", "read": "reading {}", "write": "writing {}"}
        return wording.get(self.kind, "{}").format(one_line(self.subject, 300))


def layout_of(record: Record, default: Layout) -> Layout:
    """Returns the layout that Pi had, so that a relative path means what it meant in the call."""
    cwd = record.get("cwd")
    return find_layout(cwd) if isinstance(cwd, str) and os.path.isabs(cwd) and "\0" not in cwd else default


def requested_in(record: Record) -> dict[str, list[Any]]:
    """Returns what a call of `bash_escalated` asked for. Older records hold only its hosts, or only the answer."""
    if record.get("tool") != ESCALATION_TOOL:
        return {}
    stored = next((record[key] for key in ("requested", "granted", "declined") if key in record), None)
    lists: dict[str, Any] = {"hosts": upgraded(record).get("hosts"), **(stored if isinstance(stored, dict) else {})}
    return {name: lists[name] for name in REQUESTS if isinstance(lists.get(name), list) and lists[name]}


def whole_input(record: Record) -> dict[str, Any]:
    return input_in(record) | requested_in(record)


def _refused(record: Record, layout: Layout) -> Iterator[SandboxNeed]:
    entries = record["refused"] if isinstance(record["refused"], list) else []
    for entry in (each for each in entries if isinstance(each, dict)):
        kind, subject = str(entry.get("kind")), str(entry.get("subject"))
        if kind == "host":
            yield SandboxNeed("hosts", subject)
        elif kind == "port" and (port := re.fullmatch(r"port (\d+)", subject)):
            yield SandboxNeed("ports", port[1])
        elif kind in ("read", "write"):
            # Where the command's output named no file, the subject is a description.
            path = os.path.normpath(os.path.join(layout.cwd, os.path.expanduser(subject)))
            is_path = " " not in subject or os.path.isabs(subject) or os.path.lexists(path)
            yield SandboxNeed(kind, path) if is_path else SandboxNeed("unknown", subject)
        else:
            yield SandboxNeed("unknown", subject)


def needs_in(record: Record, layout: Layout) -> list[SandboxNeed]:
    """Returns what the sandbox refused the call, or what the call asked to have opened."""
    if is_refusal(record):
        return list(_refused(record, layout))
    return [SandboxNeed(name, str(entry)) for name, entries in requested_in(record).items() for entry in entries]
