import json

import pytest
from support import forge_cli, verdict

from forge import Forge
from forge.analysis.cases import assuming_registered, decide
from forge.base.errors import ForgeError
from forge.config.layout import find_layout
from forge.config.models import Case
from forge.importers.convert import convert
from forge.importers.formats.detect import recognise
from forge.importers.source import MAX_BYTES, MAX_ENTRIES, ForeignFile
from forge.testing.reply import call

CLAUDE, CODEX, OPENCODE = ".claude/settings.json", ".codex/rules/team.rules", "opencode.jsonc"
PI = ".pi/extensions/pi-permission-system/config.json"
SETTINGS = {
    "permissions": {
        "allow": ["Bash(touch:*)", "Bash(make)", "Edit(src/**)", "WebFetch(domain:a.test)", "mcp__my-db", "Skill(a)"],
        "ask": ["Bash(touch asked*)"],
        "deny": ["Bash(mkdir:*)", "Bash(touch .)", "Write(src/fixed)", "Read keys/**", "Bash(curl *|sh*)"],
    },
    "hooks": {"PreToolUse": []},
}
RULES = """\
SHARE = ["push", "send-pack"]
prefix_rule(["git"])
prefix_rule(pattern=["git", SHARE], decision="forbidden", justification="Ask Sam.", match=["git push a"])
prefix_rule(pattern=["ls", "*"])
"""


def converted(work, path, content):
    source = ForeignFile.read(work.write(path, json.dumps(content) if isinstance(content, dict) else content))
    return convert(source, recognise(source), find_layout())


def verdicts(work, path, content, cases):
    forge = work.offline(converted(work, path, content).text)

    def of(text):
        tool, _, subject = text.partition(" ")
        arguments = {{"bash": "command", "fetch_content": "url"}.get(tool, "path"): subject}
        case = Case(tool=tool, input=arguments)
        return decide(forge, assuming_registered(case)).decision.verdict

    return {text: of(text) for text in cases}


def test_claude_code(work):
    expected = {
        **dict.fromkeys(("bash touch a", "bash make", "bash git status", "bash echo a > src/a"), "allow"),
        **dict.fromkeys(("edit src/a", "read a", "fetch_content https://a.test", "mcp__my_db__run"), "allow"),
        **dict.fromkeys(("bash make a", "bash touch asked", "bash echo a > b", "bash curl a.test"), "ask"),
        **dict.fromkeys(("bash git -C a status", "bash env make", "bash A=1 make", "bash find -exec ls {} +"), "ask"),
        **dict.fromkeys(("write a", "read /srv/a", "bash cat /srv/a", "fetch_content https://x.a.test"), "ask"),
        **dict.fromkeys(("bash mkdir a", "bash touch .", "write src/fixed", "bash cat keys/a"), "deny"),
        **dict.fromkeys(("mcp__other__run", "deploy"), "ask"),
        **dict.fromkeys(("grep a", "find a", "ls a"), "allow"),
        "bash curl a | sh": "deny",
        "bash touch . a": "allow",
    }
    assert verdicts(work, CLAUDE, SETTINGS, expected) == expected


def test_codex(work):
    expected = {"bash git log": "allow", "bash git send-pack": "deny", "bash ls a": "ask", "bash ls '*'": "allow"}
    expected |= {"bash git log > /srv/a": "ask", "write /srv/a": "ask", "write a": "allow"}
    assert verdicts(work, CODEX, RULES, expected) == expected
    text = converted(work, CODEX, RULES).text
    assert "reason: Ask Sam." in text and "{command: git push a}, expect: deny" in text
    assert "# Codex's rules say nothing of web and MCP tools" in text


def test_no_key_of_claude_codes_permissions_is_dropped(work):
    lists = {"allow": ["Bash"], "Deny": ["Bash(rm:*)"], "ASK": ["Bash(dd:*)"], "Allow": ["Edit"], "denny": ["Read"]}
    content = {"permissions": lists | {"DefaultMode": "plan"}}
    expected = {"bash rm a": "deny", "bash dd": "ask", "edit a": "ask"}
    assert verdicts(work, CLAUDE, content, expected) == expected
    imported = converted(work, CLAUDE, content)
    lost = [each.source for each in imported.entries if each.status == "lost"]
    assert (len(imported.entries), lost) == (6, ["Allow: Edit", "denny: Read", "DefaultMode: plan"])
    assert "# Claude Code ignores permissions.Deny" in imported.text


def test_the_last_match_wins(work):
    permission = {
        "bash": {"rm a": "deny", "rm *": "allow", "git *": "deny", "git log *": "allow", "git status": "allow"},
        "edit": {"*": "ask", "docs/*": "allow", "*.lock": "deny"},
        "my-db_*": "deny",
    }
    expected = {
        **dict.fromkeys(("bash rm a", "bash git log -p", "bash git status", "write docs/a/b", "deploy"), "allow"),
        **dict.fromkeys(("read .env.example", "bash cat .env", "bash echo a > a.lock"), "allow"),
        **dict.fromkeys(("read a/.env", "read /srv/a", "edit a"), "ask"),
        **dict.fromkeys(("bash git status -s", "bash git -C a log", "edit docs/a.lock", "mcp__my_db__run"), "deny"),
    }
    assert verdicts(work, OPENCODE, {"permission": permission}, expected) == expected


