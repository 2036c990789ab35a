"""How each call gets into the sandbox: by a line for the host to run, or by a start in the kept sandbox."""

from collections.abc import Callable
from typing import NamedTuple

from forge.policy.decision import Placement
from forge.sandbox.engines.base import CommandLine, Engine, Job, StartedCommand
from forge.sandbox.engines.bubblewrap import SharedBubblewrap
from forge.sandbox.engines.kept.sandbox import KeptSandbox
from forge.sandbox.limits import Limiter
from forge.sandbox.net.permits import Permit
from forge.sandbox.network import CALL_VARIABLE
from forge.sandbox.plan.mounts import Confinement


class PreparedLaunch(NamedTuple):
    for_host: CommandLine | StartedCommand
    file: str
    """The engine's file for the call, by which its processes are found."""
    kept: KeptSandbox | None = None


class Launches:
    """Serves one running engine, and holds every call to the session's limits."""

    def __init__(self, engine: Engine, limiter: Limiter) -> None:
        self._engine, self._limiter = engine, limiter
        self._keeper = engine.keeper if isinstance(engine, SharedBubblewrap) else None
        if self._keeper:
            self._keeper.limits.append(limiter.applied_to)

    def expect(self, placement: Placement, job: Job, *, is_idle: bool) -> bool:
        """Return whether a call may use the kept sandbox, and if so get ready for that.

        A call that was granted something for itself alone gets a sandbox that no other call has used or will use.
        """
        has_grants = placement.hosts or placement.ports or placement.opened
        if not (self._keeper and is_idle and job.host_can_attach) or has_grants or job.starts_later:
            return False
        self._keeper.get_ready()
        return True

    def prepare(
        self, confinement: Confinement, job: Job, file: str, permit: Permit, *, may_keep: bool
    ) -> PreparedLaunch:
        """Nothing runs yet. Each launch needs an `end`, and one in the kept sandbox must be started there."""
        if may_keep and self._keeper and (kept := self._keeper.sandbox_for(confinement, job)):
            return PreparedLaunch(kept.open_pipes(), kept.file, kept)
        line = self._limiter.applied_to(self._engine.launch(confinement, job, file))
        return PreparedLaunch(line._replace(env={**line.env, CALL_VARIABLE: permit.token}), file)

    def end(self, launch: PreparedLaunch, is_idle: Callable[[], bool]) -> bool:
        """Return whether nothing confined runs, now that the launch can start nothing more."""
        return self._keeper.take_back(launch.kept, is_idle) if self._keeper and launch.kept else is_idle()

    def rest(self) -> None:
        """A run has ended. A kept sandbox would go on holding the person's disks and removed files."""
        if self._keeper:
            self._keeper.drop()
