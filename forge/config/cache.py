"""Results of reading files, kept between starts: loading the YAML parser and the validator would add to Pi's wait.

An entry is used only for the same text and the same Forge, so deleting the cache changes no result.
"""

import hashlib
import io
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from forge.base.bundled import PACKAGE

T = TypeVar("T")

_DATA_MODULES = ("forge.config.models", "forge.config.node", "forge.config.document", "forge.base.errors")


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module in _DATA_MODULES and "." not in name else None
        if not isinstance(found, type) or found.__module__ != module:
            raise pickle.UnpicklingError(f"{module}.{name} is not one of Forge's data classes")
        return found


@cache
def _code_stamp() -> str:
    """A text that changes whenever the code that parses files does."""
    sources = [*(PACKAGE / "base").glob("*.py"), *(PACKAGE / "config").rglob("*.py"), PACKAGE / "hosts" / "matrix.py"]
    sources.sort()
    return repr([(status.st_ctime_ns, status.st_size) for status in map(os.stat, sources)])


def _checksum(key: bytes, stored: bytes) -> bytes:
    """A hash of the key and the stored value. The value counts because a damaged pickle can load as another rule."""
    return hashlib.sha256(key + stored).digest()


def cached(folder: Path | None, name: str, text: str, build: Callable[[], T]) -> T:
    """What `build` makes of `text`. Each `name` keeps one entry."""
    if folder is None:
        return build()
    path = folder / hashlib.sha256(os.fsencode(name)).hexdigest()[:32]
    key = hashlib.sha256(f"{_code_stamp()}\0{name!a}\0{text}".encode()).digest()
    # Whatever is wrong with an entry, building it afresh repairs it.
    with suppress(Exception), path.open("rb") as file:
        checksum, stored = file.read(len(key)), file.read()
        if checksum == _checksum(key, stored):
            known: T = _DataOnly(io.BytesIO(stored)).load()
            return known
    value = build()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        stored = pickle.dumps(value)
        draft.write_bytes(_checksum(key, stored) + stored)
        draft.replace(path)
    return value
