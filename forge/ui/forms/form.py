"""Connects a form's controls to the file: reading values, making edits and placing diagnostics."""

from collections.abc import Mapping
from typing import Any

from nicegui import ui

from forge.analysis.editor.inherited import Inherited
from forge.analysis.tools import voids_the_ceiling
from forge.base.errors import ForgeError, Origin
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.ui import widgets
from forge.ui.state.open_file import Change, OpenFile
from forge.ui.state.typed import Unapplied
from forge.ui.widgets import box


class Memory:
    """What is kept when a form is drawn again: the open cards, page numbers, searches and keyboard focus."""

    def __init__(self) -> None:
        self.opened: set[Location] = set()
        self.pages: dict[Location, int] = {}
        self.searches: dict[Location, str] = {}
        self.focus: object = None


class Form:
    """One drawing of a form, through which its controls read and edit the file.

    Controls address the text by location, such as `("rules", 2)`. Once the text has been replaced or reshaped, a
    location may mean another entry. The form is then stale: it keeps reading the old text and ignores edits, until a
    new `Form` takes its place.
    """

    def __init__(
        self, file: OpenFile, inherited: Mapping[Location, Inherited], memory: Memory, owner: ui.element
    ) -> None:
        self.file, self.inherited, self.memory = file, inherited, memory
        self.is_locked = bool(file.draft.obstacle)
        self._source = file.draft.source
        self.last_written: Location = ()
        self._is_stale = False
        self._notes: dict[Location, ui.element] = {}
        self._cards: dict[Location, ui.element] = {}
        self._inherited_cards: list[tuple[Origin | None, ui.element]] = []
        self._noted: dict[int, object] = {}
        file.marked.listen(owner, self.mark)
        file.replaced.listen(owner, self._make_stale)

    def _make_stale(self) -> None:
        """Stop taking edits, because the form's indexes may now mean other entries."""
        self._is_stale = True

    def get(self, location: Location, default: Any = None) -> Any:
        if not self._is_stale:
            self._source = self.file.draft.source
        return self._source.get(location, default)

    def effective(self, location: Location) -> Any:
        """Return the file's own value, or else the inherited one."""
        return self.get(location, self.inherited[location].value if location in self.inherited else None)

    def set_unapplied(self, location: Location, value: Unapplied | None) -> None:
        if not self._is_stale:
            self.file.set_unapplied(location, value)

    async def write(self, change: Change, location: Location) -> None:
        """Make an edit that leaves the form's controls as they are."""
        if not self._is_stale:
            self.last_written = location
            await self._edit(change, location)

    async def reshape(self, change: Change, focus: object = None) -> None:
        """Make an edit after which the form is drawn again. `focus` names the control that then gets the focus."""
        if not self._is_stale:
            self._make_stale()
            self.memory.focus = focus
            await self._edit(change, None)

    async def _edit(self, change: Change, field: Location | None) -> None:
        def checked(source: Source) -> Source:
            if voids_the_ceiling(edited := change(source)) and not voids_the_ceiling(source):
                raise ForgeError(
                    "In a JSON preset, an empty Allow list would let every tool run that is not denied. "
                    "Allow another tool first, or deny *."
                )
            return edited

        try:
            await self.file.edit(checked, field=field)
        except Exception:
            # Draw the form again. It would otherwise show an edit that was not made, or stay stale for good.
            self.file.replaced.send()
            raise

    def focusable(self, element: ui.element, name: object) -> None:
        """Give a control a name, so that it can get the keyboard focus back after the form is drawn again."""
        if self.memory.focus == name:
            self.memory.focus = None
            widgets.focus(element, if_lost=True)

    def note(self, location: Location) -> None:
        """Reserve a place here for the diagnostics about `location`."""
        self._notes[location] = box("notes")

    def card(self, location: Location, element: ui.element) -> None:
        self._cards[location] = element

    def inherited_card(self, origin: Origin | None, element: ui.element) -> None:
        self._inherited_cards.append((origin, element))

    def _nearest(self, source: Source, line: int) -> Location | None:
        """Return the location with a note that spans `line` in the fewest lines, if there is one."""
        spans = ((source.lines(location), location) for location, note in self._notes.items() if not note.is_deleted)
        holding = [(len(span), len(location), location) for span, location in spans if line in span]
        return min(holding, key=lambda each: each[:2])[2] if holding else None

    def mark(self) -> None:
        """Show each diagnostic beside its control, and highlight the cards that decide the call being tried."""
        if self._is_stale:
            return
        file, source = self.file, self.file.draft.source
        placed = [(self._nearest(source, each.origin.line), each) for each in file.diagnostics if each.origin]
        for location, note in self._notes.items():
            own = [each for at, each in placed if at == location]
            if own != self._noted.get(note.id, []) and not note.is_deleted:
                self._noted[note.id] = own
                with note.clear():
                    for each in own:
                        widgets.text(each.message, f"remark {each.level}")
        starts, origins = [lines.start for lines in file.deciding_lines], {each.origin for each in file.deciding}
        cards = [(card, any(line in source.lines(at) for line in starts)) for at, card in self._cards.items()]
        for card, decides in (*cards, *((card, origin in origins) for origin, card in self._inherited_cards)):
            if decides != ("deciding" in card.classes) and not card.is_deleted:
                card.classes(toggle="deciding")
