"""Which protections are lifted so that `git worktree remove` can delete a worktree inside the project.

They are lifted for the whole line, which may do anything else instead. So it must be a real worktree, a protected
file that git could not bring back needs a yes first, and what is left of the worktree is compared afterwards.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from forge.base.errors import one_line
from forge.base.git import repository_at
from forge.base.paths import inside
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import GitCommand
from forge.policy.file_access import any_file_in
from forge.policy.match.coding_rules import RUNS_LATER_RULE, is_forges_own
from forge.sandbox.git import worktrees
from forge.sandbox.git.contents import Content, holds_version, read_content
from forge.sandbox.git.history import are_committed
from forge.sandbox.git.plumbing import GitError
from forge.sandbox.plan.scan import Found
from forge.sandbox.workspace import quarantine
from forge.sandbox.workspace.folder_copy import FileChange, files_below
from forge.sandbox.workspace.incoming import refusal
from forge.sandbox.workspace.pending import PendingChange, Timing, diff_lines
from forge.sandbox.workspace.protections import Protected, Protections, Reason


def removed_worktrees(commands: Sequence[GitCommand], protections: Protections) -> list[str]:
    """The folders that the line would delete with `git worktree`: worktrees in the project, and their records."""
    file_access, disk = protections.file_access, protections.rulebook.disk
    own = file_access.repository
    if own is None:
        return []
    needed = (file_access.root, str(protections.rulebook.layout.cwd), own.folder)
    found = []
    for folder, words in commands:
        if folder is None:
            continue
        for worktree in worktrees.deleted_by(words, file_access.disk.resolve(folder), own, disk):
            if not disk.exists(worktree.tree):
                found.append(worktree.folder)
            elif _is_a_folder_of_its_own(worktree.tree, protections):
                found += [worktree.tree, worktree.folder]
    return [path for path in found if file_access.in_reach(path) and not any(inside(each, path) for each in needed)]


def _is_a_folder_of_its_own(tree: str, protections: Protections) -> bool:
    if not protections.file_access.in_reach(tree):
        return True
    is_protected = "/.git/" in f"{tree}/" or protections.of(tree) or protections.of(any_file_in(tree))
    return not is_protected and protections.is_separate_checkout(tree)


def _protected_in(
    folders: Sequence[str], found: Sequence[Found], protections: Protections
) -> Iterator[tuple[str, str, Protected]]:
    """Each protected file or folder in these folders, with the one that it lies in."""
    if not folders:
        return
    for path, kind in found:
        folder = next((each for each in folders if inside(path, each)), None)
        protected = protections.of(any_file_in(path) if kind == "folder" else path) if folder else None
        if folder and protected and kind != "link":
            yield path, folder, protected


def kept_from_removal(folders: Sequence[str], found: Sequence[Found], protections: Protections) -> Iterator[Cause]:
    """A denial for each file that must stay although its worktree is removed. Git would stop halfway at the first."""
    for path, folder, protected in _protected_in(folders, found, protections):
        if not _may_go_with_worktree(path, folder, protected, protections):
            yield refusal(causes.WORKTREE_BLOCKED, protections.shown(path), protected)


def lost_by_removal(folders: Sequence[str], found: Sequence[Found], protections: Protections) -> Iterator[Cause]:
    """A question for each protected path in a worktree that its last commit could not bring back."""
    for path, folder, protected in _protected_in(folders, found, protections):
        repository = repository_at(folder, protections.rulebook.disk)
        if repository is None or path == f"{folder}/.git":
            continue
        try:
            is_safe = are_committed(list(_contents(path)), protections.git_in(repository))
        except OSError:
            is_safe = False
        if not is_safe:
            yield Cause(causes.WORKTREE_LOSES, "ask", protections.shown(path), None, "write", protected.why)


def held_in_place(commands: Sequence[GitCommand], found: Sequence[Found], protections: Protections) -> Iterator[Cause]:
    """A denial for each worktree that the line would move, and each submodule that it would empty.

    The `.git` file of either is mounted, so git would fail, perhaps with the other files deleted.
    """
    for tree in _moved_or_emptied(commands, found, protections):
        marker = f"{tree}/.git"
        if Found(marker, "file") in found and (protected := protections.of(marker)):
            yield refusal(causes.WORKTREE_BLOCKED, protections.shown(marker), protected)


def _moved_or_emptied(
    commands: Sequence[GitCommand], found: Sequence[Found], protections: Protections
) -> Iterator[str]:
    own, disk = protections.file_access.repository, protections.rulebook.disk
    for folder, words in commands:
        if own is None or folder is None:
            continue
        operands = [word for word in words[2:] if word and not word.startswith("-")]
        if words[:2] == ("worktree", "move") and operands:
            yield from (each.tree for each in worktrees.named(operands[0], folder, own, disk))
        elif words[:2] == ("submodule", "deinit"):
            named = [own.tree] if "--all" in words else [disk.resolve(os.path.join(folder, each)) for each in operands]
            for tree in (os.path.dirname(path) for path, _ in found if path.endswith("/.git")):
                repository = repository_at(tree, disk)
                if repository and "/modules/" in repository.folder and any(inside(tree, each) for each in named):
                    yield tree


def _may_go_with_worktree(path: str, tree: str, protected: Protected, protections: Protections) -> bool:
    if not all(is_forges_own(rule) or rule.id == RUNS_LATER_RULE for rule in protected.rules):
        return False
    if all(rule.access == "write" for rule in protected.rules):
        # A closed path that no rule names is Forge's own program, or a policy that is in force.
        return bool(protected.rules) or protected.reason is not Reason.CLOSED
    # The call could read a hidden file once it is uncovered. That shows nothing new if `git show` prints the same.
    git = protections.git_in(repository_at(tree, protections.rulebook.disk))
    try:
        entry = git.index([path]).get(path) if git else None
        if git is None or entry is None or not holds_version(path, entry.blob):
            return False
        return bool(git.run("cat-file", "-s", entry.blob.id))
    except GitError:
        return False


def _contents(path: str) -> dict[str, Content]:
    """The file at a path, or those below it. Raises `OSError` if there is too much to read."""
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    files = files_below(path) if is_folder else [path]
    return {file: content for file in files if (content := read_content(file))}


class LiftedFiles:
    """What the protected files of the worktrees held before a call that was to remove them."""

    def __init__(self, folders: Sequence[str], found: Sequence[Found], protections: Protections) -> None:
        self.folders, self._protections = folders, protections
        self._before: dict[str, tuple[str, Protected, dict[str, Content]]] = {}
        for path, folder, protected in _protected_in(folders, found, protections):
            if "/.git/" not in f"{path}/" and not any(inside(path, each) for each in self._before):
                with suppress(OSError):
                    self._before[path] = (folder, protected, _contents(path))

    def compares(self, path: str) -> bool:
        return any(inside(path, each) for each in self._before)

    def changes(self, accept: Callable[[str], None]) -> Iterator[PendingChange]:
        """What has changed in a worktree that is still there. `accept` is told of each path that is put back."""
        for path, (tree, protected, before) in self._before.items():
            if not os.path.lexists(tree):
                continue
            shown = one_line(self._protections.shown(path), 200)
            summary = f"{shown}, {protected.why}, was changed or removed during a command, and its worktree remains"
            try:
                now = _contents(path)
            except OSError:
                yield PendingChange(Timing.MEANWHILE, path, summary)
                continue
            pairs = (FileChange(file, before.get(file), now.get(file)) for file in sorted(before | now))
            if changes := [each for each in pairs if each.old != each.new]:
                details = []
                for change in changes:
                    details.append(self._protections.shown(change.path))
                    if protected.reason is not Reason.CLOSED:
                        details.extend(diff_lines(change.old, change.new))
                yield PendingChange(Timing.DURING_CALL, path, summary, details, partial(_undo, path, changes, accept))


def _undo(path: str, changes: Sequence[FileChange], accept: Callable[[str], None]) -> str:
    done = quarantine.undo(changes)
    accept(path)
    return done
