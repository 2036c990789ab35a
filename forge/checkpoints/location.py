"""Where a project's store lies, and the notes in it that wait for the model.

Pi needs these before its first request, so this module imports nothing that is slow to load.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from forge.config.layout import Layout, stores_folder

DATABASE_NAME = "store.sqlite"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def store_folder(stores: Path, root: Path) -> Path:
    return stores / _digest(str(root))


def nearest_store(stores: Path, start: Path) -> Path | None:
    """The store of this folder or of one above it. The agent may have deleted whatever marked the project's root."""
    for root in (start, *start.parents):
        if (store_folder(stores, root) / DATABASE_NAME).exists():
            return store_folder(stores, root)
        is_another_project = any((root / name).exists() for name in (".git/HEAD", ".pi/forge"))
        if is_another_project or (root / ".git").is_file():
            break
    return None


def store_for(layout: Layout) -> Path | None:
    """The store that a person means who stands in the layout's working folder."""
    return nearest_store(stores_folder(layout), layout.cwd)


def leave_note(folder: Path, session: str, text: str) -> None:
    """Keep a text for the model of a session, which gets it with its next prompt."""
    with suppress(OSError), open(folder / f"{_digest(session)}.note", "a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def take_notes(folder: Path, session: str) -> str | None:
    file = folder / f"{_digest(session)}.note"
    try:
        text = file.read_text("utf-8")
        file.unlink()
    except OSError:
        return None
    return text.strip()
