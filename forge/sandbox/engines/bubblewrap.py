"""The Linux engines, which confine commands with bubblewrap.

Normally an init process holds the session's network and process namespaces, and each call joins them with mounts of its
own. Where they cannot be joined, each call gets its own namespaces.

A call's mounts are made by `view`, which holds capabilities in an outer user namespace. The command runs in a user
namespace below that one, so it can neither use those capabilities nor inspect the process that has them.
"""

import json
import marshal
import os
import shlex
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from forge.base.bundled import PYTHON
from forge.policy.file_access import Level
from forge.policy.sandbox_status import Enforces
from forge.sandbox.engines import bubblewrap_program, init, mount_options, process_cap
from forge.sandbox.engines.base import COMMAND_VARIABLE, SHELL, CommandLine, Job, Overlay, Serve, Unavailable
from forge.sandbox.engines.helper_process import start_helper
from forge.sandbox.engines.kept.keeper import Keeper
from forge.sandbox.engines.self_test import run_quietly
from forge.sandbox.engines.shared_network import SharedNetwork
from forge.sandbox.net import proxy
from forge.sandbox.net.relay import Listener, cut
from forge.sandbox.plan.mounts import Confinement, Mount, SandboxError

_SECONDS = 8
_NAMESPACES = {"user": "user", "net": "net", "pid": "pid", "ipc": "ipc", "mount": "mnt"}
_OWN_NAMESPACES = ("--unshare-net", "--unshare-pid", "--unshare-ipc")
# Without `--disable-userns`, a command could make a namespace of its own and uncover hidden files there.
_NO_PRIVILEGE = ("--cap-drop", "ALL", "--unshare-user", "--disable-userns")
# CAP_SYS_CHROOT lets the init process return to its own mount namespace, and overlays need CAP_DAC_OVERRIDE. With
# CAP_NET_ADMIN it adds addresses to its own network. Root needs CAP_SETFCAP to start bubblewrap.
_MAY_MOUNT = ("--unshare-user", "--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN")
_INIT_PRIVILEGE = (
    *_MAY_MOUNT,
    *("--cap-add", "CAP_SYS_CHROOT"),
    *("--cap-add", "CAP_DAC_OVERRIDE"),
    *("--cap-add", "CAP_NET_ADMIN"),
)
_PRELUDE_PRIVILEGE = (*_MAY_MOUNT, "--cap-add", "CAP_SETFCAP")
_VIEW_SCRIPT = os.path.join(os.path.dirname(init.__file__), "view.py")
_HANDOVER = "/dev/.forge-ports"
# A command that writes to a terminal finds it under a name, as some programs require. Only the shell that starts the
# line can know whether there is one.
_FIND_TERMINAL = "terminal=; [ -t 1 ] && { terminal=$(/usr/bin/tty <&3) || terminal=; } 3<&1 2>/dev/null"
_SHOW_TERMINAL = '${terminal:+--dev-bind-try "$terminal" /dev/console}'
_MAX_HANDED = 253
"""The most descriptors that Linux passes in one message."""
_READ_ONLY_DISK = Confinement((Mount("/", Level.READ_ONLY, "folder", "/"),))


def _options(namespaces: Sequence[str], mounts: Sequence[str], job: Job, file: str) -> bytes:
    """Return the options of a call's bubblewrap. They go through a file, because commands can read a command line."""
    options = [*namespaces, *_NO_PRIVILEGE, *mounts, "--tmpfs", mount_options.marker_for(file)]
    options += ("--chdir", job.cwd, "--clearenv")
    for name, value in job.env.items():
        options += ("--setenv", name, value)
    return os.fsencode("\0".join([*options, ""]))


