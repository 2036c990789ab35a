"""Reading and writing the bytes of Forge's own files."""

import os
import re
import stat
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path

from forge.base.bundled import DATA
from forge.base.errors import ForgeError
from forge.base.folder_names import PROJECT_FOLDERS
from forge.base.journal import FileStep, take_all
from forge.config.layout import Layout
from forge.config.snapshot import MAX_FILE_BYTES

_BACKUP = re.compile(r"(\.\d{8}-\d{6}(-\d+)?)?\.bak$")


def read(path: Path) -> bytes | None:
    """Returns a file's bytes, or None if there is no file. Of one that is too large, it reads only enough to tell."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _own_folders(layout: Layout) -> Iterator[Path]:
    # A person may link their own folder to anywhere, but a cloned repository must not lead a write out of itself.
    yield layout.user.resolve()
    for place in (layout.source, *layout.places):
        yield from (place.resolve() / name for name in PROJECT_FOLDERS)


def obstacle(layout: Layout, path: Path) -> str | None:
    """Returns the reason why a file must not be written, or None if it may be."""
    if path.is_relative_to(DATA) and ".pi" not in path.relative_to(DATA).parts:
        return "It is built in, so it is read-only."
    real = Path(os.path.realpath(path))
    if not any(map(real.is_relative_to, _own_folders(layout))):
        return f"It leads to {real}, outside Forge's folders, so it is read-only here."
    if real.exists() and not (real.is_file() and os.access(real, os.R_OK | os.W_OK)):
        return "It is not a file that you may read and write."
    if real.exists() and real.stat().st_size > MAX_FILE_BYTES:
        return "It is too large to edit here."
    folder = next(filter(os.path.exists, real.parents))
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"You may not write in {folder}, so it is read-only."
    return None


def require_writable(layout: Layout, path: Path) -> None:
    if reason := obstacle(layout, path):
        raise ForgeError(f"{path} is left as it is. {reason}")


def mode_of(path: Path) -> int | None:
    return stat.S_IMODE(path.stat().st_mode) if path.exists() else None


def _on_disk(step: FileStep) -> FileStep:
    """Fits a step to the disk: a file keeps its permissions, a write follows a link, and a deletion removes it."""
    step = step._replace(mode=mode_of(step.path) or step.mode)
    if step.after is None:
        return step._replace(link=os.readlink(step.path) if step.path.is_symlink() else None)
    return step._replace(path=Path(os.path.realpath(step.path)))


def write(layout: Layout, *steps: FileStep) -> None:
    """Takes all of the steps or none, and only if each file still holds the version that its step starts from."""
    for step in steps:
        require_writable(layout, step.path)
    is_needed = (step for step in steps if step.after is not None or os.path.lexists(step.path))
    # New files come first and deletions last, so that even half-way no file names one that is missing.
    ordered = sorted(is_needed, key=lambda step: (step.after is None, step.before is not None))
    take_all(layout.user, [_on_disk(step) for step in ordered])


def backup(path: Path, content: bytes) -> FileStep:
    """Returns the step that keeps content beside `path`, under a name that Forge does not load."""
    stamp = f"{path.name}.{datetime.now():%Y%m%d-%H%M%S}"
    names = (path.with_name(f"{stamp}{f'-{number}' if number else ''}.bak") for number in count())
    return FileStep(next(name for name in names if not os.path.lexists(name)), None, content, mode_of(path))


def set_aside(layout: Layout, path: Path, content: bytes) -> Path:
    """Saves content as a backup of `path`, and returns where."""
    write(layout, step := backup(path, content))
    return step.path


def original_name(name: str) -> str:
    """Returns the name of the file that a backup was made of. Any other name stays as it is."""
    return _BACKUP.sub("", name)


def backups_of(path: Path) -> list[Path]:
    return [each for each in path.parent.glob("*.bak") if original_name(each.name) == path.name and each.is_file()]
