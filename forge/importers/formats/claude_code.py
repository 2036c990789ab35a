"""Reading Claude Code's settings.json.

There deny beats ask, which beats allow. The lists are read in the opposite order, so that the last match wins.
"""

import json
import re
from pathlib import Path

from forge.base import domains
from forge.base.tool_names import MCP_PREFIX, underscored
from forge.config.models import Access, Names, Verdict
from forge.importers.autocorrect import readings
from forge.importers.formats.claude_code_names import CRITICAL, HARMLESS_KEYS, OWN_FOLDER, PROTECTED, WORKTREES
from forge.importers.formats.unread_keys import is_empty, report_unread
from forge.importers.model import (
    ANYTHING,
    REDIRECT,
    SEARCH_TOOLS,
    STRICTNESS,
    SUBAGENT_TOOLS,
    WRITING_TOOLS,
    Clause,
    ForeignEntry,
    Permissions,
    Scope,
)
from forge.importers.path_and_host_rules import hosts_around
from forge.importers.path_patterns import escaped, from_gitignore
from forge.importers.precedence import fits, literal
from forge.importers.source import ForeignFile, Members
from forge.policy.toolset import SCRIPT_TOOLS

_MODES: dict[str, Verdict] = {
    **dict.fromkeys(("default", "manual", "acceptEdits", "plan", "auto"), "ask"),
    "dontAsk": "deny",
    "bypassPermissions": "allow",
}
_BLOCK_READS, _BLOCK_WRITES = "blockReadsOutsideWorkingDirectories", "blockWritesOutsideWorkingDirectories"
_NO_BYPASS = "disableBypassPermissionsMode"
_SWITCHES = {
    _BLOCK_READS: (True, False),
    _BLOCK_WRITES: (True, False),
    _NO_BYPASS: ("disable",),
    "disableAutoMode": ("disable",),
}
_KEYS = (*STRICTNESS, "defaultMode", "additionalDirectories")
_NOTES = {
    "hooks": "Hooks are not imported. Whatever they block is not blocked here.",
    "enabledPlugins": "Plugins are not imported. Whatever their hooks block is not blocked here.",
    "sandbox": "It is not imported. Commands run unconfined until you give this preset a sandbox.",
}
_FILE_READERS = ("ls", "cat", "head", "tail", "grep", "wc", "diff", "stat", "du", "find", "cd")
_FILE_CHANGERS = ("tee", "cp", "mv", "rm", "rmdir", "mkdir", "touch", "sed")
_WHOLE_FOLDER = r'\s((\.|(\.\.|[~/$"])\S*)/)?\*(?![^\s;&|)])'
"""Finds an operand that stands for everything in a folder, unless it plainly names one below the working folder."""
_FIND_ACTS = ("find -delete", "find -exec*", "find -ok*", "find -fprint*", "find -fls")
_READ_ONLY: dict[str, Names] = {
    **dict.fromkeys((*_FILE_READERS, "echo", "pwd", "which"), ()),
    "git status": (),
    **{f"git {name}": (f"git {name} --output",) for name in ("diff", "log", "show")},
    "find": _FIND_ACTS,
}
_READS = [Scope((tool,)) for tool in ("read", "grep", "find", "ls")]
_SHELL_READS = Scope(access="read", commands=_FILE_READERS, comment="The read-only commands keep to the same files.")
_REDIRECTS = Scope(("bash",), "write", line=REDIRECT, comment="A redirect's target counts as an edit.")
_EDITS = [*(Scope((tool,)) for tool in WRITING_TOOLS), _REDIRECTS]
_FILE_TOOLS = {
    "Read": [*_READS, _SHELL_READS],
    "Grep": [Scope(("grep",))],
    "Glob": [Scope(("find",))],
    "LS": [Scope(("ls",))],
    "Edit": _EDITS,
    "Write": [Scope(("write",))],
    "MultiEdit": [Scope(("edit",))],
    "NotebookEdit": [],
}
_WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_OTHER_TOOLS = {
    "WebSearch": SEARCH_TOOLS,
    "Task": SUBAGENT_TOOLS,
    "Agent": SUBAGENT_TOOLS,
    "PowerShell": ("powershell",),
}
_NO_COUNTERPART = ("TodoWrite", "TodoRead", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode")
_BY_LOWER_CASE = {name.lower(): name for name in ("Bash", "WebFetch", *_FILE_TOOLS, *_OTHER_TOOLS)}
_ENTRY = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
_INSIDE_PARENTHESES = re.compile(r"(?<=\() | (?=\)\Z)")
_ENTRY_WITH_TYPOS = re.compile(r"\s*([\w*.-]+)[\s:]*(?:\((.*?)\)?|(\S.*?))?\s*", re.DOTALL)


def _spelt(clause: Clause, paths: Names) -> Clause:
    return clause._replace(pattern=literal(" ".join(paths)), spelt=paths)


def _tool_in(entry: str) -> str | None:
    parsed = _ENTRY_WITH_TYPOS.fullmatch(entry)
    return parsed[1] if parsed else None


def _folder(path: str) -> str:
    path = re.sub(r"\A//", "/", escaped(path)).rstrip("/") if path else "."
    return f"{path}/**" if re.match(r"/|~(/|\Z)|\.\.?(/|\Z)|\Z", path) else f"./{path}/**"


class _SettingsReader:
    """Collects the clauses of one settings file: call `defaults`, then `entry` for each entry, then `finish`.

    An allow entry counts only as Claude Code reads it. A deny or ask entry also counts as its author meant it, even
    if a typo or a pasted character makes Claude Code ignore it.
    """

    def __init__(self, source: ForeignFile, mode: str, folders: Names, allowed: set[str]) -> None:
        self._allowed = allowed
        self.found, self._mode, self._folders = Permissions(), mode, folders
        is_users = source.path.absolute().parent == Path.home() / ".claude"
        self._base = "~/.claude" if is_users else "."

    def defaults(self) -> None:
        found, default = self.found, Clause(_MODES[self._mode], ANYTHING)
        project = _spelt(Clause("allow", ""), ("./**", *self._folders))
        for clauses in (found.commands, found.hosts, found.tools):
            clauses.append(default)
        found.commands += [Clause("allow", name, may_go_on=True, but=but) for name, but in _READ_ONLY.items()]
        for scope in (*_READS, _SHELL_READS):
            found.paths[scope] += [default, project]
        for scope in _EDITS:
            found.paths[scope] += [default, project] if self._mode == "acceptEdits" else [default]

    def finish(self) -> None:
        """Adds the clauses that depend on the mode and on all the entries together."""
        found, default = self.found, _MODES[self._mode]
        if self._mode == "plan":
            found.paths[Scope(access="write")].append(Clause("deny", ANYTHING, reason="This is plan mode."))
        elif default != "allow":
            self._protect(default)
        self._guard_removals()
        if any(each.verdict == "allow" and each.pattern.startswith(MCP_PREFIX) for each in found.tools):
            # Pi reaches MCP tools through its script tools. Allowing those is safe, since each call inside a script
            # is judged by itself.
            found.tools[1:1] = [Clause("allow", name) for name in SCRIPT_TOOLS]
        allowed = [each.pattern for each in found.commands if each.verdict == "allow" and each.entry]
        unnamed = tuple(name for name in _FILE_READERS if not any(fits(pattern, name) for pattern in allowed))
        clauses = found.paths.pop(_SHELL_READS)
        if any(each.verdict != "allow" and each.entry for each in clauses):
            unnamed = _FILE_READERS
        if unnamed:
            found.paths[_SHELL_READS._replace(commands=unnamed)] = clauses

    def _allowed_among(self, programs: Names) -> Names:
        """Returns the programs that the file allows, if only with certain arguments."""
        allowed = [each.pattern.partition(" ")[0] for each in self.found.commands if each.verdict == "allow"]
        return tuple(name for name in programs if any(fits(pattern, name) for pattern in allowed))

    def _guard_removals(self) -> None:
        """Adds Claude Code's critical paths, whose removal no mode and no entry allows."""
        if not (removers := self._allowed_among(("rm", "rmdir"))):
            return
        scope = Scope(access="write", commands=removers, comment="Claude Code never removes these unasked.")
        clause = Clause("deny" if self._mode == "dontAsk" else "ask", "")
        contents = ("~/*", "./*", *(folder.removesuffix("*") for folder in self._folders))
        self.found.paths[scope].append(_spelt(clause, CRITICAL))
        self.found.paths[scope._replace(line=_WHOLE_FOLDER)].append(_spelt(clause, contents))

    def _protect(self, default: Verdict) -> None:
        """Adds Claude Code's protected paths, for each way of writing that the file allows."""
        found, scopes = self.found, []
        if any(each.verdict == "allow" for scope in _EDITS for each in found.paths[scope]):
            scopes += [Scope(WRITING_TOOLS), _REDIRECTS]
        if changers := self._allowed_among(_FILE_CHANGERS):
            scopes.append(Scope(access="write", commands=changers))
        for scope in scopes:
            found.paths[scope._replace(comment="Claude Code never edits these unasked.")] += [
                Clause(default, "*/.claude/*", spelt=(OWN_FOLDER,)),
                Clause("allow", "*/.claude/worktrees/*", spelt=(WORKTREES,)),
                _spelt(Clause(default, ""), PROTECTED),
            ]

    def block_outside(self, key: str) -> None:
        """Adds one of the two switches that keep the file tools in the working folders, whatever is allowed."""
        paths, comment = self.found.paths, f"{key} is on."
        inside = _spelt(Clause("allow", ""), ("./**", *self._folders))
        tools = WRITING_TOOLS if key == _BLOCK_WRITES else ("read", "grep", "find", "ls")
        paths[Scope(tools, comment=comment)] += [Clause("deny", ANYTHING), inside]
        if key == _BLOCK_WRITES:
            settings = _spelt(Clause("deny", ""), ("**/.claude/settings{,.local}.json",))
            paths[Scope(tools, comment=comment)].append(settings)
        else:
            asked = Clause("deny" if self._mode == "dontAsk" else "ask", ANYTHING)
            paths[Scope(("bash",), comment=comment)] += [asked, inside]

    def entry(self, verdict: Verdict, text: str) -> None:
        row = self.found.row(text)
        clause = Clause("deny" if (verdict, self._mode) == ("ask", "dontAsk") else verdict, ANYTHING, row)
        meant = [] if verdict == "allow" else [_INSIDE_PARENTHESES.sub("", each) for each in readings(text)]
        likeliest, *others = [*meant, text]
        self._reading(clause, likeliest)
        # The other readings apply too if they name the same tool. Each gets a spare row, so that the report tells
        # only of the likeliest.
        for other in others:
            if _tool_in(other) == _tool_in(likeliest):
                self._reading(clause._replace(entry=ForeignEntry()), other)

    def _reading(self, clause: Clause, text: str) -> None:
        verdict = clause.verdict
        if parsed := _ENTRY.fullmatch(text):
            tool, specifier = parsed[1], parsed[2]
        elif verdict != "allow" and (parsed := _ENTRY_WITH_TYPOS.fullmatch(text)):
            tool, specifier = parsed[1], parsed[2] or parsed[3]
        else:
            clause.lose("It is neither Tool nor Tool(specifier), so Claude Code ignores it too.")
            return
        if verdict != "allow":
            tool, specifier = _BY_LOWER_CASE.get(tool.lower(), tool), specifier or None
        if specifier == "":
            clause.lose("Its parentheses are empty.")
        elif "*" in tool and not tool.startswith(MCP_PREFIX):
            self._many(clause, tool)
        else:
            self._one(clause, tool, specifier)

    def _many(self, clause: Clause, pattern: str) -> None:
        """Adds an entry whose tool name is a wildcard."""
        if clause.verdict == "allow":
            clause.lose("Claude Code ignores an allow whose tool is a wildcard.")
            return
        for tool in _BY_LOWER_CASE.values():
            if fits(pattern, tool) and tool != "NotebookEdit":
                self._one(clause, tool, None)
        self.found.tools.append(clause._replace(pattern=pattern))

    def _one(self, clause: Clause, tool: str, specifier: str | None) -> None:
        if tool == "Bash":
            self._command(clause, specifier or ANYTHING)
        elif tool in _FILE_TOOLS:
            self._file(clause, tool, specifier)
        elif tool == "WebFetch":
            self._host(clause, specifier or ANYTHING)
        elif not (tool in _OTHER_TOOLS or tool.startswith(MCP_PREFIX)):
            clause.lose(f"Pi has no {tool} tool.", harmless=tool in _NO_COUNTERPART)
        elif specifier not in (None, ANYTHING) and clause.verdict == "allow":
            clause.lose("Forge cannot allow a part of this tool.")
        elif tool in _OTHER_TOOLS:
            self.found.tools += [clause._replace(pattern=name) for name in _OTHER_TOOLS[tool]]
        else:
            self._mcp(clause, tool)

    def _command(self, clause: Clause, specifier: str) -> None:
        text = re.sub(r"\*+", "*", specifier.strip()).replace("?", literal("?"))
        words = re.sub(r" *[ :]\*\Z", "", text) or ANYTHING
        # In Claude Code, no wildcard lets `find` delete files or run a program.
        but = _FIND_ACTS if clause.verdict == "allow" and text in ("find *", "find:*", "find*") else ()
        may_go_on = words not in (ANYTHING, text)
        self.found.commands.append(clause._replace(pattern=words, may_go_on=may_go_on, but=but))

    def _file(self, clause: Clause, tool: str, pattern: str | None) -> None:
        scopes, restricts = _FILE_TOOLS[tool], clause.verdict != "allow"
        stops_edits = tool == "Read" and clause.verdict == "deny"
        if pattern is None and scopes:
            if stops_edits:
                scopes = [*scopes, *_EDITS]
            for scope in scopes:
                self.found.paths[scope].append(clause)
        elif pattern is None or not (scopes or restricts):
            clause.lose(f"Pi has no {tool} tool.", harmless=True)
        elif pattern.startswith("!"):
            clause.lose("Forge does not take a negated pattern back from the others.", harmless=True)
        elif restricts:
            access: Access = "write" if tool in _WRITERS else "read"
            scope = Scope() if stops_edits else Scope(access=access)
            self.found.paths[scope].append(_spelt(clause, from_gitignore(pattern, self._base, restricts=True)))
        elif tool in ("Read", "Edit"):
            for scope in scopes:
                self.found.paths[scope].append(_spelt(clause, from_gitignore(pattern, self._base, restricts=False)))
        else:
            meant = "Edit" if tool in _WRITERS else "Read"
            if self._allowed.isdisjoint((meant, f"{meant}({pattern})")):
                clause.lose(f"Claude Code never consults a path on {tool}, so it allowed nothing. Write {meant}(...).")

    def _host(self, clause: Clause, specifier: str) -> None:
        host = domains.canonical(specifier.removeprefix("domain:").strip())
        if domains.is_pattern(host) and (specifier.startswith("domain:") or specifier == ANYTHING):
            self.found.hosts.append(clause._replace(pattern=host))
        elif clause.verdict == "allow":
            clause.lose("It is not domain:HOST or domain:*.HOST.")
        else:
            self.found.hosts.append(clause._replace(pattern=hosts_around(host)))

    def _mcp(self, clause: Clause, name: str) -> None:
        server, _, tool = name.removeprefix(MCP_PREFIX).partition("__")
        if "*" in server and clause.verdict == "allow":
            clause.lose("Claude Code ignores an allow that names no server.")
        else:
            whole = name if tool or server.endswith("*") else f"{MCP_PREFIX}{server}__*"
            self.found.tools.append(clause._replace(pattern=underscored(whole)))


def _report_key(found: Permissions, name: str, value: object) -> None:
    if (meant := name.strip().lower()) in ("ask", "deny"):
        found.remarks.append(f"Claude Code ignores permissions.{name}. Here it holds as {meant}.")
        return
    values = value if isinstance(value, list) and value else [value]
    for each in values:
        text = each if isinstance(each, str) else json.dumps(each)
        note = f"permissions.{name} was not imported. Forge reads {', '.join(_KEYS)}."
        found.row(f"{name}: {text}").lose(note, wider=meant != "allow" and not is_empty(value))


def _mode(source: ForeignFile, settings: Members, *, may_bypass: bool) -> str:
    mode = settings.get("defaultMode", source.data.get("defaultMode", "default"))
    if not isinstance(mode, str) or mode not in _MODES:
        raise source.problem_at(["defaultMode"], f"defaultMode must be one of {', '.join(_MODES)}.")
    return "default" if mode == "bypassPermissions" and not may_bypass else mode


def read(source: ForeignFile) -> Permissions:
    settings = source.members(source.data.get("permissions"), "permissions")
    switches = {name: value for name, value in settings.items() if value in _SWITCHES.get(name, ())}
    mode = _mode(source, settings, may_bypass=_NO_BYPASS not in switches)
    folders = source.texts(settings.get("additionalDirectories"), "permissions", "additionalDirectories")
    allowed = set(source.texts(settings.get("allow"), "permissions", "allow"))
    reader = _SettingsReader(source, mode, tuple(map(_folder, folders)), allowed)
    reader.defaults()
    known = (*_KEYS, *switches)
    unknown = [(name, value) for name, value in (*settings.replaced, *settings.items()) if name not in known]
    for verdict in STRICTNESS:
        # Claude Code would use the last of two lists with one name, but the author meant both denials.
        earlier = [value for name, value in settings.replaced if name == verdict]
        for text in (text for value in earlier for text in source.texts(value, "permissions", verdict)):
            if verdict == "allow":
                reader.found.row(text).lose("A later allow list replaces this one.")
            else:
                reader.entry(verdict, text)
        miscased = [(name, value) for name, value in unknown if name.strip().lower() == verdict != "allow"]
        for name, value in [(verdict, settings.get(verdict)), *miscased]:
            for text in source.texts(value, "permissions", name):
                reader.entry(verdict, text)
    reader.finish()
    for name, value in switches.items():
        reader.found.row(f"{name}: {str(value).lower()}")
        if value and name in (_BLOCK_READS, _BLOCK_WRITES):
            reader.block_outside(name)
    for name, value in unknown:
        _report_key(reader.found, name, value)
    report_unread(reader.found, source.data, ("permissions", "defaultMode", *HARMLESS_KEYS), notes=_NOTES)
    if mode == "auto":
        reader.found.remarks.append("defaultMode: auto lets a model decide. Here those calls ask.")
    return reader.found
