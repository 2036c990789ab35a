"""A session's checkpoints: one before and one after each call that can write, and what follows if one is missing."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from forge.base.errors import one_line
from forge.base.paths import inside
from forge.base.secrets import redact
from forge.checkpoints.location import store_folder, take_notes
from forge.config.layout import stores_folder
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall
from forge.policy.toolset import CONTROL_TOOL, ESCALATION_TOOL, FILE_TOOLS, SHELL_TOOLS
from forge.session import effects
from forge.session.effects import Flow
from forge.session.state import Session

if TYPE_CHECKING:
    from forge.checkpoints.recording.client import RecorderClient, RecorderReply

RUN_VARIABLE = "FORGE_RUN"
"""Tells a subagent the run that its calls belong to."""
WAIT_SECONDS = 10

_WRITING_FILE_TOOLS = ("write", "edit")
_ONLY_READ = (*(name for name in FILE_TOOLS if name not in _WRITING_FILE_TOOLS), CONTROL_TOOL, "tool_search")
_POLL_SECONDS = 0.1
_MAX_TEXT = 2000
_MAX_NAMED = 5
_NOT_READY = "The checkpoint is not ready yet."

Ask = Callable[[Decision], Flow[Decision]]


class _Begun(NamedTuple):
    id: str
    """The store's id for the call. Pi's own can repeat."""
    is_nested: bool


class _Uncovered(NamedTuple):
    """What the checkpoint before a call lacks."""

    failure: str | None = None
    """Why there is no checkpoint at all, as a sentence."""
    gaps: Sequence[tuple[str, str]] = ()
    has_more: bool = False


def _kept_text(text: str) -> str:
    return redact(text[: 2 * _MAX_TEXT])[:_MAX_TEXT]


def _command_of(call: ToolCall) -> str | None:
    command = call.input.get("command") if call.tool in (*SHELL_TOOLS, ESCALATION_TOOL) else None
    return command if isinstance(command, str) else None


class SessionCheckpoints:
    """Starts a recorder when one is first needed, and replaces it when the rules change or it dies."""

    def __init__(self) -> None:
        self._is_attached = False
        self._inherited_run: str | None = None
        self._client: RecorderClient | None = None
        self._begun: dict[str, _Begun] = {}
        self._prompt = ""
        self._has_calls = False
        self._is_incomplete = False
        self._told: set[str] = set()

    def attach(self, inherited_run: str | None) -> None:
        """Note that the host reports the end of each call. Without that no checkpoint is taken."""
        self._is_attached, self._inherited_run = True, inherited_run

    def is_on(self, session: Session) -> bool:
        return self._is_attached and session.rulebook.checkpoints.mode != "off"

    def covers(self, call: str) -> bool:
        return call in self._begun

    def get_ready(self, session: Session, call: ToolCall | None = None) -> None:
        """Start the first recorder, unless the call only reads. The call that needs it reports any failure."""
        if self._client is None and self.is_on(session) and not (call and call.tool in _ONLY_READ):
            with suppress(OSError):
                self.start(session)

    def start(self, session: Session) -> "RecorderClient":
        """Raises `OSError` if the recorder cannot be started."""
        if self._client and not self._client.is_alive:
            self.close()
        if self._client is None:
            from forge.checkpoints.project import scope_of
            from forge.checkpoints.recording.client import RecorderClient

            folder = store_folder(stores_folder(session.layout), session.layout.root)
            self._client = RecorderClient(folder, scope_of(session.rulebook))
        return self._client

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _run_id(self, session: Session, started: float) -> str:
        """The id follows from the run's start, so a process that replaces this one finds the same."""
        own = hashlib.sha256(f"{session.host.session_id} {started}".encode(errors="replace")).hexdigest()[:8]
        return self._inherited_run or own

    def _run(self, session: Session) -> dict[str, Any]:
        started = session.run.started if session.run else time.time()
        id = self._run_id(session, started)
        return {"id": id, "session": session.host.session_id, "time": started, "prompt": _kept_text(self._prompt)}

    def begin_run(self, session: Session, prompt: str | None) -> str | None:
        """Return what the model must be told of undos since its last run."""
        self._prompt, self._has_calls, self._is_incomplete = prompt or "", False, False
        if not self._is_attached:
            return None
        if self.is_on(session) and session.run:
            session.emit(effects.export({RUN_VARIABLE: self._run_id(session, session.run.started)}))
        return take_notes(store_folder(stores_folder(session.layout), session.layout.root), session.host.session_id)

    def _ask_recorder(self, session: Session, type: str, **fields: object) -> Flow["RecorderReply | None"]:
        """None if the answer has not come in time, or the person has stopped the run."""
        from forge.checkpoints.recording.client import RecorderReply

        try:
            client = self.start(session)
        except OSError as problem:
            return RecorderReply(error=f"The process that takes checkpoints cannot start: {problem}.")
        number, deadline = client.ask(type, **fields), time.monotonic() + WAIT_SECONDS
        while (reply := client.reply(number, _POLL_SECONDS)) is None:
            is_aborted = yield from effects.keep_waiting()
            if time.monotonic() > deadline or (is_aborted and type == "begin"):
                client.stop_waiting(number)
                break
        return reply

    def _not_started(self, call: ToolCall) -> list[str]:
        """Pi judges all the calls of a reply before it runs any, so those that it has allowed are still waiting."""
        return [] if call.parent else [each.id for each in self._begun.values() if not each.is_nested]

    def admit(self, session: Session, call: ToolCall, decision: Decision, anchor: str, ask: Ask) -> Flow[Decision]:
        """Take the checkpoint before a call that is about to be allowed, and return the decision that then holds."""
        settings = session.rulebook.checkpoints
        # A call behind a proxy runs within the proxy's own call.
        if settings.mode == "off" or call.via:
            return decision
        if decision.verdict != "allow" or call.tool in _ONLY_READ:
            if decision.answer:
                yield from self._after_a_question(session, call)
            return decision
        id = os.urandom(4).hex()
        uncovered = yield from self._begin(session, id, call, decision, anchor)
        # A program that embeds Forge runs its tools in its own way, so only `required` concerns it.
        if not (uncovered.failure or uncovered.gaps) or not (self._is_attached or settings.mode == "required"):
            return decision
        self._warn(session, uncovered)
        if settings.mode == "required":
            detail = _described(session, uncovered)
            remedy = "Tell the user, who can name it in checkpoints.exclude." if uncovered.gaps else "Try again later."
            cause = Cause(causes.NO_CHECKPOINT, "deny", call.tool, settings.at("mode"), detail=detail, remedy=remedy)
            decision = Decision.of(cause)
        elif risk := _risk(session, call, uncovered):
            decision = yield from ask(replace(Decision.of(risk), placement=decision.placement))
            yield from self._after_a_question(session, call)
        if decision.verdict != "allow":
            self._begun.pop(call.id, None)
            if self._client:
                self._client.tell("withdraw", call=id)
        self._is_incomplete |= decision.verdict == "allow" and uncovered.failure is not None
        return decision

    def _after_a_question(self, session: Session, call: ToolCall) -> Flow[None]:
        """What a person has saved while they were asked is theirs, although some calls have been allowed already."""
        waiting = self._not_started(call)
        if call.id in self._begun:
            waiting.append(self._begun[call.id].id)
        if waiting:
            yield from self._ask_recorder(session, "catch_up", not_started=waiting)

    def _begin(self, session: Session, id: str, call: ToolCall, decision: Decision, anchor: str) -> Flow[_Uncovered]:
        if not self._is_attached:
            return _Uncovered("This host cannot take checkpoints.")
        run, command = self._run(session), _command_of(call)
        file = decision.placement.file if decision.placement and call.tool in _WRITING_FILE_TOOLS else None
        record = {
            "id": id,
            "run": run["id"],
            "time": 0,
            "anchor": anchor,
            "tool": call.tool,
            "command": command and _kept_text(command),
            "path": session.disk.resolve(file.on_disk) if file else None,
            "is_confined": decision.confined,
        }
        self._has_calls = True
        reply = yield from self._ask_recorder(
            session, "begin", run=run, call=record, not_started=self._not_started(call)
        )
        if reply and not reply.error:
            self._begun[call.id] = _Begun(id, call.parent is not None)
            return _Uncovered(None, reply.result["gaps"], reply.result["has_more"])
        failure = reply.error if reply and reply.error else _NOT_READY
        if self._client:
            # A checkpoint that is taken while the call runs would show only a part of its changes.
            doubt = "it had no checkpoint before it, so what it changed is not recorded"
            self._client.tell("record_uncovered", run=run, call=record | {"doubt": doubt})
        return _Uncovered(failure)

    def _warn(self, session: Session, uncovered: _Uncovered) -> None:
        """Each path is named once a session, and a failure once a run."""
        gaps = [gap for gap in uncovered.gaps if gap[0] not in self._told]
        is_new_failure = uncovered.failure and not self._is_incomplete
        if gaps or is_new_failure:
            self._told.update(path for path, _ in gaps)
            session.notify(f"Forge: {_described(session, uncovered._replace(gaps=gaps))}", "warning")

    def end_call(self, session: Session, call: str, *, has_processes: bool) -> Flow[None]:
        if begun := self._begun.pop(call, None):
            yield from self._end(session, [begun.id], has_processes=has_processes)

    def _end(self, session: Session, calls: Sequence[str], *, has_processes: bool) -> Flow[None]:
        background_run = self._run(session)["id"] if has_processes else None
        reply = yield from self._ask_recorder(session, "end", calls=calls, background_run=background_run)
        # A checkpoint that is only slow goes on, and the next call waits for it.
        if reply and reply.error:
            self._is_incomplete = True
            session.notify(f"Forge could not record what a call changed, and will try again. {reply.error}", "warning")

    def end_run(self, session: Session, *, has_processes: bool) -> Flow[None]:
        """Tell the person what the run has changed."""
        if not (self.is_on(session) and session.run):
            return
        session.emit(effects.export({RUN_VARIABLE: self._inherited_run}))
        if unfinished := [self._begun.popitem()[1].id for _ in range(len(self._begun))]:
            yield from self._end(session, unfinished, has_processes=has_processes)
        request = {"run": self._run(session), "program": "/forge" if session.host.can_ask else "forge"}
        if self._has_calls:
            reply = yield from self._ask_recorder(session, "finish_run", **request)
            if not self._inherited_run:
                self._report(session, reply)
        elif self._client:
            self._client.tell("finish_run", **request)
        if self._client:
            self._client.tell("prune")

    def _report(self, session: Session, reply: "RecorderReply | None") -> None:
        if reply is None or reply.error or self._is_incomplete:
            session.notify("Forge has not recorded all that this run changed. See `forge changes`.", "warning")
        elif reply.result:
            session.notify(reply.result)


