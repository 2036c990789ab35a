"""The Problems pane: what is wrong with the current text, and what it does to the rest of the project."""

from collections.abc import Callable

from nicegui import background_tasks, ui

from forge.analysis.editor.review import problems_elsewhere
from forge.analysis.editor.workspace import Workspace
from forge.base.errors import Diagnostic, ForgeError, error
from forge.config.library import PROFILES
from forge.ui import widgets
from forge.ui.state.open_file import OpenFile
from forge.ui.widgets import box, text

_MAX_SHOWN = 50
# The rest of the project is checked once the typing pauses, so that a keystroke does not wait for it.
_PAUSE_SECONDS = 0.5


def _draw(file: OpenFile, found: list[Diagnostic]) -> None:
    for problem in file.unapplied.values():
        widgets.failure(problem)
    if file.unapplied:
        with box("line"):
            widgets.button("Drop what was not applied", file.drop_unapplied)
    elif not found:
        text("No problems.", "hint")
    for each in found[:_MAX_SHOWN]:
        with box("line top"):
            widgets.chip(each.level, "bad" if each.level == "error" else "wary")
            if each.origin:
                file.place(each.origin)
            text(file.store.brief(each.message), "grow")
    if len(found) > _MAX_SHOWN:
        widgets.hint(f"And {len(found) - _MAX_SHOWN:,} more.")


def problems_pane(file: OpenFile) -> ui.element:
    pane = widgets.named(box("problems"), "Problems").props("role=status tabindex=-1")
    answers: dict[str, list[Diagnostic]] = {"own": [], "elsewhere": []}

    def show(part: str, found: list[Diagnostic]) -> None:
        answers[part] = found
        if part == "own":
            file.mark(diagnostics=[each for each in found if each.origin and each.origin.path == str(file.path)])
        every = dict.fromkeys((*answers["own"], *answers["elsewhere"]))
        with pane.clear():
            _draw(file, sorted(every, key=lambda each: each.level))

    def follow(part: str, question: Callable[[Workspace], list[Diagnostic]], pause: float) -> None:
        def failed(problem: ForgeError) -> None:
            show(part, [error(None, str(problem))])

        # Both answers are drawn in the one pane, so each query's own box stays empty.
        # The unapplied values are part of an answer, so that the pane is drawn again when they change.
        file.follow(
            box("hidden"),
            lambda workspace: (question(workspace), [*map(str, file.unapplied.values())]),
            lambda answer: show(part, answer[0]),
            failed=failed,
            pause=pause,
        )

    async def learn_models() -> None:
        await file.store.pi.learn()
        file.changed.send()

    follow("own", lambda workspace: workspace.diagnostics(file.kind, file.path), 0)
    follow("elsewhere", lambda workspace: problems_elsewhere(workspace, file.kind, file.path), _PAUSE_SECONDS)
    if file.kind is PROFILES and not file.store.pi.is_known:
        background_tasks.create(learn_models())
    return pane
