"""The sidebar, which lists the files."""

from functools import partial
from pathlib import Path

from nicegui import ui

from forge.analysis.editor.catalog import CatalogFile
from forge.config.library import CAPABILITIES, POLICIES, PRESETS, PROFILES
from forge.ui import file_dialogs, widgets
from forge.ui.file_dialogs import SCOPE_NAMES, Opener
from forge.ui.state.store import Store
from forge.ui.widgets import box, button, chip, text

_GROUPS = {PRESETS: "Presets", CAPABILITIES: "Capabilities", PROFILES: "Profiles", POLICIES: "Policies"}


class Sidebar:
    """Lists the files by kind, with a search box and with marks such as "unsaved" and "active"."""

    def __init__(self, store: Store, open_file: Opener) -> None:
        self._store, self._open = store, open_file
        self._selected: Path | None = None
        self._rows: dict[Path, ui.element] = {}
        self._chips: dict[Path, tuple[ui.element, list[tuple[str, str]]]] = {}
        self._drawn: object = None
        with widgets.named(box("sidebar", "nav"), "Files"):
            with box("line"):
                button("New", lambda: file_dialogs.new_file(store, open_file), "main", "add")
                button("Import", lambda: file_dialogs.import_file(store, open_file))
            self._search = widgets.field(ui.input("Find a file", on_change=self.redraw))
            self._list = box("stack tight")
        self.redraw()

    def select(self, path: Path | None) -> None:
        self._selected = path
        for each, row in self._rows.items():
            if row.props.get("aria-current") != (current := "page" if each == path else None):
                row.props["aria-current"] = current

    def _marks(self, entry: CatalogFile) -> list[tuple[str, str]]:
        active = (self._store.pi.session.get("preset") or {}).get("path")
        marks = (
            (any(draft.path == entry.path for draft in self._store.unsaved()), "unsaved", "accent"),
            (active == str(entry.path), "active", "good"),
            (entry.errors, "error", "bad"),
            (entry.warnings and not entry.errors, "warning", "wary"),
            (entry.is_automatic, "auto", ""),
            (entry.namesakes, "shared id", ""),
        )
        return [(name, tone) for holds, name, tone in marks if holds]

    def redraw(self) -> None:
        wanted = (self._search.value or "").casefold().split()
        found = [entry for entry in self._store.entries if all(word in entry.name.casefold() for word in wanted)]
        # Rows are kept when only their marks change, because a click on a row that has just been replaced is lost.
        if (state := ([(entry.path, entry.name) for entry in found], self._store.problem)) != self._drawn:
            self._drawn = state
            self._draw_rows(found, "None matches." if wanted else "None yet.")
        for entry in found:
            self._draw_marks(entry)

    def _draw_rows(self, found: list[CatalogFile], if_none: str) -> None:
        self._rows, self._chips = {}, {}
        with self._list.clear():
            if self._store.problem:
                widgets.failure(self._store.problem)
            for kind, title in _GROUPS.items():
                widgets.heading(title, 2)
                rows = [self._row(entry) for entry in found if entry.kind is kind]
                if not rows:
                    widgets.hint(if_none)
        self.select(self._selected)

    def _row(self, entry: CatalogFile) -> ui.element:
        with widgets.link(partial(self._open, entry.path), "file") as row:
            text(entry.name, "name", "span")
            self._chips[entry.path] = (box("marks", "span"), [])
            text(SCOPE_NAMES[entry.scope], "scope", "span")
        self._rows[entry.path] = row
        return row

    def _draw_marks(self, entry: CatalogFile) -> None:
        holder, shown = self._chips[entry.path]
        if (marks := self._marks(entry)) != shown:
            self._chips[entry.path] = (holder, marks)
            with holder.clear():
                for name, tone in marks:
                    chip(name, tone)
