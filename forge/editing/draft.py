"""One file's unsaved text, and the bytes that it was read from."""

import codecs
import re
from collections import Counter
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from forge.base.errors import ForgeError
from forge.config.layout import Layout
from forge.config.snapshot import MAX_FILE_BYTES
from forge.editing import storage
from forge.editing.splice import Source

_LINE_END = re.compile(rb"\r\n?|\n")


def as_text(content: bytes | None) -> str:
    """Decodes a file with LF line ends and no BOM, as a browser's editor needs it."""
    return _LINE_END.sub(b"\n", content or b"").decode("utf-8-sig", errors="replace")


def as_bytes(text: str, like: bytes) -> bytes:
    """Encodes a text in the manner of the file `like`.

    A line that was not edited keeps its bytes, and a new one gets the file's usual line end.
    """
    mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
    ending = Counter(_LINE_END.findall(like) or [b"\n"]).most_common(1)[0][0]

    def lines_of(whole: str) -> list[bytes]:
        return whole.encode(errors="replace").replace(b"\n", ending).splitlines(keepends=True)

    stored, before, lines = like.removeprefix(mark).splitlines(keepends=True), lines_of(as_text(like)), lines_of(text)
    if stored != before:
        for old, new, size in SequenceMatcher(None, before, lines).get_matching_blocks():
            lines[new : new + size] = stored[old : old + size]
    return mark + b"".join(lines)


def _readable(path: Path) -> bytes | None:
    with suppress(OSError):
        return storage.read(path)
    return None


class Draft:
    """One file that is open for editing.

    `base` holds the bytes that the text started from, `saved` the same as text, and `text` the text as edited. A save
    writes only if the disk still holds `base`, so that it loses nobody else's change. However a conflict is settled,
    the version that loses is kept as a backup.
    """

    def __init__(self, layout: Layout, path: Path) -> None:
        self._layout = layout
        self.path = path
        self._earlier: list[bytes | None] = []
        self._read()

    def _read(self) -> None:
        self.base = _readable(self.path)
        self.text = self.saved = as_text(self.base)
        self.obstacle = storage.obstacle(self._layout, self.path)

    def reload(self) -> None:
        self._earlier.append(self.base)
        self._read()

    @property
    def reading(self) -> int:
        """How often the file has been read anew."""
        return len(self._earlier)

    def take(self, text: str, reading: int) -> None:
        """Accepts edited text. `reading` says which reading of the file it was typed over.

        If that was an earlier one, the draft goes back to it, so that saving meets the disk's newer version as a
        conflict.
        """
        if 0 <= reading < self.reading:
            self.base = self._earlier[reading]
            self.saved = as_text(self.base)
            del self._earlier[reading:]
        self.text = text

    @property
    def source(self) -> Source:
        return Source(str(self.path), self.text)

    @property
    def is_dirty(self) -> bool:
        return self.text != self.saved

    @property
    def content(self) -> bytes:
        return as_bytes(self.text, self.base or b"") if self.is_dirty else self.base or b""

    @property
    def assumed(self) -> dict[Path, bytes]:
        """The unsaved content by path, for a library that should read it in place of the disk."""
        return {self.path: self.content} if self.is_dirty else {}

    def whole_content(self) -> bytes:
        """Returns the content, or raises if it is too large, since only the start of such a file has been read."""
        if len(content := self.content) > MAX_FILE_BYTES:
            raise ForgeError(f"The text is larger than {MAX_FILE_BYTES:,} bytes, so Forge could not read it.")
        return content

    def on_disk(self) -> bytes | None:
        return _readable(self.path)

    def note_saved(self, content: bytes) -> None:
        """Takes note that the text has been written as `content`. Whatever was typed since then stays unsaved."""
        is_current = content == self.content
        self.base, self.saved = content, self.text if is_current else as_text(content)

    def give_way(self) -> Path:
        """Take the disk's version, and say where the unsaved one is kept."""
        kept = storage.set_aside(self._layout, self.path, self.content)
        self.reload()
        return kept

    def rescue(self) -> Path:
        """Keep the text in the user's folder of unsaved files, and say where."""
        return storage.set_aside(self._layout, unsaved_folder(self._layout) / self.path.name, self.content)

    def backups(self) -> list[Path]:
        """The versions that were set aside or rescued under this file's name, the newest first."""
        places = (self.path, unsaved_folder(self._layout) / self.path.name)
        return sorted((each for place in places for each in storage.backups_of(place)), key=_age)


def _age(path: Path) -> float:
    return -path.stat().st_mtime


def unsaved_folder(layout: Layout) -> Path:
    return layout.user / "unsaved"
