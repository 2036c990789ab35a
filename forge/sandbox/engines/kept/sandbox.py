"""Forge's side of a launcher.

Bubblewrap sets the sandbox up for a shell that only waits, and the launcher enters that shell's namespaces. The shell
then ends, so that no process is in the sandbox between two calls.
"""

import marshal
import os
import shlex
import socket
import struct
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from forge.base.bundled import PYTHON
from forge.sandbox.engines.base import CommandLine, Job, StartedCommand
from forge.sandbox.engines.helper_process import start_helper
from forge.sandbox.engines.kept import launcher
from forge.sandbox.engines.kept.mounts import KeptMounts
from forge.sandbox.plan.mounts import Mount

LAUNCHER_LINE = f"exec {shlex.join([*PYTHON, launcher.__file__])}"
WAITING_JOB = Job("echo; read -r line", "/", {})
"""It says that the sandbox is set up, and ends when Forge hangs up."""

_SECONDS = 8
_CREDENTIALS = struct.Struct("3i")


def _start_line(launch: CommandLine, resources: ExitStack) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Return the process, and a socket that leads to its standard input and output."""
    ours, theirs = socket.socketpair()
    resources.enter_context(ours)
    ours.settimeout(_SECONDS)
    # With this option, Linux says which process has written each message.
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    with theirs:
        argv = [launch.shell, "-c", launch.line]
        process = start_helper(argv, stdin=theirs.fileno(), stdout=theirs.fileno(), env=launch.env)
    resources.callback(process.wait)
    resources.callback(process.kill)
    return process, ours


def _writer_of(channel: socket.socket) -> int:
    said, credentials = channel.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))[:2]
    if not said:
        raise ChildProcessError("bubblewrap has not set the sandbox up")
    return int(_CREDENTIALS.unpack(credentials[0][2])[0])


class KeptSandbox:
    """After `enter`, each call takes it through `open_pipes`, `start` and `release`."""

    def __init__(self, launcher_line: CommandLine, file: str) -> None:
        """`file` stands for the engine's file of each of its calls. This does not wait for the launcher to start."""
        self.file, self.is_in_use = file, False
        self._mounts: KeptMounts | None = None
        self._pipes: list[int] = []
        self._resources = ExitStack()
        self._process, self._channel = _start_line(launcher_line, self._resources)

    def enter(
        self, waiting_line: CommandLine, mounts: KeptMounts, namespaces: Sequence[int], seccomp_filter: bytes
    ) -> None:
        """Have the launcher take the place of `WAITING_JOB`, or else raise `OSError` or `SubprocessError`.

        `namespaces` are the session's, and the first of them is its user namespace.
        """
        self._resources.callback(mounts.close)
        with ExitStack() as resources:
            waiting_shell, channel = _start_line(waiting_line, resources)
            pid = _writer_of(channel)
            own = []
            for name in ("mnt", "user"):
                own.append(os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY))
                resources.callback(os.close, own[-1])
            try:
                self._send(marshal.dumps((pid, seccomp_filter)), [*namespaces, *own])
                mounts.take_from(pid)
                if self._channel.recv(1) != launcher.READY:
                    raise ChildProcessError("the launcher cannot enter the sandbox")
            finally:
                # The job must be gone before the command starts, or it would count as something that was left running.
                channel.close()
                waiting_shell.wait(_SECONDS)
        self._mounts = mounts

    def can_serve(self, mounts: Sequence[Mount]) -> bool:
        return self.is_alive and self._mounts is not None and self._mounts.still_hold_for(mounts)

    def _send(self, request: bytes, descriptors: Sequence[int]) -> None:
        socket.send_fds(self._channel, [len(request).to_bytes(launcher.LENGTH_BYTES)], descriptors)
        self._channel.sendall(request)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def open_pipes(self) -> StartedCommand:
        """Reserve it for one call, which needs a `release`. Nothing runs before `start`."""
        for _ in StartedCommand._fields:
            self._pipes += os.pipe()
        self.is_in_use = True
        output, _, report, _, _, go = (f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._pipes)
        return StartedCommand(output, report, go)

    def start(self, job: Job) -> None:
        """Hand the job to the launcher, which runs it at the host's word.

        This does not raise. If the launcher is gone, the host finds the pipes closed and fails the call.
        """
        argv = [os.fsencode(each) for each in (job.shell, "-c", job.command)]
        env = {os.fsencode(name): os.fsencode(value) for name, value in {**job.env, "PWD": job.cwd}.items()}
        _, output, _, report, go, _ = self._pipes
        with suppress(OSError):
            self._send(marshal.dumps((argv, os.fsencode(job.cwd), env)), [output, report, go])
        # The host sees the end of a pipe only when nobody has it open for writing.
        for descriptor in (output, report):
            self._pipes.remove(descriptor)
            os.close(descriptor)

    def release(self) -> bool:
        """End the call's use of it. Returns whether the launcher has finished the command, and can take another."""
        self.is_in_use = False
        self._close_pipes()
        self._channel.settimeout(0)
        try:
            return self._channel.recv(1) == launcher.READY
        except OSError:
            return False
        finally:
            self._channel.settimeout(_SECONDS)

    def _close_pipes(self) -> None:
        while self._pipes:
            os.close(self._pipes.pop())

    def close(self) -> None:
        """End the launcher. Whatever a command has left running goes on, and stays confined."""
        self._close_pipes()
        self._resources.close()
