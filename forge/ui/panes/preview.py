"""The Preview pane: the first request that Pi would make under the unsaved text."""

from functools import partial
from typing import NamedTuple

from nicegui import ui

from forge.analysis.editor.surroundings import surroundings
from forge.analysis.editor.workspace import Workspace
from forge.analysis.preview import Preview, offline_preview, request_text
from forge.base.errors import ForgeError
from forge.editing.draft import as_text
from forge.ui import widgets
from forge.ui.panes.captured import captured_requests
from forge.ui.state.open_file import OpenFile
from forge.ui.state.workers import DISK, PI, WATCH_SECONDS, in_worker
from forge.ui.text_reader import reader
from forge.ui.widgets import box, text


class _Versions(NamedTuple):
    edited: Preview
    saved: Preview | None
    """None if nothing was edited, or the saved text gives no request."""


def _sizes(preview: Preview) -> dict[str, int]:
    items = {f"{item.id} ({item.role})": item.tokens for item in preview.items}
    return items | {f"All {name}": count for name, count in preview.tokens.items() if count is not None}


def _with_change(count: int, change: int) -> str:
    return f"{count:,} ({change:+,})" if change else f"{count:,}"


class PreviewPane:
    """Has a real Pi build the request, and compares it with the request under the saved text.

    If Pi cannot be asked, the pane shows the offline preview with the reason.
    """

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self._asked = 0
        self._surroundings: object = None
        with box("line"):
            text("Pi builds this request, with your extensions. No model is asked.", "hint grow")
            widgets.button("Ask Pi again", self._again, "quiet", "refresh")
        with box() as answer:
            widgets.empty("Starting Pi…")
        self._live_query = file.follow(answer, self._versions, self._show, worker=PI, pause=0.6)
        ui.timer(WATCH_SECONDS, self._watch, immediate=False)
        with ui.expansion("The last captured request").props("dense").classes("fold"):
            captured_requests(file.store, file.session)

    def _again(self) -> None:
        self._asked += 1
        self._live_query.poke()

    async def _watch(self) -> None:
        seen = await in_worker(DISK, partial(surroundings, self._file.store.layout))
        if self._surroundings not in (None, seen):
            self._surroundings = seen
            self._live_query.poke()

    def _preview(self, workspace: Workspace, moment: object) -> Preview:
        store, selector = self._file.store, str(self._file.path)
        gate = workspace.open(selector)
        unsaved = {
            str(path): as_text(content) for path, content in workspace.files.items() if isinstance(content, bytes)
        }
        try:
            return store.pi.first_request(selector, unsaved, moment).preview
        except (ForgeError, OSError) as problem:
            return offline_preview(gate, str(problem))

    def _versions(self, workspace: Workspace) -> _Versions:
        self._surroundings = surroundings(workspace.layout)
        # Panes share cached answers until the user presses "Ask Pi again". Each press makes a new cache key.
        retry = (id(self), self._asked) if self._asked else None
        # The edit is part of the key, so that the two requests are always made together. An older request under the
        # saved text could differ through a file that only an extension reads, and the edit would get the blame.
        moment = (self._file.store.moment, self._surroundings, retry, tuple(workspace.files.items()))
        edited = self._preview(workspace, moment)
        try:
            return _Versions(edited, self._preview(workspace.on_disk(), moment) if workspace.files else None)
        except ForgeError:
            return _Versions(edited, None)

    def _show(self, versions: _Versions) -> None:
        edited, saved = versions
        for note in edited.notes:
            text(self._file.store.brief(note), "notice wary")
        if saved:
            widgets.heading("What your edit changes")
            before, after = request_text(saved), request_text(edited)
            if before != after:
                widgets.difference(before, after)
            else:
                widgets.hint("Nothing in the request.")
        widgets.heading(f"Estimated tokens{f' for {edited.model}' if edited.model else ''}")
        now, earlier = _sizes(edited), _sizes(saved or edited)
        changes = {name: now.get(name, 0) - earlier.get(name, 0) for name in (*now, *earlier)}
        widgets.facts({name: _with_change(now.get(name, 0), by) for name, by in changes.items()})
        parts = [(message.role, message.text) for message in (edited.system, *edited.messages)]
        reader([*parts, ("tools", "\n".join(edited.tools) or "none")], partial(request_text, edited))
