"""Turning clauses on the names of other tools, MCP's among them, into rules and a `tools.allow` list."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from forge.base.tool_names import MCP_PREFIX, matches, underscored
from forge.config.models import Names
from forge.importers.model import FETCH_TOOLS, Clause, Permissions, RuleDraft
from forge.importers.precedence import exceptions_to, in_force
from forge.policy.toolset import FILE_TOOLS

ANY_MCP = f"{MCP_PREFIX}*"
MCP_PROXY = "mcp"
"""pi-mcp-adapter's tool, through which every server can be reached."""

_JUDGED_BY_ARGUMENTS = ("bash", *FILE_TOOLS, *FETCH_TOOLS)


class ToolClauses(NamedTuple):
    ceiling: Names | None
    rules: list[RuleDraft]


def mcp_names(joined: str) -> list[str]:
    """Returns the names that Pi may have for `server_tool`, since any underscore could end the server's name."""
    splits = [f"{joined[: at.start()]}__{joined[at.end() :]}" for at in re.finditer("(?<=[^_])_(?=[^_])", joined)]
    if "*" in joined:
        splits.insert(0, joined)
    names = [MCP_PREFIX + underscored(each) for each in splits]
    return [name for name in names if not any(other != name and matches(other, name) for other in names)]


def _names(clauses: Iterable[Clause]) -> Names:
    names = dict.fromkeys(clause.pattern for clause in clauses)
    return tuple(name for name in names if name != MCP_PROXY or ANY_MCP in names)


def _rule(clause: Clause, later: Sequence[Clause], spared: Names = ()) -> RuleDraft:
    excepted = dict.fromkeys((*spared, *_names(exceptions_to(clause, later))))
    return RuleDraft(clause.verdict, (clause.pattern,), except_=tuple(excepted), reason=clause.reason)


def tool_clauses(permissions: Permissions) -> ToolClauses:
    default, *clauses = in_force(permissions.tools)
    rules = [_rule(clause, clauses[at:]) for at, clause in enumerate(clauses, 1) if clause.verdict != "allow"]
    judged = (*_JUDGED_BY_ARGUMENTS, *(tool.name for tool in permissions.shell_tools))
    if default.verdict == "ask":
        return ToolClauses(None, [*rules, _rule(default, clauses, judged)])
    if default.verdict == "allow":
        return ToolClauses(None, rules)
    usable = (each for each in clauses if each.verdict != "deny" and not each.only_tightens)
    return ToolClauses(tuple(dict.fromkeys((*judged, *_names(usable)))), rules)
