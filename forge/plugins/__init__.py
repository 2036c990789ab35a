"""Forge's own features, one file each."""

from forge.plugins import (
    audit,
    capabilities,
    capability_tool,
    codemode,
    gate,
    preset_commands,
    profile_commands,
    rules,
    shims,
    status,
    system_prompt,
    tool_names,
)


def built_in_plugins(*, audited: bool) -> list[object]:
    """In the order in which their hooks run."""
    judging = [gate, rules, codemode, tool_names]
    prompting = [system_prompt, shims, capabilities, capability_tool]
    return [*judging, *prompting, preset_commands, profile_commands, status.Status(), *([audit] if audited else [])]
