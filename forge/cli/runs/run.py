"""`forge run`: runs one prompt in Pi under a preset, with nobody to ask."""

import os
import re
import signal
import sys
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import typer

from forge.analysis.offline import Project
from forge.base.errors import ForgeError, terminal_safe
from forge.checkpoints.history import RunHistory
from forge.checkpoints.store.database import opened
from forge.cli.output import Approve, complain, say_json
from forge.cli.runs.changes import find_store
from forge.hosts.installer import fetch_sandbox, find_pi
from forge.hosts.pi.driver import Decided, Refused, decision_in, gated_pi, refusal_in
from forge.hosts.rpc import events
from forge.hosts.rpc.errors import PiError
from forge.hosts.rpc.launch import Launch

_START_SECONDS = 120
_NO_PRESET = (
    "No preset applies by itself here, so nothing would limit this run. "
    "Name one with --preset, or make one with `forge init`. To run without one, give --preset none."
)
_PASTE = (
    "forge: to allow what was refused, put this in your preset. If that has `rules` or `sandbox` already, "
    "add the lines there, in place of any with the same id or key:"
)

_Event = events.Event | Decided | Refused


@dataclass
class Summary:
    session: str | None = None
    preset: str | None = None
    allowed: int = 0
    blocked: int = 0
    refused: int = 0
    """The calls that the gate allowed and the sandbox then refused something. They do not count as allowed."""
    tokens: int = 0
    cost: float = 0
    error: str | None = None
    changes: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self._allowed_calls: set[str] = set()

    def count(self, event: _Event) -> None:
        match event:
            case Decided(verdict="allow"):
                self.allowed += 1
                self._allowed_calls.add(event.call)
            case Refused() if event.call in self._allowed_calls:
                # A call counts once, however many things it was refused.
                self._allowed_calls.remove(event.call)
                self.allowed -= 1
                self.refused += 1
            case Decided():
                self.blocked += 1
            case events.Usage():
                self.tokens += event.input + event.output + event.cache_read + event.cache_write
                self.cost += event.cost
            case events.Settled(outcome="handled"):
                self.error = "the prompt never reached the model"
            case events.Settled(outcome="aborted" | "error"):
                self.error = event.error or f"the run ended as {event.outcome}"


class _TextOutput:
    def __init__(self) -> None:
        self._line_open = False
        self._remedies_shown: set[str] = set()
        self._preset_lines: list[str] = []

    def end_line(self) -> None:
        if self._line_open:
            print(flush=True)
        self._line_open = False

    def show(self, event: _Event) -> None:
        match event:
            case events.TextDelta(text) if text:
                print(terminal_safe(text), end="", flush=True)
                self._line_open = not text.endswith("\n")
            case events.Usage():
                self.end_line()
            case Decided(verdict="deny"):
                complain(event.reason)
            case Refused():
                self._show_refusal(event)
            case events.Notice(level="warning" | "error"):
                complain(f"{event.level}: {event.text}")
            case events.Retry():
                complain(f"warning: retry {event.attempt} of {event.max_attempts}: {event.error}")

    def _show_refusal(self, refusal: Refused) -> None:
        text = f"Forge's sandbox refused this: {refusal.reason}."
        if refusal.lines:
            self._preset_lines = refusal.lines
        elif refusal.remedy and refusal.remedy not in self._remedies_shown:
            self._remedies_shown.add(refusal.remedy)
            text += f" {refusal.remedy}"
        complain(text)

    def show_preset_lines(self) -> None:
        """They are shown once, at the end, because a preset can hold each key and each rule's id only once."""
        if self._preset_lines:
            complain("\n".join([_PASTE, *self._preset_lines]))


def _show_json(event: _Event | Summary) -> None:
    fields = event._asdict() if isinstance(event, Decided | Refused) else asdict(event)
    say_json({"type": re.sub(r"(?<=.)(?=[A-Z])", "_", type(event).__name__).lower(), **fields}, indent=None)


def _show_summary(summary: Summary) -> None:
    if summary.changes:
        complain(f"forge: {summary.changes['text']}")
    if summary.error:
        complain(f"forge: {summary.error}")
    refused = f", {summary.refused} refused by the sandbox" if summary.refused else ""
    complain(
        f"forge: {summary.allowed} allowed, {summary.blocked} blocked{refused}; {summary.tokens:,} tokens, "
        f"${summary.cost:.4f}; session {summary.session or 'not started'}"
    )


