"""Forge's own features, one file each."""

from forge.plugins import (
    capabilities,
    capability_tool,
    gate,
    preset_commands,
    profile_commands,
    rules,
    status,
    system_prompt,
)


def built_in_plugins() -> list[object]:
    """In the order in which their hooks run."""
    return [
        gate,
        rules,
        system_prompt,
        capabilities,
        capability_tool,
        preset_commands,
        profile_commands,
        status.Status(),
    ]
