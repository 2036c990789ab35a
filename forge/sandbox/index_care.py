"""Keeps git's index true to the masked files, by running git just before and just after a call.

Before, git notes each tracked stand-in's inode, size and time in the index. Without that, a forced checkout, as in
pre-commit or lint-staged, fails at the mounted file after it has cleared away the other edits, and libgit2, which runs
no filter, takes the stand-in for an edit. After, a stand-in that was staged all the same is taken out again, and a
file that a checkout could not replace gets the version that was checked out.

That git runs in the call's own confinement, since the repository may be one that the model has prepared.
"""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from forge.base.errors import one_line
from forge.sandbox.engines.base import Engine, Job
from forge.sandbox.engines.self_test import run_quietly
from forge.sandbox.git.checkouts import HeadMoves
from forge.sandbox.git.contents import Content, holds_version, is_version, read_content
from forge.sandbox.git.hidden_files import FILTER_SETTINGS, may_track_one, with_settings
from forge.sandbox.git.plumbing import Blob, Git, GitError, IndexEntry
from forge.sandbox.git.staged_stand_ins import StoredStandIns, setting_in_index
from forge.sandbox.plan.mounts import SandboxError
from forge.sandbox.workspace.folder_copy import FileChange, write_through
from forge.sandbox.workspace.guard import WorkspaceGuard
from forge.sandbox.workspace.pending import PendingChange, Timing, diff_lines
from forge.sandbox.workspace.substitutes import Substitutes

# With `core.fileMode` on, naming a file would stage the person's change of its mode.
_SETTINGS = {**FILTER_SETTINGS, "core.hooksPath": os.devnull, "core.fsmonitor": "false", "core.fileMode": "false"}
_LEADS_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_WAS_TAKEN_OUT = (
    "was staged with a stand-in's fake values. Forge has taken that out of the index, and out of any commit that this "
    "command has made, which then has a new id."
)
_IS_STAGED = (
    "was staged with a stand-in's fake values, and Forge could not take them out everywhere. Take the file out of the "
    "index with `git reset -- FILE`, and out of any commit that this command has made."
)
_WAS_FOLLOWED = (
    "is masked, so git could not change it, and the command went on with the earlier version. Forge has now done that "
    "part of the checkout."
)
_DIFFERS = (
    "differs from the version in git's index. It is masked, so git in the sandbox does not show that, and only the "
    "user can stage or restore it."
)


class IndexLook(NamedTuple):
    stamp: object
    """It stays the same while the index and the stand-ins do."""
    staged: dict[str, Blob]
    """The index's version of each masked file that it has."""
    is_noted: bool
    """Whether git was made to note the stand-ins. That is of no use to a call that is told the real files' status."""


@dataclass
class IndexMemory:
    """What the calls of one session share."""

    looks: dict[str, IndexLook] = field(default_factory=dict)
    """By working tree. With these, most calls cost one look at the index's time."""
    told: set[tuple[str, Blob]] = field(default_factory=set)
    """Each file that was said to differ from a version."""


def _staged(git: Git, paths: Collection[str]) -> dict[str, IndexEntry]:
    with suppress(GitError):
        entries = git.index(list(paths)) if may_track_one(git.repository, list(paths)) else {}
        return {path: entry for path, entry in entries.items() if path in paths and not entry.is_conflicted}
    return {}


def _stamp(git: Git, sources: Mapping[str, str]) -> object:
    with suppress(OSError):
        status = os.stat(git.repository.index_file)
        return status.st_ino, status.st_ctime_ns, sources
    return None


