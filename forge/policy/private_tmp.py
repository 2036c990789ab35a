"""The file system as a confined command sees it: /tmp is a folder of the session's own."""

import os
from collections.abc import Iterable

from forge.base.fs import Disk
from forge.base.paths import inside

TMP = "/tmp"
IMAGINED = f"{TMP}/forge-sandbox-0/tmp"
"""The stand-in for the session's folder where no sandbox runs, as in `forge explain`."""

_MAX_LINKS = 40


class PrivateTmp(Disk):
    """A `Disk` that takes paths as a confined command would give them.

    `on_disk` turns such a path into the real one, and `as_seen` turns it back. `resolve` follows links as the command
    would, and returns a path of the real disk.
    """

    def __init__(self, disk: Disk, folder: str, wanted: Iterable[str]) -> None:
        self._disk = disk
        self.folder = folder
        self._wanted = list(wanted)
        self.carried: list[str] = []
        """Folders of the real /tmp that appear in the private one, such as a project that lies there."""
        self.carry(())

    def carry(self, opened: Iterable[str]) -> None:
        """Set the paths that a person has opened, which appear too if they lie in the real /tmp."""
        below = {path for path in (*self._wanted, *opened) if inside(path, TMP) and path != TMP}
        self.carried = sorted(path for path in below if not any(inside(path, other) for other in below - {path}))
        self._kept = tuple(f"{path}/" for path in self.carried)

    def is_private(self, path: str) -> bool:
        return inside(path, TMP) and not f"{path}/".startswith(self._kept)

    def on_disk(self, path: str) -> str:
        return self.folder + path.removeprefix(TMP) if path.startswith(TMP) and self.is_private(path) else path

    def as_seen(self, path: str) -> str:
        is_inside = path.startswith(self.folder) and inside(path, self.folder)
        return TMP + path.removeprefix(self.folder) if is_inside else path

    def resolve(self, path: str) -> str:
        reached, pending, links = "/", self.as_seen(path).split("/")[::-1], 0
        while pending:
            name = pending.pop()
            if name in ("", ".", ".."):
                reached = os.path.dirname(reached) if name == ".." else reached
                continue
            step = f"{reached.rstrip('/')}/{name}"
            if links < _MAX_LINKS and (target := self._disk.link(self.on_disk(step))):
                links += 1
                pending += target.split("/")[::-1]
                reached = "/" if target.startswith("/") else reached
            else:
                reached = step
        return self.on_disk(reached)

    def _leads_to_carried(self, real: str) -> bool:
        return inside(real, self.folder) and any(inside(path, self.as_seen(real)) for path in (TMP, *self.carried))

    def _entry(self, path: str) -> str:
        folder, name = os.path.split(path)
        return self.on_disk(os.path.normpath(os.path.join(self.as_seen(self.resolve(folder)), name)))

    def exists(self, path: str) -> bool:
        return self._disk.exists(entry := self._entry(path)) or self._leads_to_carried(entry)

    def is_folder(self, path: str) -> bool:
        return self._disk.is_folder(real := self.resolve(path)) or self._leads_to_carried(real)

    def entries(self, folder: str) -> list[tuple[str, str]]:
        return self._disk.entries(self.resolve(folder))

    def link(self, path: str) -> str | None:
        return self._disk.link(self._entry(path))

    def content(self, path: str) -> bytes:
        return self._disk.content(self.resolve(path))
