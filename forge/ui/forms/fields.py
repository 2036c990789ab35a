"""Draws a control for a key of a model, chosen by the key's type."""

import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from nicegui import ui
from ruamel.yaml import YAML

from forge.base.errors import ConfigError, one_line, terminal_safe
from forge.config.inheritance import ADDED_UP
from forge.config.library import POLICIES
from forge.config.node import Node, file_key
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.ui import widgets
from forge.ui.forms.form import Form
from forge.ui.state.open_file import Change
from forge.ui.state.typed import Unapplied
from forge.ui.widgets import box, field

_PROSE = ("description", "system", "content", "append_content", "merge_separator", "replace")
_UNSET = "(default)"


def _without_none(annotation: Any) -> Any:
    is_union = get_origin(annotation) in (Union, UnionType)
    return next(each for each in get_args(annotation) if each is not NoneType) if is_union else annotation


def _is_plain(value: Any) -> bool:
    """Return whether a value is text that a browser's text field can hold without changing it."""
    return isinstance(value, str) and terminal_safe(value) == value


def _fits_a_line(value: Any) -> bool:
    return type(value) is int or (_is_plain(value) and value == value.strip() != "" and "\n" not in value)


def _number(text: str) -> int | str:
    """Read an integer. Other text is returned as typed, so that Forge's own validation reports it."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


def _as_yaml(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, text)
    return text.getvalue().rstrip("\n")


class Field:
    """The control for one key of the file, with its hint, its inherited value and its diagnostics.

    The type, default and description come from the model. If the file's value does not fit the usual control, it is
    shown in a YAML box instead, so that a control never changes a value just by showing it. An empty control's
    placeholder says what the file then means.
    """

    def __init__(
        self,
        form: Form,
        model: type[Node],
        name: str,
        at: Location = (),
        label: str = "",
        about: str | None = None,
        *,
        choices: Sequence[str | bool] | None = None,
        reshapes: bool = False,
        unset: str = "",
        tidy: Callable[[Source, Source], Source] | None = None,
    ) -> None:
        """`at` locates the mapping that holds the key. Set `reshapes` if the value decides which fields are shown.

        `tidy` gets the file before and after an edit, and removes what went only with the old value.
        """
        self._form, self._name, self._choices, self._reshapes = form, name, choices, reshapes
        self._unset, self._tidy = unset, tidy
        self._key = next(each for each in fields(model) if each.name == name)
        self._at = (*at, file_key(name))
        self._label = label or name.strip("_").replace("_", " ").capitalize()
        self._about = self._key.metadata["description"] if about is None else about
        self._type = _without_none(self._key.type)
        self._parents = form.inherited.get(self._at)
        self._is_required = self._key.default is MISSING and self._key.default_factory is MISSING
        self._adds_up = name in ADDED_UP or get_origin(self._type) is dict
        self._value = form.get(self._at) if self._adds_up else form.effective(self._at)
        with box("entry"):
            control = self._control()
            if form.is_locked:
                control.props("disable" if isinstance(control, ui.switch) else "readonly")
            form.focusable(control, self._at)
            self._status(control)
            form.note(self._at)

    def _control(self) -> ui.element:
        kind, value = self._type, self._value
        if self._at in self._form.file.unapplied:
            return self._yaml()
        if kind is bool and isinstance(value, bool | None):
            # A switch has no third position for a key that means something else when it is left out.
            return self._switch() if self._choices is None else self._select()
        if (self._choices is not None or get_origin(kind) is Literal) and (value is None or _fits_a_line(value)):
            return self._select()
        if kind is int and (value is None or _fits_a_line(value)):
            return self._text(ui.input, "" if value is None else str(value), lambda text: _number(text.strip()))
        if kind is str and (value is None or _is_plain(value)):
            return self._text(
                ui.textarea if self._name in _PROSE or "\n" in (value or "") else ui.input, value or "", str
            )
        if self._is_list_of_words and isinstance(value, list | None) and all(map(_fits_a_line, value or ())):
            return self._lines()
        return self._yaml()

    @property
    def _is_list_of_words(self) -> bool:
        entry = get_args(self._type)[0] if get_origin(self._type) is tuple else None
        return entry in (str, int) or str in get_args(entry) or get_origin(entry) is Literal

    def _put(self, value: Any) -> Any:
        return self._change(lambda source: source.put(self._at, value))

    def _remove(self, source: Source) -> Source:
        top = self._at[:1]
        removed = source.remove(self._at, prune=True)
        # In a preset, an empty `sandbox` or `checkpoints` mapping does not mean the same as a missing one.
        must_stay = top in (("sandbox",), ("checkpoints",)) and self._form.file.kind is not POLICIES
        if must_stay and removed.get(top) is None and source.get(top) is not None:
            return source.put(top, {})
        return removed

    def _change(self, change: Change) -> Any:
        def tidied(source: Source) -> Source:
            return self._tidy(source, change(source)) if self._tidy else change(source)

        form = self._form
        return form.reshape(tidied, self._at) if self._reshapes else form.write(tidied, self._at)

    def _on_change(self, control: Any, handle: Callable[[Any], Any]) -> ui.element:
        control.on_value_change(lambda event: widgets.guarded(partial(handle, event.value))())
        element: ui.element = control
        return element

    @property
    def _is_ceiling(self) -> bool:
        return self._at[0] == "sandbox" and self._form.file.kind is POLICIES

    @property
    def _stays_when_emptied(self) -> bool:
        """Whether emptying the control writes an empty value. Any other control's key is then removed.

        A list stays where its removal would lift a limit, or would bring back the inherited entries just deleted.
        """
        if self._is_list_of_words:
            is_limit = self._is_ceiling or self._at in (("tools", "allow"), ("tools", "initial"))
            return is_limit or bool(self._parents and not self._adds_up)
        is_own_text = self._name == "content" and "overrides" not in self._at
        return self._type is str and (self._is_required or is_own_text)

    @property
    def _offers_none(self) -> bool:
        """Whether an empty value has a meaning of its own, which a button then writes."""
        if "overrides" in self._at:
            return self._name != "append_content"
        if self._is_list_of_words:
            return self._is_ceiling or bool(self._key.default)
        return self._name in ("merge_separator", "heading")

    @property
    def _when_missing(self) -> str:
        """What holds if the file lacks the key, where the model's description does not say so."""
        if "overrides" in self._at:
            return "As in the capability"
        if self._is_ceiling:
            return "Left to the preset"
        value = self._parents.value if self._parents and not self._adds_up else self._key.default
        if value in (MISSING, None):
            return ""
        shown = ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        return one_line(shown if shown.strip() or not shown else json.dumps(shown))

    def _settle(self, value: Any) -> Any:
        """Write what a control holds. None stands for an emptied control."""
        if value is not None:
            return self._put(value)
        if self._stays_when_emptied:
            return self._put([] if self._is_list_of_words else "")
        return self._change(self._remove)

    def _switch(self) -> ui.element:
        def handle(on: bool) -> Any:
            is_usual = on == (self._parents.value if self._parents else self._key.default)
            return self._change(self._remove) if is_usual else self._put(on)

        switch = ui.switch(self._label, value=bool(self._key.default) if self._value is None else self._value).props(
            "dense"
        )
        widgets.hint(self._about)
        return self._on_change(switch, handle)

    def _select(self) -> ui.element:
        offered = get_args(self._type) if self._choices is None else self._choices
        values = list(offered)
        if self._value is not None:
            values.append(self._value)
        is_optional = not (self._is_required or self._parents)
        usual = self._unset or (f"{self._key.default} {_UNSET}" if self._key.default else "(not set)")
        options: dict[str | bool, str] = {_UNSET: usual} if is_optional else {}
        options |= {value: str(value) for value in values}
        chosen = _UNSET if self._value is None and is_optional else self._value
        select = field(ui.select(options, label=self._label, value=chosen), self._about)
        return self._on_change(
            select, lambda value: self._change(self._remove) if value == _UNSET else self._put(value)
        )

    def _text(self, make: Any, shown: str, read: Callable[[str], Any], about: str = "") -> ui.element:
        control = field(make(self._label, value=shown), f"{self._about} {about}".strip())
        if make is ui.textarea:
            control.props("autogrow")

        def handle(text: str | None) -> Any:
            value = read(text or "")
            return self._settle(None if value in ("", []) else value)

        return self._on_change(control, handle)

    def _lines(self) -> ui.element:
        entry = get_args(self._type)[0]
        convert: Callable[[str], Any] = _number if entry is int else str

        def read(text: str) -> list[Any]:
            return [convert(line.strip()) for line in text.split("\n") if line.strip()]

        known = f", of {' and '.join(get_args(entry))}" if get_origin(entry) is Literal else ""
        shown = "\n".join(map(str, self._value or ()))
        return self._text(ui.textarea, shown, read, f"One a line{known}.").classes("mono")

    def _yaml(self) -> ui.element:
        def handle(text: str | None) -> Any:
            text = text or ""
            try:
                value = Source("this field.yaml", text).data if text.strip() else None
            except ConfigError as problem:
                report(Unapplied(self._label, text, problem.diagnostics[0].message))
                return None
            report(None)
            return self._settle(value)

        def report(unapplied: Unapplied | None) -> None:
            complaint.set_text(terminal_safe(f"Not applied: {unapplied.problem}") if unapplied else "")
            self._form.set_unapplied(self._at, unapplied)

        if earlier := self._form.file.unapplied.get(self._at):
            shown = earlier.text
        elif self._value is None:
            shown = ""
        elif isinstance(self._value, dict):
            shown = _as_yaml(self._value)
        else:
            shown = json.dumps(self._value)
        control = (
            field(ui.textarea(self._label, value=shown), f"{self._about} In YAML.").props("autogrow").classes("mono")
        )
        complaint = widgets.text("", "remark error")
        report(earlier)
        return self._on_change(control, handle)

    def _status(self, control: ui.element) -> None:
        """Keep the placeholder true, say what is inherited, and offer what typing cannot say."""
        form, replaces = self._form, bool(self._parents and not self._adds_up)
        drawn: object = None

        def draw() -> None:
            nonlocal drawn
            own = form.get(self._at)
            is_own, is_none = own is not None, own in ("", [])
            if drawn == (is_own, is_none):
                return
            drawn = (is_own, is_none)
            if isinstance(control, ui.input):
                control.props["placeholder"] = "None" if is_none and not self._is_required else self._when_missing
            with line.clear():
                if self._parents and self._adds_up:
                    inherited = json.dumps(self._parents.value, ensure_ascii=False)
                    widgets.hint(f"Also inherited from {self._parents.source}: {one_line(inherited, 400)}")
                elif self._parents:
                    widgets.chip(f"{'replaces' if is_own else 'inherited from'} {self._parents.source}", "inherited")
                if not form.is_locked:
                    buttons(is_own=is_own, is_none=is_none)

        def buttons(*, is_own: bool, is_none: bool) -> None:
            stays = self._is_list_of_words and self._stays_when_emptied
            if is_own and (replaces or stays or (is_none and self._offers_none)):
                label = "Use the inherited value" if self._parents else "Unset"
                widgets.button(label, partial(self._press, self._remove), "quiet")
            elif not is_own and self._offers_none:
                none: Any = [] if self._is_list_of_words else ""
                empty = partial(self._press, lambda source: source.put(self._at, none))
                widgets.named(widgets.button("Set to none", empty, "quiet"), f"Set {self._label} to none")

        line = box("line")
        form.file.changed.listen(line, draw)
        draw()

    def _press(self, change: Change) -> Any:
        """Make a button's edit, which takes the place of whatever the control holds."""
        self._form.set_unapplied(self._at, None)
        return self._form.reshape(change, self._at)


def many(form: Form, model: type[Node], at: Location, labels: Mapping[str, str]) -> None:
    """Draw a field for each key in `labels`. An empty label stands for the key's own name."""
    for name, label in labels.items():
        Field(form, model, name, at, label)


def more(form: Form, model: type[Node], at: Location, names: Sequence[str], title: str = "More") -> None:
    """Draw rarely used keys in a folded section. It starts unfolded if the file sets one of them."""
    locations = [(*at, file_key(name)) for name in names]
    is_used = any(form.get(each) is not None or each in form.file.unapplied for each in locations)
    with ui.expansion(title, value=is_used).props("dense").classes("fold"):
        many(form, model, at, dict.fromkeys(names, ""))
