"""How much of a request each of a preset's items takes."""

from pathlib import PurePath
from typing import NamedTuple

from forge.config.models import HISTORY_SLOT, Item, Preset
from forge.prompt.compiler import Compiler


class ItemSize(NamedTuple):
    id: str
    role: str
    tokens: int


def tokens_in(text: str) -> int:
    """An estimate, at Pi's own four characters a token."""
    return -(-len(text) // 4)


def _name_of(item: Item, preset: Preset) -> str:
    """An item's id or slot, or else its number in the file that lists it, where items that are off count too."""
    if item.id or item.slot:
        return item.id or str(item.slot)
    path = item.origin.path if item.origin else ""
    # The item that stands for the key `system` is in no list, and so has no written keys.
    listed = [each for each in preset.items if each.written and each.origin and each.origin.path == path]
    listed.sort(key=lambda each: each.origin or ())
    name = f"item {listed.index(item) + 1}" if item in listed else "system"
    return name if not preset.origin or path == preset.origin.path else f"{name} of {PurePath(path).stem}"


def item_sizes(compiler: Compiler) -> list[ItemSize]:
    """The size of each item, before regex rules and plugins have edited its text."""
    return [
        ItemSize(_name_of(item, compiler.preset), item.role, tokens_in(compiler.text_of(item).strip()))
        for item in compiler.items
        if item.role and item.slot != HISTORY_SLOT
    ]
