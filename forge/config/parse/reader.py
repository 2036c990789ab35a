"""Turns one file's text into a `Document`: parses, validates, corrects and checks it."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from forge.base.errors import ConfigError, Diagnostic, Origin, error, errors_in, warning
from forge.config.document import Document
from forge.config.models import (
    BUILT_IN_SLOTS,
    PRESET_VERSION,
    Capability,
    Policy,
    Preset,
    Resource,
    SlotOptions,
)
from forge.config.node import Node
from forge.config.parse import checks
from forge.config.parse.autocorrect import correct_names, correct_tool_arguments
from forge.config.parse.checks import check_rule, check_sandbox, check_wrapper
from forge.config.parse.syntax import parse
from forge.config.parse.validation import Validator


def read_document(model: type[Node], path: str, text: str) -> Document:
    identity = PurePath(path).stem
    try:
        data, lines = parse(path, text)
        if data is None or data == {}:
            raise ConfigError(error(Origin(path, 1), "the file is empty. Fill it in or delete it."))
        if isinstance(data, dict) and isinstance(data.get("id"), str):
            identity = data["id"].strip()
        validator = Validator(path, lines, pi_forge_json=path.lower().endswith(".json"))
        node = validator.validate(model, data)
        if isinstance(node, Resource):
            node.id = identity
        found = list(_finish(node, validator))
    except ConfigError as problem:
        return Document(path, identity, None, problem.diagnostics)
    diagnostics = (*validator.diagnostics, *found)
    return Document(path, identity, None if errors_in(diagnostics) else node, diagnostics)


def _finish(node: Node, validator: Validator) -> Iterator[Diagnostic]:
    if isinstance(node, Resource):
        yield from checks.check_id(node)
    if isinstance(node, Preset | Policy | Capability):
        yield from correct_names(node)
    if isinstance(node, Preset):
        yield from _settle_version(node, validator.pi_forge_json)
        _fill_in(node, validator)
        yield from checks.check_preset(node, pi_forge_json=validator.pi_forge_json)
    elif isinstance(node, Capability):
        yield from checks.check_capability(node)
    elif isinstance(node, Policy):
        yield from checks.check_tool_patterns(node.tools.deny)
        yield from checks.check_tests(node.tests)
        for rule in node.rules:
            yield from check_rule(rule)
            if rule.verdict == "allow":
                yield error(rule.at("verdict"), "a policy can only restrict. Move allow rules to a preset.")
    if isinstance(node, Preset):
        yield from checks.check_checkpoints(node.checkpoints)
    if isinstance(node, Preset | Policy):
        yield from correct_tool_arguments(node, validator.origin)
        yield from check_sandbox(node.sandbox)
        yield from (found for wrapper in node.wrappers for found in check_wrapper(wrapper))
        yield from checks.check_tool_patterns(
            name for rule in node.rules for name in (*rule.tools, *rule.excepted_tools)
        )


def _settle_version(preset: Preset, pi_forge_json: bool) -> Iterator[Diagnostic]:
    version = preset.schema_version if "schema_version" in preset.written or not pi_forge_json else 1
    if version not in (1, PRESET_VERSION):
        if pi_forge_json:
            yield warning(preset.at("schema_version"), f"schemaVersion {version} is unknown and read as 1.")
        else:
            yield error(preset.at("schema_version"), f"schemaVersion {version} needs a newer Forge. Upgrade Forge.")
        version = 1
    used, ignored = ("variables", "parameters") if version == 1 else ("parameters", "variables")
    if getattr(preset, ignored):
        yield warning(preset.at(ignored), f"version {version} ignores {ignored}. Write {used}.")
    preset.parameters = getattr(preset, used)
    if used in preset.written:
        preset.written["parameters"] = preset.written[used]


def _fill_in(preset: Preset, validator: Validator) -> None:
    """Work out what a file may leave unsaid."""
    if isinstance(preset.hosts, str):
        preset.hosts = (preset.hosts,)
    if validator.pi_forge_json and preset.tools.allow == () and preset.tools.deny:
        preset.tools.allow = None
        del preset.tools.written["allow"]
    for binding in preset.capabilities:
        binding.id = binding.id or binding.ref.rpartition(":")[2]
    for index, item in enumerate(preset.items):
        item.kind = item.kind or ("block" if item.slot is None else "slot")
        if item.kind == "block" and "kind" in item.written:
            item.slot = None
        if item.slot in BUILT_IN_SLOTS and item.options:
            options = _tolerated(item.options, validator, index) if validator.pi_forge_json else item.options
            item.settings = validator.validate(SlotOptions, options, ("items", index, "options"))


def _tolerated(options: dict[str, Any], validator: Validator, index: int) -> dict[str, Any]:
    """A slot's options without the non-boolean values that pi-forge only warns of, which it does for these three."""
    kept = dict(options)
    for name in ("includeLastUserMessage", "includeSummaries", "stripAssistantThinking"):
        if not isinstance(kept.get(name, True), bool):
            del kept[name]
            origin = validator.origin(("items", index, "options", name))
            validator.diagnostics.append(warning(origin, f"{name} is not true or false, and is ignored."))
    return kept
