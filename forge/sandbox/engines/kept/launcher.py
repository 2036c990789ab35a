"""Starts one command after another in a sandbox that bubblewrap has set up, which spares each the setting up.

It runs as a script, with the standard library alone, and takes Forge's requests from the socket that is its standard
input. It enters the sandbox's namespaces and gives up every privilege, and its commands inherit that state. Only its
children are put in the sandbox's PID namespace. So no command can see, signal or inspect the launcher itself.
"""

import ctypes
import marshal
import os
import signal
import socket
import sys

READY = b"r"
"""Sent once the launcher is confined, and again as each command ends."""
LENGTH_BYTES = 4

_MAX_DESCRIPTORS = 8
_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 22, 24, 38
_SECCOMP_MODE_FILTER, _INSTRUCTION_BYTES = 2, 8
_CAPABILITY_VERSION, _MAX_CAPABILITIES = 0x20080522, 64
_CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
_COMPARED = ("Uid", "Gid", "Groups", "NoNewPrivs", "Seccomp", "Seccomp_filters", "label")
_CANNOT_START = 126
_KILLED_BY_SIGNAL = 128

_libc = ctypes.CDLL(None, use_errno=True)


def _receive(forge: socket.socket) -> tuple[bytes, list[int]]:
    """Return the next request and the descriptors that came with it. The process ends once Forge has hung up."""
    length, descriptors = socket.recv_fds(forge, LENGTH_BYTES, _MAX_DESCRIPTORS)[:2]
    if not length:
        os._exit(0)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return forge.recv(int.from_bytes(length), socket.MSG_WAITALL), descriptors


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _drop_privileges() -> None:
    """No result is checked here, because `_enter` checks the state that they lead to."""
    for capability in range(_MAX_CAPABILITIES):
        _prctl(_PR_CAPBSET_DROP, capability)
    _libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _load_filter(instructions: bytes) -> None:
    program = _FilterProgram(len(instructions) // _INSTRUCTION_BYTES, instructions)
    _libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), ctypes.byref(program))


class _Process:
    """Reads a process's privileges. Its files are opened at once, as the sandbox's /proc does not show the launcher."""

    def __init__(self, pid: int) -> None:
        self._status = os.open(f"/proc/{pid}/status", os.O_RDONLY)
        try:
            with open(f"/proc/{pid}/attr/current", "rb") as file:
                self._label = file.read().hex()
        except OSError:
            # No security module, such as AppArmor, labels the processes here.
            self._label = ""

    def take_state(self) -> dict[str, str]:
        with open(self._status) as file:
            rows = (line.partition(":") for line in file)
            return {name: value.strip() for name, _, value in rows} | {"label": self._label}


def _enter(waiting_shell: int, seccomp_filter: bytes, namespaces: list[int]) -> None:
    """Become as confined as the process `waiting_shell`, which bubblewrap has started, or else end."""
    theirs, own = _Process(waiting_shell).take_state(), _Process(os.getpid())
    for namespace in namespaces:
        if _libc.setns(namespace, 0) != 0:
            sys.exit(os.strerror(ctypes.get_errno()))
        os.close(namespace)
    _drop_privileges()
    if seccomp_filter:
        _load_filter(seccomp_filter)
    ours = own.take_state()
    if any(int(ours[name], 16) for name in _CAPABILITY_SETS):
        sys.exit("it keeps a capability")
    if any(ours.get(name) != theirs.get(name) for name in _COMPARED):
        sys.exit("it is less confined than a command that bubblewrap starts")
    # A new process shares this one's memory until it executes its program.
    _prctl(_PR_SET_DUMPABLE, 0)


def _spawn(argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], output: int) -> int:
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
    ]
    os.chdir(cwd)
    # Python ignores these signals, and a command would inherit that.
    return os.posix_spawn(
        argv[0], argv, env, file_actions=streams, setsid=True, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
    )


def _run(request: bytes, output: int, report: int) -> int:
    """Return the command's exit status, as a shell would give it."""
    argv, cwd, env = marshal.loads(request)
    try:
        pid = _spawn(argv, cwd, env, output)
    except OSError as problem:
        os.write(output, os.fsencode(f"The sandbox cannot start the command: {problem}\n"))
        return _CANNOT_START
    finally:
        os.close(output)
    os.write(report, f"started {pid}\n".encode())
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if status >= 0 else _KILLED_BY_SIGNAL - status


def _serve_requests() -> None:
    forge = socket.socket(fileno=0)
    request, namespaces = _receive(forge)
    waiting_shell, seccomp_filter = marshal.loads(request)
    _enter(waiting_shell, seccomp_filter, namespaces)
    forge.send(READY)
    while True:
        request, (output, report, go) = _receive(forge)
        if not os.read(go, 1):
            # The call was given up before its command started.
            return
        os.close(go)
        status = _run(request, output, report)
        # Forge must have this by the time the host tells it that the command has ended.
        forge.send(READY)
        os.write(report, f"ended {status}\n".encode())
        os.close(report)


if __name__ == "__main__":
    _serve_requests()
