"""Runs shell calls in the session's sandbox, offers the way out of it, and says what it refused.

`Forge` calls this directly, at fixed points: before a call is judged, so that the judge knows whether a sandbox is
live; once the call is allowed; and when the host starts and ends the command. A command starts only with a ticket
from an allowed call, under the very rules that allowed it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from forge.base.errors import ForgeError
from forge.engine.escalation_tool import DEFINITION
from forge.engine.tickets import (
    Ticket,
    require_same_checkout,
    require_same_command,
    require_same_decision,
    require_same_files,
)
from forge.policy.decision import Decision, ToolCall, strictest
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import NO_SANDBOX, no_sandbox
from forge.policy.tool_paths import possible_paths
from forge.policy.toolset import ESCALATION_TOOL, FILE_TOOLS, SHELL_TOOLS
from forge.sandbox.workspace.leftovers import repair_leftovers
from forge.session import effects, lifecycle
from forge.session.effects import Flow
from forge.session.state import Session

if TYPE_CHECKING:
    from forge.policy.approvals import Approval
    from forge.sandbox.engines.base import CommandLine, Job, StartedCommand
    from forge.sandbox.plan.scan import Found
    from forge.sandbox.runner import SandboxRunner
    from forge.sandbox.workspace.forge_files import Compare
    from forge.sandbox.workspace.pending import PendingChange

_FOREIGN_SHELL = no_sandbox(
    "another extension has replaced Pi's bash tool", "Remove that extension, or set the mode to off."
)
_MAX_TICKETS = 256
_LIVE_IN = "sandbox_was_live_in"
"""The name under which the host remembers the id of the session in which a sandbox has been live."""


def _admit_approved(session: Session, sandbox: "SandboxRunner", for_one_call: "Sequence[Approval]" = ()) -> None:
    """Open what has a stored approval. These count only where the model could have asked a person."""
    from forge.engine.answers import stored_approvals

    can_ask = session.host.can_ask
    are_in_force = can_ask and ESCALATION_TOOL in session.tools.effective
    sandbox.admit([*stored_approvals(session), *for_one_call], are_in_force=are_in_force, can_ask=can_ask)


def _runs_command(rulebook: Rulebook, call: ToolCall) -> bool:
    is_declared = any(kind == "shell" for _, kind in rulebook.declarations.of(call.tool))
    return is_declared or call.tool in (*SHELL_TOOLS, ESCALATION_TOOL)


def _report(session: Session, changes: "Sequence[PendingChange]") -> None:
    for change in changes:
        session.notify(f"Forge: {change.summary}. Nobody has confirmed it, and Forge has left it as it is.", "warning")


def sparing_caches(session: Session, call: ToolCall, decision: Decision) -> Decision:
    """Part the file that an allowed `write` or `edit` will change from a package cache, or else deny the call."""
    text = call.input.get("path") if call.tool in ("write", "edit") and not call.via else None
    if not (decision.verdict == "allow" and isinstance(text, str)):
        return decision
    from forge.sandbox.caches.hard_links import give_own_copy

    file = decision.placement.file if decision.placement else None
    try:
        for path in [file.on_disk] if file else possible_paths(call.tool, text, session.layout, session.disk):
            give_own_copy(session.disk.resolve(path), str(session.layout.root))
    except OSError as problem:
        reason = f"the file is a hard link into a package cache, and it cannot be copied: {problem.strerror}"
        return Decision("deny", reason, remedy="Tell the user.")
    return decision


class SessionSandbox:
    """Starts the sandbox when a call first needs it, and ends it when the rules change."""

    def __init__(self) -> None:
        self._sandbox: SandboxRunner | None = None
        self._tickets: dict[str, Ticket] = {}
        self._running_outside: dict[str, ToolCall] = {}
        self._variables_for: dict[str, list[Approval]] = {}
        """By call, the entries of a project's `env` that a person has allowed for it alone."""
        self._compare: Compare | None = None
        """None until a host that can run commands has been attached."""
        self._was_live = False
        self._tried_for: str | None = None
        """The id of the call for which the sandbox was last started."""

    def attach(self, session: Session, memory: Mapping[str, Any], compare: "Compare") -> None:
        """Note that the host can run commands as Forge says, and remove what dead sessions have left.

        No sandbox is started before this. `memory` is what the host has remembered for earlier processes.
        """
        self._compare = compare
        self._was_live = memory.get(_LIVE_IN) == session.host.session_id
        repair_leftovers(session.layout)

    def _is_wanted(self, session: Session) -> bool:
        return bool(self._compare) and session.rulebook.sandbox_settings.mode != "off" and "bash" in session.host.tools

    def start_quietly(self, session: Session) -> None:
        """Start it ahead of the first call. The warnings wait for `prepare`, since no call may ever come."""
        if self._is_wanted(session) and session.host.confines_shell:
            lifecycle.note_sandbox(session, self._started(session, retry=False).status)

    def look_ahead(self, give_way: Callable[[], None]) -> None:
        if self._sandbox and self._sandbox.engine:
            self._sandbox.guard.look_ahead(give_way)

    def prepare(self, session: Session, *, retry: bool = False) -> None:
        """Start the sandbox and run its self-test, if the rules want one and that has not been done.

        With `retry`, a start that failed for a passing fault is tried again.
        """
        rulebook = session.rulebook
        if not self._is_wanted(session):
            return
        status = self._started(session, retry=retry).status if session.host.confines_shell else _FOREIGN_SHELL
        lifecycle.note_sandbox(session, status)
        if self._sandbox:
            _admit_approved(session, self._sandbox)
            for warning in self._sandbox.warnings:
                session.warn_once(warning)
        if status.problem:
            is_denied = status.stops_commands(rulebook.sandbox_settings.mode)
            instead = "bash is denied" if is_denied else "it can check only the text of commands"
            session.warn_once(f"Forge has no sandbox, so {instead}: {status.problem}. {status.remedy}")
        elif not self._was_live:
            self._was_live = True
            session.remember(_LIVE_IN, session.host.session_id)

    def _started(self, session: Session, *, retry: bool) -> "SandboxRunner":
        if self._sandbox is None:
            from forge.engine.live_questions import LiveQuestions
            from forge.sandbox.runner import SandboxRunner

            assert self._compare
            sandbox = SandboxRunner(
                session.rulebook,
                session_id=session.host.session_id,
                was_live=self._was_live,
                compare=self._compare,
                consent=LiveQuestions(session),
                notify=session.notify,
            )
            try:
                # The engine must not be taken from a folder that the model can write.
                _admit_approved(session, sandbox)
                sandbox.start()
            except BaseException:
                # A runner that has neither an engine nor a problem would pass for a live sandbox.
                sandbox.close()
                raise
            self._sandbox = sandbox
        elif retry and self._sandbox.status.is_passing:
            self._sandbox.start()
        else:
            self._sandbox.keep_alive()
        return self._sandbox

    def close(self, session: Session) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            _report(session, sandbox.close())

    def take_new_rules(self, session: Session) -> None:
        # Background commands still have the old rules' mounts, so they must end.
        self.close(session)
        if self._compare:
            lifecycle.note_sandbox(session, NO_SANDBOX)
        if session.rulebook.sandbox_settings.own:
            session.emit(effects.register_escalation(DEFINITION))

    def before_judging(self, session: Session, call: ToolCall) -> None:
        rulebook = session.rulebook
        is_own = call.tool in (*SHELL_TOOLS, ESCALATION_TOOL, *FILE_TOOLS)
        if is_own or (rulebook.sandbox_settings.mode != "off" and rulebook.declarations.of(call.tool)):
            # A start can take seconds, and one call may be judged several times. So only a call that runs a command
            # tries again, and only once.
            retry = _runs_command(rulebook, call) and call.id != self._tried_for
            if retry:
                self._tried_for = call.id
            self.prepare(session, retry=retry)
        if self._sandbox and call.tool in FILE_TOOLS:
            self._sandbox.share(str(call.input.get("path")))
            if self._sandbox.engine and call.tool in ("write", "edit"):
                self._sandbox.guard.know_nested_repositories()

    def with_checkouts(self, call: ToolCall, decision: Decision | None) -> Decision | None:
        """Add to a decision what the line's git commands would do to protected files.

        This is no part of the judge, because it runs git and compares presets.
        """
        placement = decision.placement if decision else None
        if not (self._sandbox and decision and placement) or decision.verdict == "deny":
            return decision
        if not (placement.git_commands or placement.outside_git_commands or placement.patches or placement.removals):
            return decision
        found, files, opened = self._sandbox.foresee(call, placement)
        outside = self._sandbox.foresee_outside(call, placement)
        found, files = [*found, *outside.causes], [*files, *outside.files]
        whole = strictest([decision, *map(Decision.of, found)]) or decision
        placement = placement._replace(opened=(*placement.opened, *opened), incoming=tuple(files))
        return replace(whole, parts=decision.parts, placement=placement)

    def ask_about_variables(self, session: Session, call: ToolCall, decision: Decision) -> Flow[None]:
        """Ask about a project's `env` before a confined command starts, since it is handed its variables then."""
        sandbox, placement = self._sandbox, decision.placement
        self._variables_for.pop(call.id, None)
        is_confined = placement is not None and bool(placement.confined or placement.parts)
        if sandbox and placement and decision.verdict == "allow" and is_confined and call.tool not in FILE_TOOLS:
            from forge.engine.live_questions import ask_about_env

            if given := (yield from ask_about_env(session, call, sandbox.waiting_names(call, placement))):
                self._variables_for[call.id] = given

    def after_deciding(self, session: Session, call: ToolCall, decision: Decision) -> None:
        if decision.answer and call.tool == ESCALATION_TOOL:
            from forge.engine.refusal_reports import note_answer

            note_answer(session, call, decision)
        file = decision.placement.file if decision.placement else None
        is_approved_write = call.tool == "write" and decision.verdict == "allow" and decision.answer
        if self._sandbox and file and is_approved_write:
            self._sandbox.guard.approve_write(session.disk.resolve(file.on_disk))
        if self._sandbox and file and call.tool == "write" and decision.verdict == "allow":
            self._sandbox.claim_in_tmp(session.disk.resolve(file.on_disk))
        if self._sandbox and decision.verdict == "allow" and decision.placement and call.tool not in FILE_TOOLS:
            self._tickets[call.id] = Ticket(
                call, decision.placement, session.rulebook, project_state=decision.project_state
            )
            # A later extension may block a call, whose ticket is then never used.
            if len(self._tickets) > _MAX_TICKETS:
                del self._tickets[next(iter(self._tickets))]

    def _valid_ticket(self, session: Session, call: str) -> tuple[Ticket, "SandboxRunner"]:
        ticket, sandbox = self._tickets.get(call), self._sandbox
        if not (ticket and sandbox and ticket.rulebook is sandbox.rulebook is session.rulebook):
            raise ForgeError("Forge did not run this, because its rules or its process changed meanwhile. Try again.")
        return ticket, sandbox

    def begin(self, session: Session, call: str, job: "Job", prefix: str | None) -> "CommandLine | StartedCommand":
        """Return how to start a call. For a mixed line, the host asks `next_part` for each command instead."""
        ticket, sandbox = self._valid_ticket(session, call)
        require_same_files(ticket, session)
        _admit_approved(session, sandbox, self._variables_for.pop(call, ()))
        if ticket.placement.argument:
            line = job._replace(command=ticket.call.input[ticket.placement.argument], cwd=ticket.placement.folder)
            return sandbox.begin_elsewhere(ticket.call, ticket.placement, line)
        if ticket.placement.parts:
            from forge.sandbox.calls.mixed_line import MixedLine, confined_text

            require_same_command(ticket, job)
            outside = sandbox.outside(ticket.placement, job)
            text = "\n".join(filter(None, [prefix, confined_text(ticket.placement)]))
            confined = sandbox.begin(ticket.call, ticket.placement, job._replace(command=text, starts_later=True))
            sandbox.watch_outside(ticket.call, ticket.placement)
            self._tickets[call] = ticket._replace(mixed_line=MixedLine(ticket.placement, confined, outside, prefix))
            return confined
        if ticket.placement.confined:
            whole = job._replace(command=f"{prefix}\n{job.command}") if prefix else job
            return sandbox.begin_or_start(ticket.call, ticket.placement, whole)
        del self._tickets[call]
        require_same_command(ticket, job)
        if ticket.placement.auto_approved:
            require_same_decision(ticket, session.host_facts)
        sandbox.watch_outside(ticket.call, ticket.placement)
        self._running_outside[call] = ticket.call
        return sandbox.outside(ticket.placement, job)

    def next_part(self, session: Session, call: str, status: int) -> tuple["CommandLine", bool] | None:
        """Return how to start the next part of a mixed line, and whether it is confined. None means the line is done.

        `status` is the exit status of the part before, and 0 at the start.
        """
        ticket, sandbox = self._valid_ticket(session, call)
        assert ticket.mixed_line
        part = ticket.mixed_line.advance(status)
        if part is None:
            return None
        if part.leaves_by:
            # Even `git status` can run the model's code, through a submodule's settings.
            require_same_decision(ticket, session.host_facts, f"`{part.leaves_by}` or what follows it")
        elif part.is_rest:
            require_same_checkout(ticket, sandbox, part.text)
        sandbox.part_begins(is_confined=not part.leaves_by)
        return ticket.mixed_line.command_line(part, status), not part.leaves_by

    def end(self, session: Session, call: str, output: str, *, failed: bool) -> Flow[str | None]:
        """Finish a call, asking about what it changed, and return what the model is told beside its output."""
        from forge.engine.changes import settle_changes
        from forge.engine.refusal_reports import report_refusals
        from forge.sandbox.calls.begun_call import CallReport

        ticket, sandbox = self._tickets.pop(call, None), self._sandbox
        if ended := self._running_outside.pop(call, None):
            if sandbox is None:
                return None
            report = CallReport([], [], sandbox.end_outside(call))
        elif ticket and sandbox and ticket.rulebook is sandbox.rulebook:
            ended, report = ticket.call, sandbox.end(call, output, failed=failed)
        else:
            return "The sandbox was started afresh during this call, which ended it."
        refused, noticed, pending, on_fakes = report
        approved, others, unwritten = yield from settle_changes(session, sandbox, ended, pending)
        noticed += others
        refused += unwritten
        for text in noticed:
            session.notify(f"Forge: {text}", "warning")
        standing = [each for each in refused if each.stands]
        if standing or noticed or approved:
            session.hooks.sandbox_refused(
                session=session, call=ended, refused=standing, noticed=noticed, approved=approved
            )
        note = report_refusals(session, ended, refused)
        if text := on_fakes.for_person:
            session.derive(("on fakes", text), (), lambda: session.notify(f"Forge: {text}", "info"))
        return " ".join(filter(None, [note, on_fakes.for_model, *noticed, *approved])) or None

    @property
    def scan(self) -> "Callable[[], Sequence[Found]] | None":
        """The live sandbox's search for the paths that rules name, in the project and in the opened folders."""
        return self._sandbox.guard.scan if self._sandbox and self._sandbox.engine else None

    def may_have_processes(self) -> bool:
        """Whether a confined command had left something running when the last call ended."""
        return self._sandbox is not None and self._sandbox.guard.is_watching

    def rest(self, session: Session) -> None:
        """A run has ended."""
        if self._sandbox:
            _report(session, self._sandbox.rest())

    def share(self, text: str) -> None:
        if self._sandbox:
            self._sandbox.share(text)
