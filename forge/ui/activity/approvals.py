"""The screen that lists what has been always allowed in this project."""

from collections.abc import Awaitable, Callable
from functools import partial

from nicegui import ui

from forge.analysis.editor.approvals import Given, Move, plan_move, replaced_by
from forge.base.errors import ForgeError, one_line
from forge.config.library import PRESETS
from forge.editing.change import ChangeSet
from forge.editing.splice import Source
from forge.records.approvals import Approvals
from forge.ui import widgets
from forge.ui.changing import Proposal, change_files
from forge.ui.state.store import Store
from forge.ui.state.workers import DISK, QUICK, WATCH_SECONDS, LiveQuery, in_worker
from forge.ui.widgets import box, button, chip, field, tell, text

_NONE = (
    'Nothing is always allowed here. What you answer with "Always allow" in Pi, or give to forge allow, is listed here.'
)


def _listed(given: Given) -> None:
    widgets.code("\n".join(each.full_scope for each in given), "slab").props("tabindex=0")


def _named(given: Given) -> str:
    return one_line(given[0].label) if len(given) == 1 else f"{len(given)} approvals"


class ApprovalsView:
    """Lists the stored approvals. Each, or all at once, can be taken back or moved into a preset."""

    def __init__(self, store: Store) -> None:
        self._store, self._approvals = store, Approvals(store.layout)
        with box("screen activity"):
            self._heading = widgets.heading("Approvals", 1).props("tabindex=-1")
            widgets.hint(
                "What you have always allowed in this project, under any preset. An approval stands in for your "
                "answer, so it does nothing in a run with nobody to ask. In a preset it holds there too."
            )
            self._live_query = LiveQuery(box("stack tight"), lambda: self._approvals.read, self._show)
            ui.timer(WATCH_SECONDS, self._live_query.poke)

    def _show(self, given: Given) -> None:
        if not given:
            widgets.empty(_NONE)
        for each in given:
            with widgets.named(box("approval"), each.label).props("role=group"):
                chip(each.kind, "kind")
                with box("grow"):
                    widgets.code(one_line(each.entry, 4096))
                    widgets.hint(f"Covers {each.full_scope.replace('`', '')}.")
                self._buttons([each], "Move into a preset", "Take back")
        if len(given) > 1:
            with box("approval line end"):
                self._buttons(given, "Move all into a preset", "Take all back")
        widgets.focus(self._heading, if_lost=True)

    def _buttons(self, given: Given, move: str, take_back: str) -> None:
        with box("line"):
            button(move, partial(MoveDialog, self._store, given, self._remove), "quiet")
            button(take_back, partial(self._take_back, given), "quiet")

    async def _remove(self, given: Given) -> None:
        await in_worker(DISK, partial(self._approvals.remove, given))
        self._live_query.poke()

    def _take_back(self, given: Given) -> None:
        async def remove() -> None:
            await self._remove(given)
            tell(f"Took back {_named(given)}.")

        with widgets.dialog(f"Take back {_named(given)}?") as shown:
            _listed(given)
            widgets.hint("Pi asks again from its next call on. A background process keeps a folder that it has open.")
            shown.choices({"Take back": remove})


class MoveDialog:
    """Asks which preset the approvals go into, and says what that would come to. The usual review then follows."""

    def __init__(self, store: Store, given: Given, remove: Callable[[Given], Awaitable[None]]) -> None:
        self._store, self._given, self._remove = store, given, remove
        writable = [entry for entry in store.of_kind(PRESETS) if not store.draft(entry.path).obstacle]
        if not writable:
            raise ForgeError("You have no preset of your own to put it in. Open a built-in one and extend it first.")
        self._paths = {entry.document.key: entry.path for entry in writable}
        active = (store.pi.session.get("preset") or {}).get("path")
        first = max(writable, key=lambda each: (str(each.path) == active, each.is_automatic, each.scope == "project"))
        with widgets.dialog(f"Move {_named(given)} into a preset", wide=True) as shown:
            self._preset = field(ui.select(list(self._paths), label="Preset", value=first.document.key))
            live_query = LiveQuery(box(), self._question, self._show)
            self._preset.on_value_change(live_query.poke)
            shown.choices({"Go on": self._go_on})

    def _question(self) -> Callable[[], Move]:
        draft = self._store.draft(self._paths[self._preset.value])
        source, has_unsaved_text = draft.source, draft.is_dirty

        def work() -> Move:
            if has_unsaved_text:
                raise ForgeError(f"{draft.path.name} has unsaved changes. Save or discard them first.")
            return plan_move(self._store.layout, source, self._given)

        return work

    def _show(self, move: Move) -> None:
        for each, why in move.staying.items():
            text(self._store.brief(f"{each.label} stays an approval, because {why}."), "notice bad")
        if not move.moved:
            return
        if move.wider:
            _listed(move.moved)
            with widgets.named(box("notice wary"), "What more it allows").props("role=group"):
                text("The preset would allow more than you approved:")
                with box("", "ul"):
                    for sentence in move.wider:
                        text(sentence.replace("`", ""), tag="li")
        else:
            text(f"This preset allows {_named(move.moved)} already, so going on only takes that back.", "notice")
        reach = "" if move.is_automatic else ", and it does not start under this one by itself"
        widgets.hint(
            f"Afterwards Pi asks again under other presets{reach}. "
            "A Pi that is running in another window needs /preset reload."
        )

    async def _go_on(self) -> None:
        store, draft = self._store, self._store.draft(self._paths[self._preset.value])
        before = draft.text
        move = await in_worker(QUICK, self._question())
        if not move.moved:
            raise ForgeError("Nothing can be moved into this preset.")

        async def finish() -> None:
            # A policy may have changed while the review was open, so the saved files have the last word.
            replaced = await in_worker(QUICK, partial(replaced_by, store.layout, move.source.path, move.moved))
            await self._remove(replaced)
            if kept := [each for each in move.moved if each not in replaced]:
                tell(f"Kept {_named(kept)}, which the preset does not allow after all.", "warning")
            if replaced:
                tell(f"Moved {_named(replaced)} into {draft.path.name}.")

        def edit(source: Source) -> Source:
            if source.text != before:
                raise ForgeError("The preset has just changed. Try again.")
            return move.source

        change = ChangeSet.editing(store.layout, draft.path, edit)
        if not change.steps:
            await finish()
            return
        title, introduce = f"Save {draft.path.name}?", partial(self._show, move)
        await change_files(store, Proposal(change, title, "Save", then=finish, always_ask=True, introduce=introduce))
