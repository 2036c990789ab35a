"""What the audit log keeps of a call: what ran and why, without credentials or a file's contents."""

import re
from dataclasses import replace
from typing import Any

from forge.base.errors import one_line
from forge.base.secrets import REDACTED, pipes_a_secret, redact
from forge.policy.decision import Decision, ToolCall
from forge.records.questions import LoggedQuestion, kind_and_file, logged_subject

LEFT_OUT = "[left out]"

MAX_TEXT = 8000
# Text is redacted before it is shortened, because half a credential is not recognised.
MAX_READ = 128 * 1024
_MAX_QUOTED = 1000
_MAX_PARTS = 50
_WORD = re.compile(r"(?:[^\s\\]|\\(?!n))+")


def without_heredocs(line: str) -> tuple[str, bool]:
    """The line without its heredocs' bodies, and whether it is certain where each one ends."""
    if "<<" not in line:
        return line, True
    from forge.shell.heredoc_bodies import without_bodies

    return without_bodies(line, LEFT_OUT)


def _quotation(subject: str, written: str, kept: str) -> str:
    """A cause's subject, cut at the first word that the log leaves out of the line.

    The subject has lost the line's quotes and may be shortened, so redacting it alone could miss a secret.
    """
    subject = redact(subject[:_MAX_QUOTED])
    for found in _WORD.finditer(subject):
        word = found[0].removesuffix("...")
        if word in written and not re.search(rf"(?<!\w){re.escape(word)}", kept):
            return subject[: found.start()] + LEFT_OUT
    return subject


def _requoted(decision: Decision, written: str, kept: str) -> Decision:
    """The decision, quoting nothing of the line that the log leaves out."""
    if not decision.causes:
        return decision
    cause, *others = decision.causes
    quoted = cause._replace(subject=_quotation(cause.subject, written, kept))
    return replace(
        decision,
        reason=decision.reason.replace(cause.sentence, quoted.sentence),
        question=decision.question and decision.question.replace(cause.sentence, quoted.sentence),
        causes=(quoted, *others),
    )


def _question(decision: Decision) -> dict[str, Any] | None:
    if decision.question is None and decision.answer is None:
        return None
    subject = None
    if decision.causes:
        cause = decision.causes[0]
        subject = logged_subject(cause._replace(subject=redact(cause.subject[:MAX_READ])))
    file = decision.origin.path if decision.origin else None
    causes = tuple(dict.fromkeys(map(kind_and_file, decision.causes)))
    return LoggedQuestion(decision.question or decision.reason, subject, file, causes).as_json()


def kept_of(call: ToolCall, decision: Decision) -> dict[str, Any]:
    """The fields of a call's record: `reason`, `question`, and whichever of `command`, `path` and `parts` apply."""
    fields: dict[str, Any] = {}
    if isinstance(path := call.input.get("path"), str):
        fields["path"] = redact(path[:MAX_READ])[:MAX_TEXT]
    if isinstance(written := call.input.get("command"), str):
        written = written[:MAX_READ]
        line, is_clear = without_heredocs(written)
        kept = redact(line)
        fields["command"] = kept[:MAX_TEXT]
        if kept != written or "<<" in written:
            # Leaving text out must not hide a command, so the commands are listed too. The body of an unclear heredoc
            # may have been read as commands, so in that case only those that remain in the line are listed.
            found = (text.partition("\n")[0] for text, _ in decision.parts[:_MAX_PARTS])
            parts = [redact(text) for text in found if is_clear or text in line]
            if pipes_a_secret(line):
                # Apart from its pipe, nothing shows that an `echo` prints a secret.
                parts = [re.sub(r"\b(echo|printf) .*", rf"\1 {REDACTED}", text) for text in parts]
            fields["parts"] = [one_line(text, 200) for text in parts]
            decision = _requoted(decision, written, "\n".join([kept, *parts]))
    return {"reason": decision.reason, **fields, "question": _question(decision)}


def kept_input(call: ToolCall) -> dict[str, Any]:
    """As `kept_of`, for arguments on which no decision is recorded."""
    fields = kept_of(call, Decision("allow"))
    del fields["question"]
    return fields
