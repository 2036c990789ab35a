"""The form's sections on tools, where the user picks from the tools that Pi really has."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from nicegui import background_tasks, ui

from forge.analysis.editor.workspace import Workspace
from forge.analysis.tools import ToolStatus, entry_for, over_the_ceiling, tool_statuses, voids_the_ceiling
from forge.base.errors import ForgeError, printable
from forge.config.library import POLICIES, PRESETS
from forge.config.models import PolicyTools, Tools
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.ui import widgets
from forge.ui.forms.fields import Field
from forge.ui.forms.form import Form
from forge.ui.session_view import STATE_TONES
from forge.ui.widgets import box, text

_MAX_SHOWN = 120


class Column(NamedTuple):
    title: str
    at: Location


class _Outcome(NamedTuple):
    tool_statuses: dict[str, ToolStatus]
    barred: set[str]


_ALLOW = Column("Allow", ("tools", "allow"))
_INITIAL = Column("Start", ("tools", "initial"))
_DENY = Column("Deny", ("tools", "deny"))


def _names(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


class Picker:
    """A grid of checkboxes, with a row for each tool and a column for each list of tool names in the file.

    A tick adds or removes only the names of its row. Patterns, and names that this Pi does not have, stay in the list.
    """

    def __init__(self, form: Form, columns: list[Column]) -> None:
        self._form, self._columns, self._pi = form, columns, form.file.store.pi
        self._at = columns[0].at[:-1]
        self._outcome = _Outcome({}, set())
        self._updates: list[Callable[[], object]] = []
        self._is_syncing = False
        """True while the checkboxes are being set from the text, when their events must not count as edits."""
        self._head = box()
        search = widgets.field(ui.input("Find a tool", value=form.memory.searches.get(self._at, "")))
        search.props("debounce=150").on_value_change(lambda event: self._search(event.value or ""))
        self._grid = box(f"grid picker of-{len(columns)}")
        self._live_query = form.file.follow(box(), self._work_out, self._show, failed=self._failed)
        form.file.changed.listen(self._grid, self._update)
        self._draw()
        if not (self._pi.is_known or self._pi.obstacle):
            background_tasks.create(self._learn())

    @property
    def on(self) -> list[str]:
        return [name for name, status in self._outcome.tool_statuses.items() if status.state == "on"]

    async def _learn(self, *, again: bool = False) -> None:
        await self._pi.learn(again=again)
        if not self._grid.is_deleted:
            self._draw()
            self._live_query.poke()

    def _work_out(self, workspace: Workspace) -> _Outcome:
        file = self._form.file
        if self._at != ("tools",) or file.kind not in (PRESETS, POLICIES):
            return _Outcome({}, set())
        selector, inventory = str(file.path) if file.kind is PRESETS else "none", self._pi.inventory
        gate = workspace.open(selector).assuming(inventory.tools, inventory.baseline)
        return _Outcome({each.name: each for each in tool_statuses(gate)}, over_the_ceiling(gate))

    def _show(self, outcome: _Outcome) -> None:
        self._outcome = outcome
        self._update()
        if outcome.tool_statuses:
            widgets.facts({"On at the start": ", ".join(self.on) or "None"})

    def _failed(self, _: ForgeError) -> None:
        self._show(_Outcome({}, set()))
        widgets.hint("Once the errors are fixed, this shows where each tool stands.")

    def _search(self, wanted: str) -> None:
        self._form.memory.searches[self._at] = wanted
        self._draw()

    def _draw(self) -> None:
        pi, wanted = self._pi, self._form.memory.searches.get(self._at, "").casefold()
        with self._head.clear(), box("line"):
            if not (pi.is_known or pi.obstacle):
                text("Asking Pi for its tools…", "hint grow")
            elif pi.obstacle:
                text(f"Only Pi's stock tools are listed: {pi.obstacle}", "notice wary grow")
            if (pi.is_known or pi.obstacle) and not pi.has_session:
                widgets.button("Ask Pi again", partial(self._learn, again=True), "quiet", "refresh")
        sources = pi.inventory.sources
        found = [name for name in pi.inventory.tools if wanted in f"{name} {sources.get(name)}".casefold()]
        found.sort(key=lambda name: (sources.get(name) != "builtin", sources.get(name, "")))
        self._updates = []
        with self._grid.clear():
            for title in ("Tool", *(column.title for column in self._columns), ""):
                text(title, "title")
            for source, names in groupby(found[:_MAX_SHOWN], lambda name: sources.get(name, "")):
                self._row(f"all from {source}", [name for name in found if sources.get(name, "") == source], source)
                for name in names:
                    self._row(name, [name])
            if len(found) > _MAX_SHOWN:
                text(f"{len(found) - _MAX_SHOWN:,} more. Search to find them.", "hint across")
        self._update()

    def _row(self, title: str, names: list[str], group: str | None = None) -> None:
        if group is None:
            widgets.code(title)
        else:
            text(group or "other", "group clipped")
        for column in self._columns:
            tick = widgets.named(ui.checkbox().props("dense"), f"{column.title} {title}")
            tick.on_value_change(lambda event, column=column: self._ticked(column, names, on=event.value))
            self._updates.append(partial(self._update_tick, tick, column, names))
        with box("line top why"):
            state, why = widgets.chip(""), widgets.hint("")
        if group is None:
            self._updates.append(partial(self._update_status, title, state, why))

    def _own(self, column: Column) -> list[str]:
        return _names(self._form.get(column.at) if column == _DENY else self._form.effective(column.at))

    def _fixed(self, column: Column, name: str) -> bool | None:
        """Return the state that a pattern, a parent or the ceiling forces on a checkbox, or None if it is free."""
        inherited = self._form.inherited.get(column.at) if column == _DENY else None
        if inherited and entry_for(name, inherited.value, denies=True):
            return True
        if entry_for(name, self._own(column), denies=column == _DENY) not in (None, name):
            return True
        cannot_start_on = column == _INITIAL and name in self._outcome.barred
        if cannot_start_on and name not in self._own(column):
            return False
        return None

    def _update_tick(self, tick: ui.checkbox, column: Column, names: list[str]) -> None:
        fixed = {name: self._fixed(column, name) for name in names}
        ticks = {
            name in self._own(column) if value is None else value for name, value in fixed.items() if value is not False
        }
        tick.set_value(None if len(ticks) > 1 else True in ticks)
        tick.set_enabled(None in fixed.values() and not self._form.is_locked)

    def _update_status(self, name: str, state: Any, why: Any) -> None:
        status = self._outcome.tool_statuses.get(name)
        state.set_text(status.state if status else "")
        why.set_text(printable(status.why) if status else "")
        if status and STATE_TONES[status.state] not in state.classes:
            state.classes(replace=f"chip {STATE_TONES[status.state]}")

    def _update(self) -> None:
        self._is_syncing = True
        for update in self._updates:
            update()
        self._is_syncing = False

    def _ticked(self, column: Column, names: list[str], *, on: bool) -> Any:
        free = [name for name in names if self._fixed(column, name) is None]
        inherited = None if column == _DENY else self._form.inherited.get(column.at)

        def change(source: Source) -> Source:
            known = source.get(column.at, inherited.value if inherited else None) or []
            if not isinstance(known, list):
                raise ForgeError(f"{'.'.join(map(str, column.at))} is not a list. Fix it in the text view first.")
            new = [*known, *(n for n in free if n not in known)] if on else [n for n in known if n not in free]
            is_needless = not new and (column == _DENY or self._form.file.kind is not PRESETS)
            return source.remove(column.at, prune=True) if is_needless else source.put(column.at, new)

        edit = partial(self._form.write, change, (*column.at, *names))
        return None if self._is_syncing else widgets.guarded(edit)()


def tools_section(form: Form) -> None:
    def switch(column: Column, on: bool) -> Any:
        names = picker.on or list(form.file.store.pi.inventory.baseline)
        switched_off, saved = form.file.typed.switched_off, Source(str(form.file.path), form.file.draft.saved)

        def turn_off(source: Source) -> Source:
            switched_off[column.at] = source
            return source.remove(column.at, prune=True)

        def turn_on(source: Source) -> Source:
            """Bring back the list that was switched off, with its comments if nothing else has changed since."""
            earlier = switched_off.get(column.at, saved)
            with suppress(ForgeError):
                if earlier.get(column.at) is not None and not (column == _ALLOW and voids_the_ceiling(earlier)):
                    is_unchanged = earlier.remove(column.at, prune=True) == source
                    return earlier if is_unchanged else source.put(column.at, earlier.get(column.at))
            return source.put(column.at, names)

        return form.reshape(turn_on if on else turn_off, column)

    labels = {_ALLOW: "Only the tools ticked under Allow may run", _INITIAL: "Choose which are on at the start"}
    used = [column for column in labels if form.effective(column.at) is not None]
    if voids_the_ceiling(form.file.draft.source) and _ALLOW.at not in form.inherited:
        used.remove(_ALLOW)
    for column, label in labels.items():
        with box("line"):
            control = ui.switch(label, value=column in used).props("dense")
            control.on_value_change(
                lambda event, column=column: widgets.guarded(partial(switch, column, event.value))()
            )
            form.focusable(control.set_enabled(not form.is_locked and column.at not in form.inherited), column)
            if column.at in form.inherited:
                widgets.chip(f"inherited from {form.inherited[column.at].source}", "inherited")
    form.note(("tools",))
    picker = Picker(form, [*used, _DENY])
    by_hand(form, Tools, ("tools",), [str(column.at[-1]) for column in (*used, _DENY)])


def by_hand(form: Form, model: Any, at: Location, names: list[str]) -> None:
    """Offer the picker's lists as text fields. They are drawn when unfolded, and again after a tick."""

    def draw() -> None:
        with holder.clear():
            if fold.value:
                for name in names:
                    Field(form, model, name, at)

    def follow() -> None:
        if form.last_written[:-1] != at:
            draw()

    with ui.expansion("Patterns, and names that this Pi does not have").props("dense").classes("fold") as fold:
        holder = box()
    fold.on_value_change(draw)
    form.file.changed.listen(holder, follow)


def policy_tools_section(form: Form) -> None:
    widgets.hint("A tool that is denied here never runs, under any preset.")
    Picker(form, [_DENY])
    by_hand(form, PolicyTools, ("tools",), ["deny"])
