"""The first request that a preset would make."""

from typing import NamedTuple

from forge.config.diagnostics import ForgeError
from forge.config.presets import LoadedPreset
from forge.engine import Forge
from forge.plugins import system_prompt
from forge.prompt.messages import Message


class Preview(NamedTuple):
    preset: LoadedPreset
    system: Message
    messages: list[Message]
    tools: list[str]


def preview(forge: Forge) -> Preview:
    session = forge.session
    if session.preset is None:
        raise ForgeError("Without a preset, Pi's request is left as it is.")
    system, *messages = system_prompt.preview(session, session.preset, session.selected_tools)
    return Preview(session.preset, system, messages, session.selected_tools)
