"""A seccomp filter with which root's `chown` to another user succeeds under bubblewrap, and changes nothing.

Programs that run as root give each file that they unpack or copy to its original owner. The sandbox holds no other
user, so Linux refuses that. Then `tar`, `cp -a` and node-gyp fail, and Python's `tarfile` leaves out each file's mode.
With the filter they leave the files root's own. Such a call succeeds even if its file is missing.

A program that believes its `chown` goes on to restore the setuid bit, and the file would then run as root. So a `chmod`
that sets this bit is refused.

The filter prevents accidents and is no guard, so it lets every other call pass. That is why it is assembled here: the
library's own filters kill 32-bit programs.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

import seccompy
from seccompy import Action
from seccompy.bpf import BPF_JEQ, BPF_JSET, Insn, Jump, Load, Ret, assemble

# Each call takes a user and then a group, starting at this argument.
_USER_ARGUMENT = {"chown": 1, "lchown": 1, "fchown": 1, "fchownat": 2}
_MODE_ARGUMENT = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2}
_UNCHANGED = 0xFFFFFFFF
# These are offsets in the kernel's `struct seccomp_data`.
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _ARGUMENT_SIZE = 0, 4, 16, 8


def _calls_here(arguments: dict[str, int]) -> Iterator[tuple[int, int]]:
    """Yield the number of each call that this architecture has, and the offset of its argument."""
    for name, argument in arguments.items():
        with suppress(ValueError):
            yield seccompy.syscall_nr(name), _FIRST_ARGUMENT + argument * _ARGUMENT_SIZE


def build() -> bytes:
    """Return the filter for this process's user and group. It is empty if this machine cannot have one."""
    try:
        architecture = seccompy.audit_arch()
    except seccompy.UnsupportedError:
        return b""
    if not seccompy.supported():
        return b""
    steps: list[Insn] = [Load(_ARCHITECTURE), Jump(BPF_JEQ, architecture, None, "allow")]
    labels = {}
    for number, user in _calls_here(_USER_ARGUMENT):
        check_group, next_call = f"group of {number}", f"after {number}"
        steps += [Load(_NUMBER), Jump(BPF_JEQ, number, None, next_call)]
        steps += [Load(user), Jump(BPF_JEQ, os.getuid(), check_group), Jump(BPF_JEQ, _UNCHANGED, check_group, "skip")]
        labels[check_group] = len(steps)
        steps += [Load(user + _ARGUMENT_SIZE), Jump(BPF_JEQ, os.getgid(), "allow")]
        steps += [Jump(BPF_JEQ, _UNCHANGED, "allow", "skip")]
        labels[next_call] = len(steps)
    for number, mode in _calls_here(_MODE_ARGUMENT):
        next_call = f"after {number}"
        steps += [Load(_NUMBER), Jump(BPF_JEQ, number, None, next_call)]
        steps += [Load(mode), Jump(BPF_JSET, stat.S_ISUID, "refuse", "allow")]
        labels[next_call] = len(steps)
    # The action ERRNO, with the number 0, returns success without making the call.
    for label, action in (("allow", Action.ALLOW), ("skip", Action.ERRNO), ("refuse", Action.ERRNO | errno.EPERM)):
        labels[label] = len(steps)
        steps.append(Ret(action))
    return assemble(steps, labels)
