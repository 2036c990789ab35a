"""The project's runs as the Changes screen shows them, and the undo and redo that it asks for.

The answers come from the same history and the same plans as those of `forge changes` and `forge undo`. Each function
opens the store for itself, since a running Pi writes to it and a purge may delete it at any moment.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from forge.base.errors import ForgeError
from forge.checkpoints.history import RunHistory, RunReport
from forge.checkpoints.location import store_for
from forge.checkpoints.scope import CheckpointScope
from forge.checkpoints.store.database import CheckpointStore, opened
from forge.checkpoints.store.journal import CallRecord, RunRecord
from forge.checkpoints.summary import ChangeSummary
from forge.checkpoints.undo.actions import UndoProposal, carry_out, propose
from forge.checkpoints.undo.selection import UndoRequest
from forge.config.layout import Layout

_MAX_LINE = 1000


class UndoState(NamedTuple):
    """Both are true for what has been undone in part."""

    can_undo: bool
    can_redo: bool


class ListedFile(NamedTuple):
    name: str
    change: str
    path: str
    """The absolute path."""
    state: UndoState


class ChangeList(NamedTuple):
    """What one run or one call changed."""

    id: str
    summary: ChangeSummary
    files: list[ListedFile]
    state: UndoState


class ListedCall(NamedTuple):
    call: CallRecord
    subject: str
    changes: ChangeList


class ListedRun(NamedTuple):
    run: RunRecord
    changes: ChangeList
    calls: list[ListedCall]
    unknown: ChangeSummary

    @property
    def is_running(self) -> bool:
        return any(each.call.owner for each in self.calls)


class RunListing(NamedTuple):
    runs: list[ListedRun]
    has_older: bool = False
    is_unfinished: bool = False
    """Whether an undo or a redo was cut short."""


@contextmanager
def _store(layout: Layout) -> Iterator[CheckpointStore]:
    folder = store_for(layout)
    if folder is None:
        raise ForgeError("This project's checkpoints have been deleted.")
    with opened(folder) as store:
        yield store


def revision(layout: Layout) -> object:
    """Returns a value that differs whenever the list of runs may have changed. It is quick enough to be polled."""
    try:
        with _store(layout) as store:
            return store.journal.revision(), store.fact("unfinished")
    except ForgeError as problem:
        return str(problem)


def _change_list(history: RunHistory, scope: CheckpointScope, id: str, report: RunReport) -> ChangeList:
    paths: dict[str, str] = {}
    in_effect, undone = set[str](), set[str]()
    for change in history.changes(report.calls):
        paths[scope.shown(change.path)] = change.path
        (undone if change.is_undone else in_effect).add(change.path)
    files = []
    for name, kind in report.summary.files:
        path = paths[name.removesuffix("/")]
        files.append(ListedFile(name, kind, path, UndoState(path in in_effect, path in undone)))
    state = UndoState(not (report.summary.is_empty or report.is_undone), bool(undone))
    return ChangeList(id, report.summary, files, state)


def _listed(history: RunHistory, scope: CheckpointScope, report: RunReport) -> ListedRun:
    calls = [
        ListedCall(
            call,
            scope.shown(call.path) if call.path else call.command or "",
            _change_list(history, scope, call.id, history.report(report.run, [call])),
        )
        for call in report.calls
    ]
    return ListedRun(report.run, _change_list(history, scope, report.run.id, report), calls, report.unknown)


def newest_runs(layout: Layout, count: int) -> RunListing:
    if store_for(layout) is None:
        return RunListing([])
    with _store(layout) as store:
        scope = store.scope()
        if scope is None:
            return RunListing([])
        history = RunHistory(store, scope)
        runs = [_listed(history, scope, report) for report in islice(history.reports(), count)]
        return RunListing(runs, len(store.journal.runs()) > count, any(history.warnings()))


def file_patch(layout: Layout, id: str, path: str) -> list[str]:
    """Returns what `forge changes ID --patch` prints for one file. A very long line, as in minified code, is cut."""
    with _store(layout) as store:
        scope = store.scope()
        if scope is None:
            return []
        history = RunHistory(store, scope)
        lines = history.patch(next(history.reports(id)), path)
        return [each if len(each) <= _MAX_LINE else f"{each[:_MAX_LINE]}... (cut short)" for each in lines]


def proposed_undo(layout: Layout, request: UndoRequest) -> UndoProposal | None:
    with _store(layout) as store:
        return propose(store, request)


def carry_out_undo(layout: Layout, shown: UndoProposal) -> dict[str, str]:
    """Does what was shown, and returns the paths that had to be left as they are, each with why."""
    with _store(layout) as store:
        return carry_out(store, shown)
