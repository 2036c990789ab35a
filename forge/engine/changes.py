"""Asks a person, after a command, about the changes to protected files that the sandbox has held back or found."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from forge.base.errors import one_line, printable
from forge.engine.answers import FOR_SESSION, NO, NO_SET_ASIDE, ONCE
from forge.policy.decision import ToolCall
from forge.sandbox.refusals import Refusal
from forge.sandbox.runner import SandboxRunner
from forge.sandbox.workspace.pending import Answer, PendingChange, Timing
from forge.session import effects, selection
from forge.session.effects import Flow, Question, StyledLine
from forge.session.state import Session

_ANSWERS = {ONCE: Answer.YES, FOR_SESSION: Answer.YES, NO: Answer.NO, NO_SET_ASIDE: Answer.SET_ASIDE}
_CONSEQUENCES = {
    Timing.HELD: "If you allow it, Forge writes this. Until then the real file is as it was.",
    Timing.DURING_CALL: "If you saved this yourself, or want it, allow it. If you say no, Forge renames it.",
    Timing.MEANWHILE: "If this was you, allow it. If you say no, it stays, and Forge reminds you at the next start.",
}
_STYLES = {"+": "added", "-": "removed"}


class SettledChanges(NamedTuple):
    approved: list[str]
    others: list[str]
    refused: list[Refusal]
    """The held changes that were not written. `others` already tells the model of them."""


def settle_changes(
    session: Session, sandbox: SandboxRunner, call: ToolCall, changes: Sequence[PendingChange]
) -> Flow[SettledChanges]:
    """The call's own changes share one question. Those from between calls get another, as a no means less there."""
    settled = SettledChanges([], [], [])
    earlier = [change for change in changes if change.timing is Timing.MEANWHILE]
    own = [change for change in changes if change.timing is not Timing.MEANWHILE]
    for group in (earlier, own):
        if group:
            answer = yield from _ask(session, call, group)
            notes = settled.approved if answer is Answer.YES else settled.others
            notes.extend(sandbox.settle(change, answer) for change in group)
            if answer is not Answer.YES:
                settled.refused.extend(_refusal_of(change) for change in group if change.timing is Timing.HELD)
    return settled


def _refusal_of(change: PendingChange) -> Refusal:
    return Refusal("change", change.path, "was kept as it is", explains_failure=False)


def _ask(session: Session, call: ToolCall, changes: Sequence[PendingChange]) -> Flow[Answer]:
    # What is on the disk is shown only in part, so only a held change can be known to be exactly the same again.
    is_repeatable = all(change.timing is Timing.HELD for change in changes)
    fingerprint = hashlib.sha256(ascii([(change.path, change.details) for change in changes]).encode()).hexdigest()
    if is_repeatable and fingerprint in session.selection.approved:
        return Answer.YES
    if not session.host.can_ask:
        return Answer.NOBODY_TO_ASK
    rulebook = session.rulebook
    chosen = yield from effects.select(_question(call, changes))
    if chosen is None or session.rulebook is not rulebook:
        return Answer.UNANSWERED
    if chosen == FOR_SESSION:
        selection.approve(session, fingerprint)
    return _ANSWERS[chosen]


def _question(call: ToolCall, changes: Sequence[PendingChange]) -> Question:
    lines = []
    for change in changes:
        lines.append(StyledLine(f"{one_line(change.summary, 1000)}.", "cause"))
        for detail in change.details:
            # A line break in a value must not pass for a line of Forge's own.
            lines.append(StyledLine(printable(detail).replace("\n", "\\n"), _STYLES.get(detail[:1], "muted")))
    lines += [StyledLine(_CONSEQUENCES[timing], "text") for timing in dict.fromkeys(each.timing for each in changes)]
    options = [ONCE, FOR_SESSION, NO]
    if changes[0].timing is Timing.MEANWHILE:
        if any(change.act for change in changes):
            options.append(NO_SET_ASIDE)
        return Question("Forge: did you make this change?", lines, options)
    if isinstance(command := call.input.get("command"), str):
        lines.append(StyledLine(f"The command was: {one_line(command, 300)}", "muted"))
    return Question("Forge: allow this change?", lines, options)