class PerCallBubblewrap:
    """Gives each call namespaces of its own, so nothing that a call starts outlives it."""

    enforces = Enforces(writes=True, hidden_files=True, network=True, private_tmp=True, stand_ins=True)
    proxy_port = proxy.PORT
    can_sign = True
    can_substitute = True
    caveat: str | None = "Forge's sandbox cannot be joined here, so a server ends with the call that starts it."

    def __init__(self, program: str, folder: str) -> None:
        self.name = f"bubblewrap at {program}"
        self.lacks: tuple[str, ...] = ("root",) if os.getuid() == 0 else ()
        self._program = program
        self._mask, self._handover = os.path.join(folder, "mask"), os.path.join(folder, "ports")
        self._stage = os.path.join(folder, "view")
        self._filter, self._filter_file = b"", os.path.join(folder, "chown-filter")
        """Only root's commands get a filter."""
        self._builds_view = False
        self.inner_network: SharedNetwork | None = None
        self._rlimit = ""
        """Shell text that caps the number of processes, if that is done with an rlimit."""
        self._inward: Mapping[int, Serve] = {}
        self._listeners: list[Listener] = []
        self._handed: list[Listener] = []

    @property
    def can_redirect(self) -> bool:
        return self._builds_view

    def start(self, lifeline: int) -> None:
        self._make_files()
        self._builds_view = True
        trial = f"{self._stage}-trial"
        self._builds_view = run_quietly(self.launch(_READ_ONLY_DISK, Job(":", "/", {}), trial)).returncode == 0
        os.unlink(trial)

    def _make_files(self) -> None:
        os.makedirs(self._stage, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(self._mask, os.O_CREAT | os.O_EXCL, 0))
        if "root" in self.lacks:
            from forge.sandbox.engines import chown_filter

            self._filter = chown_filter.build()
            Path(self._filter_file).write_bytes(self._filter)

    def open_ports(self, inward: Mapping[int, Serve], published: Sequence[int]) -> list[str]:
        self._inward = inward
        if self._listeners:
            return []
        Path(self._handover).unlink(missing_ok=True)
        bound = socket.socket(socket.AF_UNIX)
        # The folder's path may be longer than a socket's name can be, so it is reached through a descriptor.
        folder = os.open(os.path.dirname(self._handover), os.O_RDONLY)
        try:
            bound.bind(f"/proc/self/fd/{folder}/{os.path.basename(self._handover)}")
        finally:
            os.close(folder)
        self._listeners.append(Listener(bound, self._take_ports))
        return []

    def _take_ports(self, call: socket.socket) -> None:
        """Serve the listening sockets that a call has opened in its own network and sent to Forge."""
        for descriptor in socket.recv_fds(call, 1, _MAX_HANDED)[1]:
            bound = socket.socket(fileno=descriptor)
            if bound.family == socket.AF_INET and (serve := self._inward.get(bound.getsockname()[1])):
                self._handed.append(Listener(bound, serve))
            else:
                bound.close()

    def launch(self, confinement: Confinement, job: Job, file: str) -> CommandLine:
        namespaces, helper, ports = [*_OWN_NAMESPACES, "--die-with-parent"], [], []
        if self._inward:
            helper = [*PYTHON, init.__file__, _HANDOVER, ",".join(map(str, self._inward))]
            ports = ["--bind", self._handover, _HANDOVER]
        if self._rlimit:
            # A limit that was set before the call's user namespace is made would count the person's processes too.
            helper += [SHELL, "-c", f'{self._rlimit}; exec "$@"', SHELL]
        if not self._builds_view:
            mounts = mount_options.without_view(confinement, self._mask, len(job.env), has_own_processes=True)
            return self._line([], _options(namespaces, [*mounts, *ports], job, file), helper, job, file)
        plan, mounts = mount_options.with_view(confinement, self._stage, self._mask, has_own_processes=True)
        content = marshal.dumps((plan, _options(namespaces, [*mounts, *ports], job, file)))
        return self._line(self._prelude(["--die-with-parent"]), content, helper, job, file)

    def _prelude(self, options: Sequence[str]) -> list[str]:
        """Return the words that build a call's view as the call starts, under a bubblewrap of their own."""
        return [self._program, *_PRELUDE_PRIVILEGE, *options, "--dev-bind", "/", "/", *PYTHON, _VIEW_SCRIPT]

    def _line(self, join: Sequence[str], content: bytes, helper: Sequence[str], job: Job, file: str) -> CommandLine:
        Path(file).write_bytes(content)
        start, shell = shlex.join([*join, self._program, "--args", "3"]), shlex.join([*helper, job.shell, "-c"])
        files = f"3<{shlex.quote(file)}"
        if self._filter:
            start += " --seccomp 4"
            files += f" 4<{shlex.quote(self._filter_file)}"
        line = f'{_FIND_TERMINAL}; exec {start} {_SHOW_TERMINAL} {shell} "${COMMAND_VARIABLE}" {files}'
        return CommandLine(line, {COMMAND_VARIABLE: job.command})

    def cap_processes(self, count: int) -> bool:
        if process_cap.has_rlimit():
            self._rlimit = process_cap.rlimit_line(count)
        return bool(self._rlimit)

    def end_processes_over(self, count: int) -> bool:
        return False

    def has_processes(self) -> bool:
        while self._handed:
            self._handed.pop().close()
        return False

    def stop(self) -> None:
        for listener in (*self._listeners, *self._handed):
            listener.close()
        self._listeners, self._handed = [], []


