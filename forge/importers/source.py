"""Reading a foreign file's text and JSON, within limits on size and depth."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import json5

from forge.base.errors import ConfigError, ForgeError, Origin, error

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_ENTRIES = 1000
MAX_ENTRY_LENGTH = 4000

_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|//.*|/\*[\s\S]*?(?:\*/|\Z)|[][{}]""")


class Members(dict[str, Any]):
    """A JSON object that remembers, in `replaced`, the values that a repeated key overwrote.

    As in JavaScript, a repeated key keeps its first place and its last value.
    """

    def __init__(self, pairs: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self.replaced: list[tuple[str, Any]] = []
        for name, value in pairs:
            if name in self:
                self.replaced.append((name, self[name]))
            self[name] = value


class ForeignFile:
    """Another agent's permission file, as text and, on demand, as JSON.

    The file may come from anyone, so its size and depth are checked before it is parsed. An error in its content
    names a line.
    """

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, re.sub(r"\r\n?", "\n", text)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise ForgeError(f"{path}: there is no such file.")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise cls(path, "").problem(1, f"the file is larger than {MAX_BYTES // 1024} KiB.")
        try:
            return cls(path, content.decode(json.detect_encoding(content)))
        except UnicodeDecodeError as problem:
            raise cls(path, "").problem(content.count(b"\n", 0, problem.start) + 1, "this is not UTF-8.") from None

    def problem(self, line: int, cause: str) -> ConfigError:
        return ConfigError(error(Origin(str(self.path), line), cause))

    def problem_at(self, keys: Iterable[str], cause: str) -> ConfigError:
        """Returns an error at the line that is reached by finding each key in turn."""
        tokens, start = _TOKEN.finditer(self.text), 0
        for name in keys:
            start = next((token.start() for token in tokens if token[0][1:-1] == name), start)
        return self.problem(self.text.count("\n", 0, start) + 1, cause)

    def members(self, value: Any, *keys: str) -> Members:
        if value is not None and not isinstance(value, Members):
            raise self.problem_at(keys, f"{'.'.join(keys)} must be an object.")
        return value or Members()

    def texts(self, value: Any, *keys: str) -> list[str]:
        if value is not None and not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
            raise self.problem_at(keys, f"{'.'.join(keys)} must be a list of strings.")
        return value or []

    @cached_property
    def data(self) -> Members:
        if not self.text.strip():
            raise self.problem(1, "the file is empty.")
        depth = 0
        for token in _TOKEN.finditer(self.text):
            if token[0] in ("[", "{"):
                depth += 1
            elif token[0] in ("]", "}"):
                depth -= 1
            if depth > MAX_DEPTH:
                line = self.text.count("\n", 0, token.start()) + 1
                raise self.problem(line, f"values are nested more than {MAX_DEPTH} deep.")
        data = self._parsed()
        if not isinstance(data, Members):
            raise self.problem(1, "the file must be a JSON object.")
        return data

    def _parsed(self) -> Any:
        # Plain JSON is tried first, because the JSON5 reader is hundreds of times slower.
        with suppress(ValueError):
            return json.loads(self.text, object_pairs_hook=Members)

        try:
            return json5.loads(self.text, object_pairs_hook=Members)
        except (ValueError, RecursionError) as problem:
            found = re.match(r"<string>:(\d+) (.*)", str(problem), re.DOTALL)
            line, cause = (int(found[1]), found[2]) if found else (1, str(problem))
            raise self.problem(line, f"this is not JSON: {cause.rstrip('.')}.") from None
