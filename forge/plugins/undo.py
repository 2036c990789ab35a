"""/forge changes, /forge undo and /forge redo, and the offer to restore files after a move in the session tree."""

import json
import shlex
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from forge.base.errors import ForgeError
from forge.checkpoints.location import nearest_store
from forge.config.layout import stores_folder
from forge.hookspecs import Command, hookimpl
from forge.session import effects
from forge.session.effects import Flow, Question, StyledLine
from forge.session.state import Session

if TYPE_CHECKING:
    from forge.checkpoints.store.database import CheckpointStore
    from forge.checkpoints.undo.actions import UndoProposal
    from forge.checkpoints.undo.selection import UndoRequest

T = TypeVar("T")

YES, NO = "Yes", "No"
RESTORE, KEEP = "Restore the files too", "Keep the files as they are"

_CHANGES_USAGE = "[ID] [--session ID] [--patch] [--json]"
_UNDO_USAGE = "[ID] [--session ID] [--path PATH] [--yes] [--dry-run] [--force]"
_MAX_RUNS = 10
_MAX_FILES = 200
_POLL_SECONDS = 0.5


def _options(text: str, name: str, usage: str) -> dict[str, Any]:
    import getopt

    misuse = ForgeError(f"Usage: /forge {name} {usage}")
    known = [word.strip("[-]") + ("" if word.endswith("]") else "=") for word in usage.split() if "--" in word]
    try:
        options, operands = getopt.gnu_getopt(shlex.split(text), "", known)
    except (getopt.GetoptError, ValueError):
        raise misuse from None
    if len(operands) > 1:
        raise misuse
    id = operands[0] if operands else None
    return {**dict(options), "id": id, "paths": [value for flag, value in options if flag == "--path"]}


def _in_store(session: Session, work: Callable[["CheckpointStore"], T]) -> Flow[T | None]:
    """Work in another thread, since it can take longer than Pi waits for an answer. None if there is no store."""
    from concurrent.futures import ThreadPoolExecutor, wait

    from forge.checkpoints.store.database import opened

    def with_store() -> T | None:
        folder = nearest_store(stores_folder(session.layout), session.layout.root)
        if folder is None:
            return None
        with opened(folder) as store:
            return work(store)

    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(with_store)
        while not wait([future], _POLL_SECONDS).done:
            yield from effects.keep_waiting()
    return future.result()


def _changes(session: Session, text: str = "") -> Flow[str]:
    from forge.checkpoints.history import RunHistory

    options = _options(text, "changes", _CHANGES_USAGE)

    def listing(store: "CheckpointStore") -> str | None:
        scope = store.scope()
        if scope is None:
            return None
        history = RunHistory(store, scope)
        lines = list(history.warnings())
        reports = history.reports(options["id"], options.get("--session"))
        if "--json" in options:
            return json.dumps([history.as_json(report) for report in reports])
        for report in islice(reports, _MAX_RUNS):
            lines += history.lines(report, in_full=bool(options["id"]))
            if "--patch" in options:
                lines += history.patch(report)
        if next(reports, None):
            lines.append("`forge changes` in a terminal lists the earlier runs.")
        return "\n".join(lines)

    nothing = "[]" if "--json" in options else "No run has been recorded in this project."
    return (yield from _in_store(session, listing)) or nothing


class UndoPlugin:
    def __init__(self, has_processes: Callable[[], bool], stop_processes: Callable[[], None]) -> None:
        """The two functions concern what the agent's commands have left running in the sandbox."""
        self._has_processes, self._stop_processes = has_processes, stop_processes

    @hookimpl
    def forge_commands(self) -> list[Command]:
        def undo(session: Session, text: str = "") -> Flow[str]:
            return self._command(session, "undo", text)

        def redo(session: Session, text: str = "") -> Flow[str]:
            return self._command(session, "redo", text)

        return [
            Command("forge changes", _CHANGES_USAGE, "list what each run has changed", _changes, parses_itself=True),
            Command("forge undo", _UNDO_USAGE, "take back a run or a call", undo, parses_itself=True),
            Command("forge redo", _UNDO_USAGE, "reverse the last undo", redo, parses_itself=True),
        ]

    def _command(self, session: Session, action: Literal["undo", "redo"], text: str) -> Flow[str]:
        from forge.checkpoints.undo import wording
        from forge.checkpoints.undo.selection import request_from

        options = _options(text, action, _UNDO_USAGE)
        if session.run:
            raise ForgeError(f"The agent is still working. Stop it first, then {action}.")
        request = request_from(
            action,
            options["id"],
            options.get("--session"),
            options["paths"],
            session.layout.cwd,
            force="--force" in options,
        )
        proposal = yield from self._propose(session, request)
        if proposal is None:
            return wording.nothing_to_do(action)
        if proposal.is_blocked:
            raise ForgeError(wording.conflict_text(proposal))
        shown = "\n".join([f"{wording.heading(proposal)}:", *wording.proposal_lines(proposal, _MAX_FILES)])
        if "--dry-run" in options:
            return shown
        if "--yes" in options:
            return f"{shown}\n{(yield from self._carry_out(session, proposal))}"
        if not session.host.can_ask:
            raise ForgeError(f"{shown}\nNobody is there to ask. Add --yes to go on.")
        if (yield from self._ask(f"{wording.heading(proposal)}?", proposal, [YES, NO])) != YES:
            return "Nothing was changed."
        return (yield from self._carry_out(session, proposal))

    def offer_restore(self, session: Session, left: Sequence[str], entered: Sequence[str]) -> Flow[None]:
        """The person is moving in the session tree. The arguments are the anchors of the calls on each side."""
        from forge.checkpoints.undo import wording
        from forge.checkpoints.undo.selection import UndoRequest

        if not (session.host.can_ask and (left or entered)):
            return
        try:
            proposal = yield from self._propose(session, UndoRequest("undo", left=left, entered=entered))
            if proposal is None or proposal.unfinished or (proposal.files.is_empty and not proposal.plan.renamed):
                return
            if proposal.is_blocked:
                raise ForgeError(wording.conflict_text(proposal))
            if (yield from self._ask("Restore the files to this point?", proposal, [RESTORE, KEEP])) == RESTORE:
                session.notify((yield from self._carry_out(session, proposal)))
        except ForgeError as problem:
            session.notify(f"Forge cannot restore the files to this point. {problem}", "warning")

    def _propose(self, session: Session, request: "UndoRequest") -> Flow["UndoProposal | None"]:
        from forge.checkpoints.undo.actions import propose

        return _in_store(session, lambda store: propose(store, request))

    def _ask(self, heading: str, proposal: "UndoProposal", options: Sequence[str]) -> Flow[str | None]:
        from forge.checkpoints.undo import wording

        lines = [StyledLine(line, "text") for line in wording.proposal_lines(proposal, _MAX_FILES)]
        if self._has_processes():
            lines.append(StyledLine("What the agent has left running in the sandbox is stopped first.", "muted"))
        return effects.select(Question(f"Forge: {heading}", lines, options))

    def _carry_out(self, session: Session, proposal: "UndoProposal") -> Flow[str]:
        from forge.checkpoints.undo import wording
        from forge.checkpoints.undo.actions import carry_out

        if self._has_processes():
            self._stop_processes()
        failed = yield from _in_store(session, lambda store: carry_out(store, proposal, session.host.session_id))
        return wording.outcome_text(proposal, failed or {}, "/forge")
