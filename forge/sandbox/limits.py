"""Keeps a runaway command from taking the machine down, as far as this system can.

A limit is either enforced by the kernel or said to be not enforced. RLIMIT_AS and RLIMIT_DATA are not used for memory:
they count each process alone, and they count address space, of which Node, Java and Go reserve far more than they use.
"""

import shlex
import sys
from contextlib import suppress
from typing import NamedTuple

from forge.base.sizes import bytes_in
from forge.policy.sandbox_settings import SandboxSettings
from forge.sandbox import cgroup
from forge.sandbox.engines import process_cap
from forge.sandbox.engines.base import CommandLine, Engine
from forge.sandbox.refusals import Refusal

_FIRST_TO_BE_KILLED = "echo 1000 2>/dev/null >/proc/self/oom_score_adj"
_PROCESSES_TO_START = 6
"""A call needs about this many to get as far as the first program of its line."""


class LimitStatus(NamedTuple):
    name: str
    """Its key under `sandbox.limits`."""
    value: str
    lacking: str | None
    """What the system would need to enforce it, or None if it does."""

    def __str__(self) -> str:
        state = f"not enforced, as that needs {self.lacking}" if self.lacking else "enforced"
        return f"{self.name}: {self.value}, {state}"


class Limiter:
    """Applies `sandbox.limits` to the calls of one running engine."""

    def __init__(self, settings: SandboxSettings, engine: Engine) -> None:
        self._engine, self._settings, self._memory = engine, settings, settings.max_memory
        self._processes = process_cap.within_machines_limits(settings.max_processes)
        self._caps_processes = engine.cap_processes(self._processes)
        wanted = {} if self._caps_processes else {cgroup.PROCESSES: self._processes}
        if size := bytes_in(self._memory or ""):
            wanted[cgroup.MEMORY] = size
        self._cgroup: cgroup.Cgroup | None = None
        if wanted:
            with suppress(OSError):
                self._cgroup = cgroup.Cgroup(wanted)
        by_cgroup = self._cgroup.enforced if self._cgroup else []
        self._caps_processes = self._caps_processes or cgroup.PROCESSES in by_cgroup
        self._caps_memory = cgroup.MEMORY in by_cgroup

    def statuses(self) -> list[LimitStatus]:
        needed = "a non-root user on Linux 5.14+, or bubblewrap and nsenter on Linux 6.14+, or a delegated cgroup v2"
        found = [LimitStatus("processes", str(self._processes), None if self._caps_processes else needed)]
        if self._memory:
            needed = "a delegated cgroup v2 with the memory controller"
            found.append(LimitStatus("memory", self._memory, None if self._caps_memory else needed))
        return found

    def refusal_at_cap(self) -> Refusal | None:
        """What to tell of a command that could start no more processes. None if no cap of Forge's can be the cause."""
        if not self._caps_processes:
            return None
        refusal = Refusal(
            "limit",
            "a new process or thread",
            f"could not start, since commands may have {self._processes} processes and threads in all",
            advice="Run fewer jobs at once, and end what you left running. If that is not enough, tell the user.",
        )
        if self._processes < self._settings.max_processes:
            remedy = "That is half of what this machine allows, which sandbox.limits.processes cannot exceed."
            return refusal._replace(remedy=remedy)
        for ceiling in self._settings.ceilings:
            if ceiling.limits.processes == self._processes:
                rule = ceiling.at("limits")
                return refusal._replace(rule=rule, remedy=f"To allow more, raise sandbox.limits.processes at {rule}.")
        return refusal._replace(remedy="To allow more, raise sandbox.limits.processes in your preset.")

    def make_room(self) -> list[str]:
        """End every confined process if they leave no room for a call, not even one that would end them.

        Returns what the model must be told of that.
        """
        if not (self._caps_processes and self._engine.end_processes_over(self._processes - _PROCESSES_TO_START)):
            return []
        return [
            f"Earlier commands had used up the sandbox's {self._processes} processes and threads "
            "(sandbox.limits.processes), so Forge ended them all before this one."
        ]

    def applied_to(self, launch: CommandLine) -> CommandLine:
        """The shell that starts the engine sets these for itself, and the command inherits them."""
        first = [_FIRST_TO_BE_KILLED] if sys.platform == "linux" else []
        if self._cgroup:
            first.append(f"echo 0 >{shlex.quote(self._cgroup.members)} || exit")
        return launch._replace(line="; ".join([*first, launch.line]))

    def close(self) -> None:
        if self._cgroup:
            self._cgroup.remove()
