"""Shows a list of mappings, such as rules or tests, as folding cards."""

import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from nicegui import ui

from forge.analysis.editor.inherited import Inherited
from forge.base.errors import one_line
from forge.config.parse.syntax import Location
from forge.ui import widgets
from forge.ui.forms.form import Form
from forge.ui.widgets import box, icon_button, text

PAGE = 20
# The rules of `coding`, which most presets inherit, must fit.
_MOST_SHOWN_UNFOLDED = 30


class Listing(NamedTuple):
    """Describes one kind of list: where it is in the file, how an entry is drawn, and what can be added."""

    at: Location
    noun: str
    title: Callable[[Mapping[str, Any]], tuple[str, str]]
    """Returns an entry's tag, such as its verdict or role, and a one-line summary."""
    body: Callable[[Form, Location], None]
    additions: Mapping[str, Mapping[str, Any]]
    when_empty: str
    has_switch: bool = False
    inline: bool = False


def _summary(listing: Listing, entry: Any) -> None:
    tag, summary = listing.title(entry) if isinstance(entry, dict) else ("?", json.dumps(entry))
    if tag in ("allow", "ask", "deny"):
        widgets.verdict(tag)
    else:
        widgets.chip(one_line(tag, 30))
    text(one_line(summary, 200), "code clipped grow", "span")


