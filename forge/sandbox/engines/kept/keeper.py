"""Decides whether a call runs in the sandbox of the call before it."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from forge.sandbox.engines.base import CommandLine, Job, Overlay
from forge.sandbox.engines.kept.mounts import KeptMounts
from forge.sandbox.engines.kept.sandbox import LAUNCHER_LINE, WAITING_JOB, KeptSandbox
from forge.sandbox.engines.mount_options import marker_for
from forge.sandbox.plan.mounts import Confinement


def _can_start(job: Job) -> bool:
    """The host knows best how to treat a job that is odd in one of these ways."""
    texts = "".join([job.command, job.cwd, job.shell, *job.env, *job.env.values()])
    try:
        is_plain = b"\0" not in texts.encode() and all(name and "=" not in name for name in job.env)
    except UnicodeError:
        return False
    return is_plain and os.path.isabs(job.shell) and os.path.isdir(job.cwd)


class Keeper:
    """Holds at most one sandbox. Calls in one user namespace can read each other's variables, and so their tokens.

    So no two calls ever have it at once: it is handed out only while nothing confined runs, and is given up if its call
    leaves anything running.
    """

    def __init__(
        self,
        folder: str,
        launch: Callable[[Confinement, Job, str], CommandLine],
        namespaces: Sequence[int],
        seccomp_filter: bytes,
    ) -> None:
        """`folder` is the engine's own, `launch` its usual way to start a call, and `namespaces` the session's.

        `seccomp_filter` is the one that such a call gets, and may be empty.
        """
        self._filter = seccomp_filter
        self._folder, self._launch, self._namespaces = folder, launch, namespaces
        self._file = os.path.join(folder, "kept")
        self.limits: list[Callable[[CommandLine], CommandLine]] = []
        """Each adds limits to the launcher's line, which its commands then inherit."""
        self.overlays: Sequence[Overlay] = []
        """Those that the engine has mounted."""
        self._kept: KeptSandbox | None = None
        self._next: KeptSandbox | None = None
        """One whose launcher is starting, and has entered no sandbox yet."""
        self._has_failed = False

    def expect_overlays(self, overlays: Sequence[Overlay]) -> None:
        """The engine is about to have just these overlays mounted."""
        if overlays != self.overlays:
            # A kept sandbox would keep an old overlay alive, whose upper folder a new one may be about to use.
            self.drop()
        self.overlays = overlays

    def get_ready(self) -> None:
        """A call is about to be planned. If it will need a launcher, that can start meanwhile."""
        if not (self._kept or self._next or self._has_failed):
            with suppress(OSError):
                self._next = self._new()

    def _new(self) -> KeptSandbox:
        line = CommandLine(LAUNCHER_LINE, {})
        for add_limits in self.limits:
            line = add_limits(line)
        return KeptSandbox(line, self._file)

    def sandbox_for(self, confinement: Confinement, job: Job) -> KeptSandbox | None:
        """Return one with just these mounts, or None if the call must be launched as usual."""
        if self._has_failed or confinement.fleeting or not _can_start(job):
            return None
        if self._kept and self._kept.can_serve(confinement.mounts):
            return self._kept
        new, self._next = self._next or self._new(), None
        try:
            mounts = KeptMounts(confinement, f"{self._folder}/", self.overlays, marker_for(self._file))
            waiting_line = self._launch(confinement, WAITING_JOB, self._file)
            try:
                new.enter(waiting_line, mounts, self._namespaces, self._filter)
            except (OSError, subprocess.SubprocessError):
                # Each further try could take as long, and calls work without it.
                self._has_failed = True
                return None
            self._kept = new
            return new
        finally:
            Path(self._file).unlink(missing_ok=True)
            if self._kept is not new:
                new.close()

    def take_back(self, kept: KeptSandbox, is_idle: Callable[[], bool]) -> bool:
        """Its call has ended. Returns the answer of `is_idle`, which says whether nothing confined runs now."""
        if kept is self._kept and not kept.release():
            # A launcher that has stalled could still start its command, so it ends before the processes are counted.
            self.drop()
        if is_idle():
            return True
        self.drop()
        return False

    def drop(self) -> bool:
        """End the kept sandbox, unless a call is using it. Returns whether there was one to end."""
        if self._kept is None or self._kept.is_in_use:
            return False
        kept, self._kept = self._kept, None
        kept.close()
        return True

    def close(self) -> None:
        for each in (self._kept, self._next):
            if each:
                each.close()
        self._kept = self._next = None