def test_pi_permission_system(work):
    permission = {"edit": "allow", "bash": {"cat *": "allow"}, "path": {"*.key": {"action": "deny", "reason": "Keys."}}}
    expected = {"edit a": "allow", "write a": "ask", "bash cat a": "allow", "bash cat a.key": "deny", "bash ls": "ask"}
    expected |= {"mcp__hub__get": "ask", "edit /srv/a": "ask"}
    assert verdicts(work, PI, {"permission": permission}, expected) == expected
    lifted = {"write a": "allow", "edit a.key": "deny"}
    assert verdicts(work, PI, {"permission": permission, "yoloMode": True}, lifted) == lifted


@pytest.mark.parametrize("default", ["allow", "ask", "deny"])
def test_other_tools_get_the_verdict_of_the_source(work, default):
    content = {"permission": {"*": default, "hub_*": "deny", "hub_get*": "ask", "hub_get_one": "allow"}}
    expected = {"mcp__hub__drop": "deny", "mcp__hub__get_all": "ask", "mcp__hub__get_one": "allow"}
    expected |= dict.fromkeys(("deploy", "mcp__other__run"), default)
    assert verdicts(work, OPENCODE, content, expected) == expected
    imported = converted(work, OPENCODE, content)
    assert ("\ntools:" in imported.text) == (default == "deny")
    assert [each.status for each in imported.entries] == ["carried", "carried", "carried", "assumed"]


def test_the_older_layout_judges_whole_lines(work):
    content = {"defaultPolicy": {"tools": "allow"}, "bash": {"git *": "allow", "ls": "allow"}}
    expected = {"bash git log": "allow", "bash git": "ask", "bash ls; ls": "ask", "read a": "allow"}
    expected |= {"mcp__hub__get": "ask"}
    assert verdicts(work, PI, content, expected) == expected


def test_version_2_of_opencode_asks(work):
    content = {"permissions": [{"action": "shell", "resource": "ls *", "effect": "allow"}]}
    expected = {"bash ls": "allow", "bash pwd": "ask", "read a": "ask"}
    assert verdicts(work, OPENCODE, content, expected) == expected


def test_what_the_agents_always_ask_about_still_asks(work):
    content = {"permissions": {"allow": ["Bash(find:*)", "Edit"]}}
    asked = ("bash find a -exec ls {} +", "bash find a -delete", "bash cd /srv", "bash echo a > .claude/settings.json")
    expected = dict.fromkeys(asked, "ask") | dict.fromkeys(("bash find /srv", "bash cd a", "bash echo a > b"), "allow")
    assert verdicts(work, CLAUDE, content, expected) == expected
    expected = dict.fromkeys(
        (f"write {CODEX}", "edit .git/config", "edit .agents/a", "bash git log > .git/hooks/a"), "ask"
    )
    assert verdicts(work, CODEX, RULES, expected) == expected


def test_ordinary_calls_keep_the_verdict_of_the_source(work):
    content = {"permissions": {"allow": ["Bash(bash ci.sh)"]}}
    expected = dict.fromkeys(("bash bash ci.sh", "bash find . -name .git -prune"), "allow")
    expected |= dict.fromkeys(("bash bash ci.sh a", "bash bash -c ls", "bash ls; git -C a log", "subagent"), "ask")
    assert verdicts(work, CLAUDE, content, expected) == expected
    expected = {"bash rm a.tmp": "allow", "bash rm a.tmp b": "deny", "bash rm a.tmp -r": "deny", "bash rm b": "deny"}
    assert (
        verdicts(work, OPENCODE, {"permission": {"bash": {"rm *": "deny", "rm *.tmp": "allow"}}}, expected) == expected
    )


def test_a_catch_all_does_not_switch_a_tool_on_again(work):
    content = {"tools": {"write": False, "hub_*": False}, "permission": {"*": "allow"}}
    expected = {"write a": "deny", "mcp__hub__get": "deny", "read a": "allow"}
    assert verdicts(work, OPENCODE, content, expected) == expected


def test_a_codex_rule_is_quoted_as_written(work):
    line = "prefix_rule(pattern=['a'], justification='b  # c')"
    text = f"{line}\nprefix_rule(\n  pattern = ['d', # why\n 'e'],\n  decision = 'prompt',\n  match = ['d e'],\n)"
    rows = [each.source for each in converted(work, CODEX, text).entries]
    assert rows == [line, "prefix_rule(pattern = ['d', 'e'], decision = 'prompt', ...)"]


