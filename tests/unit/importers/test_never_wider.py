"""An imported preset against a small model of each format's own matching."""

import json
import re
import shlex

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from forge.base.tool_names import permitted
from forge.config.layout import find_layout
from forge.config.library import AssumedLibrary
from forge.importers.convert import convert
from forge.importers.source import ForeignFile
from forge.policy.decision import ToolCall
from forge.policy.judge.rules import decide
from forge.policy.rulebook import Rulebook

ORDER = ["allow", "ask", "deny"]
READ_ONLY = "ls|cat|head|tail|grep|wc|diff|stat|du|find|cd|echo|pwd|which|git (status|diff|log|show)"


def strictest(verdicts):
    return max(verdicts, key=ORDER.index)


def wild(pattern, text, optional_tail=True):
    tail = optional_tail and pattern.endswith(" *")
    body = re.escape(pattern[:-2] if tail else pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(body + "( .*)?" * tail, text, re.DOTALL) is not None


def gitignored(pattern, path, layout, restricts):
    anchors = {"//": "/", "~/": f"{layout.home}/", "/": f"{layout.root}/", "./": f"{layout.root}/", "": ""}
    mark = next(each for each in anchors if pattern.startswith(each))
    rest = pattern.removeprefix(mark)
    floats = not mark and "/" not in (rest.removesuffix("/**") if restricts else rest)
    body = re.escape(rest).replace(r"\*\*/", "(.+/)?").replace(r"\*\*", ".+").replace(r"\*", "[^/]*")
    return re.fullmatch(re.escape(anchors[mark] or f"{layout.root}/") + "(.+/)?" * floats + body + "(/.+)?", path)


def claude_code(data, tool, subject, layout):
    lists = data["permissions"]
    mode, inside = lists.get("defaultMode"), subject.startswith(f"{layout.root}/")

    def holds(entry, verdict):
        name, specifier = re.fullmatch(r"([^(]*)(?:\((.*)\))?", entry, re.DOTALL).groups()
        if tool == "bash":
            return name == "Bash" and wild(re.sub(r":\*\Z", " *", specifier or "*"), subject)
        if tool == "web":
            return name == "WebFetch" and wild((specifier or "*").removeprefix("domain:"), subject)
        if tool == "mcp":
            server, _, own = subject.partition(":")
            if not name.startswith("mcp__") or (name, verdict) == ("mcp__*", "allow"):
                return False
            return name == f"mcp__{server}" or wild(name, f"mcp__{server}__{own}")
        if tool == "other":
            return False
        names = ["Read"] if tool == "read" else ["Edit", *["Read"] * (verdict == "deny")]
        if tool == "write" and (verdict != "allow" or specifier is None):
            names.append("Write")
        return name in names and (specifier is None or gitignored(specifier, subject, layout, verdict != "allow"))

    found = [verdict for verdict in ORDER if any(holds(entry, verdict) for entry in lists.get(verdict, ()))]
    is_free = {
        "bash": re.fullmatch(f"({READ_ONLY})( .*)?", subject, re.DOTALL),
        "read": inside,
        **dict.fromkeys(("edit", "write"), inside and mode == "acceptEdits"),
    }.get(tool)
    verdict = found[-1] if found else "allow" if is_free or mode == "bypassPermissions" else "ask"
    is_refused = (verdict, mode) == ("ask", "dontAsk") or (mode == "plan" and tool in ("edit", "write"))
    return "deny" if is_refused else verdict


def codex(rules, tool, subject, layout):
    if tool != "bash":
        return "allow"
    words = shlex.split(subject)
    found = [
        {"prompt": "ask", "forbidden": "deny"}.get(decision, decision)
        for pattern, decision in rules
        if len(pattern) <= len(words)
        and all(word in ([each] if isinstance(each, str) else each) for each, word in zip(pattern, words, strict=False))
    ]
    return strictest(found or ["ask"])


def last_match(permission, key, subjects, default, layout):
    for name, patterns in permission.items():
        for pattern, verdict in patterns.items() if isinstance(patterns, dict) else [("*", patterns)]:
            whole = re.sub(r"\A~", str(layout.home), pattern)
            if wild(name, key) and any(wild(whole, subject) for subject in subjects):
                default = verdict
    return default


def opencode(data, tool, subject, layout):
    permission = data["permission"]
    if tool not in ("read", "edit", "write"):
        key = {"bash": "bash", "web": "webfetch"}.get(tool, subject.replace(":", "_"))
        return last_match(permission, key, [f"https://{subject}/a" if tool == "web" else subject], "allow", layout)
    name = subject.removeprefix(f"{layout.root}/")
    is_env = tool == "read" and re.search(r"\.env(\..*)?\Z", name) and not name.endswith(".env.example")
    own = last_match(permission, tool.replace("write", "edit"), [name], "ask" if is_env else "allow", layout)
    folder = f"{subject.rpartition('/')[0]}/*"
    outside = last_match(permission, "external_directory", [folder], "ask", layout) if name == subject else "allow"
    return strictest([own, outside])


def pi_permission_system(data, tool, subject, layout):
    permission = data["permission"]
    name = subject.removeprefix(f"{layout.root}/")
    server, _, own = subject.partition(":")
    subjects = [subject, server, f"{server}_{own}", f"mcp__{server}__{own}"] if tool == "mcp" else [name]
    key = {"web": "fetch_content", "other": subject}.get(tool, tool)
    found = [last_match(permission, key, subjects, "ask", layout)]
    for access in {"read": ["read"], "write": ["write"], "edit": ["read", "write"]}.get(tool, ()):
        verdict = "allow"
        for key in ("path", f"path_{access}"):
            verdict = last_match({key: permission.get(key, {})}, key, subjects, verdict, layout)
        found.append(verdict)
        verdict = last_match({"*": permission.get("*", {})}, "*", subjects, "ask", layout)
        for key in ("external_directory", f"external_directory_{access}"):
            verdict = last_match({key: permission.get(key, {})}, key, subjects, verdict, layout)
        found += [verdict] * (name == subject)
    return strictest(found)


def imported(form, text, layout):
    path = layout.root / ".pi/forge/presets/p.yaml"
    preset = convert(ForeignFile(layout.root / "source", text), form, layout).text
    return Rulebook.read(AssumedLibrary(layout, {path: preset}), "p")


def forge(rulebook, tool, subject):
    name, arguments = {
        "bash": (tool, {"command": subject}),
        "web": ("fetch_content", {"url": f"https://{subject}/a"}),
        "mcp": ("mcp__" + subject.replace(":", "__").replace("-", "_"), {}),
        "other": (subject, {}),
    }.get(tool, (tool, {"path": subject}))
    tools = rulebook.preset_set.tools
    if not permitted(name, tools.allow, tools.deny):
        return "deny"
    decision = decide(rulebook, ToolCall(name, arguments))
    return decision.verdict if decision else "allow"


COMMANDS = [
    *("git", "git push", "git push -f", "git push origin main", "git pushy", "git status", "git status -s", "gitk"),
    *("git -C a status", "git -C a push", "git --no-pager push origin", "git main", "git tag a b main", "ls", "lsof"),
    *("rm a", "rm -rf a", "rm -rf b", "rm a -rf", "npm test", "npm test a", "npm run a:b", "npm --prefix a test"),
    *("env npm test", "timeout 5 git push", "A=1 npm test", "sh -c 'npm test'", "env", "export A=1", "test -f a"),
    *("cat a.env", "cat a b.env c", "zcat a", "make a b", "/usr/bin/git push", "lsx/run a"),
]
COMMAND_PATTERNS = [
    *("*", "git *", "git*", "git", "git push", "git push *", "git push*", "git status", "git status *", "git * main"),
    *("git -C * push", "git p*n", "git pu?h *", "rm *", "rm -rf *", "rm -rf b", "rm *a", "npm *", "npm test", "ls*"),
    *("npm test *", "npm run a:*", "env", "env *", "timeout *", "cat *.env*", "*cat *", "* a *", "* test", "make a*b"),
]
FILES = [
    *(".env", "a/.env", ".env.local", ".env.example", ".env.d/a", "src/a.py", "src/b/c.py", "src/b/a.md", "a/src/a.py"),
    *("a.md", "keys/a", "a/keys/b/c", "my-keys/a", "~/.ssh/id", "~/.ssh/a/b", "~/a.md", "/srv/a.md", "/srv/b/.env"),
]
SHARED_PATHS = ["*", ".env", "*.env", "*.env.*", "src/*", "src/**", "src/*.py", "*.md", "*keys*", "keys", "~/.ssh/*"]
WILD_PATHS = [*SHARED_PATHS, "*.env.example", "**/.env", "s*a.md", "/srv/*", "src/*/c.py", "?.md"]
GIT_PATHS = [*SHARED_PATHS, "./.env", "/src/**", "//srv/**", "keys/**", "**/b/*", "src/**/*.md"]
HOSTS = ["a.test", "x.a.test", "y.x.a.test", "b.test"]
MCP_TOOLS = ["hub:get", "hub:get_all", "hub:drop", "my-db:drop", "my-db:run-sql", "hubby:get"]

verdicts = st.sampled_from(ORDER)
quick = settings(max_examples=30, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
pytestmark = pytest.mark.usefixtures("work")


def some(values, most=4):
    return st.lists(st.sampled_from(values), max_size=most, unique=True)


def maps(patterns, most=4):
    pairs = st.lists(st.tuples(st.sampled_from(patterns), verdicts), min_size=1, max_size=most)
    return st.one_of(pairs.map(dict), pairs.map(dict), verdicts)


def in_any_order(**keys):
    chosen = st.fixed_dictionaries({}, optional=keys).flatmap(lambda found: st.permutations(list(found.items())))
    return chosen.map(lambda pairs: {"permission": dict(pairs)})


def assert_never_wider(form, model, data, text=None):
    layout = find_layout()
    rulebook = imported(form, text if text is not None else json.dumps(data), layout)
    paths = [str(layout.root / name.replace("~", str(layout.home))) for name in FILES]
    calls = [
        *(("bash", line) for line in COMMANDS),
        *((tool, path) for tool in ("read", "edit", "write") for path in paths),
        *(("web", host) for host in HOSTS),
        *(("mcp", name) for name in MCP_TOOLS),
        ("other", "deploy"),
    ]
    for tool, subject in calls:
        theirs = model(data, tool, subject, layout)
        # An ask entry reaches other spellings of its command, which a catch-all deny would have had.
        least = "ask" if (tool, theirs) == ("bash", "deny") and asks_under_a_deny(rulebook) else theirs
        # pi-permission-system's late catch-all has two readings, of which the preset takes the stricter.
        if tool in ("mcp", "other") and not (form == "pi-permission-system" and "*" in list(data["permission"])[1:]):
            assert forge(rulebook, tool, subject) == theirs, (tool, subject)
        elif least != "allow":
            assert ORDER.index(forge(rulebook, tool, subject)) >= ORDER.index(least), (tool, subject, theirs)


def asks_under_a_deny(rulebook):
    own = rulebook.preset_set
    return own.other_commands == "deny" and any(each.rule.verdict == "ask" and each.commands for each in own.matchers)


claude_entries = st.tuples(
    some([f"Bash({each})" for each in COMMAND_PATTERNS if "?" not in each] + ["Bash", "Bash(git:*)"]),
    some([f"{tool}({each})" for tool in ("Read", "Edit", "Write") for each in GIT_PATHS] + ["Read", "Edit", "Write"]),
    some(["WebFetch", *(f"WebFetch(domain:{each})" for each in ("a.test", "*.a.test", "x.a.test", "*"))], 2),
    some(["mcp__*", "mcp__hub", "mcp__hub__*", "mcp__hub__get", "mcp__hub__get*", "mcp__my-db__run-sql"], 2),
).map(lambda lists: [entry for each in lists for entry in each])
modes = st.sampled_from(["default", "acceptEdits", "dontAsk", "plan", "auto", "bypassPermissions"])


@quick
@given(st.fixed_dictionaries({**dict.fromkeys(ORDER, claude_entries), "defaultMode": modes}))
def test_claude_code(lists):
    assert_never_wider("claude-code", claude_code, {"permissions": lists})


codex_patterns = st.sampled_from(
    [
        ["git"],
        ["git", "push"],
        ["git", ["status", "tag"]],
        ["git", "*"],
        ["rm", "-rf"],
        [["npm", "env"]],
        ["npm", "test"],
    ]
)


@quick
@given(st.lists(st.tuples(codex_patterns, st.sampled_from(["allow", "prompt", "forbidden"])), max_size=5))
def test_codex(rules):
    text = "\n".join(f"prefix_rule(pattern={pattern}, decision={decision!r})" for pattern, decision in rules)
    assert_never_wider("codex", codex, rules, text)


@quick
@given(
    in_any_order(
        bash=maps(COMMAND_PATTERNS, 6),
        read=maps(WILD_PATHS),
        edit=maps(WILD_PATHS),
        external_directory=maps(["*", "~/*", "/srv/**", "/srv/b/*", "~/.ssh/*"]),
        webfetch=maps(["*", "https://a.test/*", "https://*.a.test/*", "*b.test*"]),
        **dict.fromkeys(("*", "hub_*", "hub_get", "*_drop", "my-db_run-sql", "deploy"), verdicts),
    )
)
def test_opencode(data):
    assert_never_wider("opencode", opencode, data)


@quick
@given(
    in_any_order(
        bash=maps(COMMAND_PATTERNS, 6),
        **dict.fromkeys(("read", "write", "path", "path_read", "path_write"), maps(WILD_PATHS)),
        **dict.fromkeys(
            ("external_directory", "external_directory_read", "external_directory_write"),
            maps(["*", "~/*", "/srv/**", "/srv/b/*", "~/.ssh/*"]),
        ),
        mcp=maps(["*", "hub", "hub:get", "hub_*", "hub_get_all", "my-db:*", "mcp__hub__drop", "*drop"]),
        **dict.fromkeys(("*", "edit", "fetch_content", "deploy"), verdicts),
    )
)
def test_pi_permission_system(data):
    assert_never_wider("pi-permission-system", pi_permission_system, data)
