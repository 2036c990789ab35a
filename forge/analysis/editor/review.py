"""What a change to some files would do to the whole project, for the Problems pane and the review before a save."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from forge.analysis.diff.compare import EDITORS_BUDGET, compare
from forge.analysis.diff.findings import Difference
from forge.analysis.editor.catalog import documents
from forge.analysis.editor.startup import startup
from forge.analysis.editor.trial import CaseResult, run_tests_of
from forge.analysis.editor.workspace import Workspace
from forge.base.errors import ConfigError, Diagnostic, ForgeError, error, errors_in, warning
from forge.config.auto_activate import profile_preset
from forge.config.document import Document
from forge.config.library import POLICIES, PRESETS, PROFILES, Kind, lineage
from forge.config.presets import load_preset
from forge.loading.references import references
from forge.loading.setup import NONE

NO_PRESET = "no preset"
PLAIN_START = "pi without --preset"


class ChangeReview(NamedTuple):
    objections: list[str]
    """What would break or fail. Each names the file at fault."""
    notes: list[str]
    """What else changes, such as a child's parent or the automatic preset."""
    differences: dict[str, Difference]
    """How permissions change, by a preset's key, `NO_PRESET` or `PLAIN_START`."""

    @property
    def is_quiet(self) -> bool:
        """Whether there is nothing that a person needs to see."""
        return not (self.objections or self.notes or any(d.wider or d.narrower for d in self.differences.values()))


class _Affected(NamedTuple):
    """A file that is changed, or that is built from one."""

    kind: Kind
    now: Document
    before: Document | None
    is_edited: bool


def _parts(workspace: Workspace, kind: Kind, document: Document) -> list[str] | None:
    """Returns the paths of the files that a file is built from, or None if it cannot be built."""
    library = workspace.library
    try:
        if kind is POLICIES:
            return [each.path for each in lineage(library, document)]
        preset = profile_preset(library, document) if kind is PROFILES else document if kind is PRESETS else None
        return [each.path for each in load_preset(library, preset).documents] if preset else []
    except ConfigError:
        return None


def _failures(workspace: Workspace, kind: Kind, document: Document) -> list[CaseResult]:
    # Tests cannot run under a broken file, and its error is reported in their place.
    with suppress(ForgeError):
        if kind in (PRESETS, POLICIES) and (document.model and (document.model.tests or document.model.extends)):
            return [each for each in run_tests_of(workspace, kind, document.path).results if not each.passed]
    return []


def _listed(workspace: Workspace) -> dict[str, tuple[Kind, Document]]:
    return {each.path: (kind, each) for kind, found in documents(workspace).items() for each in found}