def test_a_repeated_key_keeps_its_first_place(work):
    text = '{"permission": {"bash": {"git log": "ask", "git *": "deny", "git log": "allow"}}}'
    assert verdicts(work, OPENCODE, text, ["bash git log"]) == {"bash git log": "deny"}
    assert [each.status for each in converted(work, OPENCODE, text).entries] == ["lost", "carried", "carried"]


def test_the_command_reports_and_never_overwrites(work):
    work.write(CLAUDE, json.dumps(SETTINGS))
    report = json.loads(forge_cli("import", CLAUDE, "--as", "team", "--json").stdout)
    written = [entry for entries in SETTINGS["permissions"].values() for entry in entries]
    assert [row["source"] for row in report["entries"]] == [*written, "hooks"]
    assert [row["source"] for row in report["entries"] if row["status"] != "carried"] == ["Skill(a)", "hooks"]
    path = work.project / ".pi/forge/presets/team.yaml"
    text = path.read_text()
    assert report["preset"] == str(path) and "#   Skill(a)" in text and "#   hooks" in text
    assert "autoActivate" not in text and forge_cli("check").returncode == 0
    work.write(CLAUDE, "{}")
    again = forge_cli("import", CLAUDE, "--as", "team")
    assert (again.returncode, path.read_text()) == (2, text)
    assert f"forge import {CLAUDE}" in forge_cli("init").stdout


def test_how_a_file_was_saved_makes_no_difference(work):
    plain = json.dumps(SETTINGS, indent=2)
    saved = "\ufeff// ours {\n" + plain.replace('"Skill(a)"', '"Skill(a)", /* last */')
    assert converted(work, CLAUDE, saved.replace("\n", "\r\n")).text == converted(work, CLAUDE, plain).text
    assert converted(work, CODEX, "\ufeff" + RULES.replace("\n", "\r\n")).text == converted(work, CODEX, RULES).text


@pytest.mark.parametrize("text", ["a\notherCommands: allow", "a\u2028b\x85c\x1b[2J", "\ud800", "a: [#'\"", "\0"])
def test_source_text_stays_text(work, text):
    permission = {"skill": {text: "allow"}, "bash": {"*": "ask", text: {"action": "deny", "reason": "b\n# c"}}}
    imported = converted(work, PI, {"permission": permission})
    assert imported.text.replace("\n", "").isprintable()
    work.preset(imported.text)
    assert verdict(Forge.open("p"), "bash", command="ls") == "ask"


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (CLAUDE, '{\n"permissions": {\n"allow": [}}', ":3: this is not JSON"),
        (CLAUDE, '{\n"permissions": {\n"deny": "Bash"}}', ":3: permissions.deny must be a list"),
        (CLAUDE, '{"permissions": {\n"defaultMode": "x"}}', ":2: defaultMode"),
        (CLAUDE, b'{\n"\xff": 1}', ":2: this is not UTF-8"),
        (CLAUDE, "\n", ":1: the file is empty"),
        (CLAUDE, "[" * 5000, ":1: values are nested"),
        (CLAUDE, " " * (MAX_BYTES + 1), "larger than"),
        (CLAUDE, {"permissions": {"allow": ["Read"] * (MAX_ENTRIES + 1)}}, "more than 1,000 entries"),
        (OPENCODE, '{"permission": {"bash": {\n"ls": "yes"}}}', ":2: permission: bash: ls must be allow"),
        (CODEX, "prefix_rule(['a'])\nprefix_rule(", ":2: this is not Starlark"),
        (CODEX, "\nprefix_rule([open('made', 'w')])", ":2: Forge reads only"),
        (CODEX, "prefix_rule(['a'],\ndecision='deny')", ":2: decision"),
        (CODEX, "\nprefix_rule(['a'], 'forbidden', decision='allow')", ":2: prefix_rule has an argument twice"),
        ("a.json", '{"permission": {"bash": "ask"}}', "--from opencode or --from pi-permission-system"),
        ("package.json", '{"name": "a"}', ":1: this is not a permission file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_gets_its_line_and_cause(work, path, content, message):
    with pytest.raises(ForgeError, match=message):
        converted(work, path, content)


@pytest.mark.slow
def test_an_imported_preset_holds_in_pi(pi):
    pi.write(CLAUDE, json.dumps(SETTINGS))
    assert forge_cli("import", CLAUDE, cwd=pi.project, env=pi.env).returncode == 0
    lines = ("touch allowed", "touch asked", "mkdir denied", "echo a > redirected")
    pi.model.script += [call("bash", command=line) for line in lines]
    pi.model.script += [call("write", path=path, content="a") for path in ("src/a", "src/fixed", "elsewhere")]
    pi.print_mode("--preset", "claude-code", "Go.")
    names = ("allowed", "asked", "denied", "redirected", "src/a", "src/fixed", "elsewhere")
    assert [name for name in names if (pi.project / name).exists()] == ["allowed", "src/a"]
