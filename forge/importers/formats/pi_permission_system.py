"""Reading pi-permission-system's config.json, also in its older layout. A call that nothing matches is asked about."""

import re
from collections.abc import Iterator
from typing import TypeGuard

from forge.base.tool_names import MCP_PREFIX
from forge.importers.autocorrect import as_meant
from forge.importers.formats.permission_map import (
    as_command,
    as_host,
    as_tools,
    as_whole_tool,
    by_tool,
    clauses_in,
    report_if_unknown,
)
from forge.importers.formats.unread_keys import is_empty, report_unread
from forge.importers.model import ANYTHING, FETCH_TOOLS, STRICTNESS, Clause, Permissions, Scope, ShellTool
from forge.importers.precedence import fits, in_force
from forge.importers.source import ForeignFile
from forge.importers.tool_rules import ANY_MCP, MCP_PROXY, mcp_names
from forge.policy.toolset import FILE_TOOLS, PI_TOOLS

_OLDER_KEYS = ("defaultPolicy", "tools", "bash", "mcp", "skills", "special")
# These keys decide no call.
_HARMLESS = (
    *("$schema", "debugLog", "permissionReviewLog", "doublePressToConfirm", "permissionDialogKeys"),
    *("promptNotifications", "forwardingTimeoutMs", "promptTimeoutMs", "promptMaxRows", "promptFieldMaxWidth"),
    *("reviewLogFieldMaxWidth", "toolInputPreviewMaxLength", "toolTextSummaryMaxLength"),
)
_ONLY_LOOSEN = ("piInfrastructureReadPaths", "authorizerTrust", "commandEffects")
_NOTES = {
    "authorizerChain": "Forge asks you, and not these judges, which might have denied a call.",
    **dict.fromkeys(_OLDER_KEYS, "It belongs to the older layout, which is not read beside `permission`."),
}

_FAMILIES = {"path": Scope(), "external_directory": Scope(outside_only=True)}
"""Each of these keys stands for two, one that ends in `_read` and one that ends in `_write`."""
_PATH_SCOPES = {
    **{f"{name}_read": scope._replace(access="read") for name, scope in _FAMILIES.items()},
    **{f"{name}_write": scope._replace(access="write") for name, scope in _FAMILIES.items()},
    **{tool: Scope((tool,)) for tool in FILE_TOOLS},
}
_PURE_READERS = (
    "awk|basename|cat|cd|diff|dirname|echo|[ef]?grep|false|fd|find|head|ls|pwd|realpath|rg|sed|sort|stat|tail|true|wc|"
    "which"
)
_OTHER_COMMAND = rf"(^|[;|(`\n]|(?<![<>])&(?!>))\s*(?!({_PURE_READERS})(?![^\s;&|)]))[^\s;&|(]|\s--?(exec|ok)"
"""Finds a command that the source does not know to only read its operands."""
_NOT_IN_PI = {
    "skill": "Skill rules are not imported. Use skills.deny.",
    "doom_loop": "Forge does not count repeated calls.",
}
_OWN = ("bash", "external_directory_read", "external_directory_write", *FILE_TOOLS)
_OLDER_DEFAULTS = {"tools": ANYTHING, "bash": "bash", "mcp": "mcp", "skills": "skill", "special": "external_directory"}


def _mcp(clause: Clause) -> list[Clause]:
    pattern = clause.pattern
    server, colon, tool = pattern.partition(":")
    if pattern == ANYTHING:
        return as_tools(clause, [ANY_MCP, MCP_PROXY])
    if pattern.startswith(MCP_PREFIX):
        return as_tools(clause, [pattern])
    if colon:
        return as_tools(clause, [f"{MCP_PREFIX}{server}__{tool}"])
    names = mcp_names(pattern)
    if not pattern.endswith("*"):
        # The pattern may be the name of a whole server.
        names.insert(0, f"{MCP_PREFIX}{pattern}__*")
    return as_tools(clause, names)


def _directions(family: str) -> tuple[str, str]:
    return f"{family}_read", f"{family}_write"


def _add(found: Permissions, tool: str, clause: Clause, *, older: bool) -> None:
    if tool in _NOT_IN_PI:
        clause.lose(_NOT_IN_PI[tool])
    elif tool == "bash":
        found.commands.append(clause if older else as_command(clause))
    elif tool in _FAMILIES:
        for name in _directions(tool):
            _add(found, name, clause, older=older)
    elif tool in _PATH_SCOPES:
        found.paths[_PATH_SCOPES[tool]].append(clause)
    elif tool == "mcp":
        found.tools += _mcp(clause)
    else:
        _add_other(found, tool, clause, older=older)


def _add_other(found: Permissions, tool: str, clause: Clause, *, older: bool) -> None:
    """Adds a clause whose key is a wildcard, or the name of a tool that is not Pi's own."""
    # In the older layout, the shell and the special checks have defaults of their own.
    covered = FILE_TOOLS if older else _OWN if tool == ANYTHING else (*_OWN, *_directions("path"))
    for name in covered:
        # Before the two directions existed, a wildcard was held against the family's name.
        if fits(tool, name) or (clause.verdict != "allow" and fits(tool, re.sub(r"_(read|write)\Z", "", name))):
            _add(found, name, clause, older=older)
    if any(fits(tool, name) for name in FETCH_TOOLS):
        only_tightens = clause.only_tightens or (tool != ANYTHING and clause.verdict != "allow")
        found.hosts += as_host(clause._replace(only_tightens=only_tightens))
    if tool not in FETCH_TOOLS:
        found.tools += [each for whole in as_whole_tool(clause) for each in as_tools(whole, [tool])]
    if all(tool != each.name for each in found.shell_tools):
        report_if_unknown(tool, clause)


