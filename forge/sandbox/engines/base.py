"""What every sandbox engine offers.

An engine turns a `Confinement` into a command line. It decides nothing: the mounts and hosts come from the rules. It
declares in `enforces` what it holds, the self-test tries each claim, and the judge relaxes only what was declared.
"""

import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from forge.base.errors import one_line
from forge.base.paths import Target
from forge.policy.file_access import FileAccess
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import Enforces
from forge.sandbox.net.servers import InnerNetwork
from forge.sandbox.plan.mounts import Confinement, Mount, SandboxError

SHELL = "/bin/sh"
COMMAND_VARIABLE = "FORGE_COMMAND"
"""The variable that holds the command's text, so that the outer shell passes it on without parsing it."""
ABI_VARIABLE = "FORGE_LANDLOCK_ABI"
"""Limits Landlock to an older version, to try what an older kernel would do."""

Serve = Callable[[socket.socket], None]


class Unavailable(SandboxError):
    """An engine cannot be used, on this machine or only for now. `remedy` tells a person what to do about it."""

    def __init__(self, problem: str, remedy: str, *, is_passing: bool = False) -> None:
        super().__init__(problem)
        self.remedy, self.is_passing = remedy, is_passing


class WrongSetting(Unavailable):
    """A variable that chooses the engine has a value that means nothing. Until it is mended, no command runs."""

    def __init__(self, name: str, value: str, choices: str) -> None:
        remedy = f"Set it to {choices}, or unset it, and start again."
        super().__init__(f"{name} cannot be '{one_line(value)}'", remedy, is_passing=True)


class Job(NamedTuple):
    """A command as the host would run it without a sandbox."""

    command: str
    cwd: str
    env: Mapping[str, str]
    shell: str = SHELL
    starts_later: bool = False
    """Whether the line may start at any later time and more than once, as in another tool or in a mixed line."""
    host_can_attach: bool = False
    """Whether the host would take a `StartedCommand` in the place of a line."""


class CommandLine(NamedTuple):
    """What the host must run: `shell -c line`, with the variables in `env` and no others."""

    line: str
    env: Mapping[str, str]
    shell: str = SHELL


class StartedCommand(NamedTuple):
    """A command that Forge starts itself. The host opens these paths, each of which leads to a pipe."""

    output: str
    """Both of the command's streams."""
    report: str
    """It gets the line `started PID`, with the id of the command's process group, and then `ended STATUS`."""
    go: str
    """The command starts when the host writes to it, so one that was aborted meanwhile never does."""


class Engine(Protocol):
    name: str
    """For people. Its first word says which engine it is, and is what the status bar shows."""
    enforces: Enforces
    can_sign: bool
    """Whether commands reach the port at which Forge signs commits."""
    can_substitute: bool
    """Whether a mount's source may be another file or folder than the one at its path."""
    lacks: tuple[str, ...]
    """What no command can use: `udp`, `tracing`, or `root` if Forge runs as root and commands lose its rights."""
    caveat: str | None

    @property
    def proxy_port(self) -> int:
        """The port at which commands find what `open_ports` serves at `proxy.PORT`. It is known only after `start`."""

    @property
    def can_redirect(self) -> bool:
        """Whether a mount may be of the kind `redirect`. This is known only after `start`."""

    @property
    def inner_network(self) -> InnerNetwork | None:
        """The network that calls share, if the engine has one of its own. This is known only after `start`."""

    def start(self, lifeline: int) -> None:
        """Prepare for calls. The clean-up process waits for every process that keeps `lifeline` open."""

    def open_ports(self, inward: Mapping[int, Serve], published: Sequence[int]) -> list[str]:
        """Serve just these ports inside, from now on. Returns warnings about what `published` means here."""

    def launch(self, confinement: Confinement, job: Job, file: str) -> CommandLine:
        """Return the command line that runs `job` under `confinement`.

        The engine may write its options to the path `file`.
        """

    def cap_processes(self, count: int) -> bool:
        """Hold later calls to this many processes and threads. Returns whether the engine can."""

    def end_processes_over(self, count: int) -> bool:
        """Kill what earlier calls have left running if it is more than `count`. Returns whether it was."""

    def has_processes(self) -> bool:
        """Whether a command may have left something running."""

    def stop(self) -> None:
        """Ends every process and closes every port."""


@runtime_checkable
class DifferingEngine(Protocol):
    """An engine that cannot do all that the manual describes, or that does more by itself."""

    differences: Sequence[str]
    """Sentences for a person."""


class Overlay(NamedTuple):
    """A copy-on-write view of the folder `lower`. What is written there goes to `upper`."""

    point: str
    """Where it is mounted: a new name in an empty folder that is kept for overlays. It can be a `Mount`'s source."""
    lower: str
    upper: str
    work: str


@runtime_checkable
class OverlayEngine(Protocol):
    """An engine whose calls can share mounts. Linux does not let parallel calls each mount the same upper folder."""

    @property
    def can_overlay(self) -> bool:
        """Whether it may mount on this machine. This is known only after `start`."""

    def mount_overlays(self, overlays: Sequence[Overlay], lock: str) -> dict[str, int]:
        """Have just these overlays mounted and up to date. Returns an errno for the point of each that failed.

        The engine holds a shared lock on the file `lock` for as long as a command may use one of them.
        """


@runtime_checkable
class SupervisedEngine(Protocol):
    """An engine that answers its commands' system calls itself, and so holds their mounts by name."""

    def live_calls(self) -> list[str]:
        """The files of the calls that still have a process."""

    def cover(self, file: str, mounts: Sequence[Mount], *, spares_its_own: bool) -> list[str]:
        """Add mounts for a call's running processes, and return the paths that got none.

        Those are the missing paths and, with `spares_its_own`, the ones that the call has made.
        """


def abi_limit() -> int | None:
    if not (value := os.environ.get(ABI_VARIABLE)):
        return None
    if not re.fullmatch("[1-9][0-9]?", value):
        raise WrongSetting(ABI_VARIABLE, value, "a number from 1 to 99")
    return int(value)


def short_name(engine: Engine) -> str:
    return engine.name.partition(" ")[0]


def on_path(name: str, rulebook: Rulebook, file_access: FileAccess) -> Iterator[str]:
    """Yield each program of this name on PATH, except those that a confined command could have put there."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        found = Target(path := os.path.join(folder, name), os.path.realpath(path))
        reachable = any(map(file_access.in_reach, (os.path.realpath(folder), found.real)))
        if os.path.isfile(path) and os.access(path, os.X_OK) and (not reachable or rulebook.protection.covers(found)):
            # The real path is preferred, but a multi-call binary such as busybox needs the name of its link.
            yield found.real if os.path.basename(found.real) == name else path
