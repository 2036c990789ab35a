"""The small elements that the page is built from.

Text reaches an element as its text or as one prop's value, never as markup.
"""

import difflib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from forge.base.errors import ForgeError, printable, terminal_safe

E = TypeVar("E", bound=ui.element)
Action = Callable[[], Any]

MAX_SHOWN_LINES = 2000

_FIELD = "outlined dense stack-label hide-bottom-space spellcheck=false"
_BUTTONS = {"main": "unelevated", "plain": "outline", "quiet": "flat"}


def box(classes: str = "stack", tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def named(element: E, name: str) -> E:
    """Give an element the name that screen readers announce, and return the element."""
    element.props["aria-label"] = printable(name)
    return element


def text(content: object, classes: str = "", tag: str = "div") -> TextElement:
    return TextElement(tag=tag, text=terminal_safe(str(content))).classes(classes)


def code(content: object, classes: str = "") -> TextElement:
    """Show a command or a path. Invisible characters are spelt out, because they change its meaning."""
    return text(printable(str(content)), f"code {classes}")


def heading(content: str, level: int = 3) -> TextElement:
    return text(content, tag=f"h{level}")


def hint(content: str) -> TextElement:
    return text(content, "hint")


def empty(content: str) -> TextElement:
    return text(content, "empty")


def chip(content: str, tone: str = "") -> TextElement:
    return text(content, f"chip {tone}", "span")


def verdict(name: str) -> TextElement:
    return chip(name, {"allow": "good", "ask": "wary"}.get(name, "bad"))


def failure(problem: object) -> TextElement:
    return text(problem, "notice bad").props("role=alert")


def facts(rows: Mapping[str, str]) -> None:
    with box("facts", "dl"):
        for name, value in rows.items():
            text(name, tag="dt")
            text(value, tag="dd")


def field(element: E, about: str = "") -> E:
    if about:
        element.props["hint"] = terminal_safe(about)
    return element.props(_FIELD).classes("field")


def guarded(action: Action, failed: Callable[[Exception], object] | None = None) -> Callable[[], Any]:
    """Wrap an event handler so that a `ForgeError` or `OSError` is shown to the user, or is passed to `failed`.

    The action runs in the context of the whole page, because the button that started it may be gone before it ends.
    """
    content = ui.context.client.content

    async def run() -> None:
        with content:
            try:
                if inspect.iscoroutine(result := action()):
                    await result
            except (ForgeError, OSError) as problem:
                if failed:
                    failed(problem)
                else:
                    tell(str(problem), "negative")

    return run


def tell(message: str, tone: Literal["positive", "negative", "warning"] = "positive") -> None:
    seconds = 3 if tone == "positive" else 12
    ui.notify(terminal_safe(message), type=tone, timeout=seconds * 1000, close_button="Close", position="bottom-right")


def button(label: str, action: Action, look: str = "plain", icon: str | None = None) -> ui.button:
    return ui.button(label, on_click=guarded(action), icon=icon).props(f"no-caps dense {_BUTTONS[look]}")


def icon_button(icon: str, name: str, action: Action | None = None) -> ui.button:
    made = ui.button(icon=icon, on_click=action and guarded(action), color=None).props("flat dense round size=sm")
    made.props["title"] = printable(name)
    return named(made, name)


def link(action: Action, classes: str = "link") -> ui.element:
    """Return an unstyled button. Use it in a `with` statement to give it its content."""
    return box(classes, "button").props("type=button").on("click", guarded(action), [])


def focus(element: ui.element, *, if_lost: bool = False) -> None:
    """Move the keyboard focus to an element. With `if_lost`, do so only if no other element has the focus."""
    element.client.run_javascript(f"forge.focus({element.id}, {int(if_lost)})")


def difference(before: str, after: str) -> None:
    old, new = (each.removesuffix("\n").split("\n") for each in (before, after))
    patch(list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:])


def patch(lines: Sequence[str]) -> None:
    """Show the lines of a unified diff, without those that name its files."""
    with named(box("diff"), "Differences").props("role=group tabindex=0"):
        for line in lines[:MAX_SHOWN_LINES]:
            code(line, {"+": "added", "-": "removed", "@": "place"}.get(line[0], ""))
        if not lines:
            hint("No line differs.")
        if len(lines) > MAX_SHOWN_LINES:
            hint(f"{len(lines) - MAX_SHOWN_LINES:,} more lines are not shown.")


class Modal(ui.dialog):
    def choices(
        self, actions: Mapping[str, Action], cancel: str = "Cancel", *, autofocus: bool = False
    ) -> list[Action]:
        """Add a cancel button and a button for each action, and return the actions' handlers.

        The last action is the main one. An action that succeeds closes the dialog. One that is refused leaves the
        dialog open, with the error in it.
        """
        with box("choices") as foot:
            complaints = box()

        def complain(problem: Exception) -> None:
            with complaints.clear():
                failure(problem)

        def closing(action: Action) -> Action:
            async def run() -> None:
                # A double click must not run the action twice.
                if self.value and not self.props.get("aria-busy"):
                    self.props["aria-busy"] = True
                    # Closing the dialog would not stop the action, so it must not look as if it could.
                    self.props["persistent"] = True
                    leave.disable()
                    try:
                        if inspect.iscoroutine(result := action()):
                            await result
                        self.close()
                    finally:
                        del self.props["aria-busy"], self.props["persistent"]
                        leave.enable()

            return guarded(run, complain)

        runs = [closing(action) for action in actions.values()]
        with foot, box("line end"):
            leave = button(cancel, self.close, "quiet")
            for label, run in zip(actions, runs, strict=True):
                made = button(label, run, "main" if run is runs[-1] else "plain")
                made.props["data-autofocus"] = "" if autofocus and run is runs[-1] else None
        return runs


@contextmanager
def dialog(title: str, *, wide: bool = False) -> Iterator[Modal]:
    classes = "dialog wide" if wide else "dialog"
    with ui.context.client.content, named(Modal(), title) as made, ui.card().classes(classes):
        made.on("hide", made.delete)
        heading(title, 2)
        yield made
    made.open()


def tabs(name: str, chosen: str) -> ui.tabs:
    made = ui.tabs(value=chosen).props("dense no-caps inline-label align=left :breakpoint=0 active-color=primary")  # type: ignore[arg-type]
    return named(made, name)
