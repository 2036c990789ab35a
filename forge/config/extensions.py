"""What compat/extensions.yaml says of other extensions' tools."""

from functools import cache
from pathlib import Path
from typing import Any

from forge.config.bundled import DATA
from forge.config.cache import cached

KNOWN = DATA / "compat" / "extensions.yaml"


@cache
def known_packages(cache_folder: Path | None = None) -> dict[str, dict[str, Any]]:
    text = KNOWN.read_text("utf-8")

    def read() -> dict[str, dict[str, Any]]:
        from forge.config.syntax import parse

        packages: dict[str, dict[str, Any]] = parse(str(KNOWN), text)[0]["packages"]
        return packages

    return cached(cache_folder, "extensions", text, read)
