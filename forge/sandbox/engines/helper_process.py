"""Starts the processes of Forge's own that run beside the sandbox."""

import subprocess
from collections.abc import Mapping, Sequence


def start_helper(
    argv: Sequence[str],
    *,
    stdin: int,
    stdout: int = subprocess.DEVNULL,
    stderr: int = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
    env: Mapping[str, str] = {},
) -> subprocess.Popen[bytes]:
    """A helper is not confined, so neither the project's folder nor one of the person's variables may steer it.

    It gets a session of its own, so that a signal to Pi's group leaves it to clean up.
    """
    return subprocess.Popen(
        argv, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=pass_fds, cwd="/", env=env, start_new_session=True
    )
