"""What a preset gets from the one that it extends, as a file would spell it."""

from contextlib import suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, NamedTuple

from forge.analysis.editor.workspace import Workspace
from forge.base.errors import ConfigError, Origin
from forge.config.inheritance import NOT_INHERITED
from forge.config.library import PRESETS
from forge.config.node import Node, file_key
from forge.config.parse.syntax import Location
from forge.config.presets import load_preset


class Inherited(NamedTuple):
    value: Any
    """The value as plain data. For a list of rules, items or the like, it is a list of `Inherited`."""
    source: str
    origin: Origin | None = None
    """Where an entry of such a list begins."""


def as_data(value: Any) -> Any:
    """Returns a model's value as the plain data that a file would hold."""
    if isinstance(value, Node):
        # The item that stands for `system` was made by Forge and has no written keys, so the fields that differ from
        # their defaults are used.
        names = value.written or [f.name for f in fields(value) if f.default not in (MISSING, getattr(value, f.name))]
        return {file_key(name): as_data(getattr(value, name)) for name in names}
    if isinstance(value, tuple):
        return [as_data(entry) for entry in value]
    return str(value) if isinstance(value, str) else value


def _gather(node: Node, location: Location, keys: dict[str, str], found: dict[Location, Inherited]) -> None:
    for name in (field.name for field in fields(node) if location or field.name not in NOT_INHERITED):
        value, at, origin = getattr(node, name), (*location, file_key(name)), node.written.get(name)
        if isinstance(value, tuple) and value and isinstance(value[0], Node):
            entries = [Inherited(as_data(each), keys[each.origin.path], each.origin) for each in value]
            found[at] = Inherited(entries, "")
        elif origin:
            found[at] = Inherited(as_data(value), keys[origin.path])
        if isinstance(value, Node):
            _gather(value, at, keys, found)


def inherited(workspace: Workspace, path: Path, parent: object) -> dict[Location, Inherited]:
    """Returns the values that a preset gets from `parent`, by their location in a file.

    Only the parent's name is needed, so this also works for a preset that has errors.
    """
    found: dict[Location, Inherited] = {}
    with suppress(ConfigError):
        if isinstance(parent, str):
            library = workspace.library
            loaded = load_preset(library, library.follow(PRESETS, parent, workspace.document(PRESETS, path), None))
            _gather(loaded.model, (), {each.path: each.key for each in loaded.documents}, found)
    return found
