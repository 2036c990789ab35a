"""A change to one file or to several, which happens whole or not at all."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import ConfigError
from forge.base.journal import FileStep
from forge.config.layout import Layout
from forge.config.library import AssumedLibrary
from forge.config.remembered import forget_file, recall, remember
from forge.editing import storage
from forge.editing.draft import Draft
from forge.editing.splice import Source


class ChangeSet(NamedTuple):
    """What should happen to some files, each with the version that it starts from. Only `apply` writes anything."""

    steps: tuple[FileStep, ...]
    backups: tuple[FileStep, ...] = ()
    """The copies to make of versions that would otherwise be lost."""

    @classmethod
    def saving(cls, *drafts: Draft) -> "ChangeSet":
        edited = (draft for draft in drafts if draft.is_dirty)
        return cls(tuple(FileStep(draft.path, draft.base, draft.whole_content()) for draft in edited))

    @classmethod
    def editing(cls, layout: Layout, path: Path, edit: Callable[[Source], Source]) -> "ChangeSet":
        """One edit to a file as it is on disk."""
        draft = Draft(layout, path)
        draft.text = edit(draft.source).text
        return cls.saving(draft)

    @classmethod
    def overruling(cls, draft: Draft, theirs: bytes | None) -> "ChangeSet":
        """Saves a draft over the version `theirs`, which somebody else wrote, and keeps that one beside the file."""
        backups = () if theirs is None else (storage.backup(draft.path, theirs),)
        return cls((FileStep(draft.path, theirs, draft.whole_content()),), backups)

    @property
    def files(self) -> dict[Path, bytes | None]:
        """The new content by path, as a `Workspace` takes it. None deletes the file."""
        return {step.path: step.after for step in self.steps}

    @property
    def path(self) -> Path:
        """The file that the change is about, which comes first."""
        return self.steps[0].path

    def require_writable(self, layout: Layout) -> None:
        for step in self.steps:
            storage.require_writable(layout, step.path)

    def apply(self, layout: Layout) -> str | None:
        """Writes every file, or none if one fails or has changed. Returns a warning if the remembered copies lag."""
        storage.write(layout, *self.backups, *self.steps)
        deleted = [step.path for step in self.steps if step.after is None]
        # A renamed file is remembered under its new name before the old one is forgotten, so there is always a copy.
        warning = remember(recall(AssumedLibrary(layout, {}), deleted))
        for path in deleted:
            try:
                forget_file(layout, path)
            except (ConfigError, OSError) as problem:
                warning = f"A remembered copy of {path.name} may still apply. To end it, run `forge forget`: {problem}"
        return warning
