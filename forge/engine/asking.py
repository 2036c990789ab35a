"""Turns an `ask` verdict into an allow or a deny, from an earlier approval or by asking a person."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from forge.engine import answers
from forge.engine.answers import FOR_SESSION, NO_BECAUSE, ONCE
from forge.engine.question import about_leaving, question, with_no_sandbox
from forge.policy import approvals
from forge.policy.approvals import Approval
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL, SHELL_TOOLS
from forge.sandbox.git.project_state import project_state
from forge.session import effects, selection
from forge.session.effects import Flow, Question
from forge.session.state import Session

Answer = Literal["once", "session", "always", "no"]

_MAX_AT_ONCE = 4
_OUTCOMES = {
    "once": "approved by the user",
    "session": "approved for this session",
    "always": "approved for this project",
    "no": "the user did not approve it",
}


def _fingerprint(call: ToolCall, decision: Decision) -> str:
    """Identify a call for "this exact call" approvals. A shell call's timeout makes no difference."""
    ignored = ("timeout",) if call.tool in (*SHELL_TOOLS, ESCALATION_TOOL) else ()
    arguments = {name: value for name, value in call.input.items() if name not in ignored}
    # The same words check out other files once a branch has moved.
    incoming = decision.placement.incoming if decision.placement else ()
    # And they open another folder once a link has been changed.
    wanted = [cause.wanted for cause in decision.causes if cause.wanted]
    described = json.dumps(
        [call.tool, arguments, call.original, decision.confined, incoming, wanted], sort_keys=True, default=repr
    )
    return hashlib.sha256(described.encode()).hexdigest()


def _answered(decision: Decision, answer: Answer, remedy: str = "") -> Decision:
    reason = f"{_OUTCOMES[answer]}: {decision.reason}"
    verdict: Literal["allow", "deny"] = "deny" if answer == "no" else "allow"
    return replace(decision, verdict=verdict, reason=reason, remedy=remedy, answer=answer, question=decision.reason)


def _always_allowed(session: Session, decision: Decision) -> Decision:
    """Allow a call by the stored approvals, and note which paths among them it needs."""
    root, confined = str(session.layout.root), _is_contained(session, decision)
    used = [
        each
        for each in answers.stored_approvals(session)
        if any(approvals.lifts([each], cause, root, confined=confined) for cause in decision.causes if cause.wanted)
    ]
    return replace(_answered(decision, "always"), always_open=tuple(approvals.grants_in(used)))


def _leaves_sandbox(call: ToolCall, decision: Decision) -> bool:
    """Whether a yes would run something outside a live sandbox. Without one, a shell call has no placement."""
    return call.tool in (*SHELL_TOOLS, ESCALATION_TOOL) and decision.placement is not None and not decision.confined


def _project_state(session: Session, call: ToolCall) -> str | None:
    return project_state(session.rulebook, session.sandbox, call)


def _approve_for_session(session: Session, call: ToolCall, decision: Decision) -> Answer:
    if not _leaves_sandbox(call, decision):
        selection.approve(session, _fingerprint(call, decision))
        return "session"
    state = _project_state(session, call)
    if state is None:
        session.notify("Forge allows this once, since it could not tell when the project's files change.", "warning")
        return "once"
    selection.approve_unconfined(session, _fingerprint(call, decision), state)
    return "session"


def _by_session_approval(session: Session, call: ToolCall, decision: Decision) -> Decision | None:
    """Allow a call whose approval for the session still holds. One that has lapsed is taken back."""
    fingerprint = _fingerprint(call, decision)
    if not _leaves_sandbox(call, decision):
        return _answered(decision, "session") if fingerprint in session.selection.approved else None
    state = session.selection.approved_unconfined.get(fingerprint)
    if state is not None and state == _project_state(session, call):
        return replace(_answered(decision, "session"), project_state=state)
    selection.approve_unconfined(session, fingerprint, None)
    return None


def _is_contained(session: Session, decision: Decision) -> bool:
    """Whether approvals that were given for confined calls apply. They need a sandbox that fully contains programs."""
    return decision.confined and session.sandbox.enforces.contains_programs


def _still_open(session: Session, decision: Decision) -> list[Cause]:
    """Return the causes that no stored approval lifts."""
    given = answers.stored_approvals(session)
    root, confined = str(session.layout.root), _is_contained(session, decision)
    return [cause for cause in decision.causes if not approvals.lifts(given, cause, root, confined=confined)]


def _on_offer(causes: Sequence[Cause], root: str, *, confined: bool) -> list[Approval]:
    """Return the approvals that "always" would store, or none unless a few would settle every cause."""
    wanted = dict.fromkeys(approvals.wanted_for(cause, root, confined=confined) for cause in causes)
    for each in [each for each in wanted if each and each.kind == "write"]:
        wanted.pop(each._replace(kind="read"), None)
    return [] if None in wanted or len(wanted) > _MAX_AT_ONCE else list(filter(None, wanted))


def _with_warning(
    session: Session, call: ToolCall, decision: Decision, asked: Question, *, has_lapsed: bool
) -> Question:
    """Say in a question if a yes would run a command with all the person's rights."""
    if _leaves_sandbox(call, decision):
        return about_leaving(asked, is_in_part=bool(decision.where.get("outside")), has_lapsed=has_lapsed)
    return with_no_sandbox(asked) if call.tool in SHELL_TOOLS and session.sandbox_state == "failed" else asked


def settle(session: Session, call: ToolCall, decision: Decision, judge: Callable[[], Decision]) -> Flow[Decision]:
    """Return the final decision on a call that needs approval. `judge` decides the call again after the answer."""
    was_approved = _fingerprint(call, decision) in session.selection.approved_unconfined
    if approved := _by_session_approval(session, call, decision):
        return approved
    if not session.host.can_ask:
        reason = f"it needs a person's approval, and nobody is there to ask: {decision.reason}"
        return replace(decision, verdict="deny", reason=reason, remedy="", question=decision.reason)
    causes = _still_open(session, decision)
    if decision.causes and not causes:
        return _always_allowed(session, decision)
    offer = _on_offer(causes, str(session.layout.root), confined=_is_contained(session, decision))
    always, options = answers.always_answer(offer), answers.usual_answers(session, offer)
    asked = question(call, causes, options, offer, decision.placement.grants if decision.placement else ())
    chosen = yield from effects.select(_with_warning(session, call, decision, asked, has_lapsed=was_approved))
    if chosen not in (ONCE, FOR_SESSION, always):
        why = (yield from effects.type_in(answers.WHY)) if chosen == NO_BECAUSE else ""
        return _answered(decision, "no", why and f"The user says: {why}")
    # The preset may have changed while the question was open.
    if (current := judge()).verdict == "deny":
        return replace(current, answer="once")
    if current.placement != decision.placement:
        return replace(decision, verdict="deny", reason="the rules changed while the user was asked", answer="once")
    if chosen == FOR_SESSION:
        return _answered(decision, _approve_for_session(session, call, decision))
    if chosen == always and answers.store_approvals(session, offer) == "always":
        return _always_allowed(session, decision)
    return _answered(decision, "once")
