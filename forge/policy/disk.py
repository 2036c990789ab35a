"""The read-only view through which policy sees the file system."""

import os


class Disk:
    """The real disk. Subclass it to judge calls against another one."""

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def entries(self, folder: str) -> list[tuple[str, str]]:
        """Each name in a folder, with `link`, `folder` or `file`."""
        try:
            with os.scandir(folder) as found:
                return [
                    (entry.name, "link" if entry.is_symlink() else "folder" if entry.is_dir() else "file")
                    for entry in found
                ]
        except OSError:
            return []
