"""Reading OpenCode's opencode.json. The last match wins, and the file's entries come after the defaults."""

from collections.abc import Iterator

from forge.base.tool_names import MCP_PREFIX
from forge.importers.autocorrect import as_meant
from forge.importers.formats.permission_map import (
    as_command,
    as_host,
    as_tools,
    as_whole_tool,
    by_tool,
    clause_of,
    report_if_unknown,
)
from forge.importers.formats.unread_keys import report_unread
from forge.importers.model import ANYTHING, SEARCH_TOOLS, SUBAGENT_TOOLS, WRITING_TOOLS, Clause, Permissions, Scope
from forge.importers.precedence import fits
from forge.importers.source import ForeignFile, Members
from forge.importers.tool_rules import mcp_names
from forge.policy.toolset import FILE_TOOLS

_READ = Scope(("read",))
_OUTSIDE = (
    Scope(FILE_TOOLS, outside_only=True),
    Scope(
        commands=("cat", "cd", "chmod", "chown", "cp", "mkdir", "mv", "rm", "touch"),
        outside_only=True,
        comment="OpenCode also looks at the operands of these commands.",
    ),
)
_SEARCHES = {"grep": "grep", "glob": "find", "list": "ls"}
_OTHER_TOOLS = {"websearch": SEARCH_TOOLS, "task": SUBAGENT_TOOLS}
_NOT_IN_PI = ("skill", "doom_loop", "lsp", "question", "todoread", "todowrite", "codesearch", "plan_enter", "plan_exit")
_OWN = ("bash", "read", "edit", "external_directory", "webfetch", *_SEARCHES, *_OTHER_TOOLS)
_OTHER_NAMES = {"shell": "bash", "subagent": "task"}
_EDITING = ("write", "patch", "multiedit", "apply_patch")
_PERMISSION_KEYS = ("tools", "permission", "permissions")
_AGENT_LISTS = ("agent", "agents", "mode")
# The keys below decide no call.
_HARMLESS = (
    *("$schema", "logLevel", "server", "command", "skills", "reference", "references", "watcher", "snapshot", "share"),
    *("autoshare", "autoupdate", "disabled_providers", "enabled_providers", "model", "small_model", "username"),
    *("provider", "formatter", "lsp", "instructions", "layout", "attachment", "enterprise", "tool_output", "shell"),
    *("compaction", "theme", "keybinds", "tui"),
)
_HARMLESS_IN_AGENT = (
    *("model", "variant", "temperature", "top_p", "prompt", "description", "mode", "hidden", "options", "color"),
    *("steps", "maxSteps", "disable", "reasoningEffort", "textVerbosity"),
)
_HARMLESS_IN_SERVER = ("type", "command", "cwd", "environment", "enabled", "timeout", "url", "headers", "oauth")
_HARMLESS_EXPERIMENTS = ("disable_paste_summary", "batch_tool", "openTelemetry", "continue_loop_on_deny", "mcp_timeout")
_NOTES = {
    "plugin": "Plugins are not imported. Whatever they block is not blocked here.",
    "default_agent": "An agent's own permissions are not imported.",
    "subagent_depth": "Forge does not limit how deep subagents go.",
}


def _own(found: Permissions, tool: str, clause: Clause) -> None:
    """Adds a clause on one of OpenCode's own permissions."""
    if tool == "bash":
        found.commands.append(as_command(clause))
    elif tool == "read" and clause.pattern.startswith("mcp:"):
        found.tools += [each._replace(pattern="read_mcp_resource") for each in as_whole_tool(clause)]
    elif tool in ("read", "edit"):
        found.paths[_READ if tool == "read" else Scope(WRITING_TOOLS)].append(clause)
    elif tool == "external_directory":
        _outside(found, clause)
    elif tool == "webfetch":
        found.hosts += as_host(clause)
    elif tool in _SEARCHES:
        found.paths[Scope((_SEARCHES[tool],))] += as_whole_tool(clause)
    else:
        found.tools += [each._replace(pattern=name) for each in as_whole_tool(clause) for name in _OTHER_TOOLS[tool]]


def _outside(found: Permissions, clause: Clause) -> None:
    """Adds a clause of `external_directory`, which is about paths outside the project."""
    if not clause.pattern.endswith("*"):
        if clause.verdict == "allow":
            clause.lose("OpenCode matches it against FOLDER/*, so without a last * it allowed nothing.")
            return
        clause = clause._replace(pattern=f"{clause.pattern.rstrip('/')}/*", only_tightens=True)
    for scope in _OUTSIDE:
        found.paths[scope].append(clause)


