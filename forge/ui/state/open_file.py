"""The state of one open file on one page, and the signals that keep its views up to date."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from nicegui import ui

from forge.analysis.editor.catalog import CatalogFile
from forge.analysis.editor.trial import Ruling
from forge.analysis.editor.workspace import Workspace
from forge.base.errors import Diagnostic, ForgeError, Origin
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.ui import widgets
from forge.ui.state.store import Store
from forge.ui.state.typed import Typed, Unapplied
from forge.ui.state.workers import QUICK, LiveQuery, in_worker

T = TypeVar("T")
Change = Callable[[Source], Source]


@dataclass
class ViewPreferences:
    """What the user has chosen on a page. The choices stay as the user goes from file to file."""

    view: str = "Form"
    pane: str = "Overview"
    section: str = ""
    tool: str = "bash"
    argument: str = ""
    preset: str = "none"
    sandbox: bool = True
    typed: dict[Path, Typed] = field(default_factory=dict)


class Signal:
    """An event that parts of a page can listen to. A listener is dropped when its element leaves the page."""

    def __init__(self) -> None:
        self._listeners: list[tuple[ui.element, Callable[[], object]]] = []

    def listen(self, owner: ui.element, listener: Callable[[], object]) -> None:
        self._listeners.append((owner, listener))

    def send(self) -> None:
        self._listeners = [each for each in self._listeners if not each[0].is_deleted]
        for owner, listener in list(self._listeners):
            if not owner.is_deleted:
                with owner:
                    listener()


class OpenFile:
    """What the form, the text view and the panes of one file share on one page.

    The text in `draft` is the file's only state, and all pages share it. Forms and panes are views of that text: they
    ask for an edit with `edit`, and keep themselves up to date with `follow` or the signals.
    """

    def __init__(
        self,
        store: Store,
        entry: CatalogFile,
        preferences: ViewPreferences,
        session: Signal,
        go_to: Callable[[Origin], object],
    ) -> None:
        self.store, self.entry, self.preferences, self.session, self.go_to = store, entry, preferences, session, go_to
        self.kind, self.path, self.draft = entry.kind, entry.path, store.draft(entry.path)
        self.typed = preferences.typed.setdefault(entry.path, Typed())
        self.diagnostics: Sequence[Diagnostic] = ()
        """The diagnostics whose lines are in this file."""
        self.deciding: Sequence[Ruling] = ()
        """What decides the call being tried and each of its parts, in this file or in another."""
        self.changed = Signal()
        """Sent when the text changes, or when any file changes on disk."""
        self.replaced = Signal()
        """Sent when the form must be drawn again, as after a change that did not come from one of its fields."""
        self.marked = Signal()
        """Sent when `diagnostics` or `deciding` is set."""
        self._workspace: tuple[object, Workspace] | None = None
        self._editing = asyncio.Lock()
        self._latest: dict[object, Change] = {}

    @property
    def workspace(self) -> Workspace:
        """The files as they would be with this text saved. It is cached, so use it only on the `QUICK` worker."""
        models = self.store.pi.thinking_levels
        key = (self.draft.text, self.draft.base, self.store.moment, models)
        if self._workspace is None or self._workspace[0] != key:
            self._workspace = (key, Workspace(self.store.layout, self.draft.assumed, models))
        return self._workspace[1]

    def follow(
        self, box: ui.element, question: Callable[[Workspace], T], show: Callable[[T], object], **options: Any
    ) -> LiveQuery[T]:
        """Fill `box` with the answer to `question`, now and after each change. `options` go to `LiveQuery`."""

        def asked() -> Callable[[], T]:
            # A workspace is not thread-safe, so a query on another worker gets one of its own.
            workspace = Workspace(self.store.layout, self.draft.assumed) if "worker" in options else self.workspace
            return lambda: question(workspace)

        options.setdefault("failed", self.show_failure)
        live_query = LiveQuery(box, asked, show, **options)
        self.changed.listen(box, live_query.poke)
        return live_query

    def show_failure(self, problem: ForgeError) -> None:
        widgets.failure(self.store.brief(problem))

    def mark(
        self, *, diagnostics: Sequence[Diagnostic] | None = None, deciding: Sequence[Ruling] | None = None
    ) -> None:
        self.diagnostics = self.diagnostics if diagnostics is None else diagnostics
        self.deciding = self.deciding if deciding is None else deciding
        self.marked.send()

    @property
    def deciding_lines(self) -> list[range]:
        """The lines of this file that decide the call being tried."""
        return [each.lines for each in self.deciding if each.origin and each.origin.path == str(self.path)]

    @property
    def unapplied(self) -> Mapping[Location, Unapplied]:
        """The fields that show something other than what the text holds. A change from outside the form ends that."""
        return self.typed.unapplied if self.typed.over == self.draft.text else {}

    def set_unapplied(self, location: Location, value: Unapplied | None) -> None:
        """Record that the field at `location` could not be applied, or with None that this is over."""
        if self.unapplied.get(location) != value:
            others = {at: each for at, each in self.unapplied.items() if at != location}
            self.typed.unapplied, self.typed.over = others | ({location: value} if value else {}), self.draft.text
            self.changed.send()

    def drop_unapplied(self) -> None:
        """Have each field show the file's value again."""
        self.typed.unapplied = {}
        self.changed.send()
        self.replaced.send()

    def require_applied(self) -> None:
        if unapplied := list(self.unapplied.values()):
            raise ForgeError(f"Not saved. {unapplied[0]} Fix the field, or press Drop what was not applied.")

    def require_writable(self) -> None:
        if self.draft.obstacle:
            raise ForgeError(f"{self.draft.obstacle} Make a copy of it.")

    async def edit(self, change: Change, *, field: object = None) -> None:
        """Apply `change` to the text. Edits run one at a time, in order.

        If several edits of one `field` of the form are waiting, only the last is made. If the text changes while the
        edit is being computed, the edit is computed again from the new text.
        """
        self.require_writable()
        self._latest[field] = change
        async with self._editing:
            while field is None or self._latest[field] is change:
                source = self.draft.source
                edited = await in_worker(QUICK, lambda source=source: change(source))  # type: ignore[misc]
                if self.draft.text == source.text:
                    self.typed.unapplied, self.typed.over = dict(self.unapplied), edited.text
                    self.draft.text = edited.text
                    self.store.announce(self.draft, by=self if field else None)
                    return

    async def settled(self) -> None:
        """Wait until the edits that have been requested so far are done."""
        async with self._editing:
            return

    def place(self, origin: Origin) -> None:
        """Draw a link to a line of this file or of another."""
        shown = (
            f"line {origin.line}" if origin.path == str(self.path) else f"{self.store.short(origin.path)}:{origin.line}"
        )
        with widgets.link(lambda: self.go_to(origin)):
            widgets.text(shown, tag="span")
