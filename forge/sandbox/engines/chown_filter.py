"""A seccomp filter with which root's `chown` to another user succeeds under bubblewrap, and changes nothing.

Programs that run as root give each file that they unpack or copy to its original owner. The sandbox holds no other
user, so Linux refuses that. Then `tar`, `cp -a` and node-gyp fail, and Python's `tarfile` leaves out each file's mode.
With the filter they leave the files root's own, as they do for an ordinary user.

This guards nothing, so it lets every other call pass. That is why it is assembled here: the library's own filters kill
32-bit programs.
"""

import os

import seccompy
from seccompy import Action
from seccompy.bpf import BPF_JEQ, Insn, Jump, Load, Ret, assemble

# Each call takes a user and then a group, starting at this argument.
_USER_ARGUMENT = {"chown": 1, "lchown": 1, "fchown": 1, "fchownat": 2}
_UNCHANGED = 0xFFFFFFFF
# These are offsets in the kernel's `struct seccomp_data`.
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _ARGUMENT_SIZE = 0, 4, 16, 8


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
    for name, user_argument in _USER_ARGUMENT.items():
        try:
            number = seccompy.syscall_nr(name)
        except ValueError:
            # Arm64 has only the newer calls.
            continue
        user = _FIRST_ARGUMENT + user_argument * _ARGUMENT_SIZE
        check_group, next_call = f"group of {name}", f"after {name}"
        steps += [Load(_NUMBER), Jump(BPF_JEQ, number, None, next_call)]
        steps += [Load(user), Jump(BPF_JEQ, os.getuid(), check_group), Jump(BPF_JEQ, _UNCHANGED, check_group, "skip")]
        labels[check_group] = len(steps)
        steps += [Load(user + _ARGUMENT_SIZE), Jump(BPF_JEQ, os.getgid(), "allow")]
        steps += [Jump(BPF_JEQ, _UNCHANGED, "allow", "skip")]
        labels[next_call] = len(steps)
    labels |= {"allow": len(steps), "skip": len(steps) + 1}
    # The action ERRNO, with the number 0, returns success without making the call.
    return assemble([*steps, Ret(Action.ALLOW), Ret(Action.ERRNO)], labels)
