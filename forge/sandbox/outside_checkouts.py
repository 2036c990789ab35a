"""What git does to protected files in a line that runs outside the sandbox, such as `git pull`.

No mount holds there, and a pull fetches more than was known when the line was judged. So the question before the line
names what can be foreseen, and whatever else git has checked out is asked about when the line has ended.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from forge.base.errors import one_line
from forge.base.fs import Disk
from forge.base.git import repository_at
from forge.base.paths import inside
from forge.policy.decision import GitCommand, Placement
from forge.policy.file_access import any_file_in
from forge.sandbox.git import checkouts
from forge.sandbox.git.contents import Content, read_content
from forge.sandbox.git.plumbing import Blob, Git, GitError
from forge.sandbox.plan.scan import Found
from forge.sandbox.workspace import quarantine
from forge.sandbox.workspace.folder_copy import FileChange, files_below
from forge.sandbox.workspace.forge_files import ForgeFiles
from forge.sandbox.workspace.pending import PendingChange, Timing, diff_lines
from forge.sandbox.workspace.protections import Protected, Protections, Reason


def with_pulls_as_merges(commands: Sequence[GitCommand]) -> Iterator[GitCommand]:
    """The commands, with each pull replaced by a merge of what has been fetched so far."""
    for folder, words in commands:
        if words[:1] == ("pull",) and None not in words:
            remote, *branches = [word for word in words[1:] if word and not word.startswith("-")] or [""]
            yield GitCommand(folder, ("merge", *(f"{remote}/{branch}" for branch in branches)))
        else:
            yield GitCommand(folder, words)


def _tracked(git: Git, disk: Disk) -> dict[str, Blob]:
    """The files of a working tree, and those of its submodules that are checked out."""
    tracked = {path: entry.blob for path, entry in git.index_matching([":/"]).items()}
    for tree in git.submodules():
        # A link could lead back to this tree.
        if os.path.realpath(tree) == tree and (repository := repository_at(tree, disk)):
            # A broken submodule must not keep the rest from being compared.
            with suppress(GitError):
                tracked |= _tracked(Git(git.program, repository), disk)
    return tracked


class OutsideCheckouts:
    """Made just before a line runs. A finding has changed both in git's index and on the disk.

    So a file that the person only saves is none, and neither is an edit of theirs that the line only commits.
    """

    def __init__(
        self, placement: Placement, protections: Protections, forge_files: ForgeFiles, scan: Callable[[], list[Found]]
    ) -> None:
        self._protections, self._forge_files = protections, forge_files
        self._named = set(placement.incoming)
        self._before: dict[str, tuple[Git, dict[str, Blob]]] = {}
        for folder, words in placement.outside_git_commands:
            if not words or words[0] not in (None, "pull", "submodule", *checkouts.COMMANDS):
                continue
            git = protections.git_around(protections.file_access.disk.resolve(folder or protections.file_access.root))
            if git and git.repository.tree not in self._before:
                with suppress(GitError):
                    self._before[git.repository.tree] = (git, _tracked(git, protections.rulebook.disk))
        self._on_disk: dict[str, Content | None] = {}
        if self._before:
            for entry in scan():
                self._remember(entry)

    def _protection_to_ask_about(self, path: str) -> Protected | None:
        # A masked or hidden file may also be one that runs later.
        protected = self._protections.if_readable(path) if self._protections.file_access.in_reach(path) else None
        return protected if protected and protected.reason is not Reason.CLOSED else None

    def _remember(self, entry: Found) -> None:
        is_folder = entry.kind == "folder"
        if not self._protection_to_ask_about(any_file_in(entry.path) if is_folder else entry.path):
            return
        try:
            files = list(files_below(entry.path)) if is_folder else [entry.path]
        except OSError:
            # The folder is too large, as `.pi` is once Pi has installed packages there.
            files = [path for _, tracked in self._before.values() for path in tracked if inside(path, entry.path)]
        for file in files:
            with suppress(OSError):
                self._on_disk[file] = read_content(file)

    def changes(self) -> list[PendingChange]:
        found: list[PendingChange] = []
        for tree, (git, before) in self._before.items():
            try:
                found.extend(self._in_tree(git, before))
            except (GitError, OSError):
                found.append(PendingChange(Timing.MEANWHILE, tree, f"Forge cannot tell what git has changed in {tree}"))
        return found

    def _in_tree(self, git: Git, before: dict[str, Blob]) -> Iterator[PendingChange]:
        now = _tracked(git, self._protections.rulebook.disk)
        unnamed: list[tuple[FileChange, Protected]] = []
        earlier_forge_files: dict[Path, bytes | None] = {}
        for path in sorted(path for path in before | now if before.get(path) != now.get(path)):
            protected = self._protection_to_ask_about(path)
            if protected is None:
                continue
            change = FileChange(path, self._on_disk.get(path), read_content(path))
            if protected.reason is Reason.FORGE_FILE:
                earlier_forge_files[Path(path)] = change.old.data if change.old else None
            version = now[path].id if path in now else None
            if change.old != change.new and (path, version) not in self._named:
                unnamed.append((change, protected))
        wider: Sequence[str] = ()
        if any(protected.reason is Reason.FORGE_FILE for _, protected in unnamed):
            wider = self._forge_files.permit_more_than(earlier_forge_files)
        for change, protected in unnamed:
            summary = f"Git has changed {one_line(self._protections.shown(change.path), 200)}, {protected.why}"
            if self._protections.but_for_masks(change.path) != protected:
                # The file is hidden, so its lines are not shown. Under another name, no rule might hide it any more.
                yield PendingChange(Timing.MEANWHILE, change.path, summary)
                continue
            details = list(diff_lines(change.old, change.new))
            if protected.reason is Reason.FORGE_FILE:
                if not (wider or protected.rules or (change.new and change.new.is_link)):
                    continue
                details = [*(f"Forge's files now permit more: {sentence}" for sentence in wider), *details]
            yield PendingChange(
                Timing.DURING_CALL,
                change.path,
                summary,
                details,
                partial(quarantine.undo, [change]),
                runs_later=protected.reason is not Reason.ASK_RULE,
                runs_before_forge=protected.is_in_pi_folder or protected.reason is Reason.PI_RESOURCE,
            )
