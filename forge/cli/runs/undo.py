"""`forge undo` and `forge redo`."""

import sys
from typing import Annotated

import typer

from forge.base.errors import ForgeError
from forge.checkpoints.store.database import opened
from forge.checkpoints.undo import wording
from forge.checkpoints.undo.actions import UndoRefused, carry_out, propose
from forge.checkpoints.undo.selection import UndoRequest, request_from
from forge.cli.output import say
from forge.cli.runs.changes import RunOrCall, find_store, working_folder

WholeSession = Annotated[str | None, typer.Option(help="All the runs of this session.")]
Paths = Annotated[list[str] | None, typer.Option(help="Only this file or folder. May be repeated.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask. Required without a terminal.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be done.")]
Force = Annotated[bool, typer.Option("--force", help="Go on even where that replaces later edits.")]


def _perform(request: UndoRequest, *, yes: bool, dry_run: bool) -> None:
    folder = find_store()
    if folder is None:
        if request.id or request.session:
            raise ForgeError("No run has been recorded in this project.")
        say(wording.nothing_to_do(request.action))
        return
    with opened(folder) as store:
        proposal = propose(store, request)
        if proposal is None:
            say(wording.nothing_to_do(request.action))
            return
        if proposal.is_blocked:
            raise UndoRefused(wording.conflict_text(proposal))
        say("\n".join([f"{wording.heading(proposal)}:", *wording.proposal_lines(proposal)]))
        if dry_run:
            return
        if not (yes or sys.stdin.isatty()):
            raise ForgeError("Nothing was changed, as there is no terminal to ask in. Add --yes to go on.")
        if not (yes or typer.confirm("Go on?")):
            raise UndoRefused("Nothing was changed.")
        failed = carry_out(store, proposal)
    say(wording.outcome_text(proposal, failed, "forge"))
    raise typer.Exit(1 if failed else 0)


def undo(
    id: RunOrCall = None,
    session: WholeSession = None,
    path: Paths = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    force: Force = False,
) -> None:
    """Take back a run or a call, and keep what was done since. Default: the newest run that changed something."""
    _perform(request_from("undo", id, session, path or (), working_folder(), force=force), yes=yes, dry_run=dry_run)


def redo(
    id: RunOrCall = None,
    session: WholeSession = None,
    path: Paths = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    force: Force = False,
) -> None:
    """Reverse the last undo. An id or a session narrows that to its changes."""
    _perform(request_from("redo", id, session, path or (), working_folder(), force=force), yes=yes, dry_run=dry_run)
