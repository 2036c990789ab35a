"""Whether this machine has a bubblewrap that Forge can use, and what a person can do if it has none."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from forge.base.bundled import PYTHON
from forge.config.layout import programs_folder
from forge.sandbox.engines import faults

PACKAGE = "bubblewrap"
INSTALL = "Install bubblewrap 0.8 or newer, or run `forge doctor`, which fetches it."

_SECONDS = 8
_TRY_NAMESPACE = """
import ctypes, errno
CLONE_NEWUSER = 0x10000000
if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER) and ctypes.get_errno() in (errno.EPERM, errno.ENOSYS):
    print(end="refused")
"""


def is_recent(program: str) -> bool:
    """Whether a bubblewrap is new enough. A passing fault is raised, as it says nothing about the program."""
    try:
        shown = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=_SECONDS).stdout
    except OSError as problem:
        if faults.is_passing(problem):
            raise
        return False
    return (found := re.search(r"bubblewrap 0\.(\d+)", shown)) is None or int(found[1]) >= 8


def namespaces_are_refused() -> bool:
    """Whether this process may make no user namespace, as in Docker, so that no bubblewrap is worth fetching."""
    return subprocess.run([*PYTHON, "-c", _TRY_NAMESPACE], capture_output=True, timeout=_SECONDS).stdout == b"refused"


def fetched() -> str | None:
    """Return the path of the bubblewrap that Forge has downloaded, if there is one."""
    folder = programs_folder() / PACKAGE
    return str(folder / "bin" / "bwrap") if (folder / ".complete").exists() else None


def remedy(program: str) -> str:
    """Tell a person what to change on this machine so that bubblewrap can make namespaces."""

    def setting(name: str) -> str:
        with suppress(OSError):
            return Path("/proc/sys", name.replace(".", "/")).read_text().strip()
        return ""

    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return (
            f"AppArmor restricts user namespaces here. Add a profile that grants `userns` to {program}, "
            "or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    for name, value in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)):
        if setting(name) == "0":
            return f"User namespaces are off here. Run `sudo sysctl {name}={value}`."
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        options = " ".join(f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))
        return f"This container does not allow namespaces. Start it with `{options}`, or rely on it and set mode: off."
    return f"Check that {program} is bubblewrap 0.8 or newer and may make user namespaces, then run `forge doctor`."
