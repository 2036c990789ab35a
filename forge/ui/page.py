"""The page in one browser tab: the top bar, the sidebar and the current screen."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from nicegui import ui

from forge.base.errors import Origin
from forge.editing.draft import Draft
from forge.ui import file_dialogs, widgets
from forge.ui.activity.approvals import ApprovalsView
from forge.ui.activity.changes import ChangesView
from forge.ui.file_view import FileView
from forge.ui.log_view import LogView
from forge.ui.session_view import session_view
from forge.ui.sidebar import Sidebar
from forge.ui.state.open_file import OpenFile, Signal, ViewPreferences
from forge.ui.state.store import Store
from forge.ui.welcome import welcome
from forge.ui.widgets import box, button, text

_HEAD = (
    '<link rel="stylesheet" href="static/page.css"><link rel="stylesheet" href="static/activity.css">'
    '<script src="static/page.js"></script>'
)
_OFFLINE = "The editor does not answer. Your text is kept here, and sent when it is back. If it has ended, copy it."


class _Screen(NamedTuple):
    title: str
    icon: str
    draw: Callable[[], object]


class Page:
    """One browser tab, which shows one screen at a time: welcome, a file, or one that the top bar names.

    A page is a `Watcher` of the store, and passes each change on to its screen. It holds no file's text, so opening
    another screen or reloading the tab loses no edit.
    """

    def __init__(self, store: Store, query: str) -> None:
        self.client = ui.context.client
        self._store, self._preferences = store, ViewPreferences()
        self._files, self._session = Signal(), Signal()
        self._view: FileView | None = None
        self._unsaved: list[Draft] = []
        self._screens = self._named_screens()
        ui.add_head_html(_HEAD)
        ui.colors(primary="#b4451a", positive="#1a7f37", negative="#cf222e", warning="#f0c04c")
        with box("frame") as self._frame:
            self._bar()
            text(_OFFLINE, "offline-note").props("role=status")
            self._sidebar = Sidebar(store, self.open)
            self._main = box("main")
        ui.on("forge-key", lambda event: widgets.guarded(partial(self._key, event.args))())
        ui.on("forge-address", lambda event: widgets.guarded(partial(self._follow_address, event.args))())
        store.watchers.append(self)
        self._follow_address(query)
        self._note_unsaved()

    def _bar(self) -> None:
        with box("bar", "header"):
            with widgets.link(lambda: self.open(None), "brand"):
                text("Forge", tag="span")
            text(self._store.layout.root, "hint clipped grow")
            for name, screen in self._screens.items():
                button(screen.title, partial(self.show, name), "quiet", screen.icon)
            widgets.icon_button("contrast", "Switch between light and dark").on("click", js_handler="forge.switchTheme")

    def _named_screens(self) -> dict[str, _Screen]:
        """Return the screens of the top bar, by the name that each has in the address, as in `?screen=log`."""
        store = self._store
        screens = {
            "changes": _Screen("Changes", "difference", lambda: ChangesView(store.layout)),
            "approvals": _Screen("Approvals", "verified_user", lambda: ApprovalsView(store)),
            "log": _Screen("Audit log", "history", lambda: LogView(store, self._preferences, self.open)),
        }
        session = {"session": _Screen("Session", "terminal", lambda: session_view(store, self._session))}
        return session | screens if store.pi.has_session else screens

    def _draw(self, name: str = "", path: Path | None = None) -> None:
        """Draw the named screen, or else the file, or else the welcome screen. The address stays as it is."""
        self._view, entry = None, self._store.entry(path)
        with self._main.clear():
            if name in self._screens:
                self._screens[name].draw()
            elif entry:
                file = OpenFile(self._store, entry, self._preferences, self._session, self._go_to)
                self._view = FileView(file, self.open)
            else:
                welcome(self._store, self._files, self.open)
            self._sidebar.select(path)

    def _follow_address(self, query: str) -> None:
        """Draw what the address names, after a load, Back or Forward. A dialog goes with the screen that opened it."""
        for element in list(self.client.layout.descendants()):
            if isinstance(element, widgets.Modal):
                element.close()
        # A file's name need not be UTF-8.
        asked = dict(parse_qsl(query, errors="surrogateescape"))
        self._draw(asked.get("screen", ""), Path(asked["file"]) if "file" in asked else None)

    def _add_to_history(self, query: dict[str, str | bytes]) -> None:
        self.client.run_javascript(f"forge.visit({json.dumps(urlencode(query))})")

    def show(self, name: str) -> None:
        self._draw(name)
        self._add_to_history({"screen": name})

    def open(self, path: Path | None) -> FileView | None:
        self._draw(path=path)
        self._add_to_history({"file": bytes(self._view.file.path)} if self._view else {})
        return self._view

    def _go_to(self, origin: Origin) -> None:
        path = Path(origin.path)
        if self._store.entry(path) is None:
            widgets.tell(f"{path} is not among the files that the editor lists.", "warning")
            return
        is_open = self._view is not None and self._view.file.path == path
        view = self._view if is_open else self.open(path)
        if view:
            view.reveal(origin.line)

    def _key(self, name: str) -> object:
        if name == "new":
            file_dialogs.new_file(self._store, self.open)
            return None
        return self._view.key(name) if self._view else None

    def _note_unsaved(self) -> None:
        if (unsaved := self._store.unsaved()) != self._unsaved:
            self._unsaved = unsaved
            self._sidebar.redraw()
            # This class makes the browser warn before the tab closes. NiceGUI sends element updates before method
            # calls, so the class is already there when typed text is acknowledged.
            self._frame.classes(replace="frame has-unsaved" if unsaved else "frame")

    def files_changed(self) -> None:
        self._sidebar.redraw()
        self._files.send()
        if self._view and (entry := self._store.entry(self._view.file.path)):
            self._view.file.entry = entry
            self._view.file.changed.send()
        elif self._view:
            self._draw()

    def session_changed(self) -> None:
        self._sidebar.redraw()
        self._session.send()

    def draft_changed(self, draft: Draft, by: object) -> None:
        self._note_unsaved()
        if self._view and (file := self._view.file).draft is draft:
            file.changed.send()
            if by is not file:
                file.replaced.send()
