"""The form's sections on what the model is told: the system text, items and regex rules."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from nicegui import ui

from forge.analysis.editor.overview import Vocabulary, rewritten, vocabulary
from forge.config.models import BUILT_IN_SLOTS, HISTORY_SLOT, Context, Defaults, Item, Preset, RegexRule, SlotOptions
from forge.config.node import file_key
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.ui import widgets
from forge.ui.forms.cards import Cards, Listing
from forge.ui.forms.fields import Field, many, more
from forge.ui.forms.form import Form
from forge.ui.widgets import box, heading

_FORMATTED = ("tools", "tool-guidelines", "skills", "project-context")


def _options_of(slot: str) -> dict[str, str]:
    """The options that a slot takes, each with its hint."""
    hints = {}
    for option in fields(SlotOptions):
        if option.name == "format" and slot in _FORMATTED:
            hints[option.name] = option.metadata["description"]
        elif slot in option.metadata.get("slots", ()):
            hints[option.name] = option.metadata["hint"]
    return hints


def _without_old_options(at: Location, before: Source, after: Source) -> Source:
    """Remove the options that the item's new slot does not take, since the form no longer shows them."""
    old, new, options = before.get((*at, "slot")), after.get((*at, "slot")), after.get((*at, "options"))
    if old == new or not isinstance(options, dict):
        return after
    taken = map(file_key, _options_of(new))
    kept = {name: options[name] for name in taken if name in options}
    return after.put((*at, "options"), kept) if kept else after.remove((*at, "options"))


def _item_title(item: Mapping[str, Any]) -> tuple[str, str]:
    what = f"slot: {item['slot']}" if "slot" in item else str(item.get("content", "")).strip() or "(no text yet)"
    name = item.get("name") or item.get("id")
    return str(item.get("role", "history")), f"{name} · {what}" if name else what


def _item(form: Form, at: Location) -> None:
    slot = form.get((*at, "slot"))
    if slot is None or form.get((*at, "kind")) == "block":
        Field(form, Item, "content", at, "Text", "A template: see the values below the list.")
    else:
        Field(
            form, Item, "slot", at, choices=form.file.store.slots, reshapes=True, tidy=partial(_without_old_options, at)
        )
    with box("pair"):
        Field(form, Item, "role", at, about="System items are joined. Any other is a message.")
        Field(form, Item, "id", at)
    if slot in BUILT_IN_SLOTS:
        for name, hint in _options_of(slot).items():
            Field(form, SlotOptions, name, (*at, "options"), about=hint.capitalize())
    elif slot is not None:
        Field(form, Item, "options", at)
    more(form, Item, at, ("name", "tags", "source"))


_ITEMS = Listing(
    ("items",),
    "item",
    _item_title,
    _item,
    {
        "Add a block": {"role": "system", "content": ""},
        "Add a slot": {"role": "system", "slot": "project-context"},
        "Add the history": {"slot": HISTORY_SLOT},
    },
    "No items of its own. With items you lay out the whole prompt, and by default they replace Pi's.",
    has_switch=True,
)


def _show_vocabulary(known: Vocabulary) -> None:
    values = [*known.values, "parameters.NAME"]
    widgets.facts(
        {"Values and macros": "\n".join(f"{{{{ {name} }}}}" for name in values), "Slots": ", ".join(known.slots)}
    )
    widgets.hint("Filters: trim, upper, lower, json, xml. Conditions: {% if runtime.tool.bash %} … {% endif %}.")


def prompt_section(form: Form) -> None:
    Field(form, Preset, "description")
    Field(form, Preset, "system", label="Instructions", about="System text for the model.")
    Field(form, Preset, "mode", label="Mode", unset="(append, or replace if there are items)")
    heading("Items")
    Cards(form, _ITEMS)
    is_old = form.get(("variables",)) is not None
    Field(form, Preset, "variables" if is_old else "parameters", about="Values for templates, as name: value.")
    with ui.expansion("Template values, macros and slots").props("dense").classes("fold"):
        form.file.follow(box(), vocabulary, _show_vocabulary, pause=2)
    more(form, Context, ("context",), [each.name for each in fields(Context)], "The message list")
    more(form, Defaults, ("defaults",), ("synthetic_messages_visible",), "Custom messages")


def _regex(form: Form, at: Location) -> None:
    file, index = form.file, int(at[-1])

    def take(text: str) -> None:
        file.typed.samples[at] = text
        live_query.poke()

    def show(pair: tuple[str, str] | None) -> None:
        if pair is None:
            return
        before, after = pair
        if form.get((*at, "enabled")) is False:
            widgets.hint("No change: this rule is off.")
        elif before == after:
            widgets.hint("No change.")
        else:
            widgets.code(after, "slab")

    with box("stack mono"):
        many(form, RegexRule, at, {"pattern": "", "replace": "Replace with", "flags": ""})
    about = "It is not saved. It tries the pattern alone: the settings below choose which texts the rule meets."
    sample = widgets.field(ui.textarea("Sample text", value=file.typed.samples.get(at, "")), about)
    sample.props("autogrow").on_value_change(lambda event: take(event.value or ""))
    live_query = file.follow(
        widgets.named(box(), "The sample, rewritten").props("role=status"),
        lambda workspace: (
            (sample.value, rewritten(workspace, file.path, index, sample.value)) if sample.value else None
        ),
        show,
        pause=0.1,
    )
    with box("pair"):
        many(form, RegexRule, at, dict.fromkeys(("id", "stage", "frequency", "effect"), ""))
    narrowing = ("targets", "roles", "min_depth", "max_depth", "max_messages", "max_chars", "trim_strings", "name")
    more(form, RegexRule, at, (*narrowing, "source"))


_REGEX = Listing(
    ("regex", "rules"),
    "regex rule",
    lambda rule: (
        str(rule.get("stage", "?")),
        f"{rule.get('id')} · /{rule.get('pattern')}/ → {rule.get('replace', '')}",
    ),
    _regex,
    {
        "Add a regex rule": {
            "id": "hide",
            "stage": "history",
            "frequency": "request",
            "pattern": r"sk-[\w-]{12,}",
            "flags": "g",
            "replace": "[hidden]",
        }
    },
    "No regex rules of its own. They rewrite text on its way to the model, to hide keys for example.",
    has_switch=True,
)


def regex_section(form: Form) -> None:
    Cards(form, _REGEX)
