"""The folders in which calls get their private copies of protected files."""

import os
from contextlib import suppress

from forge.sandbox.workspace.cleanup_process import remove_tree


def _empty(folder: str) -> None:
    """Raises `OSError` if anything is left in it."""
    # A command may have closed it.
    os.chmod(folder, 0o755)
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                _empty(entry.path)
                os.rmdir(entry.path)
            else:
                os.unlink(entry.path)


class CopyFolders:
    """A kept sandbox has each copy's folder mounted. So its calls use the same folders, emptied in between."""

    def __init__(self, parent: str) -> None:
        self._lasting = os.path.join(parent, "copies")
        self._used: list[str] = []

    def for_call(self, file: str, *, may_keep: bool) -> str:
        """`may_keep` says that nothing confined runs, and that the call may get the kept sandbox."""
        if may_keep:
            # A call that fails to begin leaves its copies, so they are not emptied at the end of a call.
            with suppress(OSError, RecursionError):
                os.makedirs(self._lasting, exist_ok=True)
                for name in os.listdir(self._lasting):
                    _empty(os.path.join(self._lasting, name))
                return self._lasting
        return f"{file}-copies"

    def call_ends(self, folder: str) -> None:
        """Something that the call has started may still be using its copies."""
        if folder != self._lasting:
            self._used.append(folder)

    def remove_used(self) -> None:
        while self._used:
            remove_tree(self._used.pop())
