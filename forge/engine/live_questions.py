"""Asks a person for what a command turns out to need while it runs, such as a host."""

import hashlib
import os
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import NamedTuple

from forge.base.domains import canonical
from forge.base.errors import one_line, printable
from forge.engine import answers
from forge.policy import causes
from forge.policy.approvals import Approval, is_among
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import ESCALATION_TOOL
from forge.sandbox.consent import ConsentReply, IsAwaited, Need
from forge.session import effects, selection
from forge.session.effects import Flow, Question, StyledLine
from forge.session.state import Session

_MAX_REMEMBERED = 1024
_LOOK_SECONDS = 0.2
_ENV_DETAIL = (
    "The project's preset lists it under sandbox.env. The model could read the value. After a no, it is faked."
)
ENV_UNATTENDED = (
    "Forge gives commands a fake for {}, since a project's automatic preset names it under sandbox.env and nobody is "
    "here to say yes. For unattended runs, list it in a preset of your own."
)
_HEADINGS = {
    "host": "Forge: let this command reach {}?",
    "publish": "Forge: open the agent's server on port {}?",
    "sign": "Forge: sign with your key?",
    "credential": "Forge: send the real {}?",
    "env": "Forge: let commands read the real {}?",
}


class _Settled(NamedTuple):
    call: ToolCall
    approval: Approval
    reply: ConsentReply


@dataclass
class _OpenQuestion:
    need: Need
    call: ToolCall | None
    answer: Future[ConsentReply] = field(default_factory=Future)
    name: str = field(default_factory=lambda: os.urandom(8).hex())
    is_withdrawn: bool = False
    has_started: bool = True

    @property
    def approval(self) -> Approval:
        return Approval(self.need.kind, self.need.subject)

    def names_the_same_command(self, other: "_OpenQuestion") -> bool:
        # Calls are told apart by identity, because some models use one id for many calls.
        return self.call is other.call and self.need.process == other.need.process


def _given_at_the_gate(session: Session) -> deque[_Settled]:
    return session.derive("hosts approved with their call", (session.rulebook,), lambda: deque(maxlen=_MAX_REMEMBERED))


def note_approved_hosts(session: Session, call: ToolCall, decision: Decision) -> None:
    """A yes to a call answers for each host that its question named, so that the proxy need not ask again."""
    if decision.verdict != "allow" or decision.answer not in ("once", "session"):
        return
    reply = ConsentReply(decision.answer, is_earlier=True)
    for cause in decision.causes:
        if cause.type is causes.HOST:
            _given_at_the_gate(session).append(_Settled(call, Approval("host", canonical(cause.subject)), reply))


def _earlier_reply(settled: Iterable[_Settled], asked: _OpenQuestion) -> ConsentReply | None:
    return next((each.reply for each in settled if each.call is asked.call and each.approval == asked.approval), None)


