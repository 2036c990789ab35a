"""What a rule must satisfy beyond its types."""

import math
import re
import shlex
from collections.abc import Iterator
from typing import Any

from forge.config.diagnostics import Diagnostic, error, suggestion
from forge.config.models import Rule
from forge.config.node import origin_of

MAX_ALTERNATIVES = 256

_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", "$comment", "$schema")
# Keywords that jsonschema reads through a sibling, and so does not list.
_DEPENDENT = ("then", "else", "minContains", "maxContains", "$defs", "$anchor")


def check_rule(rule: Rule) -> Iterator[Diagnostic]:
    if rule.verdict == "allow" and (rule.paths or not rule.commands):
        yield error(
            rule.at("verdict"),
            "verdict: allow goes only with commands. To exempt paths, list them under except in the deny rule.",
        )
    if not (rule.tools or rule.commands or rule.paths or rule.when or rule.unless):
        yield error(rule.origin, "this rule selects nothing. Give it tools, commands, paths, when or unless.")
    for name in ("access", "except_"):
        if name in rule.written and not rule.paths:
            yield error(rule.at(name), f"{name.rstrip('_')} needs paths in the same rule.")
    for command in rule.commands:
        yield from check_command(command)
    for pattern in (*rule.paths, *rule.except_):
        yield from _check_path(pattern)
    for name in ("when", "unless"):
        if (schema := getattr(rule, name)) is not None:
            yield from (error(rule.at(name), f"{name}: {problem}") for problem in _schema_problems(schema))


def _check_path(pattern: str) -> Iterator[Diagnostic]:
    if not pattern or pattern.startswith(("$", "!")) or (pattern[0] == "~" and pattern[1:2] not in ("", "/")):
        message = f"'{pattern}' is not a path pattern. Write ~/ for the home folder, and except to leave out."
        yield error(origin_of(pattern), message)
    elif (
        pattern.count("**") > 3
        or pattern.count("*") > 10
        or ("{" in pattern and _alternatives(pattern) > MAX_ALTERNATIVES)
    ):
        limits = f"three **, ten * in all and {MAX_ALTERNATIVES:,} alternatives in braces"
        yield error(origin_of(pattern), f"a path pattern may hold at most {limits}. Split it up.")


def _alternatives(pattern: str) -> float:
    import bracex

    if pattern.count("{") > 10 or re.search(r"\d{5}\.\.|\.\.[-+]?\d{5}", pattern):
        return math.inf
    try:
        return len(bracex.expand(pattern, limit=MAX_ALTERNATIVES))
    except bracex.ExpansionLimitException:
        return math.inf


def check_command(command: str) -> Iterator[Diagnostic]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    if not words:
        yield error(origin_of(command), f"'{command}' is not a command. Write its first words, as in git push.")
    elif re.search("[\u00a0\u2013\u2014\u2018\u2019\u201c\u201d]", command):
        message = f"{command!a} holds a typographic space, dash or quote, so it would never match. Retype it."
        yield error(origin_of(command), message)
    elif "*" in words[0] or words[-1].endswith("*"):
        message = f"'{command}': commands are prefixes, not patterns, so * would match only itself. Leave it out."
        yield error(origin_of(command), message)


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
    known = {*Draft202012Validator.VALIDATORS, *_ANNOTATIONS, *_DEPENDENT} - {"format", "$dynamicRef"}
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
