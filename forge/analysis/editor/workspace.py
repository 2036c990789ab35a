"""The files that apply here, with unsaved text in place of some of them."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from forge.analysis.offline import OfflineGate, Project
from forge.base.errors import ConfigError, Diagnostic
from forge.config.auto_activate import candidate_in
from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import KINDS, POLICIES, AssumedLibrary, Files, Kind, Library
from forge.config.models import Profile
from forge.config.remembered import recall
from forge.loading.references import hidden_by, unclear_references
from forge.loading.review import review
from forge.loading.setup import model_of, model_refusal

Models = Mapping[str, Collection[str]]
"""The thinking levels of each model that Pi can use, by `provider/id`."""


@lru_cache(maxsize=4)
def _project(layout: Layout) -> Project:
    """Finds the project once. Loading the plugins is too slow for each keystroke, and no edit changes them."""
    return Project.find(layout.cwd, layout.for_children)


class Workspace:
    """Forge's files as they would be if the unsaved text in `files` were saved. It never changes the disk.

    Each file is read once and then remembered, so a workspace shows one moment, and a later question needs a new one.
    It must be used by one thread only. Without `models`, a profile's model is taken to be as the profile says.
    """

    def __init__(self, layout: Layout, files: Files, models: Models | None = None) -> None:
        self.project = _project(layout._replace(packages=()))
        self.layout = layout._replace(packages=self.project.layout.packages)
        self.files = files
        self.models = models
        self._opened: dict[str | None, OfflineGate] = {}
        self._diagnostics: dict[tuple[Kind, Path], list[Diagnostic]] = {}

    def on_disk(self) -> "Workspace":
        return Workspace(self.layout, {}, self.models)

    @cached_property
    def library(self) -> Library:
        # The editor forgets a file that it deletes, so no remembered copy takes that file's place.
        deleted = [path for path, content in self.files.items() if content is None]
        return recall(AssumedLibrary(self.layout, self.files), deleted)

    def open(self, selector: str | None) -> OfflineGate:
        """Returns the gate under a preset, or under the automatic one. Raises `ForgeError` if Pi would stop."""
        if selector not in self._opened:
            self._opened[selector] = self.project.open(selector, self.library)
        return self._opened[selector]

    def document(self, kind: Kind, path: Path) -> Document:
        return self.library.policy_at(path) if kind is POLICIES else self.library.select(kind, str(path))

    def model_errors(self, profile: Profile) -> list[Diagnostic]:
        if self.models is None or profile.thinking_level in self.models.get(model_of(profile), ()):
            return []
        return [model_refusal(profile, has_model=model_of(profile) in self.models)]

    def diagnostics(self, kind: Kind, path: Path) -> list[Diagnostic]:
        """Returns what `forge check` says of one file, and whether Pi has a profile's model."""
        if (kind, path) not in self._diagnostics:
            try:
                found = list(self._findings(kind, self.document(kind, path)))
            except ConfigError as problem:
                found = list(problem.diagnostics)
            self._diagnostics[kind, path] = sorted(dict.fromkeys(found), key=lambda one: (one.level, one.origin or ()))
        return self._diagnostics[kind, path]

    def _findings(self, kind: Kind, document: Document) -> Iterator[Diagnostic]:
        yield from review(self.library, document, self.project.extensions)
        if isinstance(document.model, Profile):
            yield from self.model_errors(document.model)
        if kind is not POLICIES and hidden_by(self.library, kind, document):
            for other in (other for each in KINDS for other in self.library.all(each, ("project", "global"))):
                yield from unclear_references(self.library, other, to=document)
        if getattr(document.model, "auto_activate", False) and document.scope != "package":
            try:
                candidate_in(self.library, document.scope)
            except ConfigError as problem:
                # Another automatic file may be broken. That stops Pi, but it is no error of this file.
                yield from (each for each in problem.diagnostics if document.path in str(each))
