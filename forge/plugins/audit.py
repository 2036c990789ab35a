"""Writes every live decision, and every change of preset or capability, to the audit log."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from forge.config.diagnostics import one_line
from forge.hookspecs import hookimpl
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL, SHELL_TOOLS
from forge.records.audit import AuditLog
from forge.session.state import Session

if TYPE_CHECKING:
    from forge.sandbox.refusals import Refusal

_MAX_TEXT = 8000
_HEREDOC_BODY = re.compile(r"""((?<!<)<<-?[ \t]*['"\\]?([\w.-]+)[^\n]*\n).*?(^\t*\2$|\0)""", re.DOTALL | re.MULTILINE)


def _subject(call: ToolCall, decision: Decision) -> dict[str, Any]:
    """A heredoc is a file's contents, so it is left out; the commands that were found in the line are not."""
    subject: dict[str, Any] = {
        name: text[:_MAX_TEXT] for name in ("command", "path") if isinstance(text := call.input.get(name), str)
    }
    if "<<" in subject.get("command", ""):
        cut = "\0" if len(call.input["command"]) > _MAX_TEXT else ""
        subject["command"] = _HEREDOC_BODY.sub(r"\1[left out]\n\2", subject["command"] + cut).removesuffix(cut)
        subject["parts"] = [one_line(text.partition("\n")[0], 200) for text, _ in decision.parts[:50]]
    return subject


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
        **fields,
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
        _write(session, "decision", fields | why | where | _subject(call, decision))


@hookimpl
def sandbox_refused(session: Session, call: ToolCall, refused: "Sequence[Refusal]", noticed: Sequence[str]) -> None:
    fields = {"tool": call.tool, "call": call.id, "parent": call.parent, "verdict": "deny"}
    found = {
        "reason": "; ".join([*(f"in the sandbox, {each}" for each in refused), *noticed]),
        "refused": [{"kind": each.kind, "subject": each.subject} for each in refused],
    }
    _write(session, "sandbox", fields | found | _subject(call, Decision("allow")))


@hookimpl
def state_changed(session: Session, kind: str, detail: Mapping[str, Any]) -> None:
    _write(session, kind, detail)
