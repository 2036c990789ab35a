"""forge preview"""

from forge.cli.output import AsJson, PresetArgument, say, say_json
from forge.config.diagnostics import ForgeError
from forge.engine import Forge
from forge.plugins import system_prompt


def preview(preset: PresetArgument, as_json: AsJson = False) -> None:
    """Show the compiled system prompt, messages and tools."""
    session = Forge.open(preset).session
    if session.preset is None:
        raise ForgeError("Without a preset, Pi's request is left as it is.")
    system, *messages = system_prompt.preview(session, session.preset, session.selected_tools)
    if as_json:
        say_json(
            {
                "preset": session.preset.key,
                "mode": session.preset.model.mode,
                "system": system.text,
                "messages": [{"role": message.role, "text": message.text} for message in messages],
                "tools": session.selected_tools,
            }
        )
        return
    for message in (system, *messages):
        say(f"--- {message.role}\n{message.text}\n")
    say(f"--- tools\n{', '.join(session.selected_tools) or 'none'}")