def _events(
    launch: Launch, preset: str | None, prompt: str, timeout: float | None, summary: Summary
) -> Generator[_Event, None, None]:
    started = time.monotonic()
    with gated_pi(launch, preset, timeout=timeout or _START_SECONDS) as pi:
        # Pi has the last word on the choice, since a resumed session brings its own preset, or none.
        if preset is None and pi.preset is None:
            raise ForgeError(_NO_PRESET)
        summary.session, summary.preset = pi.client.session_id, pi.preset
        yield from pi.notices
        remaining = None if timeout is None else timeout - (time.monotonic() - started)
        for event in pi.client.prompt(prompt, timeout=remaining):
            yield decision_in(event) or refusal_in(event) or event


def _changes_since(started: float, session: str | None) -> dict[str, Any] | None:
    """What the run changed. It is read from the store, so it is there even if Pi has died or timed out."""
    folder = find_store()
    if not (folder and session):
        return None
    with suppress(ForgeError), opened(folder) as store:
        scope = store.scope()
        if scope is None:
            return None
        for report in RunHistory(store, scope).reports(session=session):
            found = report.summary
            if report.run.time >= started and not found.is_empty:
                counts = {"changed": len(found.files) - found.deleted, "deleted": found.deleted, "git": found.git}
                is_doubted = any(call.doubt for call in report.calls)
                doubt = " The record may be incomplete: see forge changes." if is_doubted else ""
                return {"run": report.run.id, **counts, "text": found.line("forge") + doubt}
    return None


def _may_need_sandbox(preset: str | None, session: str | None) -> bool:
    """Load the preset that Pi will choose, so that a bad or missing one is an error before Pi starts."""
    inherited = os.environ.get("FORGE_PRESET") or None
    if preset is None and inherited is None and session is not None:
        # Only Pi knows which preset the session has.
        return True
    gate = Project.find().open(inherited if preset is None else preset)
    if preset is None and gate.preset is None:
        raise ForgeError(_NO_PRESET)
    return gate.rulebook.sandbox_settings.mode != "off"


def run(
    prompt: Annotated[str, typer.Argument(help="The task, or - to read it from stdin.", show_default=False)],
    preset: Annotated[
        str | None, typer.Option(help="An id, scope:id or a file's path. Default: the automatic one.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="As for pi --model.")] = None,
    thinking: Annotated[str | None, typer.Option(help="As for pi --thinking.")] = None,
    session: Annotated[str | None, typer.Option(help="Resume this session.")] = None,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print one JSON event a line.")] = False,
    timeout: Annotated[float | None, typer.Option(help="Give up after this many seconds.")] = None,
    fail_on_deny: Annotated[
        bool, typer.Option("--fail-on-deny", help="Exit 3 if a call was blocked, or the sandbox refused it something.")
    ] = False,
    approve: Approve = False,
) -> None:
    """Run one prompt without a person. Needs no `forge install`, and never asks."""
    prompt = sys.stdin.read() if prompt == "-" else prompt
    if not prompt.strip() or (timeout is not None and not timeout > 0):
        raise ForgeError("The prompt must not be empty, and --timeout must be above 0.")
    launch = Launch(model=model, thinking=thinking, session=session, arguments=["--approve"] if approve else [])
    if _may_need_sandbox(preset, session) and (failure := fetch_sandbox()):
        complain(f"warning: {failure}")
    launch = replace(launch, command=find_pi(accept_unsupported=True).command)
    # SIGTERM raises KeyboardInterrupt, so that Pi and its children are ended on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    summary, text, started = Summary(), _TextOutput(), time.time()
    try:
        with closing(_events(launch, preset, prompt, timeout, summary)) as stream:
            for event in stream:
                summary.count(event)
                if jsonl:
                    _show_json(event)
                else:
                    text.show(event)
    except PiError as problem:
        summary.error = str(problem)
    except KeyboardInterrupt:
        summary.error = "interrupted"
    text.end_line()
    text.show_preset_lines()
    summary.changes = _changes_since(started, summary.session)
    if jsonl:
        _show_json(summary)
    _show_summary(summary)
    if summary.error:
        raise typer.Exit(1)
    raise typer.Exit(3 if fail_on_deny and (summary.blocked or summary.refused) else 0)