class _BeforeAndAfter:
    """The project on disk beside the project with the change in place."""

    def __init__(self, workspace: Workspace) -> None:
        self._after, self._before = workspace, workspace.on_disk() if workspace.files else workspace
        self._edited = set(map(str, workspace.files))
        self._now, self._then = _listed(self._after), _listed(self._before)
        self._start = startup(self._after)
        self._old_start = startup(self._before) if workspace.files else self._start

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        """The earlier path of a renamed file. One file that goes while one of its kind comes is taken for renamed."""
        gone, new = self._then.keys() - self._now.keys(), self._now.keys() - self._then.keys()
        if len(gone) == len(new) == 1 and self._then[min(gone)][0] is self._now[min(new)][0]:
            return {min(new): min(gone)}
        return {}

    def _old_path(self, path: str) -> str:
        return self._old_paths.get(path, path)

    @cached_property
    def _changes_policy(self) -> bool:
        return any(kind is POLICIES and path in self._edited for path, (kind, _) in (self._then | self._now).items())

    def _is_built_anew(self, kind: Kind, now: Document, before: Document | None) -> bool:
        if before is None or now.path in self._edited or now.diagnostics != before.diagnostics:
            return True
        parts = _parts(self._after, kind, now)
        return parts != _parts(self._before, kind, before) or not self._edited.isdisjoint(parts or ())

    @cached_property
    def _files(self) -> dict[bool, list[_Affected]]:
        """The files by whether the change reaches them. The edited ones come first."""
        found: dict[bool, list[_Affected]] = {True: [], False: []}
        for path in sorted(self._now if self._edited else (), key=lambda path: path not in self._edited):
            (kind, now), (_, before) = self._now[path], self._then.get(self._old_path(path), (None, None))
            if now.scope != "builtin":
                file = _Affected(kind, now, before, path in self._edited)
                found[self._is_built_anew(kind, now, before)].append(file)
        return found

    def errors(self, but: Path | None = None) -> Iterator[Diagnostic]:
        """Yields the errors of the edited files, and those that the change brings about in others."""
        for kind, now, before, is_edited in self._files[True]:
            if Path(now.path) != but and (found := errors_in(self._after.diagnostics(kind, Path(now.path)))):
                known = [] if is_edited or not before else self._before.diagnostics(kind, Path(before.path))
                if kind is PROFILES and now.model and not before:
                    # A template or an import may name any model, and the form is where one of Pi's is chosen.
                    known = self._after.model_errors(now.model)
                yield from (each for each in found if each not in known)

    def failing_tests(self, but: Path | None = None) -> Iterator[Diagnostic]:
        """Yields the failing tests of the edited files, and those that the change makes fail in others."""
        # A policy has a say in every preset's tests.
        for kind, now, before, is_edited in self._files[True] + (self._files[False] if self._changes_policy else []):
            if Path(now.path) != but and (failed := _failures(self._after, kind, now)):
                known = [] if is_edited or not before else [each.name for each in _failures(self._before, kind, before)]
                for each in (each for each in failed if each.name not in known):
                    outcome = f"{each.name} expects {each.case.expect} and gets {each.ruling.verdict}"
                    yield warning(each.case.origin, f"A test fails in {now.key}: {outcome}.")

    def reasons_to_stop(self) -> tuple[Diagnostic, ...]:
        return self._start.errors

    def stopped_already(self) -> bool:
        return bool(self._start.errors) and self._start.errors == self._old_start.errors

    def redirections(self) -> Iterator[Diagnostic]:
        """Yields each reference that is spelt as before and leads to another file."""
        for _, now, before, _ in self._files[True]:
            earlier = {(each.kind, each.text): each.target for each in references(self._before.library, before or now)}
            for each in references(self._after.library, now) if before else ():
                old = earlier.get((each.kind, each.text))
                if old and old.path != self._old_path(each.target.path):
                    yield warning(each.origin, f"{now.key} gets {each.target.key} as its {each.role}, not {old.key}.")

    def _selections(self) -> Iterator[tuple[Document, Document | None]]:
        """Yields each preset whose bare id no longer selects it, with what the id selects now, if anything."""
        edited = (files[path] for files in (self._then, self._now) for path in sorted(self._edited & files.keys()))
        for identity in dict.fromkeys(document.id for kind, document in edited if kind is PRESETS):
            old = new = None
            with suppress(ConfigError):
                old = self._before.library.select(PRESETS, identity)
                new = self._after.library.select(PRESETS, identity)
            if old and not (new and self._old_path(new.path) == old.path):
                yield old, new

    def selection_notes(self) -> Iterator[str]:
        for old, new in self._selections():
            if new:
                yield f"`pi --preset {old.id}` selects {new.key}, not {old.key}."
            elif old.path not in self._edited:
                yield f"`pi --preset {old.id}` no longer selects {old.key}, as two presets have that id."

    @property
    def _starts_otherwise(self) -> bool:
        return list(map(self._old_path, self._start.sources)) != self._old_start.sources

    def start_notes(self) -> Iterator[str]:
        is_only_renamed = self._old_paths and self._old_start.gate and not self._starts_otherwise
        if self._start.gate and self._start.summary != self._old_start.summary and not is_only_renamed:
            yield f"Without --preset, Pi then {self._start.summary}. Now it {self._old_start.summary}."

    def _comparisons(self) -> Iterator[tuple[str, str | None, str | None]]:
        """Yields a name for each comparison to make, with the selectors before and after the change."""
        if self._changes_policy:
            yield NO_PRESET, NONE, NONE
        for kind, now, before, _ in self._files[True]:
            if kind is PRESETS and before:
                yield now.key, before.path, now.path
        for old, new in self._selections():
            if new:
                yield f"pi --preset {old.id}", old.path, new.path
        if self._starts_otherwise:
            yield PLAIN_START, None, None

    def differences(self) -> tuple[dict[str, Difference], list[str]]:
        """Returns the differences, and the names of those that cannot be worked out."""
        found, unknown = {}, []
        for name, old, new in self._comparisons():
            try:
                gates = self._before.open(old), self._after.open(new)
            except ForgeError:
                unknown.append(name)
            else:
                found[name] = compare(*gates, same_file=name != PLAIN_START, budget=EDITORS_BUDGET)
        return found, unknown


def problems_elsewhere(workspace: Workspace, kind: Kind, path: Path) -> list[Diagnostic]:
    """Returns what one file's own diagnostics leave out: what its text does to other files, and why Pi would stop.

    It compares no permissions, so it is quick enough to follow the typing.
    """
    own, change = workspace.diagnostics(kind, path), _BeforeAndAfter(workspace)
    errors = [each for each in dict.fromkeys(change.errors(but=path)) if each not in own]
    stops = (each for each in change.reasons_to_stop() if each not in (*own, *errors))
    return [
        *errors,
        *(error(each.origin, f"Without --preset, Pi stops here: {each.message}") for each in stops),
        *change.failing_tests(but=path),
        *change.redirections(),
    ]


def review_change(workspace: Workspace) -> ChangeReview:
    """Compares the project on disk with the project as `workspace.files` would leave it.

    The change may create, edit, delete and rename any number of files. What was wrong before in a file that it leaves
    alone is no objection.
    """
    try:
        change = _BeforeAndAfter(workspace)
    except ConfigError as problem:
        return ChangeReview([f"Forge cannot read the project's files, so it cannot check this: {problem}"], [], {})
    first_errors: dict[str | None, Diagnostic] = {}
    errors = list(change.errors())
    for each in errors:
        first_errors.setdefault(each.origin and each.origin.path, each)
    objections = [f"Pi will stop wherever this file applies. {each}" for each in first_errors.values()]
    notes = [*(each.message for each in change.redirections()), *change.selection_notes(), *change.start_notes()]
    for each in (each for each in change.reasons_to_stop()[:1] if each not in errors):
        if change.stopped_already():
            notes.append(f"Without --preset, Pi stops here with or without this change. {each}")
        else:
            objections.append(f"Without --preset, Pi will stop here. {each}")
    objections += [each.message for each in change.failing_tests()]
    differences, unknown = change.differences()
    if unknown:
        names = ", ".join(unknown)
        notes.append(f"What this changes in permissions is not known, as one of the two versions has errors: {names}.")
    return ChangeReview(objections, notes, differences)
