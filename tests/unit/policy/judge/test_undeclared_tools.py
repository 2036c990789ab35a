"""Tools that no rule can see into, and built-in ones that Forge does not know. Nothing here is executed."""

import json

import pytest
from extension_double import Extension
from support import forge_cli, verdict

from forge import Forge
from forge.config.layout import find_layout
from forge.engine.answers import ONCE
from forge.policy.judge.argument_guesses import likely_kind
from forge.records.approvals import Approvals

SANDBOX = "sandbox: {mode: auto}\n"
RESTRICTED = "rules: [{verdict: deny, paths: ['**/.env', private/, locked.py]}]\n"


def always(tool):
    return f"Always allow `{tool}` in this project"


def started(work, text=SANDBOX, **host):
    work.preset(text)
    return Extension("p", **host)


def is_asked(pi, tool, /, **arguments):
    before = len(pi.awaited)
    pi.send("tool_call", call="1", tool=tool, input=arguments, original={})
    return len(pi.awaited) > before


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("shell", "code cmd command shell_command commandLine script pythonCode steps.command argv"),
        ("read", "path filePath file_name files input_file directory"),
        (None, "query countryCode status_code xpath jsonPath profile source destination description codec name"),
    ],
)
def test_what_an_argument_looks_like(kind, names):
    assert {name: likely_kind("tool", name) for name in names.split()} == dict.fromkeys(names.split(), kind)


def test_a_vague_name_counts_only_with_further_evidence():
    assert [likely_kind("move_file", "source"), likely_kind("load", "source", "~/a")] == ["write", "read"]
    assert likely_kind("route", "destination", "Paris") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SANDBOX, True),
        (RESTRICTED, False),
        (SANDBOX + "toolArguments: {run: {}}", False),
        (SANDBOX + "toolArguments: {'r*': {file: read}}", False),
        (SANDBOX + "toolArguments: {'*': {file: read}}", True),
        (SANDBOX + "rules: [{verdict: deny, tools: [run], when: {required: [force]}}]", False),
        (SANDBOX + "rules: [{verdict: deny, tools: ['*'], when: {required: [force]}}]", True),
        (SANDBOX + "tools: {allow: [run]}", True),
    ],
)
def test_only_a_tool_that_nobody_has_named_is_asked_about(work, text, expected):
    pi = started(work, text)
    pi.register("run", "code")
    assert (is_asked(pi, "run", code="1"), pi.runs("run", code="1")) == (expected, not expected)


@pytest.mark.parametrize("trusted", [True, False])
def test_an_untrusted_projects_policy_ends_no_question(work, trusted):
    work.preset(SANDBOX, user=True)
    work.write(".pi/forge/policy.yaml", "toolArguments: {run: {code: url}}")
    work.write(work.home / ".pi/forge/policy.yaml", "toolArguments: {mine: {}}")
    pi = Extension("p", trusted=trusted)
    pi.register("run", "code")
    pi.register("mine", "code")
    assert (is_asked(pi, "run", code="a"), is_asked(pi, "mine", code="a")) == (not trusted, False)


def test_a_nested_argument_counts_where_it_is_given(work):
    pi = started(work)
    pi.register("plan", "steps", "steps.title", "steps.command")
    pi.register("search", "query", "path")
    assert not is_asked(pi, "plan", steps=[{"title": "a"}])
    assert is_asked(pi, "plan", steps=[{"title": "a"}, {"command": "ls"}])
    assert is_asked(pi, "search", query="a")


def test_a_lasting_approval_is_for_the_tool_behind_a_proxy(work):
    pi = started(work, SANDBOX + "toolArguments: {mcp__files__read: {path: read}}")
    pi.register("mcp", "tool", "args", "server")
    pi.register("mcpScript", "code")
    assert not is_asked(pi, "mcpScript", code="1")
    assert not is_asked(pi, "mcp", tool="files_read", args={"path": "a"})
    pi.answers = [always("files_run")]
    assert is_asked(pi, "mcp", server="files", tool="run", args={"cmd": "ls"})
    assert not is_asked(pi, "mcp", tool="files_run", args='{"cmd": "pwd"}')
    assert is_asked(pi, "mcp", tool="files_other", args={"cmd": "ls"})
    assert is_asked(pi, "mcp", tool="*", args={"cmd": "ls"})
    assert "Always" not in json.dumps(pi.awaited[-1])


def test_an_approved_tool_is_listed_exported_and_removed(work):
    pi = started(work, SANDBOX + RESTRICTED)
    pi.register("run", "code")
    pi.register("ctx_execute", "language", "code")
    assert pi.runs("run", always("run"), code="1")
    assert pi.runs("ctx_execute", always("ctx_execute"), language="python", code="1")
    assert pi.runs("run", code="2")
    assert not pi.runs("ctx_execute", language="shell", code="cat .env")
    listed = json.loads(forge_cli("approvals", "--json").stdout)
    assert listed[0] == {"kind": "tool", "entry": "run", "exact": False, "confined": False}
    assert "whatever the tool run does unchecked" in forge_cli("approvals").stdout
    exported = work.open(SANDBOX + forge_cli("approvals", "export").stdout)
    assert [verdict(exported, tool, code="1") for tool in ("run", "ctx_execute", "other")] == ["allow", "allow", "ask"]
    forge_cli("approvals", "remove", "run")
    assert is_asked(pi, "run", code="2")


