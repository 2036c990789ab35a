"""What the user has typed or chosen for one file that is not in its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from forge.config.parse.syntax import Location
from forge.editing.splice import Source

T = TypeVar("T")


class Unapplied(NamedTuple):
    """Text in a field that could not be read as a value, so that the file still holds an earlier one."""

    label: str
    text: str
    problem: str

    def __str__(self) -> str:
        return f"{self.label} was not applied: {self.problem}"


def _moved(kept: Mapping[Location, T], at: Location, order: Sequence[int]) -> dict[Location, T]:
    new_index: dict[object, int] = {old: new for new, old in enumerate(order)}
    moved, depth = {}, len(at)
    for location, value in kept.items():
        if location[:depth] != at:
            moved[location] = value
        elif location[depth] in new_index:
            moved[(*at, new_index[location[depth]], *location[depth + 1 :])] = value
    return moved


@dataclass
class Typed:
    """A page keeps one for each file, so that nothing in it is lost when a form or a pane is drawn again."""

    unapplied: dict[Location, Unapplied] = field(default_factory=dict)
    over: str = ""
    """The file's text as the form last left it. In any other, the locations in `unapplied` may mean other fields."""
    samples: dict[Location, str] = field(default_factory=dict)
    """Each regex rule's sample text."""
    capabilities: list[str] = field(default_factory=list)
    """The capabilities that a call is tried with."""
    switched_off: dict[Location, Source] = field(default_factory=dict)
    """For each list that a switch has removed, the file as it was before."""

    def reorder(self, at: Location, order: Sequence[int]) -> None:
        """Follow a move or a removal in the list `at`. `order` lists the remaining entries' old indexes."""
        self.unapplied, self.samples = _moved(self.unapplied, at, order), _moved(self.samples, at, order)