class SharedBubblewrap(PerCallBubblewrap):
    """Calls share the init process's network and processes, so a server started in one call answers in the next."""

    caveat: str | None = None

    def __init__(self, program: str, folder: str, nsenter: str) -> None:
        super().__init__(program, folder)
        self._nsenter = nsenter
        self._init_process: subprocess.Popen[bytes] | None = None
        self._namespaces: dict[str, int] = {}
        self._views: list[tuple[str, int]] = []
        self._one_request = threading.Lock()
        self._overlays_lock = ""
        self.keeper: Keeper | None = None
        """It is there once the engine has started, if it builds views."""

    def start(self, lifeline: int) -> None:
        self._make_files()
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(_SECONDS)
        options = [*_OWN_NAMESPACES, *_INIT_PRIVILEGE, "--as-pid-1", "--info-fd", "1"]
        with theirs:
            self._init_process = start_helper(
                [self._program, *options, "--dev-bind", "/", "/", "--proc", "/proc", *PYTHON, init.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[lifeline],
            )
        assert self._init_process.stdout and self._init_process.stderr
        with self._init_process.stdout as report, self._init_process.stderr as errors:
            try:
                greeting = self._channel.recv(1)
            except TimeoutError:
                # `stop` would wait for a stalled process a second time.
                os.killpg(self._init_process.pid, signal.SIGKILL)
                raise
            if greeting != init.YES:
                said, status = errors.read().decode(errors="replace").strip(), self._init_process.wait(_SECONDS)
                raise Unavailable(
                    said or f"bubblewrap ended with status {status}", bubblewrap_program.remedy(self._program)
                )
            pid = json.loads(report.read())["child-pid"]
        # The namespaces are held open, because the id of a dead init process can be reused by another process.
        self._namespaces = {name: os.open(f"/proc/{pid}/ns/{file}", os.O_RDONLY) for name, file in _NAMESPACES.items()}
        self.inner_network = SharedNetwork(pid, self._ask)
        try:
            trial = mount_options.with_view(_READ_ONLY_DISK, self._stage, self._mask, has_own_processes=False)[0]
            os.close(self._build_view(trial))
            self._builds_view = True
        except SandboxError:
            self._builds_view = False
        else:
            others = [descriptor for name, descriptor in self._namespaces.items() if name != "mount"]
            self.keeper = Keeper(os.path.dirname(self._stage), self.launch, others, self._filter)
            self.keeper.limits.append(self._capped)

    def _ask(self, request: bytes) -> tuple[bytes, list[int]]:
        with self._one_request:
            try:
                self._channel.sendall(request)
                answer, descriptors = socket.recv_fds(self._channel, init.MAX_ANSWER, 1)[:2]
            except ConnectionResetError:
                answer = b""
            except TimeoutError:
                # A late answer would be taken for that to the next request, and give a call another call's view.
                cut(self._channel)
                raise
        if not answer:
            raise BrokenPipeError("the sandbox's init process has ended")
        return answer, descriptors

    def open_ports(self, inward: Mapping[int, Serve], published: Sequence[int]) -> list[str]:
        assert self.inner_network
        self.inner_network.serve(inward)
        return []

    def launch(self, confinement: Confinement, job: Job, file: str) -> CommandLine:
        if self._init_process is None or self._init_process.poll() is not None:
            raise BrokenPipeError("the sandbox's init process has ended")
        self._release_views()
        if self.keeper and self.keeper.drop() and self.keeper.overlays:
            # The kept sandbox's mounts have made the overlays remember names that the person may have changed.
            self.mount_overlays(self.keeper.overlays, self._overlays_lock)
        lifetime = ["--die-with-parent"] if confinement.fleeting else []
        own = ["--unshare-pid", *lifetime] if confinement.fleeting else []
        # Every call uses the init process's /proc, because Linux does not let root mount another one below it.
        if not self._builds_view:
            mounts = mount_options.without_view(confinement, self._mask, len(job.env), has_own_processes=False)
            return self._line(self._join(), _options(own, mounts, job, file), [], job, file)
        plan, mounts = mount_options.with_view(confinement, self._stage, self._mask, has_own_processes=False)
        options = _options(own, mounts, job, file)
        if job.starts_later:
            # A view that was built now would not cover a file that is saved by renaming before the line starts.
            return self._line([*self._join(), *self._prelude(lifetime)], marshal.dumps((plan, options)), [], job, file)
        view = self._build_view(plan)
        self._views.append((file, view))
        return self._line(self._join(mount=view), options, [], job, file)

    def _line(self, join: Sequence[str], content: bytes, helper: Sequence[str], job: Job, file: str) -> CommandLine:
        return self._capped(super()._line(join, content, helper, job, file))

    def _capped(self, launch: CommandLine) -> CommandLine:
        # No process starts before the session's user namespace is joined, so the limit counts those of all its calls.
        return launch._replace(line=f"{self._rlimit}; {launch.line}") if self._rlimit else launch

    def cap_processes(self, count: int) -> bool:
        if super().cap_processes(count):
            return True
        if not process_cap.has_own_pid_max():
            return False
        # The machine's /proc is used, since /proc/sys is read-only in the sandbox. It acts on the writer's namespace.
        held = [f"--{name}=/proc/{os.getpid()}/fd/{self._namespaces[name]}" for name in ("user", "pid")]
        argv = [self._nsenter, *held, "--preserve-credentials", "--", SHELL, "-c", process_cap.pid_max_line(count)]
        return run_quietly(CommandLine(f"exec {shlex.join(argv)}", {})).returncode == 0

    def end_processes_over(self, count: int) -> bool:
        return self._ask(init.END_IF_OVER + count.to_bytes(init.LENGTH_BYTES))[0] == init.YES

    def _join(self, **others: int) -> list[str]:
        """Return the words that enter the init process's namespaces, or `others` in the place of some."""
        namespaces = self._namespaces | others
        held = [f"--{name}=/proc/{os.getpid()}/fd/{descriptor}" for name, descriptor in namespaces.items()]
        return [self._nsenter, *held, "--preserve-credentials", "--"]

    def _build_view(self, plan: mount_options.Plan) -> int:
        """Have the init process build a view, and return the descriptor of the mount namespace that holds it."""
        content = marshal.dumps(plan)
        answer, descriptors = self._ask(init.NEW_VIEW + len(content).to_bytes(init.LENGTH_BYTES) + content)
        if not descriptors:
            raise SandboxError(f"The sandbox cannot mount its files: {answer[1:].decode(errors='replace')}")
        return descriptors[0]

    @property
    def can_overlay(self) -> bool:
        return self._builds_view

    def mount_overlays(self, overlays: Sequence[Overlay], lock: str) -> dict[str, int]:
        # The view of an ended call would keep some of the kernel's memory of the old files alive.
        self._release_views()
        self._overlays_lock = lock
        if self.keeper:
            self.keeper.expect_overlays(list(overlays))
        content = marshal.dumps(({each.point: (each.lower, each.upper, each.work) for each in overlays}, lock))
        answer = self._ask(init.OVERLAYS + len(content).to_bytes(init.LENGTH_BYTES) + content)[0]
        failures: dict[str, int] = marshal.loads(answer)
        return failures

    def _release_views(self) -> None:
        """Let go of the namespaces of the calls that have ended, which is when their files are removed."""
        for file, descriptor in list(self._views):
            if not os.path.exists(file):
                self._views.remove((file, descriptor))
                os.close(descriptor)

    def has_processes(self) -> bool:
        self._release_views()
        try:
            return self._ask(init.ANY_PROCESS)[0] == init.YES
        except OSError:
            # The launcher outlives the init process, but can start nothing then. A new launch finds the fault.
            if self.keeper:
                self.keeper.drop()
            return False

    def stop(self) -> None:
        super().stop()
        if self.inner_network:
            self.inner_network.close()
        while self._views:
            os.close(self._views.pop()[1])
        while self._namespaces:
            os.close(self._namespaces.popitem()[1])
        if self._init_process:
            self._channel.close()
            with suppress(subprocess.TimeoutExpired):
                self._init_process.wait(_SECONDS)
            self._init_process.kill()
            self._init_process = None
        # This comes last, because the init process cannot end before the launcher has waited for its command.
        if self.keeper:
            self.keeper.close()