def test_approving_a_tool_leaves_a_file_that_earlier_releases_can_read(work):
    stored = [
        {"kind": "command", "entry": "git tag", "exact": False, "confined": True},
        {"kind": "host", "entry": "a.test", "exact": False, "confined": False},
    ]
    path = work.write(Approvals(find_layout()).path, json.dumps({"version": 1, "project": "/p", "approvals": stored}))
    pi = started(work)
    pi.register("run", "code")
    assert pi.runs("run", always("run"), code="1")
    assert json.loads(path.read_text()) == {"version": 1, "project": str(work.project), "approvals": stored}
    assert [each.entry for each in Approvals(find_layout()).read()] == ["git tag", "a.test", "run"]


def test_the_log_suggests_declaring_the_tool(work):
    from forge.analysis.fixes.suggestions import suggest

    pi = started(work)
    pi.register("run", "command")
    pi.call("run", ONCE, command="ls")
    record = json.loads(forge_cli("log", "--json").stdout)
    assert [(edit.action, edit.value) for edit in suggest(record)] == [("tool", "run")]


def test_a_folder_that_the_tool_does_not_take_cannot_move_its_path(work):
    pi = started(work, RESTRICTED)
    pi.register("read_symbol", "path", "symbol")
    assert [pi.runs("read_symbol", path=path, cwd="elsewhere") for path in ("private/a.py", "a.py")] == [False, True]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("mcp", {"action": "install", "url": "https://a.test"}, "deny"),
        ("ctx_execute", {"language": "shell", "code": "ls"}, "allow"),
        ("ctx_execute", {"language": "shell", "code": "cat a", "cwd": "private"}, "deny"),
        ("ctx_execute", {"language": "python", "code": "1"}, "ask"),
        ("ctx_execute", {"code": "ls"}, "ask"),
        ("ctx_execute_file", {"language": "shell", "code": "ls", "path": ".env"}, "deny"),
        ("ctx_batch_execute", {"commands": [{"command": "ls"}, {"command": "cat .env"}]}, "deny"),
        ("ctx_index", {"path": "src"}, "ask"),
        ("ctx_index", {"path": "docs"}, "allow"),
        ("ctx_fetch_and_index", {"requests": [{"url": "file:///a/.env"}]}, "deny"),
        ("ast_grep_search", {"paths": ["src"]}, "allow"),
        ("ast_grep_search", {"paths": []}, "ask"),
        ("ast_grep_search", {"paths": ["private"]}, "deny"),
        ("ast_grep_search", {"paths": ["--no-ignore=hidden", "src"]}, "deny"),
        ("ast_grep_replace", {"paths": [".pi/forge/a.js"]}, "allow"),
        ("ast_grep_replace", {"paths": [".pi/forge/a.js"], "apply": True}, "deny"),
        ("ast_grep_replace", {"paths": [".pi"], "apply": True}, "deny"),
        ("ast_grep_replace", {"paths": ["src"], "apply": True}, "allow"),
        ("lsp_navigation", {"operation": "rename", "path": "src/a.py"}, "allow"),
        ("lsp_navigation", {"operation": "rename", "path": "src/a.py", "apply": True}, "ask"),
        ("lsp_navigation", {"path": "src/a.py", "newFilePath": ".pi/a.py", "apply": True}, "deny"),
        ("lens_diagnostic_mark", {"filePath": ".pi/a.py", "disposition": "defer"}, "allow"),
        ("lens_diagnostic_mark", {"filePath": ".pi/a.py", "disposition": "suppress"}, "deny"),
    ],
)
def test_a_known_packages_argument_meets_the_rules(work, tool, arguments, expected):
    for path in ("src/a.py", "src/.env", "docs/a.md", "private/a.py"):
        work.write(path, "")
    assert verdict(work.open(RESTRICTED), tool, **arguments) == expected


def test_code_that_no_rule_can_see_is_denied_where_other_commands_are(work):
    work.preset("otherCommands: deny\ntoolArguments: {ctx_execute: {}}")
    assert verdict(Forge.open("p"), "ctx_execute", language="python", code="1") == "deny"


def newer_pi(work, text):
    pi = started(work, text)
    pi.register("download", "url", built_in=True)
    pi.register("bash", "command", "timeout", "cwd", built_in=True)
    pi.register("edit", "path", "edits", "edits.oldText", "edits.newText", "edits.file", built_in=True)
    pi.register("read", "path", "host", built_in=False)
    return pi


def test_what_pi_has_added_to_its_tools_is_asked_about(work):
    pi = newer_pi(work, RESTRICTED)
    edit = {"oldText": "a", "newText": "b"}
    assert is_asked(pi, "download")
    assert is_asked(pi, "bash", command="ls", cwd="private")
    assert is_asked(pi, "edit", path="a", edits=[edit, {**edit, "file": ".env"}])
    assert "edits.file is an argument of edit that this Forge does not know" in pi.awaited[-1][1]["title"]
    assert not is_asked(pi, "bash", command="ls", cwd=None, made_up="a")
    assert not is_asked(pi, "edit", path="a", edits=[edit])
    assert not is_asked(pi, "read", path="a", host="a")
    assert pi.runs("download", ONCE)


def test_without_restrictions_it_is_only_listed(work):
    pi = newer_pi(work, "system: Mine.")
    assert pi.runs("download")
    pi.command("/forge status --json")
    unknown = json.loads(pi.said("notify")[-1]["text"])["unknown"]
    assert unknown == {"tools": ["download"], "arguments": {"bash": ["cwd"], "edit": ["edits.file"]}}


def test_diff_counts_a_tool_that_may_run_unchecked_as_wider(work):
    work.preset("extends: coding", "old")
    work.preset("extends: coding\ntoolArguments: {run_it: {}}", "new")
    assert "toolArguments gains run_it: {}" in forge_cli("diff", "old", "new").stdout.partition("Wider: ")[0]
    assert forge_cli("diff", "old", "new", "--fail-on-wider").returncode == 1
