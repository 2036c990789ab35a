"""Draws the form view. This module lists the sections of each kind of file, and defines the short ones."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from nicegui import background_tasks, ui

from forge.analysis.editor.inherited import Inherited, inherited
from forge.analysis.editor.overview import Overview, binding
from forge.base.errors import ConfigError
from forge.config.library import CAPABILITIES, POLICIES, PRESETS, PROFILES, Kind
from forge.config.models import (
    Binding,
    Capability,
    Codemode,
    CompactionSettings,
    ModelName,
    Overrides,
    Policy,
    Preset,
    Profile,
    Resource,
    ToolChanges,
)
from forge.config.node import file_key
from forge.config.parse.syntax import Location
from forge.hosts.rpc.client import Model
from forge.ui import widgets
from forge.ui.forms.cards import Cards, Listing
from forge.ui.forms.fields import Field, many, more
from forge.ui.forms.form import Form, Memory
from forge.ui.forms.limits import checkpoints_section, rules_section, sandbox_section, tests_section
from forge.ui.forms.prompt import prompt_section, regex_section
from forge.ui.forms.skills import skills_section
from forge.ui.forms.tools import Column, Picker, by_hand, policy_tools_section, tools_section
from forge.ui.panes.overview import show_overview
from forge.ui.state.open_file import OpenFile
from forge.ui.state.workers import LiveQuery
from forge.ui.widgets import box


def _reachable(form: Form, kind: Kind) -> list[str]:
    """Return the keys of the files of `kind` that this file may refer to.

    Only a file of the project may refer to another file of the project.
    """
    file = form.file
    others = (entry for entry in file.store.of_kind(kind) if entry.path != file.path)
    return [entry.document.key for entry in others if entry.scope != "project" or file.entry.scope == "project"]


def _show_binding(versions: tuple[Overview, Overview]) -> None:
    with box("columns"):
        for title, version in zip(("The capability", "In this preset"), versions, strict=True):
            with box():
                widgets.heading(title)
                show_overview(version)


def _binding(form: Form, at: Location) -> None:
    Field(form, Binding, "ref", at, "Capability", "", choices=_reachable(form, CAPABILITIES))
    Field(form, Binding, "model_callable", at, "The model may enable it", "Otherwise only a person can.")
    many(form, Binding, at, {"ask": "Ask a person first", "expires": ""})
    form.file.follow(box(), lambda workspace: binding(workspace, form.file.path, int(at[-1])), _show_binding)
    more(form, Overrides, (*at, "overrides"), ("append_content", "content"), "Override its text")
    more(form, ToolChanges, (*at, "overrides", "tools"), ("add", "remove"), "Override its tools")
    more(form, Binding, at, ("id",))


def _bindings(form: Form) -> None:
    def title(entry: Mapping[str, Any]) -> tuple[str, str]:
        return "model" if entry.get("modelCallable") else "people", str(entry.get("id") or entry.get("ref"))

    new = {"Offer a capability": {"ref": next(iter(_reachable(form, CAPABILITIES)), "edit-files")}}
    none = "No capabilities of its own. One is text and tools that can be turned on during a session."
    Cards(form, Listing(("capabilities",), "binding", title, _binding, new, none, inline=True))


def _compaction(form: Form) -> None:
    widgets.hint("Pi compacts only near the model's limit. With a threshold, this preset does it sooner.")
    labels = {"threshold_tokens": "Threshold, in tokens", "keep_recent_tokens": "Recent tokens to keep"}
    many(form, CompactionSettings, ("compaction",), labels | {"method_order": "Methods"})


def _identity(form: Form, model: type[Resource], other: str) -> None:
    """Draw the file's id and one `other` key in a folded section."""
    with ui.expansion("More", value=form.get((file_key(other),)) is not None).props("dense").classes("fold"):
        Field(form, model, other)
        Field(form, model, "id", about="Default: the file's stem. Only Rename also changes the files that name it.")


def _settings(form: Form) -> None:
    Field(form, Preset, "auto_activate", label="Apply by itself")
    Field(
        form,
        Preset,
        "extends",
        about="The preset that this one builds on.",
        choices=_reachable(form, PRESETS),
        reshapes=True,
    )
    Field(form, Preset, "name")
    Field(form, Preset, "hosts", label="Versions of Pi", about="Refuse any other, as in >=1.0,<1.11.")
    Field(form, Codemode, "models", ("codemode",), "Codemode scripts may call models", "")
    _identity(form, Preset, "import_")


def _policy_settings(form: Form) -> None:
    Field(form, Policy, "extends")


