"""The screen that is shown while no file is open."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import background_tasks

from forge.analysis.editor.startup import FirstPage, first_page
from forge.analysis.editor.workspace import Workspace
from forge.config.library import PRESETS
from forge.editing.draft import unsaved_folder
from forge.ui import file_dialogs, widgets
from forge.ui.file_dialogs import Opener
from forge.ui.state.open_file import Signal
from forge.ui.state.store import Store
from forge.ui.state.workers import LiveQuery
from forge.ui.widgets import box, heading, text

_MAX_ERRORS = 5
_KEYS = {
    "Ctrl+S": "Review and save",
    "Alt+N": "New file",
    "Alt+Y": "Switch between form and text",
    "Alt+V": "Go to the problems",
    "Alt+T": "Try a call",
    "Alt+P": "Preview the request",
}


def _advice(store: Store, files: Signal, open_file: Opener) -> None:
    """Draw what Pi does here when it is started with no preset named."""

    def question() -> Callable[[], tuple[FirstPage, str | None, bool]]:
        workspace, remembered = Workspace(store.layout, {}, store.pi.thinking_levels), store.remembered
        has_own = any(entry.scope in ("project", "global") for entry in store.of_kind(PRESETS))
        return lambda: (first_page(workspace), remembered, has_own)

    async def learn_models() -> None:
        await store.pi.learn()
        live_query.poke()

    def show(answer: tuple[FirstPage, str | None, bool]) -> None:
        found, remembered, has_own = answer
        text(store.brief(" ".join(found.sentences)), "notice bad" if found.errors else "").props("role=status")
        for each in found.errors[:_MAX_ERRORS]:
            with box("line top"):
                if each.origin:
                    with widgets.link(partial(open_file, Path(each.origin.path))):
                        text(f"{store.short(each.origin.path)}:{each.origin.line}", tag="span")
                text(store.brief(each.message), "grow")
        if remembered:
            text(remembered, "notice wary")
        elif not has_own:
            text("You have no preset of your own yet. Start from a template, or open a built-in one and copy it.")
        if found.has_profile and not store.pi.is_known:
            background_tasks.create(learn_models())

    live_query = LiveQuery(box(), question, show)
    files.listen(live_query.box, live_query.poke)


def welcome(store: Store, files: Signal, open_file: Opener) -> None:
    with box("screen narrow"):
        heading("What may the agent do?", 1)
        text(
            "A preset says what the model is told and what it may do. Open one from the list to read it, change it, "
            "and try calls against it. Nothing takes effect until you save."
        )
        _advice(store, files, open_file)
        with box("line"):
            widgets.button("Create a preset", lambda: file_dialogs.new_file(store, open_file), "main")
        if any(unsaved_folder(store.layout).glob("*.bak")):
            where = store.short(unsaved_folder(store.layout))
            text(f"An editor ended with text unsaved. That text is in {where}, until you delete it.", "notice wary")
        heading("Keys", 2)
        widgets.facts(_KEYS)
