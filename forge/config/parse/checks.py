"""What a single file must satisfy beyond its types."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from forge.base import domains
from forge.base.errors import Diagnostic, error, printable, suggestion, warning
from forge.base.globs import has_too_many_alternatives
from forge.base.sizes import bytes_in
from forge.config.command_words import words_of
from forge.config.models import (
    ID_PATTERN,
    Binding,
    Capability,
    Case,
    Checkpoints,
    Item,
    Preset,
    RegexRule,
    Resource,
    Rule,
    Sandbox,
    ToolChanges,
)
from forge.config.node import origin_of
from forge.config.parse.autocorrect import autocorrect, is_path_pattern
from forge.config.parse.characters import has_unusual
from forge.config.parse.disarming import ANNOTATIONS, check_conditions, check_regex_reach, check_skills

RESERVED_IDS = ("none", "off")
MAX_ALTERNATIVES = 256

_TOOL_NAME = re.compile(r"[^\s\x00-\x1f\x7f*?]{1,128}")
_LONG_DASHES = "\u2013\u2014"
_SPACES_AND_QUOTES = "\u00a0\u2018\u2019\u201c\u201d"
# Keywords that jsonschema reads through a sibling, and so does not list.
_DEPENDENT = ("then", "else", "minContains", "maxContains", "$defs", "$anchor")
_LEAST_MEMORY = 16 * 2**20
_LOOPBACK = re.compile(r"(.*\.)?localhost|127(\.\d+){3}|::1")


def check_id(resource: Resource) -> Iterator[Diagnostic]:
    if not ID_PATTERN.fullmatch(resource.id):
        yield error(
            resource.at("id"),
            f"'{resource.id}' cannot be an id. Set id to letters, digits, '.', '_' and '-', or rename the file.",
        )
    elif resource.id in RESERVED_IDS and isinstance(resource, Preset):
        yield error(resource.at("id"), f"the id '{resource.id}' is reserved, as it turns presets off. Choose another.")


def check_tool_names(names: Iterable[str]) -> Iterator[Diagnostic]:
    for name in names:
        if not _TOOL_NAME.fullmatch(name):
            yield error(origin_of(name), f"'{name}' is not an exact tool name. Wildcards go in allow and deny.")


def check_tool_patterns(patterns: Iterable[str]) -> Iterator[Diagnostic]:
    for pattern in patterns:
        if not pattern or re.search(r"[\s,]", pattern):
            yield error(origin_of(pattern), f"'{pattern}' can match no tool. Write one name in each list entry.")


def _repeats(entries: Iterable[Item | Binding | RegexRule | Rule]) -> Iterator[Diagnostic]:
    seen = set()
    for entry in entries:
        if entry.id and entry.id in seen:
            yield error(entry.at("id"), f"the id '{entry.id}' is used twice in this list. Rename one.")
        seen.add(entry.id)


def _check_changes(changes: ToolChanges) -> Iterator[Diagnostic]:
    return check_tool_names((*changes.add, *changes.remove))


def check_capability(capability: Capability) -> Iterator[Diagnostic]:
    yield from _check_changes(capability.tools)
    if not (capability.content.strip() or capability.tools.add or capability.tools.remove):
        yield error(capability.origin, "this capability does nothing. Give it content or a tool change.")


def _check_item(item: Item) -> Iterator[Diagnostic]:
    if (item.content if item.kind == "block" else item.slot) is None:
        yield error(item.origin, "an item needs content (a block) or slot (a slot).")
    elif "kind" not in item.written and item.content is not None and item.slot is not None:
        yield error(item.origin, "an item cannot have both content and slot. Make it two items.")


def _check_binding(binding: Binding) -> Iterator[Diagnostic]:
    yield from _check_changes(binding.overrides.tools)
    if binding.overrides.content is not None and binding.overrides.append_content is not None:
        yield error(binding.at("overrides"), "give content or appendContent, not both.")


def _check_regex(rule: RegexRule) -> Iterator[Diagnostic]:
    import regress

    if set(rule.flags) - set("gimsu") or len(set(rule.flags)) < len(rule.flags):
        yield error(rule.at("flags"), "flags must be some of g, i, m, s and u, each once.")
        return
    try:
        regress.Regex(rule.pattern, rule.flags.replace("g", ""))
    except (regress.RegressError, UnicodeError) as problem:
        yield error(rule.at("pattern"), f"not a JavaScript regular expression: {problem}.")
    if rule.max_depth is not None and (rule.min_depth or 0) > rule.max_depth:
        yield error(rule.at("min_depth"), "minDepth is above maxDepth.")
    if rule.effect == "finalize" and (rule.stage != "compiled" or "system" in (rule.targets or ())):
        yield error(rule.at("effect"), "a finalize rule needs stage: compiled and no system target.")
    if "{{match}}" in rule.replace:
        yield warning(rule.at("replace"), "{{match}} is plain text here. Write $& for the match.")


def _check_hosts(preset: Preset) -> Iterator[Diagnostic]:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    for alternative in preset.hosts or [""]:
        try:
            if not SpecifierSet(alternative):
                raise InvalidSpecifier
        except InvalidSpecifier:
            yield error(preset.at("hosts"), f"'{alternative}' is not a version range such as \">=1.0,<1.11\".")


def check_tests(cases: Iterable[Case]) -> Iterator[Diagnostic]:
    for case in cases:
        if case.expect is None:
            yield error(case.origin, "a test needs expect: allow, ask or deny.")


def check_preset(preset: Preset, *, pi_forge_json: bool) -> Iterator[Diagnostic]:
    tools = preset.tools
    if tools.allow == ():
        message = 'allow: [] is ambiguous. Write deny: ["*"] for no tools, or remove allow for all tools.'
        yield error(tools.at("allow"), message)
    yield from check_tool_patterns((*(tools.allow or ()), *tools.deny))
    yield from check_tool_names(tools.initial or ())
    yield from check_skills(preset.skills, pi_forge_json=pi_forge_json)
    for entries in (preset.items, preset.capabilities, preset.regex.rules, preset.rules):
        yield from _repeats(entries)
    for item in preset.items:
        yield from _check_item(item)
    for binding in preset.capabilities:
        yield from _check_binding(binding)
    for regex in preset.regex.rules:
        yield from _check_regex(regex)
        yield from check_regex_reach(regex, pi_forge_json=pi_forge_json)
    for rule in preset.rules:
        yield from check_rule(rule)
    yield from check_tests(preset.tests)
    if preset.hosts is not None:
        yield from _check_hosts(preset)


def _has_a_list(rule: Rule) -> bool:
    return bool(rule.tools or rule.commands or rule.paths or rule.domains)


def _misfits(rule: Rule) -> Iterator[tuple[str, str]]:
    """Keys that do not go together, and why."""
    if rule.verdict == "allow" and (rule.paths or not rule.commands):
        exempt = "paths or domains"
        yield (
            "verdict",
            f"verdict: allow goes only with commands. To exempt {exempt}, list them under except in the deny rule.",
        )
    for name, needed in (("access", "paths"), ("mask", "paths"), ("exact", "commands")):
        if name in rule.written and not getattr(rule, needed):
            yield name, f"{name} needs {needed} in the same rule."
    if rule.mask and rule.access == "write":
        yield "mask", "mask hides a file's values, and access: write leaves them readable. Remove one of the two."
    if "except_" in rule.written and not _has_a_list(rule):
        yield "except_", "except needs paths, commands, domains or tools in the same rule."
    if rule.except_ and rule.commands and rule.domains:
        yield "except_", "beside both commands and domains, except could mean either. Make it two rules."
    if rule.paths and rule.domains:
        yield "domains", "a rule cannot have both paths and domains. Make it two rules."


def check_rule(rule: Rule) -> Iterator[Diagnostic]:
    yield from (error(rule.at(name), message) for name, message in _misfits(rule))
    if not (_has_a_list(rule) or rule.when or rule.unless):
        yield error(rule.origin, "this rule selects nothing. Give it tools, commands, paths, domains, when or unless.")
    yield from autocorrect(rule)
    yield from _check_entries(rule)
    invalid = [
        error(rule.at(name), f"{name}: {problem}")
        for name in ("when", "unless")
        if (schema := getattr(rule, name)) is not None
        for problem in _schema_problems(schema)
    ]
    yield from invalid or check_conditions(rule)


def _check_entries(rule: Rule) -> Iterator[Diagnostic]:
    for command in rule.commands:
        yield from check_command(command, is_corrected=rule.verdict != "allow")
    for pattern in rule.paths:
        yield from _check_path(pattern)
    for host in rule.domains:
        yield from check_domain(host)
    for exception in rule.except_:
        if rule.paths:
            yield from _check_path(exception)
        elif rule.domains:
            yield from check_domain(exception)
        elif rule.commands:
            yield from check_command(exception, is_corrected=rule.verdict == "allow")


def _check_path(pattern: str) -> Iterator[Diagnostic]:
    if not is_path_pattern(pattern):
        message = f"'{pattern}' is not a path pattern. Write ~/ for the home folder, and except to leave out."
        yield error(origin_of(pattern), message)
    elif pattern.count("**") > 3 or pattern.count("*") > 10 or has_too_many_alternatives(pattern, MAX_ALTERNATIVES):
        limits = f"three **, ten * in all and {MAX_ALTERNATIVES:,} alternatives in braces"
        yield error(origin_of(pattern), f"a path pattern may hold at most {limits}. Split it up.")


def check_command(command: str, *, is_corrected: bool = False) -> Iterator[Diagnostic]:
    """Checks one command entry.

    With `is_corrected`, autocorrect has added a reading with plain spaces and quotes, so unusual ones pass. A long dash
    is always an error, because it may mean either - or --.
    """
    typographic = _LONG_DASHES if is_corrected else _LONG_DASHES + _SPACES_AND_QUOTES
    try:
        words = words_of(command)
    except ValueError:
        words = ()
    if not words:
        yield error(origin_of(command), f"'{command}' is not a command. Write its first words, as in git push.")
    elif any(character in command for character in typographic):
        message = f"{command!a} holds a typographic space, dash or quote, so it would never match. Retype it."
        yield error(origin_of(command), message)
    elif command.count("*") > 6:
        yield error(origin_of(command), "a command may hold at most six *. Split it up.")


def check_domain(host: str) -> Iterator[Diagnostic]:
    if not domains.is_pattern(host):
        message = f"'{host}' is not a host. Write example.com or \"*.example.org\", with no scheme, port or path."
        yield error(origin_of(host), message)


def check_wrapper(wrapper: str) -> Iterator[Diagnostic]:
    # A wrapper serves allow rules too, so it is refused where a deny entry would be corrected.
    if has_unusual(wrapper) or not re.fullmatch(r"[\w.+-]+( +[\w.+:-]+){0,3}", wrapper):
        message = f"'{printable(wrapper)}' is not a wrapper. Write a program's name, as in rtk or dotenv run."
        yield error(origin_of(wrapper), message)


def _schema_problems(schema: dict[str, Any]) -> Iterator[str]:
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as problem:
        yield f"not a JSON Schema: {problem.message}."
        return
    # `format` is left out: it asserts nothing, so it would look like a limit and be none.
    known = {*Draft202012Validator.VALIDATORS, *ANNOTATIONS, *_DEPENDENT} - {"format", "$dynamicRef"}
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    pending: list[Any] = [schema]
    while pending:
        current = pending.pop()
        if not isinstance(current, dict):
            continue
        for keyword in sorted(current.keys() - known):
            yield f"unknown keyword '{keyword}'. {suggestion(keyword, known)}"
        if "$ref" in current:
            try:
                resolver.lookup(current["$ref"])
            except Unresolvable:
                yield f"$ref '{current['$ref']}' does not point into this schema. Remote schemas are not fetched."
        pending.extend(DRAFT202012.subresources_of(current))


def check_checkpoints(checkpoints: Checkpoints) -> Iterator[Diagnostic]:
    for pattern in checkpoints.exclude:
        yield from _check_path(pattern)


def _check_credentials(sandbox: Sandbox) -> Iterator[Diagnostic]:
    for name, hosts in sandbox.credentials.items():
        if not re.fullmatch(r"[\w.-]+", name):
            message = f"{name!a} is not the name of a variable or a key. Write one whole name, with no wildcard."
            yield error(sandbox.at("credentials"), message)
        for host in hosts:
            yield from check_domain(host)
            if domains.canonical(host) == "*":
                yield error(origin_of(host), f"'*' would give {name} to every host. List the hosts that need it.")
            elif _LOOPBACK.fullmatch(domains.canonical(host)):
                yield warning(origin_of(host), f"'{host}' is this machine, which gets only the fake. Use env instead.")


def check_sandbox(sandbox: Sandbox) -> Iterator[Diagnostic]:
    yield from _check_credentials(sandbox)
    for host in sandbox.network:
        yield from check_domain(host)
        if _LOOPBACK.fullmatch(domains.canonical(host)):
            yield warning(origin_of(host), f"'{host}' is this machine, and is refused. List its port under localPorts.")
    for name in ("local_ports", "publish"):
        for port in getattr(sandbox, name):
            if not 0 < port < 2**16:
                yield error(sandbox.at(name), f"{port} is not a port. Write a number from 1 to 65535.")
    for name in sandbox.env:
        if not re.fullmatch(r"[\w*]+", name):
            yield error(origin_of(name), f"'{name}' is not a variable's name. Write one name in each list entry.")
    for command in sandbox.outside:
        yield from check_command(command)
    memory = sandbox.limits.memory
    if memory is not None and (bytes_in(memory) or 0) < _LEAST_MEMORY:
        yield error(sandbox.limits.at("memory"), f"'{memory}' is not a size of 16MB or more. Write one such as 2GB.")