class Cards:
    """Draws a list as cards that can be opened, moved, added and removed, followed by the inherited entries.

    A card knows its entry by index. Every edit that shifts the indexes therefore goes through `Form.reshape`, which
    draws the form again.
    """

    def __init__(self, form: Form, listing: Listing) -> None:
        self._form, self._listing, self._at, self._memory = form, listing, listing.at, form.memory
        if len(self._entries) > PAGE:
            search = widgets.field(ui.input(f"Find a {listing.noun}", value=self._memory.searches.get(self._at, "")))
            search.props("debounce=150").on_value_change(lambda event: self._turn(1, event.value or ""))
        self._holder = box("stack tight")
        self._draw()
        if not form.is_locked:
            with box("line"):
                for label, entry in listing.additions.items():
                    widgets.button(label, partial(self._add, entry), icon="add")
        self._inherited()

    @property
    def _entries(self) -> list[Any]:
        entries = self._form.get(self._at)
        return entries if isinstance(entries, list) else []

    def _inherited(self) -> None:
        if self._at not in self._form.inherited:
            return
        found: list[Inherited] = self._form.inherited[self._at].value
        replaced = [entry.get("id") for entry in self._entries if isinstance(entry, dict)]
        sources = ", ".join(dict.fromkeys(each.source for each in found))
        with (
            ui.expansion(f"Inherited from {sources}: {len(found)}", value=len(found) <= _MOST_SHOWN_UNFOLDED)
            .props("dense")
            .classes("fold")
        ):
            for entry, _, origin in found:
                with box("card inherited") as card, box("card-head"):
                    self._form.inherited_card(origin, card)
                    _summary(self._listing, entry)
                    if entry.get("id") and entry["id"] in replaced:
                        widgets.chip("replaced above")
                    elif entry.get("id") and not self._form.is_locked:
                        override = widgets.button("Override", partial(self._add, entry), "quiet")
                        widgets.named(override, f"Override {entry['id']}")

    def _turn(self, page: int, search: str) -> None:
        self._memory.pages[self._at], self._memory.searches[self._at] = page, search
        self._draw()
        self._form.mark()

    def _draw(self) -> None:
        entries = self._entries
        search = self._memory.searches.get(self._at, "") if len(entries) > PAGE else ""
        found = [
            i for i, entry in enumerate(entries) if search.lower() in json.dumps(entry, ensure_ascii=False).lower()
        ]
        pages = max(1, math.ceil(len(found) / PAGE))
        page = min(self._memory.pages.get(self._at, 1), pages)
        shown = found[(page - 1) * PAGE : page * PAGE]
        with self._holder.clear():
            if not isinstance(self._form.get(self._at), list | None):
                widgets.empty(f"{'.'.join(map(str, self._at))} is not a list. Fix it in the text view.")
            elif not shown:
                widgets.empty("None matches." if search else self._listing.when_empty)
            with ui.column().classes("cards") as column:
                for index in shown:
                    self._card(index, entries[index], is_last=index == len(entries) - 1)
            if len(shown) > 1 and not (search or self._form.is_locked):
                column.make_sortable(
                    handle=".handle", on_end=lambda e: self._dropped(shown[e.old_index], shown[e.new_index])
                )
            if pages > 1:
                turner = ui.pagination(1, pages, value=page, on_change=lambda e: self._turn(e.value or 1, search))
                turner.props("max-pages=8")

    def _card(self, index: int, entry: Any, *, is_last: bool) -> None:
        form, at, name = self._form, (*self._at, index), f"{self._listing.noun} {index + 1}"

        def retitle() -> None:
            nonlocal entry
            if at not in self._memory.opened:
                return
            previous, entry = entry, form.get(at, entry)
            if entry != previous:
                with title.clear():
                    _summary(self._listing, entry)

        def fold(is_open: bool) -> None:
            if is_open:
                self._memory.opened.add(at)
            else:
                self._memory.opened.discard(at)
            title.props["aria-expanded"] = str(is_open).lower()
            with body.clear():
                if is_open and isinstance(entry, dict):
                    self._listing.body(form, at)

        is_off = isinstance(entry, dict) and entry.get("enabled") is False
        with box("card off" if is_off else "card") as card:
            with box("card-head"):
                if not form.is_locked:
                    ui.icon("drag_indicator").classes("handle")
                with widgets.link(lambda: fold(at not in self._memory.opened), "card-title") as title:
                    _summary(self._listing, entry)
                if not form.is_locked:
                    self._controls(index, name, is_off=is_off, is_last=is_last)
            form.note(at)
            body = box("card-body")
        form.card(at, card)
        form.focusable(title, at)
        form.focusable(body, (at, "body"))
        form.file.changed.listen(card, retitle)
        fold(at in self._memory.opened)

    def _controls(self, index: int, name: str, *, is_off: bool, is_last: bool) -> None:
        form, at = self._form, (*self._at, index)
        if self._listing.has_switch:
            switching = partial(self._switch, at, on=is_off)
            switch = widgets.named(ui.switch(value=not is_off, on_change=widgets.guarded(switching)), f"Use {name}")
            form.focusable(switch.props("dense size=sm"), (at, "switch"))
        for way, step, is_possible in (("up", -1, index > 0), ("down", 1, not is_last)):
            mover = icon_button(f"arrow_{way}ward", f"Move {name} {way}", partial(self._move, index, index + step, way))
            form.focusable(mover.set_enabled(is_possible), (at, way))
        icon_button("delete_outline", f"Remove {name}", partial(self._remove, index))

    def _switch(self, at: Location, *, on: bool) -> Any:
        key = (*at, "enabled")
        return self._form.reshape(lambda source: source.remove(key) if on else source.put(key, False), (at, "switch"))

    def _reopen(self, order: list[int]) -> None:
        """Keep the same cards open after a move or removal. `order` lists the remaining entries' old indexes."""
        self._form.file.typed.reorder(self._at, order)
        opened = self._memory.opened
        own = {at for at in opened if at[:-1] == self._at}
        self._memory.opened = (opened - own) | {
            (*self._at, new) for new, old in enumerate(order) if (*self._at, old) in own
        }

    def _dropped(self, old: int, new: int) -> Any:
        return widgets.guarded(partial(self._move, old, new, ""))()

    def _move(self, old: int, new: int, way: str) -> Any:
        order = list(range(len(self._entries)))
        order.insert(new, order.pop(old))
        self._reopen(order)
        self._memory.pages[self._at] = new // PAGE + 1
        focus = ((*self._at, new), way) if 0 < new < len(order) - 1 else (*self._at, new)
        return self._form.reshape(lambda source: source.move(self._at, old, new), focus)

    def _remove(self, index: int) -> Any:
        self._reopen([each for each in range(len(self._entries)) if each != index])
        # Even an empty `items` makes replace the default mode. A JSON preset keeps the key, which pi-forge requires.
        is_needless = self._at == ("items",) and len(self._entries) == 1 and self._form.file.path.suffix != ".json"
        at = self._at if is_needless else (*self._at, index)
        return self._form.reshape(lambda source: source.remove(at), (*self._at, max(index - 1, 0)))

    def _add(self, entry: Mapping[str, Any]) -> Any:
        at, entry = (*self._at, len(self._entries)), dict(entry)
        taken = [each.get("id") for each in self._entries if isinstance(each, dict)]
        if entry.get("id") in filter(None, taken):
            entry["id"] = next(name for n in range(2, len(taken) + 3) if (name := f"{entry['id']}-{n}") not in taken)
        self._memory.opened.add(at)
        self._memory.pages[self._at], self._memory.searches[self._at] = len(self._entries) // PAGE + 1, ""
        return self._form.reshape(
            lambda source: source.append(self._at, entry, inline=self._listing.inline), (at, "body")
        )
