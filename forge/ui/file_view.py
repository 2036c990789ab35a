"""The screen for one file: its form or text on one side, and what it would do on the other."""

import shlex
from collections.abc import Callable
from functools import partial

from nicegui import ui

from forge.base.errors import ForgeError, printable
from forge.config.library import POLICIES, PRESETS, PROFILES, Kind
from forge.editing import files
from forge.ui import file_dialogs, saving, widgets
from forge.ui.file_dialogs import SCOPE_NAMES, Opener
from forge.ui.forms.sections import form_view
from forge.ui.panes.overview import overview_pane
from forge.ui.panes.preview import PreviewPane
from forge.ui.panes.problems import problems_pane
from forge.ui.panes.tests import score, tests_pane
from forge.ui.panes.trial import TrialPane
from forge.ui.session_view import command
from forge.ui.state.open_file import OpenFile
from forge.ui.text_view import TextView
from forge.ui.widgets import box, button, text

_PANES: dict[Kind, dict[str, Callable[[OpenFile], object]]] = {
    PRESETS: {"Try a call": TrialPane, "Tests": tests_pane, "Preview": PreviewPane},
    POLICIES: {"Try a call": TrialPane, "Tests": tests_pane},
}


class FileView:
    """Draws an open file: a header with its actions, the form or text view, and the tabs of results.

    The text view stays on the page while the form is shown, and is only hidden. The form and the pane of results are
    drawn again each time that the user chooses them.
    """

    def __init__(self, file: OpenFile, open_file: Opener) -> None:
        self.file, self._open = file, open_file
        self._panes = {"Overview": overview_pane, **_PANES.get(file.kind, {})}
        self._drawn: object = None
        self._for_unsaved: list[ui.button] = []
        self._head = box("head")
        with ui.splitter(value=54, limits=(20, 80)).classes("split") as split:
            split.props(':horizontal="Quasar.Screen.width < 1100"')
            with split.before, widgets.named(box("side", "section"), "Edit"):
                self._editor()
            with split.after, widgets.named(box("side", "section"), "Results"):
                self._results()
        for signal in (file.changed, file.session):
            signal.listen(self._head, self._draw_head)
        self._draw_head()

    def _editor(self) -> None:
        file = self.file
        try:
            is_readable = isinstance(file.draft.source.data, dict) and (not file.entry.errors or file.draft.is_dirty)
        except ForgeError:
            is_readable = False
        with widgets.tabs("View", file.preferences.view if is_readable else "Text") as self._views:
            ui.tab("Form")
            ui.tab("Text", "JSON" if file.path.suffix.lower() == ".json" else "YAML")
        self._form = box("form-view")
        with box("text-holder") as self._holder:
            self._text = TextView(file)
        self._problems = problems_pane(file)
        self._draw_view()
        self._views.on_value_change(self._choose_view)

    def _choose_view(self) -> None:
        self.file.preferences.view = self._views.value
        self._draw_view()

    def _draw_view(self) -> None:
        is_form = self._views.value == "Form"
        if is_form:
            self._holder.classes(add="behind")
        else:
            self._holder.classes(remove="behind")
        with self._form.clear():
            if is_form:
                form_view(self.file)

    def _results(self) -> None:
        preferences = self.file.preferences
        with widgets.tabs("Results", preferences.pane if preferences.pane in self._panes else "Overview") as self._tabs:
            for name in self._panes:
                with ui.tab(name):
                    if name == "Tests":
                        score(self.file)
        self._pane = box("pane")
        self._draw_pane()
        self._tabs.on_value_change(self._draw_pane)

    def _draw_pane(self) -> None:
        self.file.preferences.pane = self._tabs.value
        self.file.mark(deciding=())
        with self._pane.clear():
            self._panes[self._tabs.value](self.file)

    def reveal(self, line: int) -> None:
        self._views.set_value("Text")
        self._text.reveal(line)

    def key(self, name: str) -> object:
        """Handle a keyboard shortcut, by the name that static/page.js gives it."""
        if name == "view":
            self._views.set_value("Text" if self._views.value == "Form" else "Form")
        elif name == "problems":
            widgets.focus(self._problems)
        elif name in self._panes:
            self._tabs.set_value(name)
            widgets.focus(self._pane)
        return saving.save(self.file) if name == "save" else None

    def _draw_head(self) -> None:
        file, draft, store = self.file, self.file.draft, self.file.store
        changed_on_disk = draft.is_dirty and draft.on_disk() != draft.base
        is_active = (store.pi.session.get("preset") or {}).get("path") == str(file.path)
        # Typing must not redraw the buttons, because a click on a button that has just been replaced is lost.
        if self._drawn != (state := (file.entry.name, draft.obstacle, changed_on_disk, is_active)):
            self._drawn = state
            self._fill_head(changed_on_disk, is_active)
        for each in self._for_unsaved:
            each.set_enabled(draft.is_dirty)

    def _fill_head(self, changed_on_disk: bool, is_active: bool) -> None:
        file, draft, store = self.file, self.file.draft, self.file.store
        self._for_unsaved = []
        with self._head.clear():
            with box("line"):
                widgets.heading(file.entry.name, 1)
                widgets.chip(f"{file.kind.noun} · {SCOPE_NAMES[file.entry.scope]}")
                text("" if file.entry.scope == "builtin" else store.short(file.path), "hint clipped grow")
                self._session_button(is_active)
                self._buttons()
            if draft.obstacle:
                text(f"{draft.obstacle} Copy it to change it.", "notice")
            if changed_on_disk:
                text("The file has changed on disk since you began. Saving shows both versions.", "notice wary")

    def _session_button(self, is_active: bool) -> None:
        file = self.file

        async def run(line: str) -> None:
            if file.draft.is_dirty and not is_active:
                raise ForgeError("Save it first: unsaved text cannot be activated.")
            await command(file.store, line)

        path = shlex.quote(str(file.path))
        if file.store.pi.has_session and file.kind is PRESETS:
            label, line = ("Turn off", "preset use none") if is_active else ("Activate", f"preset use {path}")
            button(label, partial(run, line), icon="stop" if is_active else "play_arrow")
        elif file.store.pi.has_session and file.kind is PROFILES:
            button("Apply", partial(run, f"profile use {path}"), icon="play_arrow")

    def _act(self, action: Callable[..., object]) -> Callable[[], object]:
        return lambda: action(self.file.store, self.file.entry, self._open)

    def _buttons(self) -> None:
        file, draft = self.file, self.file.draft
        others = {"Copy as…": self._act(file_dialogs.copy_to)}
        if file.kind is PRESETS:
            button("Extend", self._act(file_dialogs.extend))
        if draft.obstacle and file.kind is not POLICIES:
            button("Copy", self._act(file_dialogs.copy), "main")
        if not draft.obstacle:
            self._for_unsaved = [
                button("Discard", partial(saving.discard, file)),
                button("Save", partial(saving.save, file), "main"),
            ]
            if file.kind is not POLICIES:
                others["Rename…"] = self._act(file_dialogs.rename)
            others["Earlier versions…"] = partial(saving.earlier_versions, file)
            others["Delete…"] = self._act(file_dialogs.delete)
        others["Export"] = lambda: ui.download.content(draft.whole_content(), printable(file.path.name))
        others["Export as JSON"] = lambda: ui.download.content(
            files.as_json(file.kind, draft.source), printable(f"{file.path.stem}.json")
        )
        with widgets.icon_button("more_vert", "More actions"), ui.menu():
            for label, action in others.items():
                ui.menu_item(label, widgets.guarded(action)).props("role=menuitem")
