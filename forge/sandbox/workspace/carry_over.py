"""What becomes of the changes that a call has made to its private copies.

The real files change only here, by Forge's hand, and only as far as no question is needed or a person says yes.
"""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import one_line
from forge.base.folder_names import FORGE_FOLDER
from forge.base.git import read_config
from forge.base.paths import inside
from forge.sandbox.git.config_copy import ConfigChange, ConfigCopy, needing_approval
from forge.sandbox.git.contents import Content, blob_ids, is_version
from forge.sandbox.git.plumbing import GitError
from forge.sandbox.workspace.folder_copy import FileChange, remove_emptied_folders, write_through
from forge.sandbox.workspace.forge_files import ForgeFiles
from forge.sandbox.workspace.guard import WorkspaceGuard
from forge.sandbox.workspace.pending import PendingChange, Timing, diff_lines
from forge.sandbox.workspace.post_check import CheckFindings
from forge.sandbox.workspace.protections import Protected, Reason
from forge.sandbox.workspace.substitutes import Substitutes


class _Sorted(NamedTuple):
    free: list[FileChange]
    asked: list[FileChange]
    forge_files: list[FileChange]
    """These are free unless they permit more."""


class CarryOver:
    """For one call that has ended."""

    def __init__(self, call: Substitutes, guard: WorkspaceGuard, forge_files: ForgeFiles) -> None:
        self._call, self._guard, self._forge_files = call, guard, forge_files
        self._protections, self._file_access = call.protections, call.protections.file_access
        self._incoming = dict(call.placement.incoming)

    def run(self) -> CheckFindings:
        """Write the changes that need no question, and return those that do."""
        findings = CheckFindings([], [])
        for config in self._call.configs:
            try:
                findings.changes.extend(self._carry_over_config(config))
            except (OSError, GitError) as problem:
                findings.notices.append(self._dropped(config.real, problem))
        changes = []
        for copy in self._call.copies:
            try:
                changes += copy.changes()
            except OSError as problem:
                findings.notices.append(self._dropped(copy.real, problem))
        self._carry_over_files(changes, findings)
        self._forge_files.own_versions.note_checkout(self._incoming)
        return findings

    def _dropped(self, real: str, why: object) -> str:
        return f"The change to {self._shown(real)} did not take effect: {one_line(str(why), 200)}."

    def _shown(self, real: str) -> str:
        return one_line(self._protections.shown(real), 200)

    def _carry_over_config(self, config: ConfigCopy) -> Iterator[PendingChange]:
        changes = config.changes()
        if not changes:
            return
        rulebook, own = self._protections.rulebook, self._file_access.repository
        remotes = config.remotes()
        if own and config.real in own.config_files:
            remotes |= read_config(own, own.tree, str(rulebook.layout.home), rulebook.disk).remotes
        risky = needing_approval(changes, remotes)
        if harmless := [change for change in changes if change not in risky]:
            self._apply_config(config, harmless)
        if risky:
            keys = one_line(", ".join(change.key for change in risky), 300)
            summary = f"The command changes git's settings in {self._shown(config.real)}: {keys}"
            details = [f"{'+' if change.new else '-'}{change}" for change in risky]
            yield PendingChange(Timing.HELD, config.real, summary, details, partial(self._apply_config, config, risky))

    def _apply_config(self, config: ConfigCopy, changes: Sequence[ConfigChange]) -> None:
        config.apply(changes)
        self._guard.accept(config.real)

    def _carry_over_files(self, changes: Sequence[FileChange], findings: CheckFindings) -> None:
        free, asked, forge_files = self._sort(changes, findings.notices)
        wider: Sequence[str] = ()
        if forge_files:
            # They count together with those that were approved, which were judged as one set.
            together = [each for each in (*free, *forge_files) if f"/{FORGE_FOLDER}/" in each.path]
            wider = self._forge_files.would_permit_more(
                {Path(each.path): each.new.data if each.new else None for each in together}
            )
            (asked if wider else free).extend(forge_files)
        for change in _deletions_first(free):
            try:
                self._write(change)
            except OSError as problem:
                findings.notices.append(self._dropped(change.path, problem))
        for copy in self._call.copies:
            if group := [change for change in asked if inside(change.path, copy.real)]:
                findings.changes.append(self._held_files(copy.real, group, wider))

    def _sort(self, changes: Sequence[FileChange], notices: list[str]) -> _Sorted:
        """A change that no answer could allow is left out, with a notice."""
        groups = _Sorted([], [], [])
        for change in changes:
            protected = self._protections.of(change.path)
            if protected is None:
                groups.free.append(change)
            elif change.path in self._call.stand_ins or protected.reason is Reason.CLOSED:
                notices.append(self._dropped(change.path, "it is closed to commands"))
            elif protected.is_in_pi_folder and not self._is_checked_out(change):
                notices.append(self._dropped(change.path, "only a person or git's checkout may change it"))
            elif self._is_approved(change, protected) or self._forge_files.own_versions.is_restored_by(change):
                groups.free.append(change)
            elif protected.reason is Reason.FORGE_FILE and not protected.rules and self._is_from_a_branch(change):
                groups.forge_files.append(change)
            else:
                groups.asked.append(change)
        return groups

    def _is_approved(self, change: FileChange, protected: Protected) -> bool:
        """A yes opens a path for the call. For a file in `.pi`, it covers just the version that was judged."""
        if protected.is_in_pi_folder:
            return change.path in self._incoming and _has_id(change.new, self._incoming[change.path])
        opened = (each.path for each in self._call.placement.opened if each.access == "write")
        return change.path in self._incoming or any(inside(change.path, path) for path in opened)

    def _is_checked_out(self, change: FileChange) -> bool:
        """Whether git's index accounts for the change, as it does after a checkout."""
        if change.path in self._incoming and _has_id(change.new, self._incoming[change.path]):
            return True
        git = self._protections.git_around(os.path.dirname(change.path))
        try:
            entry = git.index([change.path]).get(change.path) if git else None
        except GitError:
            return False
        if entry is None:
            return change.new is None and change.path in self._call.index_before
        return entry.is_conflicted or is_version(change.new, entry.blob)

    def _is_from_a_branch(self, change: FileChange) -> bool:
        """Whether it replaces a committed version with one that a branch had before the call, or that a remote has."""
        entry = self._call.index_before.get(change.path)
        is_committed = is_version(change.old, entry.blob if entry else None)
        git = self._protections.git_around(os.path.dirname(change.path))
        if git is None or not is_committed or (change.new and change.new.is_link):
            return False
        fetched = {id for name, id in git.refs().items() if name.startswith("refs/remotes/")}
        try:
            return any(_has_id(change.new, id) for id in git.versions_in(self._call.refs_before | fetched, change.path))
        except GitError:
            return False

    def _write(self, change: FileChange) -> None:
        if f"/{FORGE_FOLDER}/" in change.path:
            self._forge_files.note(change)
        write_through(change)
        if change.new is None:
            # Removing the protected folder itself would lift its mount for the commands that still run.
            copy = next(each for each in self._call.copies if inside(change.path, each.real))
            remove_emptied_folders(change.path, copy.real if self._guard.is_watching else self._file_access.root)
            self._guard.remove_later(copy.real)
        self._guard.accept(change.path)

    def _held_files(self, folder: str, changes: Sequence[FileChange], wider: Sequence[str]) -> PendingChange:
        def write_all() -> None:
            for change in _deletions_first(changes):
                self._write(change)

        protected = self._protections.of(changes[0].path)
        assert protected
        names = one_line(", ".join(self._shown(change.path) for change in changes), 300)
        details = [
            f"Forge's files would then permit more: {sentence}" for sentence in wider if protected.is_in_pi_folder
        ]
        for change in changes:
            details += [self._shown(change.path), *diff_lines(change.old, change.new)]
        return PendingChange(Timing.HELD, folder, f"The command changes {names}, {protected.why}", details, write_all)


def _has_id(content: Content | None, id: str | None) -> bool:
    if content is None or id is None:
        return content is None and id is None
    return id in blob_ids(content, id)


def _deletions_first(changes: Sequence[FileChange]) -> list[FileChange]:
    """A file may be taking the name of a folder, or the reverse."""
    return sorted(changes, key=lambda change: change.new is not None)
