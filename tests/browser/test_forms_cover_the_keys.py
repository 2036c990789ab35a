"""Every key that a file can hold has a control in the forms."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import get_args

import pytest
from nicegui import Client, core, ui

from forge.config.layout import find_layout
from forge.config.library import CAPABILITIES, POLICIES, PRESETS, PROFILES
from forge.config.models import BUILT_IN_SLOTS, Capability, Item, Policy, Preset, Profile, SlotOptions
from forge.config.node import Node, file_key
from forge.ui.forms.form import Form, Memory
from forge.ui.forms.sections import SECTIONS
from forge.ui.state.open_file import OpenFile, Signal, ViewPreferences
from forge.ui.state.pi import PiView
from forge.ui.state.store import Store

NO_FIELD = {
    "schemaVersion": "It marks the file's format.",
    "regex.schemaVersion": "It marks the section's format.",
    "type": "It marks the file's kind.",
    "items.kind": "It follows from content or slot.",
    "defaults.unresolvedMacroPolicy": "It has no effect.",
    "items.enabled": "It is the card's switch.",
    "regex.rules.enabled": "It is the card's switch.",
}
EDITED_AS_A_WHOLE = ("capabilities", "registered")
"""The keys of a test whose entries share one field."""

LIMITS = {"rules": [{"verdict": "deny", "tools": ["x"]}], "tests": [{"tool": "x", "expect": "deny"}], "sandbox": {}}
PRESET = LIMITS | {
    "tools": {"allow": ["read"], "initial": ["read"]},
    "items": [{"content": "x"}, *({"slot": slot} for slot in BUILT_IN_SLOTS)],
    "regex": {"rules": [{"id": "x", "stage": "history", "pattern": "x"}]},
    "capabilities": [{"ref": "edit-files"}],
    "checkpoints": {},
}
SAMPLES = {
    "presets/p.yaml": (PRESETS, Preset, [PRESET, {"variables": {}}]),
    "policy.yaml": (POLICIES, Policy, [LIMITS]),
    "capabilities/c.yaml": (CAPABILITIES, Capability, [{"content": "x"}]),
    "agent-profiles/p.yaml": (PROFILES, Profile, [{"name": "x"}]),
}


def model_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Node):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


def keys_of(model, prefix=""):
    for field in fields(model):
        inner = SlotOptions if (model, field.name) == (Item, "options") else model_in(field.type)
        if inner and not (prefix == "tests." and field.name in EDITED_AS_A_WHOLE):
            yield from keys_of(inner, f"{prefix}{file_key(field.name)}.")
        else:
            yield prefix + file_key(field.name)


class Everything:
    def __contains__(self, _):
        return True

    def add(self, _):
        pass


async def keys_with_a_control(path, kind, samples):
    """Draws each section with all its cards and folds open. A control makes itself known by asking for the focus."""
    found = set()

    class Listening(Form):
        def focusable(self, element, name):
            if isinstance(name, tuple):
                found.add(".".join(part for part in name if isinstance(part, str)))

    store, memory = Store(find_layout(), PiView(None, approve=False)), Memory()
    store.pi.obstacle, memory.opened = "It is not needed.", Everything()
    await store.refresh()
    core.loop, client = asyncio.get_running_loop(), Client(ui.page("/"))
    try:
        with client:
            file = OpenFile(store, store.entry(path), ViewPreferences(), Signal(), print)
            for sample in samples:
                file.draft.text = json.dumps(sample)
                for draw in SECTIONS[kind].values():
                    with ui.element() as owner:
                        draw(Listening(file, {}, memory, owner))
                    for fold in [each for each in owner.descendants() if isinstance(each, ui.expansion)]:
                        fold.open()
    finally:
        # What the forms have left to do later includes starting a Pi.
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        client.delete()
        core.loop = None
    return found


@pytest.mark.parametrize("name", SAMPLES)
def test_every_key_has_a_control(work, name):
    kind, model, samples = SAMPLES[name]
    path = work.write(f".pi/forge/{name}", json.dumps(samples[0]))
    # Playwright may hold this thread's event loop.
    with ThreadPoolExecutor(1) as thread:
        found = thread.submit(asyncio.run, keys_with_a_control(path, kind, samples)).result()
    assert set(keys_of(model)) - found - set(NO_FIELD) == set()
