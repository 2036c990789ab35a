"""The library as it would be with some text saved."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import Library
from forge.config.node import Node
from forge.config.reader import read_document
from forge.config.snapshot import Snapshot

Files = Mapping[Path, str | bytes | None]

# From one keystroke to the next, only one text is new.
_remembered: Callable[..., Document] = lru_cache(maxsize=256)(read_document)


class AssumedLibrary(Library):
    """It writes nothing, not even to the cache."""

    def __init__(self, layout: Layout, files: Files) -> None:
        super().__init__(layout, Snapshot.assuming(files))

    def _parse(self, model: type[Node], path: str, text: str) -> Document:
        return _remembered(model, path, text)