def _add(found: Permissions, tool: str, clause: Clause) -> None:
    if tool in _NOT_IN_PI:
        clause.lose(f"Pi has no {tool} for Forge to restrict.", harmless=tool not in ("skill", "doom_loop"))
    elif tool in _EDITING and clause.verdict == "allow":
        clause.lose(f"OpenCode judges {tool} as edit, so it allowed nothing.")
    elif tool in _EDITING:
        _own(found, "edit", clause._replace(only_tightens=True))
    elif tool in _OWN:
        _own(found, tool, clause)
    elif tool in ("tool", "tools", "mcp") and clause.verdict != "allow" and clause.pattern != ANYTHING:
        # OpenCode has no such permission, but the author meant the tools that it names.
        _add(found, clause.pattern, clause._replace(pattern=ANYTHING, only_tightens=True))
    else:
        for name in _OWN:
            if fits(tool, name):
                _own(found, name, clause)
        names = [tool] if tool == ANYTHING or tool.startswith(MCP_PREFIX) else [tool, *mcp_names(tool)]
        found.tools += [each for whole in as_whole_tool(clause) for each in as_tools(whole, names)]
        report_if_unknown(tool, clause)


def _clauses(source: ForeignFile, found: Permissions, holder: Members, *keys: str) -> Iterator[tuple[str, Clause]]:
    switched_off: list[tuple[str, Clause]] = []
    for tool, is_on in source.members(holder.get("tools"), *keys, "tools").items():
        if not isinstance(is_on, bool):
            raise source.problem_at((*keys, "tools", tool), f"tools: {tool} must be true or false.")
        row = found.row(": ".join((*keys, "tools", tool, str(is_on).lower())))
        name, clause = (
            "edit" if tool in _EDITING and not is_on else tool,
            Clause("allow" if is_on else "deny", ANYTHING, row),
        )
        yield name, clause
        if is_on:
            switched_off = [each for each in switched_off if not (fits(each[0], name) or fits(name, each[0]))]
        elif name != ANYTHING:
            switched_off.append((name, clause))
    for tool, clause in by_tool(source, found, holder.get("permission"), *keys, "permission"):
        yield tool, clause
        if tool == clause.pattern == ANYTHING:
            # Whoever switched a tool off did not mean the catch-all to switch it on again.
            yield from switched_off
    listed = holder.get("permissions", [])
    for rule in listed if isinstance(listed, list) else [None]:
        if not (isinstance(rule, dict) and all(isinstance(rule.get(key), str) for key in ("action", "resource"))):
            raise source.problem_at((*keys, "permissions"), "permissions must list {action, resource, effect}.")
        tool, pattern = str(rule["action"]), rule["resource"]
        clause = clause_of(source, found, (*keys, "permissions", tool, pattern), pattern, rule.get("effect"))
        report_unread(found, rule, ("action", "resource", "effect"), *keys, "permissions", tool, pattern)
        yield _OTHER_NAMES.get(tool, tool), clause


def _report_other_keys(source: ForeignFile, found: Permissions) -> None:
    data = source.data
    report_unread(found, data, (*_PERMISSION_KEYS, *_AGENT_LISTS, *_HARMLESS, "mcp", "experimental"), notes=_NOTES)
    experiments = source.members(data.get("experimental"), "experimental")
    report_unread(found, experiments, _HARMLESS_EXPERIMENTS, "experimental")
    for name, server in source.members(data.get("mcp"), "mcp").items():
        if isinstance(server, dict):
            report_unread(found, server, _HARMLESS_IN_SERVER, "mcp", name)
        else:
            report_unread(found, {name: server}, (), "mcp")


def read(source: ForeignFile) -> Permissions:
    found = Permissions(redirects_are_words=True)
    if "permissions" in source.data:
        _add(found, ANYTHING, Clause("ask", ANYTHING))
    else:
        found.paths[_READ] += [Clause("ask", "*.env"), Clause("ask", "*.env.*"), Clause("allow", "*.env.example")]
        _outside(found, Clause("ask", ANYTHING))
    for tool, clause in _clauses(source, found, source.data):
        for name, reading in as_meant(tool, clause):
            _add(found, name, reading)
    for key in _AGENT_LISTS:
        for name, agent in source.members(source.data.get(key), key).items():
            settings = source.members(agent, key, name)
            for _, clause in _clauses(source, found, settings, key, name):
                clause.lose(f"It is for the agent {name} only. Give that a preset of its own.")
            report_unread(found, settings, (*_PERMISSION_KEYS, *_HARMLESS_IN_AGENT), key, name)
    _report_other_keys(source, found)
    return found
