"""/forge: the state of the session, its latest decisions, and a look at the next request."""

import json
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from forge.base.errors import ForgeError, one_line
from forge.base.secrets import is_secret_field, redact
from forge.base.version import __version__
from forge.hookspecs import Command, hookimpl
from forge.plugins.preset_commands import status_text
from forge.policy.decision import Decision, ToolCall
from forge.records.answers import EARLIER, access_asked_by, answer_fields, answer_in_words, need_in_words, reply_fields
from forge.sandbox.consent import ConsentReply, Need
from forge.sandbox.refusals import Refusal
from forge.session.effects import Flow
from forge.session.state import Session
from forge.session.usage import usage_lines

_HIDDEN = "[hidden]"


def hide_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: _HIDDEN if isinstance(entry, str) and is_secret_field(name) else hide_credentials(entry)
            for name, entry in value.items()
        }
    if isinstance(value, list):
        return [hide_credentials(entry) for entry in value]
    return redact(value, _HIDDEN) if isinstance(value, str) else value


class _Latest(NamedTuple):
    """One of the latest decisions, refusals and answers."""

    outcome: str
    """`allow`, `deny`, `refused`, or `asked` for a question that was raised while a command ran."""
    call: str | None
    tool: str | None
    subject: str
    reason: str
    answered: Mapping[str, Any]

    @classmethod
    def of(cls, outcome: str, call: ToolCall | None, reason: str, answered: Mapping[str, Any]) -> "_Latest":
        if call is None:
            return cls(outcome, None, None, "", reason, answered)
        subject = one_line(str(call.input.get("command") or call.input.get("path") or ""), 60)
        return cls(outcome, call.id, call.tool, subject, reason, answered)

    def __str__(self) -> str:
        answer = answer_in_words(dict(self.answered))
        line = f"{self.outcome:5} {self.tool or 'no call'} {self.subject}: {self.reason}"
        return f"{line} ({answer})" if answer else line

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict()
        return {**fields.pop("answered"), **fields}


def _report(session: Session, latest: Sequence[_Latest]) -> str:
    return json.dumps(
        {
            "version": __version__,
            "pi": session.host.version,
            "piFolder": session.host.folder,
            "confinesShell": session.host.confines_shell,
            "preset": session.preset.source.path if session.preset else None,
            "problem": session.problem,
            "needsTrust": session.selection.needs_trust and not session.process.plugin_failure,
            "compiles": session.process.compiles,
            "sandbox": session.sandbox_state,
            "engine": session.sandbox.engine if session.sandbox_state == "live" else None,
            "tmp": _temporary_folder(session),
            "registered": list(session.host.tools),
            "active": list(session.host.active),
            "unseen": _undeclared_arguments(session),
            "unknown": _unknown_to_forge(session),
            "decisions": [each.as_json() for each in latest],
        }
    )


def _temporary_folder(session: Session) -> str | None:
    """Where the session's temporary folder is, or will be. None if commands do not get one."""
    from forge.sandbox.temp_folder import SessionFolder

    has_none = session.sandbox_state == "off" or (session.sandbox_state == "failed" and not session.sandbox.is_passing)
    if has_none or not session.host.session_id:
        return None
    return session.sandbox.tmp if session.sandbox_state == "live" else SessionFolder(session.host.session_id).tmp


def _lines_on_tmp(session: Session) -> Iterator[str]:
    if tmp := _temporary_folder(session):
        enforces = session.sandbox.enforces
        name = "Private /tmp" if enforces.private_tmp else "Temporary folder"
        yield f"{name}: {tmp} (kept for seven days after its last use)"
        if enforces.shared_tmp:
            yield "/tmp is shared: new names there work, and your files there cannot be changed"


def _undeclared_arguments(session: Session) -> dict[str, dict[str, str]]:
    from forge.policy.judge.schemas import undeclared_arguments

    if not session.restricted:
        return {}
    return dict(undeclared_arguments(session.rulebook, session.tools, session.host.active, session.host_facts))


def _unknown_to_forge(session: Session) -> dict[str, Any]:
    from forge.policy.judge.schemas import unknown_to_forge

    return unknown_to_forge(session.rulebook, session.host_facts)._asdict()


