"""The keys that each format has gained, and those that Forge does not know, judged by the imported preset."""

import json

import pytest
from shell_tool import CONFIG, EXTENSION, made
from support import extension, forge_cli

from forge.analysis.cases import assuming_registered, decide
from forge.base.errors import ForgeError
from forge.config.layout import find_layout
from forge.config.models import Case
from forge.importers.convert import convert
from forge.importers.formats.detect import recognise
from forge.importers.source import ForeignFile

CLAUDE, CODEX, OPENCODE = ".claude/settings.json", "default.rules", "opencode.json"
PI = ".pi/extensions/pi-permission-system/config.json"


def converted(work, path, content):
    source = ForeignFile.read(work.write(path, json.dumps(content) if isinstance(content, dict) else content))
    return convert(source, recognise(source), find_layout())


def judge(work, path, content):
    forge = work.offline(converted(work, path, content).text)
    return lambda tool, **given: decide(forge, assuming_registered(Case(tool=tool, input=given))).decision.verdict


def assert_verdicts(work, path, content, **by_verdict):
    of = judge(work, path, content)
    expected = {text: verdict for verdict, texts in by_verdict.items() for text in texts}
    found = {}
    for text in expected:
        tool, _, subject = text.partition(" ")
        found[text] = of(tool, **{{"bash": "command", "fetch_content": "url"}.get(tool, "path"): subject})
    assert found == expected


def test_reading_and_writing_have_rules_of_their_own(work):
    permission = {
        "*": "allow",
        "path_read": {"*.key": "deny", "open.env": "allow"},
        "path_write": {"*.lock": "deny"},
        "path": {"*.env": "deny"},
    }
    assert_verdicts(
        work,
        PI,
        {"permission": permission},
        allow=["read a.lock", "write a.key", "read open.env", "bash cat a.lock 2>&1 | wc", "bash echo a > a.key"],
        deny=[
            *("read a.key", "edit a.key", "grep a.key", "bash cat a.key", "bash rm a.key", "read a.env"),
            *("write a.lock", "edit a.lock", "bash echo a > a.lock", "bash sed -i s/a/b/ a.lock", "write open.env"),
            *("bash tidy a.lock", "bash ls && tidy a.lock", "bash ./cat a.lock", "bash sort -o a.lock b"),
        ],
    )
    assert {each.status for each in converted(work, PI, {"permission": permission}).entries} == {"carried"}


def test_other_folders_can_be_open_for_reading_only(work):
    permission = {
        **dict.fromkeys(("read", "write", "edit", "bash"), "allow"),
        "external_directory_read": {"/srv/*": "allow", "/srv/keys/*": "deny"},
        "external_directory_write": {"/opt/*": "deny"},
    }
    assert_verdicts(
        work,
        PI,
        {"permission": permission},
        allow=["read /srv/a", "bash cat /srv/a", "write a", "bash tidy a"],
        ask=["write /srv/a", "edit /srv/a", "read /opt/a", "bash tidy /srv/a", "bash echo a > /srv/a"],
        deny=["read /srv/keys/a", "write /opt/a", "bash cp a /opt/a"],
    )


@pytest.mark.parametrize("key", ["path_*", "external_directory_*", "external_*", "*_directory"])
def test_a_wildcard_key_reaches_both_directions(work, key):
    content = {"permission": {"*": "allow", key: {"/srv/*": "deny"}}}
    assert_verdicts(work, PI, content, allow=["read /opt/a", "write a"], deny=["read /srv/a", "write /srv/a"])


@pytest.mark.parametrize("default", ["ask", "deny"])
def test_a_shell_tool_gets_the_verdicts_of_bash(work, default):
    commands = {"git *": "allow", "cat *": "allow", "ls": "allow", "git push *": "deny", "*--force*": "deny"}
    content = {
        "shellTools": {"run": {"commandArgument": "cmd", "workdirArgument": "workdir"}},
        "permission": {"*": default, "bash": commands, "path": {"keys/*": "deny"}},
    }
    of = judge(work, PI, content)
    expected = dict.fromkeys(("git log", "ls", "cat a"), "allow") | dict.fromkeys(("make", "ls > a"), default)
    expected |= dict.fromkeys(("git push", "git tag --force", "cat keys/a"), "deny")
    assert {line: of("bash", command=line) for line in expected} == expected
    assert {line: of("run", cmd=line) for line in expected} == expected
    assert of("run", script="ls") != "allow"
    assert of("run", cmd="git tag --force", command="ls") == of("run", cmd="cat a", workdir="keys") == "deny"
    assert (of("run", cmd="ls", workdir="src"), of("run", cmd="ls", workdir="/srv")) == ("allow", default)


