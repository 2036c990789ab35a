"""Makes the checks of a call that need the tool's schema.

A schema shows which tools and arguments a newer Pi has added, which arguments of another extension's tool look like
commands or paths, and whether a tool is a known one under another name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from forge.config.known_tools import known_built_in_tools
from forge.policy.decision import Decision, ToolCall, strictest
from forge.policy.judge.context import CallContext
from forge.policy.judge.extension_tools import decide_arguments
from forge.policy.judge.host_facts import HostFacts
from forge.policy.judge.undeclared_tools import undeclared_tools
from forge.policy.judge.unknown_built_ins import UnknownBuiltIns
from forge.policy.rulebook import Rulebook
from forge.policy.tool_arguments import FOLDER_ARGUMENT
from forge.policy.toolset import CONTROL_TOOL, ESCALATION_TOOL, PI_TOOLS, SCRIPT_TOOLS, ToolSet


def unknown_to_forge(rulebook: Rulebook, host: HostFacts) -> UnknownBuiltIns:
    """The built-in tools and arguments that this Pi has and compat/tools.yaml lacks."""
    return UnknownBuiltIns.among(host.schemas, known_built_in_tools(rulebook.layout.cache))


def decide_by_schema(rulebook: Rulebook, call: ToolCall, host: HostFacts) -> Decision | None:
    found: list[Decision] = []
    if host.schemas and not call.via:
        found += map(Decision.of, unknown_to_forge(rulebook, host).used_by(call))
    if call.via or _belongs_to_another_extension(call.tool, host):
        found += _on_other_tool(rulebook, call, host)
    return strictest(found)


def _belongs_to_another_extension(tool: str, host: HostFacts) -> bool:
    if tool in (*PI_TOOLS, ESCALATION_TOOL, CONTROL_TOOL):
        return False
    schema = host.schemas.get(tool)
    return not schema.is_built_in if schema else tool not in SCRIPT_TOOLS


def _on_other_tool(rulebook: Rulebook, call: ToolCall, host: HostFacts) -> Iterator[Decision]:
    schema = host.schemas.get(call.tool)
    arguments = schema.arguments if schema and not call.via else {}
    undeclared = undeclared_tools(rulebook, host.trusted)
    yield from map(Decision.of, undeclared.causes(CallContext.of(rulebook, call, host.sandbox), arguments))
    if not arguments:
        return
    readings = [call]
    # A tool ignores a `cwd` that its schema lacks, so the model must not be able to move the judged path with one.
    if invented := [name for name in call.input if FOLDER_ARGUMENT.fullmatch(name) and name not in arguments]:
        readings.append(replace(call, input={name: call.input[name] for name in call.input if name not in invented}))
        yield from decide_arguments(rulebook, readings[-1], host.sandbox)
    if usual_name := rulebook.declarations.usual_name(call.tool, arguments):
        for reading in readings:
            yield from decide_arguments(rulebook, reading, host.sandbox, usual_name)


def undeclared_arguments(
    rulebook: Rulebook, tools: ToolSet, active: Sequence[str], host: HostFacts
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each tool that the model can call, with its arguments that look like commands or paths and reach no rule."""
    undeclared = undeclared_tools(rulebook, host.trusted)
    for tool, schema in host.schemas.items():
        is_on = tool in active or tools.registered[tool].exposure != "direct"
        if not (is_on and _belongs_to_another_extension(tool, host)) or tools.refusal(tool):
            continue
        is_named = any(matcher.rule.tools for matcher in rulebook.for_tool(tool).on_call)
        if is_named or undeclared.is_waved_through(ToolCall(tool)):
            continue
        if missing := undeclared.arguments(ToolCall(tool), schema.arguments):
            yield tool, missing
