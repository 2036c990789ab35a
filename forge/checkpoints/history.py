"""The project's runs and calls with what each changed, as data, as text and as a patch."""

import difflib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from forge.base.errors import one_line
from forge.checkpoints.git.places import git_place
from forge.checkpoints.recording.booking import is_alive
from forge.checkpoints.recording.recorder import finish_late_calls
from forge.checkpoints.scope import CheckpointScope
from forge.checkpoints.store.database import CheckpointStore
from forge.checkpoints.store.journal import CallRecord, FileChangeRecord, RunRecord, chains
from forge.checkpoints.summary import ChangeSummary, summarise
from forge.checkpoints.undo.selection import describe_call, find_calls, runs_of
from forge.checkpoints.versions import FileType, Version, is_folder

NO_RUNS = "No run is on record in this project. Runs are recorded under a preset with `checkpoints`, such as coding."
BETWEEN_CALLS = "Changed between calls, by you or by a process that the agent left running, and not undone:"

_MAX_PATCH_BYTES = 2**22
_FILES_IN_A_LIST = 10
_MAX_PATH = 300


class RunReport(NamedTuple):
    run: RunRecord
    calls: Sequence[CallRecord]
    summary: ChangeSummary
    is_undone: bool
    unknown: ChangeSummary
    """What changed between calls while a process of this run's was running. It is not taken back."""


def _files_as_json(summary: ChangeSummary) -> dict[str, Any]:
    return {"files": [file._asdict() for file in summary.files], "git": summary.git}


class RunHistory:
    def __init__(self, store: CheckpointStore, scope: CheckpointScope) -> None:
        self._store, self._journal, self._scope = store, store.journal, scope
        if any(not is_alive(store.folder, call.owner) for call in self._journal.running_calls()):
            with store.locked():
                finish_late_calls(store, scope)

    def warnings(self) -> Iterator[str]:
        if self._store.fact("unfinished"):
            yield "An undo or redo was cut short, so the project is not as listed here. `forge undo` finishes it."

    def changes(self, calls: Sequence[CallRecord]) -> Iterator[FileChangeRecord]:
        return self._journal.changes(self._journal.steps_of(calls))

    def _summary(self, calls: Sequence[CallRecord]) -> ChangeSummary:
        return summarise(self._store, self._scope, self.changes(calls))

    def report(self, run: RunRecord, calls: Sequence[CallRecord]) -> RunReport:
        store, scope = self._store, self._scope
        changes = list(self.changes(calls))
        in_effect = [change for change in changes if not change.is_undone]
        is_undone = len(in_effect) < len(changes) and summarise(store, scope, in_effect).is_empty
        unknown = summarise(store, scope, self._journal.changes(self._journal.steps_of_kind("unknown", run.id)))
        return RunReport(run, calls, summarise(store, scope, changes), is_undone, unknown)

    def reports(self, id: str | None = None, session: str | None = None) -> Iterator[RunReport]:
        """Newest first. For a call's id, its run is given with that call alone."""
        if id:
            yield self.report(*find_calls(self._store, id, session))
        else:
            yield from (self.report(run, self._journal.calls_of(run.id)) for run in runs_of(self._store, session))

    def as_json(self, report: RunReport) -> dict[str, Any]:
        run = report.run
        return {
            "id": run.id,
            "session": run.session,
            "time": datetime.fromtimestamp(run.time, UTC).isoformat(timespec="milliseconds"),
            "prompt": run.prompt,
            **_files_as_json(report.summary),
            "calls": [self._call_as_json(call) for call in report.calls],
            "undone": report.is_undone,
            "unknown": _files_as_json(report.unknown)["files"],
        }

    def _call_as_json(self, call: CallRecord) -> dict[str, Any]:
        return {
            "id": call.id,
            "tool": call.tool,
            "command": call.command,
            "path": call.path and self._scope.shown(call.path),
            **_files_as_json(self._summary([call])),
            "confined": call.is_confined,
            "doubt": call.doubt,
        }

    def lines(self, report: RunReport, *, in_full: bool) -> Iterator[str]:
        """In full, each call is shown with all of its files."""
        run = report.run
        when = datetime.fromtimestamp(run.time).astimezone().strftime("%Y-%m-%d %H:%M")
        yield f"{run.id}  {when}  {one_line(run.prompt, 80)}{'  (undone)' if report.is_undone else ''}"
        if in_full:
            yield f"  session {one_line(run.session)}"
            for call in report.calls:
                yield f"  {call.id}  {describe_call(call, self._scope)}{'  (confined)' if call.is_confined else ''}"
                yield from _summary_lines(self._summary([call]), "    ")
        else:
            yield from _summary_lines(report.summary, "  ", _FILES_IN_A_LIST)
        doubts = [call for call in report.calls if call.doubt]
        yield from (f"  Of `{describe_call(call, self._scope)}`: {call.doubt}." for call in doubts)
        if report.summary.is_empty and not doubts:
            yield "  No changes in the project."
        if not report.unknown.is_empty:
            yield f"  {BETWEEN_CALLS}"
            yield from _summary_lines(report.unknown, "    ", None if in_full else _FILES_IN_A_LIST)

    def patch(self, report: RunReport, only: str | None = None) -> Iterator[str]:
        """The lines of a unified diff, of all files or of the one at the absolute path `only`.

        For one file, the lines that would name it are left out. A file that the person edited between two calls has
        one part for each.
        """
        wanted = (each for each in self.changes(report.calls) if only in (None, each.path))
        parts = chains(each for each in wanted if git_place(each.path, self._scope) is None)
        for path in sorted(parts):
            for change in parts[path]:
                before, after = (None if is_folder(each) else each for each in (change.before, change.after))
                if before != after:
                    yield from self._diff(one_line(self._scope.shown(path), 4096), before, after, is_named=not only)

    def _text(self, version: Version | None) -> list[str] | None:
        if version is None:
            return []
        if version.reason or version.size > _MAX_PATCH_BYTES:
            return None
        data = version.content if version.type is FileType.LINK else self._store.contents.read(version)
        return None if b"\0" in data else [line.decode(errors="replace") for line in data.splitlines(keepends=True)]

    def _diff(self, name: str, before: Version | None, after: Version | None, *, is_named: bool) -> Iterator[str]:
        old, new = self._text(before), self._text(after)
        if before and after and before.mode != after.mode and before.type == after.type:
            yield f"The mode of {name} went from {before.mode:o} to {after.mode:o}."
        if old is None or new is None:
            yield f"{name} is not shown, as it is binary, large or left out."
            return
        names = (f"a/{name}" if before else "/dev/null", f"b/{name}" if after else "/dev/null")
        for line in islice(difflib.unified_diff(old, new, *names), 0 if is_named else 2, None):
            yield line.removesuffix("\n")
            if not line.endswith("\n"):
                yield "\\ No newline at end of file"


def _summary_lines(summary: ChangeSummary, indent: str, limit: int | None = None) -> Iterator[str]:
    yield from (f"{indent}{change:8} {one_line(path, _MAX_PATH)}" for path, change in summary.files[:limit])
    if limit and summary.files[limit:]:
        yield f"{indent}and {len(summary.files) - limit:,} more files"
    yield from (f"{indent}git      {one_line(each, _MAX_PATH)}" for each in summary.git)
