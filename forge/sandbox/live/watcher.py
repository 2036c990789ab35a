"""The thread that mends running views. It exists while a confined process may, and for a moment after."""

import os
import select
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from forge.base.errors import ForgeError, one_line
from forge.policy.file_access import FileAccess
from forge.sandbox.engines.base import Engine, SupervisedEngine
from forge.sandbox.engines.bubblewrap import PerCallBubblewrap
from forge.sandbox.git.plumbing import GitError
from forge.sandbox.live.covered_paths import CoveredPaths
from forge.sandbox.live.mounted_views import MountedViews
from forge.sandbox.live.running_view import Covers, Launched, RunningView, ViewFinder
from forge.sandbox.live.supervised_views import SupervisedViews
from forge.sandbox.plan.scan import Scanner
from forge.sandbox.workspace.protections import Protections

_FIRST_LOOK_SECONDS = 0.1
"""Most calls are over by then, and so cost nothing."""
_LOOK_SECONDS = 0.4
"""inotify reports no new or ended process, and nothing on a network's disk."""
_SCAN_SHARE = 0.1
"""The share of its time that the thread may spend on scans while a build keeps making files."""
_LINGER_SECONDS = 1
_LATE_START_SECONDS = 10


def finder_for(engine: Engine, file_access: FileAccess, folder: str) -> ViewFinder | None:
    """None for an engine that cannot change what a running command sees."""
    if isinstance(engine, SupervisedEngine):
        return SupervisedViews(file_access, folder, engine)
    return MountedViews(file_access, folder) if isinstance(engine, PerCallBubblewrap) else None


