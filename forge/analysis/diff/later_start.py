"""Whether a later start of Pi would permit more once some files have changed, as they do at a switch of branch."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from forge.analysis.diff.compare import widenings
from forge.analysis.diff.findings import Finding
from forge.analysis.diff.trials import OutOfTime
from forge.analysis.offline import OfflineGate, Project
from forge.base.errors import ForgeError, one_line
from forge.base.folder_names import FORGE_FOLDER
from forge.base.timeout import results_within
from forge.config import snapshot
from forge.config.layout import Layout, find_layout, is_project, is_remembered
from forge.config.library import PRESETS, AssumedLibrary
from forge.config.remembered import recall
from forge.config.snapshot import Snapshot
from forge.engine.plugins import load_plugins
from forge.loading.setup import NONE

SECONDS = 3

Changes = Mapping[Path, bytes | None]

_UNKNOWN = "Forge cannot tell what the new files permit"
_FINISHED = None


class _Changed(Snapshot):
    """The disk with some files changed. They are known by their real paths, so a change shows through a link too."""

    def __init__(self, changes: Changes) -> None:
        super().__init__()
        self._changes = {path.parent.resolve() / path.name: content for path, content in changes.items()}

    def _list(self, folder: Path) -> list[str]:
        real = folder.resolve()
        here = {path.name: content for path, content in self._changes.items() if path.parent == real}
        return snapshot.listed(name for name in {*super()._list(folder), *here} if here.get(name, b"") is not None)

    def _read(self, path: str) -> dict[str, Any]:
        file = Path(path)
        for real in (file.parent.resolve() / file.name, file.resolve()):
            if real in self._changes:
                content = self._changes[real]
                return snapshot.MISSING if content is None else snapshot.decoded(content)
        return super()._read(path)

    def is_project(self, folder: Path, layout: Layout) -> bool:
        """Whether a folder would be a project. Git removes a folder with its last file."""
        own = (folder / FORGE_FOLDER).resolve()
        changed = {path: content for path, content in self._changes.items() if path.is_relative_to(own)}
        if not changed or layout.is_users(own):
            return is_project(folder, layout)
        untouched = (path for path in own.rglob("*") if path not in changed and not path.is_dir())
        has_files = any(content is not None for content in changed.values()) or any(untouched)
        return has_files or is_remembered(folder, layout)


class _Start:
    """What Pi would find if it were started in one folder, with some files changed."""

    def __init__(self, project: Project, folder: Path, changes: Changes) -> None:
        files = _Changed(changes)
        layout = find_layout(folder, is_project=files.is_project)._replace(packages=project.layout.packages)
        self.root = layout.root
        self._project = replace(project, layout=layout)
        self._library = recall(AssumedLibrary(layout, files))

    def open(self, selector: str | None) -> OfflineGate | str:
        """Returns the gate under a preset or the automatic choice, or else the reason why Pi would stop."""
        try:
            return self._project.open(selector, self._library)
        except ForgeError as problem:
            return str(problem)

    def keys(self, *scopes: str) -> dict[str, str]:
        """Returns the selector of each preset by its id. Of two with one id, the one in the later scope counts."""
        return {document.id: document.key for document in self._library.all(PRESETS, scopes)}


def _contents(gate: OfflineGate) -> object:
    """Returns a value that is equal for two gates that were built from the same texts in the same roles."""
    book, files = gate.rulebook, gate.setup.library.snapshot
    groups = (book.policies, *(preset.documents for preset in book.presets))
    texts = tuple(tuple((each.path, files.text(each.path)) for each in group) for group in groups)
    return (book.layout.root, book.preset is None, texts) if any(groups) else None


def _describe(finding: Finding) -> str:
    if finding.case is None:
        return finding.change
    return " ".join((f"`{finding.call}` goes from {finding.before} to {finding.after}", *finding.circumstances))


class _Comparison:
    """Yields the sentences for one change. It compares no pair of gates twice, and says nothing twice."""

    def __init__(self, layout: Layout, before: Changes, after: Changes) -> None:
        # The comparison stops a little before its process is ended, so that what it has found is not lost.
        self._deadline = time.monotonic() + SECONDS * 0.8
        plugins = load_plugins(())
        self._project = Project(layout._replace(packages=layout.packages or plugins.packages), plugins)
        self._before, self._after = before, after
        self._seen: set[object] = set()

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._seen
        self._seen.add(thing)
        return is_new

    def _between(self, old: OfflineGate | str | None, new: OfflineGate | str) -> Iterator[str]:
        """Yields how `new` permits more than `old`. A text is why Pi stops, and None is a preset that did not exist."""
        if isinstance(new, str):
            if new != old:
                yield f"Pi would stop: {new.splitlines()[0]}"
        elif isinstance(old, str):
            yield f"{_UNKNOWN}, as the present ones stop Pi: {old.splitlines()[0]}"
        elif old is not None:
            pair = (_contents(old), _contents(new))
            if pair[0] != pair[1] and self._is_new(pair):
                yield from map(_describe, widenings(old, new, self._deadline))

    def _choices(self, before: _Start, after: _Start) -> Iterator[tuple[str, Iterator[str]]]:
        """Yields each way to start Pi, with what that would newly permit."""
        yield "With no --preset", self._between(before.open(None), after.open(None))
        yield "With --preset none", self._between(before.open(NONE), after.open(NONE))
        had, has = before.keys("project"), after.keys("project")
        outer = after.keys("builtin", "global")
        for name in dict.fromkeys([*had, *has]):
            old, new = had.get(name, outer.get(name)), has.get(name, outer.get(name))
            # Naming a preset that no longer exists only stops Pi.
            if new:
                yield f"With --preset {name}", self._between(before.open(old) if old else None, after.open(new))
            if name in outer and name not in had:
                yield f"With --preset {name}", self._between(None, after.open(name))

    def sentences(self) -> Iterator[str]:
        layout = self._project.layout
        folders = [layout.cwd]
        for path in map(str, (*self._after, *self._before)):
            folder, found, _ = path.rpartition("/.pi/")
            if found:
                folders.append(Path(folder or "/"))
        for start in dict.fromkeys(folders):
            before, after = (_Start(self._project, start, changes) for changes in (self._before, self._after))
            if not self._is_new((before.root, after.root)):
                continue
            where = "" if start == layout.cwd else f" in {os.path.relpath(start, layout.top)}"
            for choice, findings in self._choices(before, after):
                for finding in filter(self._is_new, findings):
                    text = one_line(finding.replace(f"{layout.top}/", ""), 300)
                    yield f"{choice}{where}, {text.rstrip('.')}."


def would_permit_more(layout: Layout, files: Changes, instead_of: Changes = MappingProxyType({})) -> list[str]:
    """Returns a sentence for each way in which a later start would permit more with `files` than without them.

    Both mappings give the content of absolute paths, with None for no file. `files` is laid over the disk, and is
    compared with the disk as it is, or with `instead_of` laid over it. Remembered copies apply on both sides. Files
    that would stop Pi count as wider, and so does whatever cannot be compared in `SECONDS`. It never raises or writes.
    """
    if not (files or instead_of):
        return []

    def work() -> Iterator[str | None]:
        with suppress(OutOfTime):
            yield from _Comparison(layout, instead_of, files).sentences()
            yield _FINISHED

    try:
        # A child process can be ended on time, and nothing that goes wrong in it harms the caller.
        results, _ = results_within(work, SECONDS)
    except (OSError, ValueError) as problem:
        return [f"{_UNKNOWN}: {one_line(str(problem), 300).rstrip('.')}."]
    sentences = [each for each in results if each is not _FINISHED]
    if _FINISHED not in results:
        sentences.append(f"Forge could not finish comparing the new files within {SECONDS} seconds.")
    return sentences
