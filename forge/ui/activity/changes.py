"""The screen that lists the agent's runs with what each changed."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Literal

from nicegui import ui

from forge.analysis.editor.changes import (
    ChangeList,
    ListedCall,
    ListedFile,
    ListedRun,
    RunListing,
    UndoState,
    file_patch,
    newest_runs,
    revision,
)
from forge.base.errors import ForgeError, one_line
from forge.checkpoints.history import BETWEEN_CALLS, NO_RUNS
from forge.checkpoints.undo.selection import UndoRequest
from forge.config.layout import Layout
from forge.ui import widgets
from forge.ui.activity.undoing import offer_undo
from forge.ui.state.workers import DISK, WATCH_SECONDS, LiveQuery, in_worker
from forge.ui.widgets import box, button, chip, text

_RUNS_IN_A_PAGE = 20
_ROWS_IN_A_PAGE = 50
_MAX_TITLE = 200
_TONES = {"added": "good", "modified": "wary", "deleted": "bad"}


def _plain_file(name: str, change: str) -> None:
    with box("line top"):
        chip(change, _TONES[change])
        widgets.code(one_line(name, 600), "grow")


class ChangesView:
    """Lists the newest runs. Each opens to its files and calls, and each file to its diff.

    The list follows a running Pi. Only the runs that have changed are drawn again, so the rest keep their place.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._count = _RUNS_IN_A_PAGE
        self._revision: object = None
        self._cards: dict[str, tuple[ListedRun, ui.element]] = {}
        self._opened: set[tuple[str, ...]] = set()
        self._rows_shown: dict[tuple[str, str], int] = {}
        self._last_pressed: tuple[str, ...] = ()
        with box("screen activity"):
            widgets.heading("Changes", 1)
            widgets.hint("Each run is one prompt. An undo shows what it will do first, and keeps what was done since.")
            notices, self._list, self._below = box(), box("stack"), box("line")
            self._live_query = LiveQuery(notices, self._question, self._show, failed=self._failed, worker=DISK)
            ui.timer(WATCH_SECONDS, self._watch)

    def _question(self) -> Callable[[], RunListing]:
        return partial(newest_runs, self._layout, self._count)

    async def _watch(self) -> None:
        try:
            now = await in_worker(DISK, partial(revision, self._layout))
        except ForgeError as problem:
            now = str(problem)
        if now != self._revision:
            self._revision = now
            self._live_query.poke()

    def _more(self) -> None:
        self._count += _RUNS_IN_A_PAGE
        self._live_query.poke()

    def _failed(self, problem: ForgeError) -> None:
        self._show_runs(RunListing([]))
        widgets.failure(problem)

    def _show(self, listing: RunListing) -> None:
        if listing.is_unfinished:
            with box("notice wary line"):
                text("An undo or redo was cut short, so the project is not as listed here.", "grow")
                button("Finish it", partial(offer_undo, self._layout, UndoRequest("undo"), self._live_query.poke))
        if not listing.runs:
            widgets.empty(NO_RUNS.replace("`", ""))
        self._show_runs(listing)

    def _show_runs(self, listing: RunListing) -> None:
        # The newest run with files starts open. Later ones do not, as they would push away what is being read.
        if not any(shown.changes.files for shown, _ in self._cards.values()):
            self._opened.update([(each.run.id,) for each in listing.runs if each.changes.files][:1])
        for id in self._cards.keys() - {each.run.id for each in listing.runs}:
            self._cards.pop(id)[1].delete()
        for index, listed in enumerate(listing.runs):
            shown, holder = self._cards.get(listed.run.id, (None, None))
            if holder is None:
                with self._list:
                    holder = box("run", "article")
                holder.move(target_index=index)
            if listed != shown:
                self._cards[listed.run.id] = (listed, holder)
                with widgets.named(holder, one_line(listed.run.prompt or listed.run.id, 80)).clear():
                    self._run(listed)
        with self._below.clear():
            if listing.has_older:
                button("Show older runs", self._more)

    def _paged(self, id: str, what: str, rows: Sequence[Callable[[], object]]) -> None:
        """Draw a list of a run or a call a page at a time. Drawn again, as after an undo, it is as long as it was."""
        holder, below = box("stack tight"), box("line")

        def draw(start: int, end: int) -> None:
            self._rows_shown[id, what] = end
            with holder:
                for row in rows[start:end]:
                    row()
            with below.clear():
                if len(rows) > end:
                    more = partial(draw, end, end + _ROWS_IN_A_PAGE)
                    button(f"Show more {what} ({len(rows) - end:,} left)", more, "quiet")

        draw(0, self._rows_shown.get((id, what), _ROWS_IN_A_PAGE))

    def _card(
        self, key: tuple[str, ...], title: Callable[[], object], body: Callable[[], object], state: UndoState, name: str
    ) -> None:
        """Draw a row that folds out. Its `key` is the id of a run or a call, and for one file also its path."""

        def fold(is_open: bool) -> None:
            (self._opened.add if is_open else self._opened.discard)(key)
            opener.props["aria-expanded"] = str(is_open).lower()
            with holder.clear():
                if is_open:
                    body()

        with box("card"):
            with box("card-head"):
                with widgets.link(lambda: fold(key not in self._opened), "card-title") as opener:
                    title()
                if state.can_redo:
                    chip("partly undone" if state.can_undo else "undone")
                    widgets.named(button("Redo", partial(self._offer, "redo", key), "quiet"), f"Redo {name}")
                if state.can_undo:
                    widgets.named(button("Undo", partial(self._offer, "undo", key), "quiet"), f"Undo {name}")
            holder = box("card-body")
        fold(key in self._opened)
        # The button that was pressed has just been replaced, and would take the keyboard's place with it.
        if key == self._last_pressed:
            self._last_pressed = ()
            widgets.focus(opener, if_lost=True)

    async def _offer(self, action: Literal["undo", "redo"], key: tuple[str, ...]) -> None:
        self._last_pressed = key
        await offer_undo(self._layout, UndoRequest(action, key[0], paths=key[1:]), self._live_query.poke)

    def _run(self, listed: ListedRun) -> None:
        run = listed.run

        def title() -> None:
            when = datetime.fromtimestamp(run.time).astimezone().strftime("%Y-%m-%d %H:%M")
            is_doubted = any(each.call.doubt for each in listed.calls)
            outcome = listed.changes.summary.sentence or ("Its record may be incomplete." if is_doubted else "")
            with box("run-title grow", "span"):
                text(one_line(run.prompt.partition("\n")[0], _MAX_TITLE) or "No prompt", "prompt clipped", "span")
                text(f"{when} · {run.id} · {outcome or 'No changes.'}", "hint", "span")
            if listed.is_running:
                chip("running", "wary")

        def body() -> None:
            if len(run.prompt) > _MAX_TITLE or "\n" in run.prompt:
                text(run.prompt, "prose bounded").props("tabindex=0")
            for each in listed.calls:
                if each.call.doubt:
                    text(f"Of {one_line(f'{each.call.tool} {each.subject}')}: {each.call.doubt}.", "notice wary")
            if not listed.changes.summary.is_empty:
                widgets.heading("Files", 2)
                self._files(listed.changes)
            if not listed.unknown.is_empty:
                widgets.hint(BETWEEN_CALLS)
                self._paged(run.id, "of these files", [partial(_plain_file, *each) for each in listed.unknown.files])
                self._git(run.id, "of these changes to git", listed.unknown.git)
            if listed.calls:
                widgets.heading("Calls", 2)
                self._paged(run.id, "calls", [partial(self._call, each) for each in listed.calls])
            else:
                widgets.hint("It made no call that can write.")

        self._card((run.id,), title, body, listed.changes.state, "this run")

    def _call(self, listed: ListedCall) -> None:
        call, changes = listed.call, listed.changes

        def title() -> None:
            chip(call.tool)
            text(one_line(listed.subject, 200), "code clipped grow", "span")
            text(
                changes.summary.sentence or ("Running." if call.owner else "No changes."),
                "hint clipped outline",
                "span",
            )

        def body() -> None:
            if call.command:
                widgets.code(call.command, "slab").props("tabindex=0")
            self._files(changes)
            widgets.hint(f"Call {call.id}{', confined' if call.is_confined else ''}")

        self._card((call.id,), title, body, changes.state, one_line(f"the call {call.tool} {listed.subject}"))

    def _files(self, changes: ChangeList) -> None:
        self._paged(changes.id, "files", [partial(self._file, changes.id, each) for each in changes.files])
        self._git(changes.id, "changes to git", changes.summary.git)

    def _git(self, id: str, what: str, sentences: Sequence[str]) -> None:
        def row(sentence: str) -> None:
            with box("line top"):
                chip("git")
                text(one_line(sentence, 600), "grow")

        self._paged(id, what, [partial(row, each) for each in sentences])

    def _file(self, id: str, file: ListedFile) -> None:
        def title() -> None:
            chip(file.change, f"kind {_TONES[file.change]}")
            text(one_line(file.name, 600), "code grow", "span")

        def body() -> None:
            LiveQuery(box(), lambda: partial(file_patch, self._layout, id, file.path), widgets.patch, worker=DISK)

        self._card((id, file.path), title, body, file.state, one_line(file.name))