def _older(source: ForeignFile, found: Permissions) -> Iterator[tuple[str, Clause]]:
    data = source.data
    stated = dict(by_tool(source, found, data.get("defaultPolicy"), "defaultPolicy"))
    for name in stated.keys() - _OLDER_DEFAULTS.keys():
        stated[name].lose("Forge does not know this default.")
    yield from ((tool, stated.get(name, Clause("ask", ANYTHING))) for name, tool in _OLDER_DEFAULTS.items())
    for name in ("tools", "special"):
        yield from by_tool(source, found, data.get(name), name)
    for name in ("bash", "mcp", "skills"):
        if name in data:
            yield from ((_OLDER_DEFAULTS[name], each) for each in clauses_in(source, found, data[name], name))


def _newer(source: ForeignFile, found: Permissions) -> Iterator[tuple[str, Clause]]:
    listed = list(by_tool(source, found, source.data.get("permission"), "permission"))
    yield ANYTHING, Clause("ask", ANYTHING)
    fallback = next((at for at, (tool, each) in enumerate(listed) if tool == each.pattern == ANYTHING), None)
    if fallback is not None:
        # A `*` that comes late may be meant as a fallback or as the last match, so the stricter of the two readings
        # is used.
        _, star = listed.pop(fallback)
        yield ANYTHING, star
        for at, (tool, clause) in enumerate(listed[:fallback]):
            if STRICTNESS[clause.verdict] < STRICTNESS[star.verdict] and tool not in ("path", *_directions("path")):
                clause.narrow(f"The later *: {star.verdict} may override it. Put * first.")
                listed[at] = tool, clause._replace(verdict=star.verdict)
    yield from _families_first(listed)


def _families_first(listed: list[tuple[str, Clause]]) -> list[tuple[str, Clause]]:
    """Splits `path` and `external_directory` into their two keys.

    Wherever it stands in the file, an entry under one of those two keys comes after the shared ones, and so wins.
    """
    by_key: dict[str, list[Clause]] = {}
    for tool, _ in listed:
        for name in _directions(tool) if tool in _FAMILIES else (tool,):
            by_key.setdefault(name, [])
    for tool, clause in sorted(listed, key=lambda pair: pair[0] not in _FAMILIES):
        for name in _directions(tool) if tool in _FAMILIES else (tool,):
            by_key[name].append(clause)
    return [(name, clause) for name, clauses in by_key.items() for clause in clauses]


def _settle_directions(found: Permissions, family: str) -> None:
    """Joins the two directions of a family if they agree. If not, both hold for a command of unknown effect."""
    reading, writing = (_PATH_SCOPES[name] for name in _directions(family))
    reads, writes = found.paths.pop(reading, []), found.paths.pop(writing, [])
    if reads == writes:
        found.paths[_FAMILIES[family]] = reads
        return
    comment = "To the source, a command that is not a plain reader both reads and writes its operands."
    for own, other, clauses in ((reading, writing, reads), (writing, reading, writes)):
        found.paths[own] = clauses
        found.paths[other._replace(tools=("bash",), line=_OTHER_COMMAND, comment=comment)] = list(clauses)


def _is_name(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and re.fullmatch(r"[\w.$-]+", value, re.ASCII) is not None


def _shell_tools(source: ForeignFile, found: Permissions) -> Iterator[ShellTool]:
    for name, value in source.members(source.data.get("shellTools"), "shellTools").items():
        alias = source.members(value, "shellTools", name)
        command, folder = alias.get("commandArgument"), alias.get("workdirArgument", "")
        if not (_is_name(command) and (folder == "" or _is_name(folder))):
            cause = f"shellTools: {name} needs the name of an argument in commandArgument, and in any workdirArgument."
            raise source.problem_at(("shellTools", name), cause)
        row = found.row(f"shellTools: {name}")
        report_unread(found, alias, ("commandArgument", "workdirArgument"), "shellTools", name)
        if name in PI_TOOLS or not _is_name(name):
            row.lose("It is not the name of another extension's tool.", wider=name != "bash")
        else:
            yield ShellTool(name, command, folder, row)


def _report_other_keys(source: ForeignFile, found: Permissions, *, older: bool) -> None:
    for name in _ONLY_LOOSEN:
        if not is_empty(source.data.get(name)):
            found.row(name).lose("It is not imported, so what it would let pass keeps the verdict of the rules.")
    known = ("permission", "yoloMode", "shellTools", *_HARMLESS, *_ONLY_LOOSEN, *(_OLDER_KEYS if older else ()))
    report_unread(found, source.data, known, notes=_NOTES)


def _report_undeclared_paths(found: Permissions) -> None:
    """The source holds the `path` of any tool against its path rules. Forge does so only for a declared argument."""
    restricts = any(
        clause.verdict != "allow" and clause.entry
        for scope, clauses in found.paths.items()
        if not scope.tools
        for clause in clauses
    )
    if restricts and any(clause.verdict == "allow" for clause in in_force(found.tools)):
        found.gaps.append("path rules see another extension's tool only once you declare it in toolArguments")


def read(source: ForeignFile) -> Permissions:
    found = Permissions(redirects_are_words=True)
    older = "permission" not in source.data
    is_yolo = source.data.get("yoloMode") is True
    found.shell_tools += _shell_tools(source, found)
    for tool, clause in (_older if older else _newer)(source, found):
        lifted = is_yolo and clause.verdict == "ask"
        for name, reading in as_meant(tool, clause._replace(verdict="allow") if lifted else clause):
            _add(found, name, reading, older=older)
    for family in _FAMILIES:
        _settle_directions(found, family)
    if is_yolo:
        found.remarks.append("yoloMode is on, so what would ask is allowed.")
    found.judges_whole_line = older
    _report_undeclared_paths(found)
    _report_other_keys(source, found, older=older)
    return found