class LiveQuestions:
    """The `Consent` of one sandbox. Its callers are the sandbox's threads, and each waits until there is a reply.

    All who wait for the same thing wait for one question. A no and an "Always" answer them all, and any other yes only
    the command that the question named. A reply holds for the rest of its call. An answer is worth nothing once the
    rules that raised the question are gone.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._rulebook = session, session.rulebook
        self._lock = threading.Lock()
        self._open: dict[Approval, _OpenQuestion] = {}
        self._settled: deque[_Settled] = deque(maxlen=_MAX_REMEMBERED)

    def ask(self, need: Need, call: ToolCall | None, is_awaited: IsAwaited | None = None) -> ConsentReply:
        # A call's question stays open while its command runs, whatever its clients do.
        is_awaited = None if call else is_awaited
        while is_awaited is None or is_awaited():
            own = _OpenQuestion(need, call)
            with self._lock:
                if earlier := _earlier_reply(self._settled, own):
                    return earlier
                shown = self._open.setdefault(own.approval, own)
            if shown is own:
                self._show(own, is_awaited)
            # `is_awaited` has to be called all along, to know when the last client left.
            while is_awaited and wait([shown.answer], _LOOK_SECONDS).not_done:
                is_awaited()
            reply = shown.answer.result()
            if shown.is_withdrawn and reply.outcome == "unanswered":
                # A client may have come just as the question closed.
                continue
            is_dismissed_for_all = reply.outcome == "unanswered" and call is None and shown.call is None
            if shown.names_the_same_command(own) or is_dismissed_for_all:
                return reply
            if reply.outcome == "no" or (reply.outcome == "always" and not need.is_asked_by_rule):
                with self._lock:
                    self._remember(own, reply)
                return reply
        return ConsentReply("unanswered")

    def ask_before(self, need: Need, call: ToolCall) -> Flow[ConsentReply]:
        """Ask on the host's own thread, about a call whose command has not started."""
        return self._settle(_OpenQuestion(need, call, has_started=False))

    def _show(self, asked: _OpenQuestion, is_awaited: IsAwaited | None) -> None:
        if is_awaited:
            threading.Thread(target=self._withdraw_once_deserted, args=(asked, is_awaited), daemon=True).start()
        try:
            reply = self._session.outbox.run(self._settle(asked))
        except Exception:
            reply = ConsentReply("unanswered")
        with self._lock:
            self._remember(asked, reply)
            del self._open[asked.approval]
        asked.answer.set_result(reply)

    def _withdraw_once_deserted(self, asked: _OpenQuestion, is_awaited: IsAwaited) -> None:
        while wait([asked.answer], _LOOK_SECONDS).not_done:
            if not is_awaited():
                asked.is_withdrawn = True
                self._session.emit(effects.withdraw(asked.name))
                return

    def _remember(self, asked: _OpenQuestion, reply: ConsentReply) -> None:
        if asked.call is not None:
            self._settled.append(_Settled(asked.call, asked.approval, reply))

    def _settle(self, asked: _OpenQuestion) -> Flow[ConsentReply]:
        """This runs on the host's thread, so it may use the session."""
        session = self._session
        if session.problem or session.rulebook is not self._rulebook:
            return ConsentReply("unanswered")
        # A preset that takes away the model's way to ask has closed these questions too. Opening a server is the
        # person's own wish, and a secret is asked for by the preset itself.
        may_ask = asked.need.kind in ("publish", "credential", "env") or ESCALATION_TOOL in session.tools.effective
        if not (session.host.can_ask and may_ask):
            return ConsentReply("nobody")
        reply = _earlier_reply(_given_at_the_gate(session), asked) or (yield from self._reply(asked))
        session.hooks.sandbox_asked(session=session, call=asked.call, need=asked.need, reply=reply)
        return reply

    def _reply(self, asked: _OpenQuestion) -> Flow[ConsentReply]:
        session, need, call = self._session, asked.need, asked.call
        offer = [] if need.is_asked_by_rule else [asked.approval]
        if offer and is_among(asked.approval, answers.stored_approvals(session)):
            return ConsentReply("always", is_earlier=True)
        fingerprint = _fingerprint(asked)
        if fingerprint in session.selection.approved:
            return ConsentReply("session", is_earlier=True)
        question = _question(need, call, offer, answers.usual_answers(session, offer))
        chosen = yield from effects.select(
            question, during=call.id if call and asked.has_started else None, name=asked.name
        )
        if chosen is None or session.rulebook is not self._rulebook:
            return ConsentReply("unanswered")
        if chosen == answers.NO:
            return ConsentReply("no")
        if chosen == answers.NO_BECAUSE:
            return ConsentReply("no", (yield from effects.type_in(answers.WHY)))
        if chosen == answers.ONCE:
            return ConsentReply("once")
        if chosen != answers.FOR_SESSION:
            return ConsentReply(answers.store_approvals(session, offer))
        if fingerprint is None:
            session.notify("Forge allows this once, since it cannot tell which process is asking.", "warning")
            return ConsentReply("once")
        selection.approve(session, fingerprint)
        return ConsentReply("session")


def ask_about_env(session: Session, call: ToolCall, entries: Iterable[str]) -> Flow[list[Approval]]:
    """Return the entries of a project's `env` that have a yes for this call. A no holds for as long as the rules do."""
    declined: set[str] = session.derive("declined entries of env", (session.rulebook,), set)
    given = []
    for entry in (each for each in entries if each not in declined):
        need = Need("env", str(entry), (_ENV_DETAIL,))
        reply = yield from LiveQuestions(session).ask_before(need, call)
        if reply.is_yes:
            given.append(Approval("env", need.subject))
        elif reply.outcome == "no":
            declined.add(entry)
        elif reply.outcome == "nobody":
            session.warn_once(ENV_UNATTENDED.format(entry))
    return given


def _fingerprint(asked: _OpenQuestion) -> str | None:
    """Identify a need for an approval for the session. None if nothing tells it from another process's."""
    described: tuple[object, ...] = (asked.approval, _command_of(asked.call))
    if asked.call is None and asked.need.kind != "publish":
        if not asked.need.process:
            return None
        described += (asked.need.process,)
    return hashlib.sha256(ascii(described).encode()).hexdigest()


def _command_of(call: ToolCall | None) -> str:
    if call is None:
        return ""
    return str(call.input.get("command") or f"{call.tool} {dict(call.input)}")


def _question(need: Need, call: ToolCall | None, offer: list[Approval], options: list[str]) -> Question:
    lines = [StyledLine(one_line(detail, 1000), "cause") for detail in need.details]
    if call is not None:
        lines.append(StyledLine("This command is waiting, and stays in the sandbox:", "muted"))
        lines += [StyledLine(line, "text") for line in printable(_command_of(call)).split("\n")]
    lines += [StyledLine(f"Allowing it always would cover {each.scope}.", "muted") for each in offer]
    return Question(
        _HEADINGS[need.kind].format(one_line(need.subject, 300)), lines, options, is_unexpected=call is None
    )
