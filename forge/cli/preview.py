"""forge preview"""

from forge.analysis.preview import preview as compiled
from forge.cli.output import AsJson, PresetArgument, say, say_json
from forge.engine import Forge


def preview(preset: PresetArgument, as_json: AsJson = False) -> None:
    """Show the compiled system prompt, messages and tools."""
    loaded, system, messages, tools = compiled(Forge.open(preset))
    if as_json:
        say_json(
            {
                "preset": loaded.key,
                "mode": loaded.model.mode,
                "system": system.text,
                "messages": [{"role": message.role, "text": message.text} for message in messages],
                "tools": tools,
            }
        )
        return
    for message in (system, *messages):
        say(f"--- {message.role}\n{message.text}\n")
    say(f"--- tools\n{', '.join(tools) or 'none'}")
