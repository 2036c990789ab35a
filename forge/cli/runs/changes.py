"""`forge changes`: lists what the agent's runs have changed in this project."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from forge.base.errors import ForgeError, terminal_safe
from forge.checkpoints.history import NO_RUNS, RunHistory
from forge.checkpoints.location import store_for
from forge.checkpoints.store.database import opened, purge
from forge.cli.output import AsJson, complain, say, say_json
from forge.config.layout import find_layout

RunOrCall = Annotated[str | None, typer.Argument(help="A run's or a call's id.", show_default=False)]


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        # The agent may have deleted the very folder in which the person's shell stands.
        return Path(os.environ.get("PWD", "/")).resolve()


def find_store() -> Path | None:
    return store_for(find_layout(working_folder()))


def _show(history: RunHistory, id: str | None, session: str | None, *, patch: bool) -> bool:
    """Returns whether there was any run."""
    has_runs = False
    for report in history.reports(id, session):
        has_runs = True
        for line in history.lines(report, in_full=bool(id)):
            say(line)
        if patch:
            for line in history.patch(report):
                # A patch that goes to a file or a program must keep its carriage returns.
                print(terminal_safe(line) if sys.stdout.isatty() else line)
    return has_runs


def _purge(folder: Path | None) -> None:
    if folder:
        purge(folder)
    say("This project's checkpoints are deleted." if folder else "This project has no checkpoints.")


def changes(
    id: RunOrCall = None,
    session: Annotated[str | None, typer.Option(help="Only this session's runs.")] = None,
    patch: Annotated[bool, typer.Option("--patch", help="Show the changes line by line.")] = False,
    as_json: AsJson = False,
    empty: Annotated[bool, typer.Option("--purge", help="Delete all of this project's checkpoints.")] = False,
) -> None:
    """List the agent's runs in this project, newest first, with what each changed. An id shows each call."""
    folder = find_store()
    if empty:
        if id or session:
            raise ForgeError("--purge deletes every checkpoint of the project, so it takes no id and no --session.")
        _purge(folder)
        return
    runs: list[dict[str, Any]] = []
    has_runs = False
    if folder:
        with opened(folder) as store:
            if scope := store.scope():
                history = RunHistory(store, scope)
                for warning in history.warnings():
                    complain(f"warning: {warning}")
                if as_json:
                    runs = [history.as_json(report) for report in history.reports(id, session)]
                else:
                    has_runs = _show(history, id, session, patch=patch)
    if (id or session) and not (runs or has_runs):
        raise ForgeError("No run has been recorded in this project.")
    if as_json:
        say_json(runs)
    elif not has_runs:
        say(NO_RUNS)