def test_a_shell_tool_whose_folder_is_not_followed_asks(work):
    of = judge(work, PI, CONFIG)
    assert (of("run_at", cmd="touch a", at="src"), of("run_at", cmd="mkdir a", at="src")) == ("ask", "deny")
    rows = {each.source: each.status for each in converted(work, PI, CONFIG).entries}
    assert (rows["shellTools: run"], rows["shellTools: run_at"]) == ("carried", "narrowed")
    closed = {"shellTools": CONFIG["shellTools"], "permission": {"*": "allow", "bash": "deny"}}
    assert judge(work, PI, closed)("run", cmd="X=1") == "deny"


def test_the_rules_of_a_shell_tool_draw_no_warning(work):
    work.preset(converted(work, PI, CONFIG | {"permission": {"path_write": {"*.lock": "deny"}}}).text)
    checked = forge_cli("check", "--strict")
    assert checked.returncode == 0, checked.stdout


@pytest.mark.slow
def test_a_shell_tool_is_held_in_pi(pi):
    extension(pi, EXTENSION)
    pi.write(PI, json.dumps(CONFIG))
    assert forge_cli("import", PI, "--as", "p", cwd=pi.project, env=pi.env).returncode == 0
    assert made(pi, "--approve", "--preset", "p") == ["allowed", "src/allowed"]


@pytest.mark.parametrize(("mode", "verdict"), [("acceptEdits", "ask"), ("dontAsk", "deny")])
def test_claude_codes_protected_paths(work, mode, verdict):
    content = {"permissions": {"defaultMode": mode, "allow": ["Edit", "Read", "Bash(tee:*)"]}}
    names = (
        *(".husky/pre-commit", ".vscode/tasks.json", ".idea/a", ".mcp.json", "web/.npmrc", "web/.git/config"),
        *("~/.bashrc", "~/.zshenv", "~/.config/git/config", "lefthook.yml", ".claude/skills/a/SKILL.md"),
        *(".claude/worktrees/a/.husky/b", ".claude/worktrees/a/.claude/settings.json"),
    )
    guarded = [f"{way} {name}" for way in ("write", "edit", "bash echo a >", "bash tee") for name in names]
    free = ["write src/a", "write .claude/worktrees/a/b", "write .gitignore", "read .mcp.json", "bash tee a"]
    assert_verdicts(work, CLAUDE, content, allow=free, **{verdict: guarded})


def test_claude_codes_protected_paths_hold_for_commands_that_change_files(work):
    content = {"permissions": {"allow": ["Bash(cp:*)", "Bash(tee -a *)", "Bash(sed:*)"]}}
    guarded = ["bash cp a .husky/pre-commit", "bash tee -a ~/.bashrc", "bash sed -i s/a/b/ .mcp.json"]
    assert_verdicts(work, CLAUDE, content, ask=guarded, allow=["bash cp .mcp.json a", "bash sed -n 1p .mcp.json"])


@pytest.mark.parametrize(("mode", "verdict"), [("default", "ask"), ("bypassPermissions", "ask"), ("dontAsk", "deny")])
def test_claude_codes_critical_paths(work, mode, verdict):
    work.write("src/a", "")
    lists = {"defaultMode": mode, "allow": ["Bash(rm -rf *)", "Bash(rmdir:*)"], "additionalDirectories": ["/srv/x"]}
    guarded = ["bash rmdir ~", "bash rmdir .", "bash rm -rf /srv", "bash rm -rf *", "bash rm -rf /srv/x/*"]
    free = ["bash rm -rf src", "bash rm -rf src/*", "bash rm -rf *.o", "bash rm -rf /srv/x"]
    assert_verdicts(work, CLAUDE, {"permissions": lists}, allow=free, **{verdict: guarded})


def test_claude_codes_switches(work):
    lists = {"defaultMode": "bypassPermissions", "additionalDirectories": ["/opt"]}
    assert_verdicts(work, CLAUDE, {"permissions": lists}, allow=["write .mcp.json", "read /srv/a"])
    blocks = {"blockReadsOutsideWorkingDirectories": True, "blockWritesOutsideWorkingDirectories": True}
    assert_verdicts(
        work,
        CLAUDE,
        {"permissions": lists | blocks},
        allow=["read a", "write /opt/a", "bash make a"],
        ask=["bash cat /srv/a"],
        deny=["read /srv/a", "grep /srv", "write /srv/a", "edit .claude/settings.local.json"],
    )
    assert_verdicts(work, CLAUDE, {"permissions": lists | {"disableBypassPermissionsMode": "disable"}}, ask=["write a"])


def test_codexs_network_rules(work):
    hosts = [("Bad.test:443", "deny"), ("bad.test", "prompt"), ("odd.test", "prompt"), ("[2001:db8::1]", "forbidden")]
    hosts += [("good.test", "deny"), ("good.test", "allow")]
    text = "".join(f'network_rule(host="{host}", protocol="https", decision="{said}")\n' for host, said in hosts)
    assert_verdicts(
        work,
        CODEX,
        text + 'prefix_rule(["curl"])',
        allow=["bash curl https://good.test", "bash curl https://a.bad.test"],
        ask=["bash curl https://odd.test", "bash wget https://good.test"],
        deny=["bash curl http://bad.test", "fetch_content https://bad.test", "bash curl 'https://[2001:db8::1]/'"],
    )
    imported = converted(work, "rules.txt", text)
    assert ([each.status for each in imported.entries], imported.wider) == (["carried"] * len(hosts), False)