def _capability(form: Form) -> None:
    many(form, Capability, (), {"description": "", "content": "Text for the model"})
    Picker(form, [Column("Turn on", ("tools", "add")), Column("Turn off", ("tools", "remove"))])
    by_hand(form, ToolChanges, ("tools",), ["add", "remove"])
    _identity(form, Capability, "name")


def _model(form: Form) -> None:
    pi = form.file.store.pi

    def choose(model: Model) -> Any:
        return form.reshape(
            lambda source: source.put(("model",), {"provider": model.provider, "id": model.id}), "model"
        )

    def draw() -> None:
        models = {f"{model.provider}/{model.id}": model for model in pi.models}
        current = f"{form.get(('model', 'provider'))}/{form.get(('model', 'id'))}"
        about = pi.obstacle or ("Those that Pi has credentials for." if pi.is_known else "Asking Pi for its models…")
        with holder.clear():
            chosen = current if current in models else None
            select = ui.select(list(models), label="One of Pi's models", value=chosen, with_input=True)
            select.on_value_change(lambda e: e.value and widgets.guarded(partial(choose, models[e.value]))())
            form.focusable(widgets.field(select, about).set_enabled(not form.is_locked), "model")
            Field(form, Profile, "thinking_level", choices=models[chosen].thinking_levels if chosen else None)

    async def learn() -> None:
        await pi.learn()
        if not holder.is_deleted:
            draw()

    holder = box()
    draw()
    if not (pi.is_known or pi.obstacle):
        background_tasks.create(learn())


def _profile(form: Form) -> None:
    Field(form, Profile, "description")
    _model(form)
    with box("pair"):
        many(form, ModelName, ("model",), {"provider": "", "id": "Model"})
    Field(form, Profile, "prompt_stack", label="Preset", about="", choices=["none", *_reachable(form, PRESETS)])
    Field(form, Profile, "auto_activate", label="Apply by itself")
    _identity(form, Profile, "name")


SECTIONS: dict[Kind, dict[str, Callable[[Form], None]]] = {
    PRESETS: {
        "Prompt": prompt_section,
        "Tools": tools_section,
        "Skills": skills_section,
        "Rules": rules_section,
        "Sandbox": sandbox_section,
        "Undo": checkpoints_section,
        "Capabilities": _bindings,
        "Regex": regex_section,
        "Compaction": _compaction,
        "Tests": tests_section,
        "Settings": _settings,
    },
    POLICIES: {
        "Rules": rules_section,
        "Tools": policy_tools_section,
        "Sandbox": sandbox_section,
        "Tests": tests_section,
        "Settings": _policy_settings,
    },
    CAPABILITIES: {"Capability": _capability},
    PROFILES: {"Profile": _profile},
}


class _Shape(NamedTuple):
    """What a drawing of the form is based on, besides the file's own text."""

    inherited: dict[Location, Inherited]
    drawing: object
    """A new object each time. No two shapes are then equal, so `LiveQuery` never skips a drawing."""
    moment: int

    def is_outdated(self, file: OpenFile) -> bool:
        """Return whether files have changed on disk since the inherited values were read."""
        return bool(self.inherited) and self.moment != file.store.moment


def form_view(file: OpenFile) -> None:
    sections, preferences, memory = SECTIONS[file.kind], file.preferences, Memory()
    drawn: list[_Shape] = []

    def question() -> Callable[[], _Shape]:
        workspace, source, moment = file.workspace, file.draft.source, file.store.moment

        def work() -> _Shape:
            if not isinstance(source.data, dict):
                raise ConfigError
            parents = inherited(workspace, file.path, source.get(("extends",))) if file.kind is PRESETS else {}
            return _Shape(parents, object(), moment)

        return work

    def draw(shape: _Shape) -> None:
        with box() as owner:
            form = Form(file, shape.inherited, memory, owner)
            sections[tabs.value](form)
        form.mark()
        drawn[:] = [shape]

    def follow_parent() -> None:
        if drawn and drawn[0].is_outdated(file):
            file.replaced.send()

    def choose() -> None:
        preferences.section = tabs.value
        live_query.poke()

    with widgets.tabs(
        "Sections", preferences.section if preferences.section in sections else next(iter(sections))
    ) as tabs:
        for name in sections:
            ui.tab(name)
    tabs.classes("sections").on_value_change(choose).set_visibility(len(sections) > 1)
    unreadable = "The form cannot show this text. Fix the error below in the text view."
    live_query = LiveQuery(box("pane"), question, draw, failed=lambda _: widgets.empty(unreadable))
    file.replaced.listen(live_query.box, live_query.poke)
    # Ticking a tool copies the inherited list into the file, so the form must have the parent's current list.
    file.changed.listen(live_query.box, follow_parent)
