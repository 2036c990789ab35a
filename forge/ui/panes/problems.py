"""The Problems pane: what `forge check` says about the current text."""

from nicegui import ui

from forge.base.errors import Diagnostic
from forge.ui import widgets
from forge.ui.state.open_file import OpenFile
from forge.ui.widgets import box, text

_MAX_SHOWN = 50


def problems_pane(file: OpenFile) -> ui.element:
    def show(answer: tuple[list[Diagnostic], list[str]]) -> None:
        found, unapplied = answer
        for message in unapplied:
            widgets.failure(message)
        if unapplied:
            with box("line"):
                widgets.button("Drop what was not applied", file.drop_unapplied)
        file.mark(diagnostics=[each for each in found if each.origin and each.origin.path == str(file.path)])
        if not (found or unapplied):
            text("No problems.", "hint")
        for each in found[:_MAX_SHOWN]:
            with box("line top"):
                widgets.chip(each.level, "bad" if each.level == "error" else "wary")
                if each.origin:
                    file.place(each.origin)
                text(each.message, "grow")
        if len(found) > _MAX_SHOWN:
            widgets.hint(f"And {len(found) - _MAX_SHOWN:,} more.")

    pane = widgets.named(box("problems"), "Problems").props("role=status tabindex=-1")
    file.follow(
        pane,
        lambda workspace: (workspace.diagnostics(file.kind, file.path), [*map(str, file.unapplied.values())]),
        show,
    )
    return pane