class Capture(NamedTuple):
    is_pending: bool = False
    number: int = 0
    text: str = ""
    """The latest request that was caught, credentials hidden."""


class StatusPlugin:
    """Keeps what /forge shows: the last ten decisions, and one captured request with its credentials hidden."""

    def __init__(self) -> None:
        self._decisions: deque[_Latest] = deque(maxlen=10)
        self.capture = Capture()
        self._capture_file: Path | None = None
        self._is_quiet = False

    @hookimpl
    def tool_decided(self, call: ToolCall, decision: Decision) -> None:
        answered = {}
        if decision.answer:
            answered = answer_fields(decision.answer, access_asked_by(decision), is_granted=decision.verdict == "allow")
        self._decisions.append(_Latest.of(decision.verdict, call, decision.reason, answered))

    @hookimpl
    def sandbox_asked(self, call: ToolCall | None, need: Need, reply: ConsentReply) -> None:
        outcome = "allow" if reply.is_earlier else "asked"
        self._decisions.append(_Latest.of(outcome, call, need_in_words(need), reply_fields(need, reply)))

    @hookimpl
    def sandbox_refused(self, call: ToolCall, refused: Sequence[Refusal]) -> None:
        """The refusal takes the place of the decision that let the call start."""
        if not refused:
            return
        latest = _Latest.of("refused", call, f"in the sandbox, {'; '.join(map(str, refused))}", {})
        for index, earlier in reversed(list(enumerate(self._decisions))):
            is_decision = EARLIER not in earlier.answered
            if is_decision and (earlier.outcome, earlier.call, earlier.subject) == ("allow", call.id, latest.subject):
                latest = latest._replace(answered=earlier.answered)
                del self._decisions[index]
                break
        self._decisions.append(latest)

    @hookimpl
    def subscriptions(self) -> Iterator[str]:
        if self.capture.is_pending:
            yield "provider_request"

    @hookimpl
    def provider_request(self, session: Session, payload: Any) -> None:
        if not self.capture.is_pending:
            return
        text = json.dumps(hide_credentials(payload), indent=2)
        self.capture = Capture(False, self.capture.number + 1, text)
        if self._capture_file is None:
            session.notify("The request is captured. See it in the editor." if self._is_quiet else text)
            return
        try:
            self._capture_file.parent.mkdir(parents=True, exist_ok=True)
            self._capture_file.touch(mode=0o600)
            self._capture_file.write_text(text + "\n", encoding="utf-8")
            session.notify(f"The request is in {self._capture_file}.")
        except OSError as problem:
            session.notify(f"The request could not be saved: {problem}", "error")

    @hookimpl
    def forge_commands(self) -> list[Command]:
        payload = "[next|status|cancel] [save=PATH] [--overwrite] [--quiet]"
        return [
            Command("forge status", "[--json]", "show the preset, tools and latest decisions", self._status),
            Command("forge payload", payload, "capture the next request, credentials hidden", self._payload),
        ]

    def _status(self, session: Session, json: bool = False) -> Flow[str]:
        if json:
            return _report(session, self._decisions)
        lines = [f"Forge {__version__} on Pi {session.host.version}", status_text(session)]
        lines += _lines_on_tmp(session)
        if session.activations:
            lines.append(f"Capabilities: {', '.join(active.name for active in session.activations)}")
        lines += yield from usage_lines(session)
        if self._decisions:
            lines += ["Latest decisions:", *map(str, self._decisions)]
        return "\n".join(lines)

    def _payload(
        self, session: Session, action: str = "next", save: str = "", overwrite: bool = False, quiet: bool = False
    ) -> str:
        if action.startswith("save=") and not save:
            action, save = "next", action
        if action not in ("next", "status", "cancel") or (save and not save.startswith("save=")):
            raise ForgeError("Usage: /forge payload next [save=PATH] [--overwrite], status or cancel")
        if action == "next":
            path = session.layout.cwd / Path(save.removeprefix("save=")).expanduser() if save else None
            if path and path.exists() and not overwrite:
                raise ForgeError(f"{path} exists. Add --overwrite to replace it.")
            self._capture_file, self._is_quiet = path, quiet
        if action != "status":
            self.capture = self.capture._replace(is_pending=action == "next")
        return "The next request will be captured." if self.capture.is_pending else "No capture is pending."