def test_a_codex_allow_with_an_unknown_argument_allows_nothing(work):
    text = "prefix_rule(['rm'], decison='forbidden')\nprefix_rule(['dd'], 'forbidden', reviewer=USER)"
    assert_verdicts(work, CODEX, text, ask=["bash rm a"], deny=["bash dd"])


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (CODEX, "\nnetwork_rule('https://a.test/', 'https', 'deny')", ":2: host must be"),
        (CODEX, "\nnetwork_rule('a.test', 'https')", ":2: decision must be"),
        (CODEX, "\nprefix_rule(['a'], **MORE)", ":2: prefix_rule has"),
        (PI, '{"shellTools": {\n"run": {"command": "cmd"}}}', ":2: shellTools: run needs"),
        (PI, '{"shellTools": {\n"run": {"commandArgument": " cmd"}}}', ":2: shellTools: run needs"),
    ],
)
def test_a_broken_entry_gets_its_line(work, path, content, message):
    with pytest.raises(ForgeError, match=message):
        converted(work, path, content)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (CLAUDE, {"novel": False}),
        (CLAUDE, {"permissions": {"novel": ["a"]}}),
        (CLAUDE, {"permissions": {"deny": ["novel(a)"]}}),
        (CODEX, "novel(path='a')"),
        (CODEX, "prefix_rule(['a'], 'prompt', novel=1)"),
        (CODEX, "network_rule('a.test', 'https', 'deny', novel=1)"),
        (OPENCODE, {"novel": 1}),
        (OPENCODE, {"permission": {"novel": "deny"}}),
        (OPENCODE, {"permission": {"bash": {"a": {"action": "allow", "novel": 1}}}}),
        (OPENCODE, {"permissions": [{"action": "shell", "resource": "a", "effect": "allow", "novel": 1}]}),
        (OPENCODE, {"agent": {"build": {"novel": 1}}}),
        (OPENCODE, {"experimental": {"novel": 1}}),
        (OPENCODE, {"mcp": {"hub": {"novel": 1}}}),
        (PI, {"permission": {}, "novel": 1}),
        (PI, {"permission": {"novel": {"*.env": "ask"}}}),
        (PI, {"permission": {"path": {"a": {"action": "deny", "novel": 1}}}}),
        (PI, {"shellTools": {"run": {"commandArgument": "cmd", "novel": "env"}}}),
        (PI, {"defaultPolicy": {"novel": "deny"}}),
        (PI, {"special": {"novel": "deny"}}),
    ],
    ids=str,
)
def test_an_unknown_key_is_not_carried_and_may_widen(work, path, content):
    imported = converted(work, path, content)
    [row] = [each for each in imported.entries if "novel" in each.source]
    assert row.status in ("lost", "assumed") and row.wider
    assert "# This preset may be wider than its source" in imported.text


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (CLAUDE, {"model": "a", "hooks": {}, "permissions": {"allow": ["Novel"], "deny": ["NotebookEdit"]}}),
        (OPENCODE, {"model": "a", "mcp": {"hub": {"url": "a"}}, "permission": {"novel": "allow", "lsp": "deny"}}),
        (PI, {"debugLog": True, "commandEffects": {"git": {"effects": "read"}}, "permission": {"novel": "allow"}}),
    ],
)
def test_what_cannot_restrict_raises_no_alarm(work, path, content):
    imported = converted(work, path, content)
    assert not imported.wider and "wider" not in imported.text
    assert imported.entries and "carried" not in {each.status for each in imported.entries}


def test_path_rules_that_miss_an_allowed_tool_are_reported(work):
    paths = {"path": {"*.key": "deny"}}
    assert not converted(work, PI, {"permission": paths}).wider
    imported = converted(work, PI, {"permission": paths | {"peek": "allow"}})
    assert imported.wider and "toolArguments" in imported.remarks[-1]


def test_both_reports_say_that_the_preset_may_be_wider(work):
    work.write(PI, json.dumps({"novel": {"token": "a-dummy-secret"}, "permission": {"read": "allow"}}))
    said = forge_cli("import", PI, "--json").stdout
    report = json.loads(said)
    rows = [(row["source"], row["status"], row["wider"]) for row in report["entries"]]
    assert report["wider"] and rows == [("read: allow", "carried", False), ("novel", "lost", True)]
    assert "may be wider" in report["remarks"][-1] and "a-dummy-secret" not in said
    assert "This preset may be wider" in forge_cli("import", PI, "--as", "again").stdout
