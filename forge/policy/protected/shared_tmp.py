"""The machine's own /tmp, where an engine cannot give a session a private one."""

import os
from collections.abc import Hashable, Iterable
from typing import Protocol

from forge.base.folder_names import AGENTS_FOLDER
from forge.base.fs import Disk
from forge.base.paths import inside
from forge.policy.private_tmp import TMP

NAME_IS_TAKEN = "/tmp is shared, and this session did not make that name there. Use another name, or $TMPDIR."

# Pi and git look for these in every folder above a project, so here they would reach each project that lies in /tmp.
_LOOKED_FOR_FROM_BELOW = (".pi", AGENTS_FOLDER, ".git")


class OwnNames(Hashable, Protocol):
    """The record of what a session has made directly in /tmp."""

    def holds(self, path: bytes) -> bool: ...

    def paths(self) -> list[bytes]: ...


def top_name(path: str) -> str | None:
    """The entry of /tmp that is this path or holds it."""
    name = path[len(TMP) + 1 :].partition("/")[0] if path.startswith(f"{TMP}/") else ""
    return f"{TMP}/{name}" if name else None


class SharedTmp:
    """Tells the session's part of /tmp from the person's. The answers change as names come and go."""

    def __init__(self, disk: Disk, names: OwnNames | None, kept: Iterable[str], wanted: Iterable[str]) -> None:
        """`kept` are paths that no command may bring into being, and `wanted` those that the session works with."""
        self._disk, self._names = disk, names
        self.reserved = {*filter(None, map(top_name, kept)), *(f"{TMP}/{name}" for name in _LOOKED_FOR_FROM_BELOW)}
        """The entries of /tmp that are never the session's, even while they are missing."""
        self._wanted = list(filter(top_name, wanted))

    def may_change_hands(self, real: str) -> bool:
        return (top := top_name(real)) is not None and top not in self.reserved

    def is_own(self, real: str) -> bool:
        """Whether a path lies under a name that the session has made, or that is still free."""
        top = top_name(real)
        if top is None or top in self.reserved:
            return False
        return not self._disk.exists(top) or (self._names is not None and self._names.holds(os.fsencode(top)))

    def is_wanted(self, real: str) -> bool:
        """Whether a path lies in a folder that merely happens to be in /tmp, such as a checkout beside the project."""
        return any(inside(real, path) for path in self._wanted)

    def is_taken(self, real: str) -> bool:
        """Whether a path lies under a name of somebody else's, with which the session has nothing to do."""
        return self.may_change_hands(real) and not (self.is_own(real) or self.is_wanted(real))

    def made(self) -> set[str]:
        """The entries of /tmp that the session has made."""
        paths = map(os.fsdecode, self._names.paths() if self._names else ())
        return set(filter(self.may_change_hands, paths))
