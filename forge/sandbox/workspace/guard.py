"""Looks after the project around each call, where a mount cannot: paths that do not exist yet, and links."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from forge.base.paths import inside
from forge.policy.decision import GRANT, Opening
from forge.policy.file_access import FileAccess
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import SandboxStatus
from forge.sandbox.engines import faults
from forge.sandbox.engines.base import on_path
from forge.sandbox.git.history import History
from forge.sandbox.plan.mounts import MountPlanner
from forge.sandbox.plan.open_folders import OpenFolders
from forge.sandbox.plan.scan import Found, Scanner
from forge.sandbox.signing.repositories import OpenedRepositories
from forge.sandbox.workspace import placeholders
from forge.sandbox.workspace.cleanup import Cleanup
from forge.sandbox.workspace.pending import PendingChange, Timing
from forge.sandbox.workspace.post_check import CheckFindings, Expected, PostCheck
from forge.sandbox.workspace.protections import Protections
from forge.sandbox.workspace.unconfirmed import Unconfirmed
from forge.sandbox.workspace.worktree_removal import LiftedFiles

_CLOCK_STEP_SECONDS = 2


class _Call(NamedTuple):
    expected: Expected
    lifted: LiftedFiles
    grants: Sequence[Opening]


def protections_of(rulebook: Rulebook, file_access: FileAccess) -> Protections:
    git_program = next(on_path("git", rulebook, file_access), None)
    return Protections(rulebook, file_access, rulebook.for_tool("bash").on_paths, git_program)


def _history_of(protections: Protections) -> History:
    return History(protections.git_in(protections.file_access.repository))


class WorkspaceGuard:
    """Before a call it scans the disk and makes placeholders. After the call it checks what has changed.

    It *watches* from the start of a call until nothing confined is running any more. A change made while it is not
    watching is the person's, and is never even looked at. Every finding is recorded as unconfirmed before anybody is
    asked, so that a kill loses none.
    """

    def __init__(self, protections: Protections, planner: MountPlanner, cleanup: Cleanup) -> None:
        self._protections, self._planner, self._cleanup = protections, planner, cleanup
        self._rulebook, self._file_access = protections.rulebook, protections.file_access
        self._scanner = Scanner(self._file_access)
        self._open_folders = OpenFolders(self._file_access, planner)
        self._repositories = OpenedRepositories()
        self._lasting_grants: dict[Opening, None] = {}
        """What stored approvals have opened during this watch. A process keeps its mounts when one is taken back."""
        self.unconfirmed = Unconfirmed(self._rulebook.layout)
        self.is_watching = False
        self._calls: dict[str, _Call] = {}
        self._expected_once: dict[str, str | None] = {}
        self._findings = CheckFindings([], [])
        self._searched_for_repositories: list[Found] | None = None

    @cached_property
    def history(self) -> History:
        """It is first needed just before the first command, which is when the repository's history must be noted."""
        return _history_of(self._protections)

    @cached_property
    def _post_check(self) -> PostCheck:
        return PostCheck(self._protections, self._planner, self.history)

    def follow_git_settings(self) -> None:
        """If git has been told to take its hooks or settings from another place, protect that place from now on."""
        if moved := self._file_access.follow_git_settings():
            self._planner.forget()
            self._scanner.close()
            self._scanner = Scanner(self._file_access)
            self._expected_once |= dict.fromkeys(moved)

    def know_nested_repositories(self) -> None:
        """A file tool may write before any command has run, and so before the scan that finds them."""
        if self._searched_for_repositories is None:
            self._scan_with_moved_hooks()

    def _scan_with_moved_hooks(self) -> list[Found]:
        """As `scan`, but a nested repository that it finds has its moved hooks protected from now on."""
        found = self.scan()
        # The scanner returns the very same list for as long as nothing has been added or removed.
        if found is self._searched_for_repositories:
            return found
        self._searched_for_repositories, scanner = found, self._scanner
        self._file_access.note_repositories(path for path, _ in found)
        self.follow_git_settings()
        return found if self._scanner is scanner else self.scan()

    def scan(self) -> list[Found]:
        return self._open_folders.added_to(self._scanner.run())

    def look_ahead(self, give_way: Callable[[], None]) -> None:
        """Make the first scan, and plan mounts for it without making any. `give_way` raises to end this early."""
        found = self._scanner.run(give_way)
        for path, kind in found:
            give_way()
            if kind in ("file", "folder"):
                self._planner.level(path, kind)
        give_way()
        self._planner.mounts(found)
        # Asking about these compiles the patterns by which a call sorts every protected path.
        for name in (".git/config", ".pi/settings.json", ".env"):
            give_way()
            self._protections.of(f"{self._file_access.root}/{name}")

    def scanners(self) -> list[Scanner]:
        """Those of the project and of the open folders. Any thread may call this."""
        return [self._scanner, *self._open_folders.scanners]

    def open_folders(self, grants: Sequence[Opening] = ()) -> None:
        """Watch the other folders that may be in use: these, the standing ones, and those of running calls."""
        if not self.is_watching:
            self._lasting_grants = {}
        self._lasting_grants |= dict.fromkeys(self._file_access.granted_paths.standing)
        running = [each for call in self._calls.values() for each in call.grants]
        wanted, before = list(dict.fromkeys([*self._lasting_grants, *running, *grants])), self._open_folders.grants
        if set(wanted) == set(before):
            return
        self._set_open(wanted)
        self._repositories.note_new_folders(self._file_access)
        for repository in self._repositories.known:
            self.history.add(self._protections.git_in(repository))
        if self.is_watching and (added := [each for each in wanted if each not in before]):
            self._post_check.start_in(added, before, self.scan())

    @contextmanager
    def as_if_open(self, grants: Sequence[Opening]) -> Iterator[None]:
        """Look at the folders that a call asks for, before anybody has said yes. No command may start meanwhile."""
        granted_paths = self._file_access.granted_paths
        really_writable = list(granted_paths.ever_writable)
        try:
            self.open_folders(grants)
            yield
        finally:
            granted_paths.ever_writable = really_writable
            self.open_folders()

    def _set_open(self, grants: Sequence[Opening]) -> None:
        carried = set(self._file_access.view.carried if self._file_access.view else ())
        self._open_folders.set(grants)
        placeholders.remove_mount_points(self._file_access, carried)

    def prepare(self, opened: Sequence[Opening]) -> list[Found]:
        """Make the disk ready for a call, and return the paths that may need a mount."""
        file_access = self._file_access
        self.follow_git_settings()
        os.makedirs(file_access.caches, mode=0o700, exist_ok=True)
        os.makedirs(file_access.layers, mode=0o700, exist_ok=True)
        self.open_folders([each for each in opened if each.rule == GRANT])
        for folder in file_access.granted_folders:
            with suppress(OSError):
                self._cleanup.hold(folder, None)
        placeholders.make_mount_points(file_access)
        found = self._scan_with_moved_hooks()
        wanted = placeholders.wanted(self._rulebook, file_access, self._planner, found)
        approved = {each.path for each in opened if each.rule is None}
        for path in approved:
            self._cleanup.vacate(path)
        made = [path for path, content in wanted if path not in approved and self.hold(path, content)]
        return self.scan() if made else found

    def hold(self, path: str, content: str | None) -> bool:
        """Make a placeholder if the path is missing. Returns whether it made one."""
        try:
            return self._cleanup.hold(path, content)
        except OSError as problem:
            if faults.is_passing(problem):
                raise
            # The failure is harmless if a command could not create the path either. In a folder that the user owns,
            # though, a command could change the permissions first.
            with suppress(OSError):
                parent = os.path.dirname(path)
                if os.stat(parent).st_uid != os.getuid() or os.statvfs(parent).f_flag & os.ST_RDONLY:
                    return False
            raise

    def remove_later(self, folder: str) -> None:
        """If a folder is empty, have it removed with the placeholders, and so too those above that hold only it."""
        with suppress(OSError):
            only_child: list[str] = []
            while folder.startswith(f"{self._file_access.root}/") and os.listdir(folder) == only_child:
                self._cleanup.adopt(folder)
                folder, name = os.path.split(folder)
                only_child = [name]

    def approve_write(self, path: str) -> None:
        """A person has agreed that a file tool writes this path, which a confined command may not create."""
        self._cleanup.vacate(path)
        if self.is_watching:
            self._expected_once[path] = None

    def accept(self, path: str) -> None:
        """Forge itself has just changed this path, so that is no finding."""
        if self.is_watching:
            self._post_check.accept(path)

    def call_begins(
        self, call: str, found: Sequence[Found], expected: Expected, lifted: LiftedFiles, grants: Sequence[Opening] = ()
    ) -> None:
        """`found` is the scan that the call's mounts were made from. `lifted` is what is left unprotected for it."""
        self.history.set_running(commands_may_run=True)
        if not self.is_watching:
            self._post_check.start(found)
            self._expected_once = {}
            self.is_watching = True
        elif not self._calls:
            self._check(found, Timing.MEANWHILE)
        self._post_check.expose(lifted.folders)
        self._calls[call] = _Call(expected, lifted, grants)
        self._save_watch()

    def call_ends(self, call: str, *, is_idle: bool) -> CheckFindings:
        """Return all that has been found since the last call ended. `is_idle` says that nothing confined runs now."""
        try:
            self._check(self.scan(), Timing.DURING_CALL)
            self._record(self._calls[call].lifted.changes(self.accept))
        finally:
            del self._calls[call]
        if is_idle:
            self._stop_watching()
        else:
            self._save_watch()
        findings, self._findings = self._findings, CheckFindings([], [])
        return findings

    def rest(self) -> list[PendingChange]:
        """Nothing confined runs any more. Leave the project as it would be without Forge, and return new findings.

        A person is asked about those when the next call ends, or reminded at the next start.
        """
        known = len(self._findings.changes)
        if self.is_watching:
            self._check(self.scan(), Timing.DURING_CALL if self._calls else Timing.MEANWHILE)
            for call in self._calls.values():
                self._record(call.lifted.changes(self.accept))
            self._calls = {}
            self._stop_watching()
        self._cleanup.release()
        return self._findings.changes[known:]

    def _check(self, found: Sequence[Found], timing: Timing) -> None:
        expected, self._expected_once = self._expected_once, {}
        for call in self._calls.values():
            expected |= call.expected
        lifted = [call.lifted for call in self._calls.values()]
        changes, notices = self._post_check.check(found, timing, expected, lifted)
        self._record(changes)
        self._findings.notices.extend(notices)

    def _record(self, changes: Iterable[PendingChange]) -> None:
        for change in changes:
            self.unconfirmed.add(change.path, f"{change.summary}.")
            self._findings.changes.append(change)

    def _save_watch(self) -> None:
        expected = {path: version for call in self._calls.values() for path, version in call.expected.items()}
        watch = {"root": self._file_access.root, "since": time.time(), "expected": expected}
        self.unconfirmed.start_watch(watch | self._post_check.saved())

    def _stop_watching(self) -> None:
        self.is_watching = False
        self.history.set_running(commands_may_run=False)
        self.unconfirmed.end_watch()

    def close(self) -> None:
        self._scanner.close()
        self._set_open(())


def finish_abandoned_checks(rulebook: Rulebook) -> None:
    """Record as unconfirmed what changed after a session was killed in the middle of its watch. Nothing is renamed."""
    unconfirmed = Unconfirmed(rulebook.layout)
    for watch in unconfirmed.abandoned_watches(lambda root: inside(root, str(rulebook.layout.root))):
        protections = protections_of(rulebook, FileAccess.of(rulebook, SandboxStatus()))
        planner = MountPlanner(protections.file_access, rulebook.for_tool("bash").on_paths)
        post_check = PostCheck(protections, planner, _history_of(protections))
        post_check.restore(watch)
        with closing(Scanner(protections.file_access)) as scanner:
            changes, _ = post_check.check(scanner.run(), Timing.MEANWHILE, watch["expected"])
        for change in changes:
            # The dead session may have had other rules, and so not have known a file that is much older.
            is_older = os.path.lexists(change.path) and (
                os.lstat(change.path).st_ctime < watch["since"] - _CLOCK_STEP_SECONDS
            )
            if not is_older:
                unconfirmed.add(change.path, f"{change.summary}, or after its session was killed.")
