"""Writes every live decision, and every change of preset or capability, to the audit log."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from forge.hookspecs import hookimpl
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL, SHELL_TOOLS
from forge.records.audit import AuditLog
from forge.records.calls import kept_of
from forge.records.redaction import redact_all
from forge.session.state import Session

if TYPE_CHECKING:
    from forge.sandbox.refusals import Refusal


def _write(session: Session, event: str, fields: Mapping[str, Any]) -> None:
    preset = session.preset
    record = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "event": event,
        "session": session.host.session_id,
        "pi": session.host.version,
        "cwd": str(session.layout.cwd),
        "preset": preset.key if preset else None,
        "presetHash": preset.digest if preset else None,
        **redact_all(dict(fields)),
    }
    log = session.derive(AuditLog, (), lambda: AuditLog(session.layout.user))
    try:
        log.append(record)
    except OSError as problem:
        message = f"Forge cannot write its audit log in {log.folder} ({problem}). The gate still holds."
        session.derive("audit failure", (), lambda: session.notify(message, "warning"))


@hookimpl
def tool_decided(session: Session, call: ToolCall, decision: Decision) -> None:
    # With nothing in force there was nothing to decide.
    if session.preset or session.restricted or session.activations or decision.verdict != "allow":
        fields = {"tool": call.tool, "call": call.id, "parent": call.parent, "verdict": decision.verdict}
        why = {"reason": decision.reason, "rule": decision.rule} | (
            {"answer": decision.answer} if decision.answer else {}
        )
        where = {"confined": decision.confined} if call.tool in (*SHELL_TOOLS, ESCALATION_TOOL) else {}
        sent = {**call.input, **call.original}
        other = {"original": kept_of(ToolCall(call.tool, sent), Decision("allow"))} if sent != call.input else {}
        _write(session, "decision", fields | why | where | kept_of(call, decision) | other)


@hookimpl
def sandbox_refused(session: Session, call: ToolCall, refused: "Sequence[Refusal]", noticed: Sequence[str]) -> None:
    fields = {"tool": call.tool, "call": call.id, "parent": call.parent, "verdict": "deny"}
    found = {
        "reason": "; ".join([*(f"in the sandbox, {each}" for each in refused), *noticed]),
        "refused": [{"kind": each.kind, "subject": each.subject} for each in refused],
    }
    _write(session, "sandbox", fields | kept_of(call, Decision("allow")) | found)


@hookimpl
def state_changed(session: Session, kind: str, detail: Mapping[str, Any]) -> None:
    _write(session, kind, detail)