class IndexCare:
    """For one call, whose substitutes are mounted."""

    def __init__(
        self, call: Substitutes, guard: WorkspaceGuard, engine: Engine, file: str, memory: IndexMemory
    ) -> None:
        """`file` is for the engine, and is not the call's own."""
        self._call, self._engine, self._file, self._memory = call, engine, file, memory
        self._guard = guard
        self._watched: list[tuple[Git, StoredStandIns, HeadMoves, IndexLook]] = []
        self.held: list[PendingChange] = []
        """The versions that `finish` has not written, since they need a person's yes."""

    def prepare(self) -> None:
        looks = self._memory.looks
        for git, masked in self._call.masked_by_tree.items():
            tree, sources = git.repository.tree, self._sources(masked)
            look, must_note = looks.get(tree), not self._call.confinement.real_lstat
            if look is None or look.stamp != _stamp(git, sources) or (must_note and not look.is_noted):
                entries = _staged(git, sources)
                if must_note:
                    self._note_stand_ins(git, sources, entries)
                staged = {path: entry.blob for path, entry in entries.items()}
                looks[tree] = IndexLook(_stamp(git, sources), staged, must_note)
            stored = StoredStandIns(git, (each.data for each in masked.values() if each.secrets))
            self._watched.append((git, stored, HeadMoves(git), looks[tree]))

    def _sources(self, paths: Iterable[str]) -> dict[str, str]:
        """The file that is mounted on each path. A stand-in in a copied folder has none, and git can replace it."""
        seen = {self._call.protections.file_access.as_seen(path): path for path in paths}
        return {seen[each.path]: each.source for each in self._call.confinement.mounts if each.path in seen}

    def _note_stand_ins(self, git: Git, sources: Mapping[str, str], entries: Mapping[str, IndexEntry]) -> None:
        outdated = [
            os.path.relpath(path, git.repository.tree)
            for path, entry in entries.items()
            if not (entry.has_flags or entry.blob.is_link) and entry.mtime_ns != os.stat(sources[path]).st_mtime_ns
        ]
        if outdated:
            # A refresh would pass over a file of another size. The filter keeps the version as it is.
            self._run(git, [shlex.join(["git", "update-index", "-q", "--", *outdated])])

    def finish(self) -> Iterator[str]:
        """Yields what the model and the person must be told."""
        for git, stored, moves, before in self._watched:
            found = (*self._take_out(git, stored, before), *self._follow(git, moves, before))
            for path, text in (*found, *self._differences(git, before)):
                yield f"{self._shown(path)} {text}"

    def _shown(self, path: str) -> str:
        return one_line(self._call.protections.shown(path), 200)

    def _take_out(self, git: Git, stored: StoredStandIns, before: IndexLook) -> list[tuple[str, str]]:
        found = left = set[str]()
        with suppress(GitError):
            if stored.were_stored() and (found := stored.paths()):
                left = found
                self._run(git, stored.removal(before.staged))
                left = stored.paths()
        return [(path, _IS_STAGED if path in left else _WAS_TAKEN_OUT) for path in sorted(found)]

    def _follow(self, git: Git, moves: HeadMoves, before: IndexLook) -> Iterator[tuple[str, str]]:
        """Finish a checkout that was not foreseen, as in a script. Git goes on without a file that has a mount."""
        protections = self._call.protections
        for path, old in before.staged.items():
            with suppress(OSError, GitError):
                change = self._left_undone(git, moves, path, old)
                if change and (rest := protections.but_for_masks(path)):
                    summary = f"The command's checkout changes {self._shown(path)}, {rest.why}"
                    details = list(diff_lines(change.old, change.new))
                    self.held.append(PendingChange(Timing.HELD, path, summary, details, partial(self._write, change)))
                elif change:
                    self._write(change)
                    yield path, _WAS_FOLLOWED

    def _left_undone(self, git: Git, moves: HeadMoves, path: str, old: Blob) -> FileChange | None:
        """None unless the file holds a committed version, and git has checked out another one of the person's."""
        id = moves.checked_out(path, old.id)
        if id == old.id or not self._call.protections.is_only_masked(path):
            return None
        entry, content = git.index([path]).get(path), read_content(path)
        if (entry.blob.id if entry else None) != id or content is None or not is_version(content, old):
            return None
        self._guard.history.note(path, content)
        if not self._guard.history.had(git, path, id):
            return None
        if entry is None:
            return FileChange(path, content, None)
        new = Content(git.content(entry.blob), is_executable=entry.blob.is_executable)
        if entry.is_conflicted or not is_version(new, entry.blob):
            return None
        # The index may have the old stand-in's size, by which git would take the new file for an edited one.
        self._run(git, setting_in_index(git, {path: entry.blob}))
        return FileChange(path, content, new)

    def _write(self, change: FileChange) -> None:
        write_through(change)
        self._guard.accept(change.path)

    def _differences(self, git: Git, before: IndexLook) -> Iterator[tuple[str, str]]:
        """A commit leaves the person's edit out, and a checkout may leave the old file. Git says neither."""
        if not before.staged:
            return
        commits = any(words[:1] == ("commit",) for _, words in self._call.placement.git_commands)
        if before.stamp == _stamp(git, self._sources(self._call.masked_by_tree[git])) and not commits:
            return
        for path, entry in _staged(git, before.staged).items():
            blob = entry.blob
            is_news = (commits or blob != before.staged[path]) and (path, blob) not in self._memory.told
            if is_news and not (holds_version(path, blob) or any(each.path == path for each in self.held)):
                self._memory.told.add((path, blob))
                yield path, _DIFFERS

    def _run(self, git: Git, lines: Iterable[str]) -> None:
        """A failure, as at an index that is locked or read-only, leaves things as the call finds or has left them."""
        self._guard.history.set_running(commands_may_run=True)
        script = "\n".join(["set -e", f'git() {{ command {shlex.quote(git.program)} "$@"; }}', *lines])
        env = {name: value for name, value in self._call.job.env.items() if name not in _LEADS_ELSEWHERE}
        job = Job(
            script, self._call.protections.file_access.as_seen(git.repository.tree), with_settings(env, _SETTINGS)
        )
        confinement = self._call.confinement._replace(fleeting=True, real_lstat=False, unedited=())
        with suppress(OSError, SandboxError, subprocess.SubprocessError):
            try:
                run_quietly(self._engine.launch(confinement, job, self._file))
            finally:
                os.unlink(self._file)