class ViewWatcher:
    """`call_begins`, `call_ends` and `close` are for the session's thread. All else runs in the watcher's own."""

    def __init__(
        self,
        finder: ViewFinder,
        protections: Protections,
        scanners: Callable[[], Sequence[Scanner]],
        folder: str,
        notify: Callable[[str], None],
    ) -> None:
        self._protections, self._scanners, self._folder, self._notify = protections, scanners, folder, notify
        self._file_access = protections.file_access
        self._finder = finder
        self._lock = threading.Lock()
        self._calls: dict[Launched, float] = {}
        """The calls that may have processes, each with the time until which it is kept if none is found."""
        self._running: dict[str, Launched] = {}
        self._may_start_again: list[Launched] = []
        self._views: list[RunningView] = []
        self._thread: threading.Thread | None = None
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._told: set[str] = set()
        self._is_closed = False

    def call_begins(self, call_id: str, call: Launched) -> None:
        self._running[call_id] = call
        with self._lock:
            self._calls[call] = float("inf")
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="running views", daemon=True)
                self._thread.start()
        os.eventfd_write(self._wake, 1)

    def call_ends(self, call_id: str, *, is_idle: bool) -> None:
        """`is_idle` says that no confined process is left."""
        if (call := self._running.pop(call_id, None)) is None:
            return
        call.ended_at = time.monotonic()
        with self._lock:
            self._calls[call] = call.ended_at + (_LATE_START_SECONDS if call.may_start_again else _LINGER_SECONDS)
            if call.may_start_again:
                self._may_start_again.append(call)
            if is_idle:
                self._calls.clear()
        os.eventfd_write(self._wake, 1)

    def close(self) -> None:
        with self._lock:
            self._calls.clear()
            self._may_start_again.clear()
            self._is_closed = True
            thread = self._thread
        os.eventfd_write(self._wake, 1)
        if thread:
            thread.join()
        self._finder.close()
        os.close(self._wake)

    def _run(self) -> None:
        while True:
            try:
                if self._lasts_until_the_first_look():
                    self._watch()
            except Exception as problem:
                # Without this thread, a saved secret would lie open with nobody told.
                self._tell_once(f"Forge cannot keep files covered for running commands: {problem}. It goes on trying.")
                time.sleep(_LOOK_SECONDS)
            if not self._calls:
                self._finder.forget()
                self._views = []
                self._await_a_call()
            with self._lock:
                if not self._calls:
                    self._thread = None
                    return

    def _await_a_call(self) -> None:
        """The next call often follows at once, and starting a thread for each would slow them all."""
        deadline = time.monotonic() + _LINGER_SECONDS
        while not (self._calls or self._is_closed) and (left := deadline - time.monotonic()) > 0:
            self._wait([], left)

    def _lasts_until_the_first_look(self) -> bool:
        deadline = time.monotonic() + _FIRST_LOOK_SECONDS
        while self._calls and (left := deadline - time.monotonic()) > 0:
            self._wait([], left)
        return bool(self._calls)

    def _wait(self, descriptors: Sequence[int], seconds: float) -> set[int]:
        waiting = select.poll()
        for descriptor in (self._wake, *descriptors):
            waiting.register(descriptor, select.POLLIN)
        ready = {descriptor for descriptor, _ in waiting.poll(max(seconds, 0) * 1000)}
        with suppress(BlockingIOError):
            if self._wake in ready:
                os.eventfd_read(self._wake)
        return ready

    def _watch(self) -> None:
        with closing(CoveredPaths(self._file_access, self._scanners, self._folder)) as paths:
            while self._calls:
                began = time.monotonic()
                try:
                    paths.scan()
                except ForgeError as problem:
                    self._tell_once(f"Forge cannot cover new files for running commands. {problem}")
                self._look(paths)
                now = time.monotonic()
                self._rest(paths, scans_from=now + (now - began) / _SCAN_SHARE)

    def _rest(self, paths: CoveredPaths, scans_from: float) -> None:
        """Wait for a reason to scan again. A saved file is covered first, as that needs no scan."""
        until = time.monotonic() + _LOOK_SECONDS
        while self._calls and (now := time.monotonic()) < until:
            until = min(until, now + self._patience())
            may_scan, saves = now >= scans_from, paths.descriptors(with_scans=False)
            seconds = (until if may_scan else min(until, scans_from)) - now
            ready = self._wait(paths.descriptors(with_scans=may_scan), seconds)
            if paths.has_heard_a_save():
                self._look(paths)
                return
            if ready - {self._wake, *saves}:
                return

    def _patience(self) -> float:
        seen, young = {view.call for view in self._views}, time.time_ns() - _LINGER_SECONDS * 10**9
        with self._lock:
            is_starting = any(call not in seen and call.began_ns > young for call in self._calls)
        return _FIRST_LOOK_SECONDS if is_starting else _LOOK_SECONDS

    def _look(self, paths: CoveredPaths) -> None:
        with self._lock:
            calls = [*self._calls, *self._may_start_again]
        self._views = self._finder.views_of(calls)
        for view in self._views:
            state = (paths.state, view.call.ended_at)
            if view.mended_for == state:
                continue
            wanted = self._covers_for(view, paths)
            if (covered := view.covered_paths()) is not None:
                self._mend(view, wanted, covered)
                view.mended_for = state
        now, alive = time.monotonic(), {view.call for view in self._views}
        with self._lock:
            for call in alive.intersection(self._may_start_again):
                self._calls.setdefault(call, 0)
            for call, kept_until in list(self._calls.items()):
                # A process that forks and ends at once can be missed by one look.
                if call in alive:
                    self._calls[call] = max(kept_until, now + _LINGER_SECONDS)
                elif now > kept_until:
                    del self._calls[call]
                    paths.forget(call)

    def _covers_for(self, view: RunningView, paths: CoveredPaths) -> Covers:
        try:
            return paths.covers_for(view.call)
        except ForgeError as problem:
            self._tell_once(f"Forge cannot cover new files for running commands. {problem}")
            return dict(view.shown)

    def _mend(self, view: RunningView, wanted: Covers, covered: set[str]) -> None:
        lacks = list(view.lacks(wanted, covered, self._may_stage))
        try:
            view.add(lacks)
        except OSError as problem:
            exposed = [each.cover[0] for each in lacks if each.is_exposed]
            name = os.path.relpath(exposed[0] if exposed else lacks[0].cover[0], self._file_access.root)
            command = one_line(view.call.job.command)
            if exposed:
                view.end_processes()
                self._notify(f"Forge ended `{command}`, because it could not hide the new {name} from it: {problem}.")
            else:
                self._tell_once(f"`{command}` sees an outdated stand-in for {name} until it is started again.")

    def _may_stage(self, real: str) -> bool:
        """Whether a file lies in a working tree and git does not ignore it."""
        git = self._protections.git_around(os.path.dirname(real))
        if git is None or not self._file_access.in_reach(git.repository.index_file):
            return False
        try:
            git.run("check-ignore", "--quiet", "--", real)
        except GitError:
            return True
        return False

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._notify(text)
