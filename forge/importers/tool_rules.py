"""Clauses on the names of other tools, MCP's among them, as rules and a ceiling."""

import re
from typing import NamedTuple

from forge.config.models import Names
from forge.config.names import MCP_PREFIX, matches, underscored
from forge.importers.model import ANYTHING, FETCH_TOOLS, SEARCH_TOOLS, SUBAGENT_TOOLS, Clause, Draft, Permissions
from forge.importers.precedence import covers, exceptions_to, in_force, looser
from forge.policy.toolset import FILE_TOOLS, SCRIPT_TOOLS

ANY_MCP = f"{MCP_PREFIX}*"
MCP_PROXY = "mcp"
"""pi-mcp-adapter's tool, through which every server can be reached."""

_BLOCKED = "A rule cannot ask about all tools but some, so those that the preset does not list are blocked instead."


class ToolTerms(NamedTuple):
    ceiling: Names | None
    rules: list[Draft]


def mcp_names(joined: str) -> list[str]:
    """Pi's names for `server_tool`, wherever the server's name ends."""
    splits = [f"{joined[: at.start()]}__{joined[at.end() :]}" for at in re.finditer("(?<=[^_])_(?=[^_])", joined)]
    names = [MCP_PREFIX + underscored(each) for each in ([joined] if "*" in joined else []) + splits]
    return [name for name in names if not any(other != name and matches(other, name) for other in names)]


def _rule(clause: Clause) -> Draft:
    return Draft(clause.verdict, (clause.pattern,), reason=clause.reason)


def _may_list(clause: Clause, default: Clause) -> bool:
    return not (clause.only_tightens and default.verdict == "deny") and clause.pattern != ANYTHING


def tool_terms(permissions: Permissions) -> ToolTerms:
    default, *clauses = in_force(permissions.tools)
    is_limited = default.verdict != "allow"
    if default.verdict == "ask":
        # Those that Forge can name still ask.
        known = [default._replace(pattern=name) for name in (*SEARCH_TOOLS, *SUBAGENT_TOOLS, *SCRIPT_TOOLS, ANY_MCP)]
        clauses = [each for each in known if not any(covers(own, each) for own in clauses)] + clauses
        default.narrow(_BLOCKED)
        permissions.remarks.append(f"{_BLOCKED} Add one that you use to tools.allow.")
    listed, rules = ["bash", *FILE_TOOLS, *FETCH_TOOLS], []
    for at, clause in enumerate(clauses):
        exceptions = exceptions_to(clause, clauses[at + 1 :])
        if exceptions and is_limited and not looser(clause, clauses[:at]):
            if clause.verdict == "ask":
                clause.narrow(_BLOCKED)
            continue
        for each in exceptions:
            each.narrow(f"A rule on tools has no exceptions, so the {clause.verdict} on {clause.pattern} holds for it.")
        listed += [clause.pattern] if clause.verdict != "deny" and _may_list(clause, default) else []
        rules += [_rule(clause)] if clause.verdict != "allow" else []
    if ANY_MCP not in listed:
        listed = [name for name in listed if name != MCP_PROXY]
    return ToolTerms(tuple(dict.fromkeys(listed)) if is_limited else None, rules)
