"""Finds a stand-in that got into a repository past git's filter, and works out how to take it out again.

A library such as libgit2 runs no filter, and a copy of a stand-in under another name has none. Either stores the
stand-in as a loose object, whose name is known beforehand. So a call costs only a look at that one path.
"""

import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from forge.base.fs import TICK_NS
from forge.sandbox.git.contents import ids_of
from forge.sandbox.git.new_objects import folders_in
from forge.sandbox.git.plumbing import Blob, Git, Versions

_MAX_COMMITS = 50


class StoredStandIns:
    """Made before a call, for one working tree's stand-ins that have fakes in them. Methods may raise `GitError`."""

    def __init__(self, git: Git, stand_ins: Iterable[bytes]) -> None:
        self._git, self._began_ns = git, time.time_ns() - TICK_NS
        self._objects = f"{git.repository.common}/objects"
        self._ids = {id for data in stand_ins for id in ids_of(data)}
        self._before = self._stored()

    def _stored(self) -> dict[str, int]:
        """The time of each stand-in that is stored. Nearly always none is, and `access` says so without an error."""
        folders, objects = folders_in(self._objects), self._objects
        stored = [id for id in self._ids if id[:2] in folders and os.access(f"{objects}/{id[:2]}/{id[2:]}", os.F_OK)]
        return {id: self._stored_at(id) for id in stored}

    def _stored_at(self, id: str) -> int:
        """Storing an object that is there already gives it a new time."""
        with suppress(OSError):
            return os.stat(f"{self._objects}/{id[:2]}/{id[2:]}").st_mtime_ns
        return 0

    def were_stored(self) -> bool:
        return self._stored() != self._before

    def paths(self) -> set[str]:
        """Where the index, or a commit that the call has added to the checked-out branch, holds one."""
        base, commits = self._new_commits()
        return {*self._in_index(), *(path for commit in commits for path in self._in_commit(base, commit))}

    def _in_index(self) -> list[str]:
        return [path for path, entry in self._git.index_matching([":/"]).items() if entry.blob.id in self._ids]

    def _in_commit(self, base: str, commit: str) -> list[str]:
        return [path for path, blob in self._git.changes(base, commit).items() if blob and blob.id in self._ids]

    def _new_commits(self) -> tuple[str, list[str]]:
        """The commit or the empty tree on which the call has built, and its own commits, the oldest first."""
        git, commits = self._git, list[str]()
        for commit in git.lines("rev-list", "--ignore-missing", "--first-parent", f"-{_MAX_COMMITS + 1}", "HEAD", "--"):
            if self._stored_at(commit) < self._began_ns or len(commits) == _MAX_COMMITS:
                return commit, commits
            commits.insert(0, commit)
        return git.empty_tree(), commits

    def removal(self, staged_before: Mapping[str, Blob]) -> Iterator[str]:
        """Shell lines that give those paths their earlier versions. They call `git` at the top of the tree."""
        base, commits = self._new_commits()
        if staged := self._in_index():
            # The person may have committed a real version during the call, which is newer than what was staged.
            real: Versions = {**self._git.changes(self._git.empty_tree(), base), **staged_before}
            for parent, commit in pairwise([base, *commits]):
                real |= self._real_changes(parent, commit)
            yield from setting_in_index(self._git, {path: real.get(path) for path in staged})
        while commits and not self._in_commit(base, commits[0]):
            base = commits.pop(0)
        if commits and self._may_rewrite(commits):
            yield from self._rewriting(base, commits)

    def _real_changes(self, parent: str, commit: str) -> Versions:
        changes = self._git.changes(parent, commit)
        return {path: blob for path, blob in changes.items() if not (blob and blob.id in self._ids)}

    def _may_rewrite(self, commits: Sequence[str]) -> bool:
        """A signature would be lost, and a tag, another branch or a remote would keep the old commits."""
        git = self._git
        holders = git.lines("for-each-ref", "--format=%(HEAD)", "--contains", commits[0])
        headers = (git.run("cat-file", "commit", commit).partition(b"\n\n")[0] for commit in commits)
        return set(holders) <= {"*"} and not any(b"\ngpgsig" in header for header in headers)

    def _rewriting(self, base: str, commits: Sequence[str]) -> Iterator[str]:
        """Each commit keeps all its text but the names of its tree and of its first parent.

        One may be the person's, made during the call. So a stand-in gives way to the last real version before it, and
        the branch moves only if it is still where it was.
        """
        real = self._git.changes(self._git.empty_tree(), base)
        yield 'folder=$(mktemp -d); export GIT_INDEX_FILE="$folder/index"'
        for parent, commit in pairwise([base, *commits]):
            real |= self._real_changes(parent, commit)
            yield f"git read-tree {commit}"
            yield from setting_in_index(self._git, {path: real.get(path) for path in self._in_commit(base, commit)})
            new_parent = "" if commit == commits[0] else '-e "2s/ .*/ $new/"'
            yield f'tree=$(git write-tree); git cat-file commit {commit} >"$folder/old"'
            yield f'LC_ALL=C sed -e "1s/ .*/ $tree/" {new_parent} "$folder/old" >"$folder/new"'
            yield 'new=$(git hash-object -t commit -w "$folder/new")'
        yield f'git update-ref -m "Forge: take out a stand-in" HEAD "$new" {commits[-1]}; rm -r "$folder"'


def setting_in_index(git: Git, versions: Versions) -> Iterator[str]:
    """Shell lines that stage these versions, with no note of the working file's size or time."""
    for path, blob in versions.items():
        how = ("--add", "--cacheinfo", blob.mode, blob.id) if blob else ("--force-remove", "--")
        yield shlex.join(["git", "update-index", *how, os.path.relpath(path, git.repository.tree)])
