"""Reading the shape that OpenCode and pi-permission-system share: a map from tools to actions or to patterns."""

import re
from collections.abc import Iterator
from typing import Any

from forge.base.tool_names import MCP_PREFIX, underscored
from forge.config.known_tools import known_packages
from forge.config.models import Verdict
from forge.importers.formats.unread_keys import report_unread
from forge.importers.model import (
    ANYTHING,
    FETCH_TOOLS,
    SEARCH_TOOLS,
    STRICTNESS,
    SUBAGENT_TOOLS,
    UNKNOWN_KEY,
    Clause,
    Permissions,
)
from forge.importers.path_and_host_rules import hosts_around
from forge.importers.source import ForeignFile, Members
from forge.policy.toolset import PI_TOOLS, SCRIPT_TOOLS

_REPLACED = "The same key comes again, and replaces it."


def clause_of(source: ForeignFile, found: Permissions, keys: tuple[str, ...], pattern: str, value: Any) -> Clause:
    action, reason = (value.get("action"), value.get("reason")) if isinstance(value, dict) else (value, None)
    verdict: Verdict | None = next((each for each in STRICTNESS if each == action), None)
    if verdict is None:
        raise source.problem_at(keys, f"{': '.join(keys)} must be allow, ask or deny.")
    row = found.row(f"{': '.join(keys[1:] if keys[0] == 'permission' and keys[1:] else keys)}: {verdict}")
    if isinstance(value, dict):
        report_unread(found, value, ("action", "reason"), *keys)
    return Clause(verdict, re.sub(r"\*+", "*", pattern), row, reason if isinstance(reason, str) else "")


def clauses_in(source: ForeignFile, found: Permissions, value: Any, *keys: str) -> Iterator[Clause]:
    """Yields the clauses of one action, or of a map from patterns to actions."""
    if not isinstance(value, Members) or ("action" in value and value.keys() <= {"action", "reason"}):
        yield clause_of(source, found, keys, ANYTHING, value)
        return
    for pattern, action in value.replaced:
        clause_of(source, found, (*keys, pattern), pattern, action).lose(_REPLACED, harmless=True)
    for pattern, action in value.items():
        yield clause_of(source, found, (*keys, pattern), pattern, action)


def by_tool(source: ForeignFile, found: Permissions, value: Any, *keys: str) -> Iterator[tuple[str, Clause]]:
    if isinstance(value, str):
        yield ANYTHING, clause_of(source, found, keys, ANYTHING, value)
        return
    tools = source.members(value, *keys)
    for tool, patterns in tools.replaced:
        for clause in clauses_in(source, found, patterns, *keys, tool):
            clause.lose(_REPLACED, harmless=True)
    for tool, patterns in tools.items():
        yield from ((tool, clause) for clause in clauses_in(source, found, patterns, *keys, tool))


def report_if_unknown(tool: str, clause: Clause) -> None:
    """Marks a clause whose key may be a tool's name, or a kind of permission that is newer than Forge."""
    known = [*PI_TOOLS, *SCRIPT_TOOLS, *FETCH_TOOLS, *SEARCH_TOOLS, *SUBAGENT_TOOLS]
    known += [name for package in known_packages().values() for name in package.get("toolArguments", ())]
    if clause.entry and not (tool in known or "*" in tool or tool.startswith(MCP_PREFIX)):
        clause.entry.assume(f"{UNKNOWN_KEY} It is taken for a tool's name.", wider=clause.verdict != "allow")


def as_command(clause: Clause) -> Clause:
    """Returns the clause as one on commands, in which a last ` *` also matches no more words at all."""
    words = clause.pattern.removesuffix(" *")
    return clause._replace(pattern=words, may_go_on=words != clause.pattern)


def as_whole_tool(clause: Clause) -> list[Clause]:
    """Returns the clause for a tool whose arguments Forge cannot match against the pattern.

    A restriction on a part of the tool is widened to all of it, and an allow of a part is lost.
    """
    if clause.pattern == ANYTHING:
        return [clause]
    if clause.verdict == "allow":
        clause.lose("Forge cannot allow a part of this tool.")
        return []
    if clause.verdict == "ask":
        clause.narrow("Forge cannot tell this part of the tool from the rest, so it holds for all of it.")
    return [clause._replace(pattern=ANYTHING, only_tightens=True)]


def as_host(clause: Clause) -> list[Clause]:
    if clause.verdict == "allow" or clause.pattern == ANYTHING:
        return as_whole_tool(clause)
    if clause.verdict == "ask":
        clause.narrow("Forge tells URLs apart by their host only.")
    return [clause._replace(pattern=hosts_around(clause.pattern), only_tightens=True)]


def as_tools(clause: Clause, names: list[str]) -> list[Clause]:
    spelt = [underscored(name.replace("?", "*")) if name.startswith(MCP_PREFIX) else name for name in names]
    if not any("?" in name for name in names):
        return [clause._replace(pattern=name) for name in spelt if name]
    if clause.verdict == "allow":
        clause.lose("In a tool's name, Forge has no wildcard for one character.")
        return []
    return [clause._replace(pattern=name.replace("?", "*"), only_tightens=True) for name in spelt]
