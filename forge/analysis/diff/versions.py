"""Choosing the two versions to compare: a git revision against the disk."""

from dataclasses import replace
from pathlib import Path

from forge.analysis.diff.compare import compare
from forge.analysis.diff.findings import Difference
from forge.analysis.diff.revision import AtRevision, commit_of, projects
from forge.analysis.offline import OfflineGate, Project
from forge.base.errors import ForgeError
from forge.config.layout import Layout, find_layout, has_forge_folder
from forge.config.library import PRESETS, Library, is_path
from forge.loading.setup import NONE, chosen

_BASE = "At the base: "


def _has(library: Library, selector: str) -> bool:
    """Whether the library has the preset. A broken file counts, so that it is reported and not taken for missing."""
    if is_path(selector):
        return library.snapshot.has(library.select(PRESETS, selector).path)
    scope, _, identity = selector.strip().rpartition(":")
    found = (each for each in library.all(PRESETS) if identity in (each.id, not each.model and Path(each.path).stem))
    return any(scope.replace("user", "global") in ("", each.scope) for each in found)


def _as_merged(layout: Layout, kept: list[Path]) -> Layout:
    """Returns the layout as it will be once a linked worktree is merged.

    In a linked worktree, the main checkout's copies of the files apply too, and they would hide a change.
    """
    places = tuple(place for place in layout.places if (own := layout.here(place)) == place or own not in kept)
    return layout._replace(places=places, sources=() if layout.root in kept else layout.sources)


class Base:
    """Compares the files as a git revision has them with those on disk."""

    def __init__(self, revision: str, project: Path | None = None) -> None:
        self._project = Project.find(project, str(project)) if project else Project.find()
        if not project:
            # What Forge remembers differs between machines, so it has no say, not even in where the project is.
            real = find_layout(is_project=has_forge_folder)._replace(packages=self._project.layout.packages)
            self._project = replace(self._project, layout=real)
        layout = self._project.layout
        self._commit = commit_of(layout.top, revision)
        self._projects = projects(layout.top, self._commit)
        layout = _as_merged(layout, self._projects)
        self._now = Library(layout)
        self._then = Library(layout, AtRevision(layout.top, self._commit))

    def _open_then(self, selector: str) -> OfflineGate:
        try:
            return self._project.open(selector if _has(self._then, selector) else NONE, self._then)
        except ForgeError as problem:
            raise ForgeError(f"{_BASE}{problem}") from problem

    def compare(self, selector: str) -> Difference:
        """Compares one preset. If only one side has it, the other side is taken to have no preset."""
        selector = str(chosen(selector).preset)
        is_deleted = not _has(self._now, selector) and _has(self._then, selector)
        after = self._project.open(NONE if is_deleted else selector, self._now)
        return compare(self._open_then(selector), after, same_file=True)

    def _compare_project(self) -> dict[str, Difference]:
        """Compares the policies with no preset, then lists what each of the project's presets adds to that."""
        by_policies = self.compare(NONE)
        keys = dict.fromkeys(
            each.key for library in (self._now, self._then) for each in library.all(PRESETS, ("project",))
        )
        return {NONE: by_policies} | {key: self.compare(key).without(by_policies) for key in keys}

    def compare_all(self) -> dict[tuple[str, str], Difference]:
        """Returns the differences by preset and folder, for this project and for each one below it.

        This project's folder is the empty string. A project below it leaves out what this one's policies have
        changed.
        """
        own, root = self._compare_project(), self._now.layout.root
        found = {(key, ""): each for key, each in own.items()}
        for folder in (each for each in self._projects if root in each.parents and each.is_dir()):
            for key, each in Base(self._commit, folder)._compare_project().items():
                found[key, str(folder.relative_to(root))] = each.without(own[NONE])
        return found
