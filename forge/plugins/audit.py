"""Writes every live decision, refusal and answer, and every change of preset or capability, to the audit log."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from forge.base.secrets import REDACTED, redact_all
from forge.base.tool_names import MCP_PREFIX
from forge.hookspecs import hookimpl
from forge.policy.causes import MORE_HOSTS
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL, PI_TOOLS, SHELL_TOOLS
from forge.records.answers import access_asked_by, answer_fields, need_in_words, reply_fields
from forge.records.audit import AuditLog
from forge.records.calls import kept_input, kept_of
from forge.records.questions import LoggedQuestion
from forge.sandbox.consent import ConsentReply, Need
from forge.sandbox.refusals import Refusal
from forge.session.secrets import known_secrets
from forge.session.state import Session

_MCP_ADAPTER = "pi-mcp-adapter"
_MCP_PROXY = "mcp"


def _without_known(session: Session, value: Any) -> Any:
    return known_secrets(session).replaced_in(value, REDACTED, is_shortened=True)


def _call_without_known(session: Session, call: ToolCall) -> ToolCall:
    """Known values go before anything is redacted or shortened, because a part of one is not recognised."""
    arguments, original = _without_known(session, [dict(call.input), dict(call.original)])
    return replace(call, input=arguments, original=original)


def _decision_without_known(session: Session, decision: Decision) -> Decision:
    return replace(
        decision,
        reason=_without_known(session, decision.reason),
        question=_without_known(session, decision.question),
        parts=tuple((_without_known(session, text), part) for text, part in decision.parts),
        causes=tuple(cause._replace(subject=_without_known(session, cause.subject)) for cause in decision.causes),
    )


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
        **redact_all(_without_known(session, dict(fields))),
    }
    log = session.derive(AuditLog, (), lambda: AuditLog(session.layout.user))
    try:
        log.append(record)
    except OSError as problem:
        message = (
            f"Forge cannot write its audit log in {log.folder} ({problem}). "
            "Your rules still apply. Check that the folder is writable and has room."
        )
        session.derive("audit failure", (), lambda: session.notify(message, "warning"))


def _is_mcp(session: Session, call: ToolCall) -> bool:
    if call.tool in PI_TOOLS:
        return False
    # pi-mcp-adapter's direct tools have no prefix, so only their source shows that they are MCP tools.
    source = known.source if (known := session.host.tools.get(call.tool)) else None
    return call.tool == _MCP_PROXY or call.tool.startswith(MCP_PREFIX) or _MCP_ADAPTER in (source or "")


def _details(session: Session, call: ToolCall, decision: Decision) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if _is_mcp(session, call):
        from forge.records.arguments import kept_arguments

        fields["arguments"] = kept_arguments(call.input)
    if decision.causes:
        cited = dict.fromkeys((cause.kind, cause.cited) for cause in decision.causes)
        fields["causes"] = [{"kind": kind, "rule": rule} for kind, rule in cited]
    if hosts := [cause.subject for cause in decision.causes if cause.type is MORE_HOSTS]:
        fields["hosts"] = hosts
    if call.tool == ESCALATION_TOOL and (requested := access_asked_by(decision)):
        fields["requested"] = requested
    return fields


@hookimpl
def tool_decided(session: Session, call: ToolCall, decision: Decision) -> None:
    # An allowed call is not logged if no preset, restriction or capability is in force.
    if session.preset or session.restricted or session.activations or decision.verdict != "allow":
        call, decision = _call_without_known(session, call), _decision_without_known(session, decision)
        fields = {"tool": call.tool, "call": call.id, "parent": call.parent, "verdict": decision.verdict}
        why = {"reason": decision.reason, "rule": decision.rule}
        if decision.answer:
            why |= answer_fields(decision.answer, access_asked_by(decision), is_granted=decision.verdict == "allow")
        where = decision.where if call.tool in (*SHELL_TOOLS, ESCALATION_TOOL) else {}
        sent = {**call.input, **call.original}
        other = {"original": kept_input(ToolCall(call.tool, sent))} if sent != call.input else {}
        _write(
            session,
            "decision",
            fields | why | where | kept_of(call, decision) | other | _details(session, call, decision),
        )


@hookimpl
def sandbox_refused(
    session: Session, call: ToolCall, refused: Sequence[Refusal], noticed: Sequence[str], approved: Sequence[str]
) -> None:
    verdict = "deny" if refused or noticed else "allow"
    fields = {"tool": call.tool, "call": call.id, "parent": call.parent, "verdict": verdict}
    found = {
        "reason": "; ".join([*(f"in the sandbox, {each}" for each in refused), *noticed, *approved]),
        "rule": next((str(each.rule) for each in refused if each.rule), None),
        "refused": [{"kind": each.kind, "subject": each.subject} for each in refused],
    }
    if refused:
        found["outcome"] = "refused"
    _write(session, "sandbox", fields | kept_input(_call_without_known(session, call)) | found)


@hookimpl
def sandbox_asked(session: Session, call: ToolCall | None, need: Need, reply: ConsentReply) -> None:
    fields: dict[str, Any] = {"tool": None, "call": None, "parent": None}
    if call:
        fields = {"tool": call.tool, "call": call.id, "parent": call.parent}
        fields |= kept_input(_call_without_known(session, call))
    question = LoggedQuestion(need_in_words(need), need.subject, None, (("sandbox", None),))
    fields |= {
        "verdict": "allow" if reply.is_yes else "deny",
        "reason": question.reason,
        "question": question.as_json(),
    }
    _write(session, "answer", fields | reply_fields(need, reply))


@hookimpl
def state_changed(session: Session, kind: str, detail: Mapping[str, Any]) -> None:
    _write(session, kind, detail)
