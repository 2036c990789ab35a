"""A private copy of a small protected folder, which one call may write in place of the real one."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from forge.sandbox.git.contents import Content, read_content

MAX_FILES = 500
MAX_BYTES = 2**23


class FileChange(NamedTuple):
    path: str
    """On the real disk."""
    old: Content | None
    """What the real file held when the copy was made."""
    new: Content | None


def files_below(folder: str, left_out: Collection[str] = ()) -> Iterator[str]:
    """Each file and link, but for those in the folders that are `left_out`. Raises `OSError` past the limit."""
    pending, count = [folder], 0
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                count += 1
                if count > MAX_FILES:
                    raise OSError(f"{folder} holds more than {MAX_FILES} files")
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif entry.path not in left_out:
                    pending.append(entry.path)


def _read_all(folder: str, left_out: Collection[str]) -> dict[str, Content]:
    contents, size = {}, 0
    for path in files_below(folder, left_out):
        if content := read_content(path):
            size += len(content.data)
            if size > MAX_BYTES:
                raise OSError(f"{folder} holds more than {MAX_BYTES:,} bytes")
            contents[os.path.relpath(path, folder)] = content
    return contents


def _create(path: str, content: Content) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if content.is_link:
        os.symlink(content.data, os.fsencode(path))
        return
    mode = 0o777 if content.is_executable else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content.data)


class FolderCopy:
    def __init__(self, real: str, path: str, left_out: Collection[str], stand_ins: Mapping[str, Content]) -> None:
        """Copies the folder `real` into the empty one at `path`. Raises `OSError` if it is too large.

        The subfolders that are `left_out` stay empty, so that the real ones can be mounted there. `stand_ins` take the
        place of some files. Both go by their real paths.
        """
        self.real, self.path, self.left_out = real, path, left_out
        self._on_disk = _read_all(real, left_out)
        self._copied = {name: stand_ins.get(f"{real}/{name}", each) for name, each in self._on_disk.items()}
        for name, content in self._copied.items():
            _create(f"{path}/{name}", content)
        for folder in left_out:
            os.makedirs(path + folder.removeprefix(real), exist_ok=True)

    def changes(self) -> list[FileChange]:
        """What the call has changed. Raises `OSError` if the copy has grown too large."""
        now = _read_all(self.path, [self.path + folder.removeprefix(self.real) for folder in self.left_out])
        names = [name for name in self._copied | now if self._copied.get(name) != now.get(name)]
        return [FileChange(f"{self.real}/{name}", self._on_disk.get(name), now.get(name)) for name in sorted(names)]


def write_through(change: FileChange) -> None:
    """Make a change on the real disk. Raises `OSError` if it cannot, or if the file has changed meanwhile."""
    folder = os.path.dirname(change.path)
    if os.path.realpath(folder) != folder:
        raise OSError("a link lies on the way to it")
    present = read_content(change.path)
    if present == change.new:
        return
    if present != change.old:
        raise OSError("somebody else has changed it meanwhile")
    if change.new is None:
        os.unlink(change.path)
        return
    draft = f"{folder}/.forge-{os.urandom(4).hex()}"
    try:
        _create(draft, change.new)
        if (
            present
            and not (present.is_link or change.new.is_link)
            and present.is_executable == change.new.is_executable
        ):
            shutil.copymode(change.path, draft)
        with suppress(OSError):
            # An emptied folder may have had this name.
            os.rmdir(change.path)
        os.replace(draft, change.path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def remove_emptied_folders(deleted: str, stop: str) -> None:
    """As git does after it deletes a file, up to the folder `stop`, which stays."""
    folder = os.path.dirname(deleted)
    with suppress(OSError):
        while folder.startswith(f"{stop}/"):
            os.rmdir(folder)
            folder = os.path.dirname(folder)