def _described(session: Session, uncovered: _Uncovered) -> str:
    if uncovered.failure:
        return f"Undo does not cover this call. {uncovered.failure}"
    named = [
        f"{one_line(os.path.relpath(path, session.layout.root), 200)} ({why})"
        for path, why in uncovered.gaps[:_MAX_NAMED]
    ]
    more = " and more" if uncovered.gaps[_MAX_NAMED:] else ""
    return f"Undo does not cover {', '.join(named)}{more}."


def _risk(session: Session, call: ToolCall, uncovered: _Uncovered) -> Cause | None:
    """The cause for asking, if the call plainly discards something that is not covered."""
    from forge.policy.discards import discards

    root = str(session.layout.root)
    for command, path, spares_git_folder, is_overwritten in discards(_command_of(call) or "", session.rulebook):
        gaps = [
            (gap, why)
            for gap, why in uncovered.gaps
            if (path is None or inside(gap, path) or inside(path, gap)) and not (spares_git_folder and "/.git/" in gap)
        ]
        is_in_project = path is None or inside(path, root) or inside(root, path) or "/.git/" in path
        # Most files that are written to are new, so without a checkpoint at all that would ask at every turn.
        if gaps or (is_in_project and not is_overwritten and (uncovered.failure or uncovered.has_more)):
            detail = _described(session, uncovered._replace(gaps=gaps or uncovered.gaps))
            origin = session.rulebook.checkpoints.at("mode")
            return Cause(causes.NOT_UNDOABLE, "ask", command, origin, detail=detail.removesuffix("."))
    return None
