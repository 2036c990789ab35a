"""What a change permits, and that nothing looser goes unreported."""

import copy
import json
import random

import pytest
from support import ROOT

from forge.analysis.cases import decide, read_case
from forge.analysis.diff.atoms import STRICTNESS
from forge.analysis.diff.compare import compare
from forge.analysis.editor.workspace import Workspace
from forge.base.errors import ForgeError
from forge.config.layout import find_layout
from forge.policy.toolset import stock_tools


def opened(text):
    layout = find_layout()
    path = layout.project / "presets/p.yaml"
    return Workspace(layout, {path: text}).open(str(path))


def verdict(forge, case):
    return decide(forge, read_case(case, "case", 1)).decision.verdict


def changes(old, new):
    """Each witness is confirmed on the way."""
    before, after = opened(old), opened(new)
    found = compare(before, after)
    for finding in (*found.wider, *found.narrower):
        if finding.case:
            assert (verdict(before, finding.case), verdict(after, finding.case)) == (finding.before, finding.after)
    return [
        sorted(f.call if f.case else "?" * f.is_unknown + f.setting for f in each)
        for each in (found.wider, found.narrower)
    ]


def rule(text):
    return f"rules: [{text}]"


def on_tool(key, schema):
    return rule(f"{{verdict: deny, tools: [pay], {key}: {{properties: {schema}}}}}")


LOOSER = {
    "each entry of a list": (
        rule("{verdict: deny, commands: [git push, rm, dd]}"),
        rule("{verdict: deny, commands: [dd]}"),
        ["bash git push", "bash rm"],
    ),
    "a verdict": (rule("{verdict: deny, commands: [rm]}"), rule("{verdict: ask, commands: [rm]}"), ["bash rm"]),
    "exact": (
        rule("{verdict: allow, exact: true, commands: [ls]}"),
        rule("{verdict: allow, commands: [ls]}"),
        ["bash ls x"],
    ),
    "a flag": (
        rule("{verdict: deny, commands: [git push]}"),
        rule("{verdict: deny, commands: [git push -f]}"),
        ["bash git push"],
    ),
    "a wildcard": (
        rule("{verdict: allow, commands: [npm run test]}"),
        rule("{verdict: allow, commands: [npm run test*]}"),
        ["bash npm run testx"],
    ),
    "each path": (
        rule("{verdict: deny, paths: [.env, '~/{.a,.b}/**', k]}"),
        rule("{verdict: deny, paths: [k]}"),
        ["read .env", "read ~/.a/x", "read ~/.b/x"],
    ),
    "access": (
        rule("{verdict: deny, paths: [a/b]}"),
        rule("{verdict: deny, access: write, paths: [a/b]}"),
        ["read a/b"],
    ),
    "each exception": (
        rule("{verdict: deny, paths: ['keys/**']}"),
        rule("{verdict: deny, paths: ['keys/**'], except: ['**/*.pub', keys/a]}"),
        ["read keys/.pub", "read keys/a"],
    ),
    "an allow rule's exception": (
        rule("{verdict: allow, commands: [find], except: [find -delete]}"),
        rule("{verdict: allow, commands: [find]}"),
        ["bash find -delete"],
    ),
    "a domain": (
        rule("{verdict: deny, domains: ['*']}"),
        rule("{verdict: deny, domains: ['*'], except: [a.org]}"),
        ["bash curl https://a.org/"],
    ),
    "each excepted tool": (
        rule("{verdict: ask, tools: ['*'], except: [read]}"),
        rule("{verdict: ask, tools: ['*'], except: [read, pay, 'mcp__a__*']}"),
        ["mcp__a__x", "pay"],
    ),
    "an exception that overlaps its tools": (
        rule("{verdict: deny, tools: ['a_*']}"),
        rule("{verdict: deny, tools: ['a_*'], except: ['*_b']}"),
        ["a_b"],
    ),
    "an exception under Pi's other spelling": (
        rule("{verdict: deny, tools: [mcp__a__b]}"),
        rule("{verdict: deny, tools: [mcp__a__b], except: [mcp__a__b_0123abcd]}"),
        ["mcp__a__b_0123abcd"],
    ),
    "otherCommands": ("otherCommands: deny", "otherCommands: ask", ["bash some-other-command"]),
    "the last allow rule": (rule("{verdict: allow, commands: [ls]}"), "name: x", ["bash some-other-command"]),
    "an ask rule under deny": (
        "otherCommands: deny",
        "otherCommands: deny\n" + rule("{verdict: ask, commands: [ls]}"),
        ["bash ls"],
    ),
    "a rule that only a runner meets": (
        rule("{verdict: allow, commands: [uv run]}, {verdict: ask, commands: [twine]}"),
        rule("{verdict: allow, commands: [uv run]}"),
        ["bash uv run twine"],
    ),
    "a wrapper": (
        rule("{verdict: allow, commands: [ls]}"),
        "wrappers: [rtk]\n" + rule("{verdict: allow, commands: [ls]}"),
        ["bash rtk ls"],
    ),
    "a wrapper whose words were operands": (
        rule("{verdict: ask, paths: [./**]}"),
        "wrappers: [rtk]\n" + rule("{verdict: ask, paths: [./**]}"),
        ["bash rtk some-other-command"],
    ),
    "each tool": ("tools: {allow: [read]}", "tools: {allow: [read, write, 'mcp__a__*']}", ["mcp__a__x", "write x.txt"]),
    "two patterns that overlap": ("tools: {allow: ['a_*'], deny: ['*_b']}", "tools: {allow: ['a_*']}", ["a_b"]),
    "the ceiling": (
        "tools: {initial: [read], allow: [read]}",
        "tools: {initial: [read], allow: [read, ls]}",
        ["ls x.txt"],
    ),
    "each value of an enum": (
        on_tool("unless", "{to: {enum: [a]}}"),
        on_tool("unless", "{to: {enum: [a, b, c]}}"),
        ['pay {"to": "b"}', 'pay {"to": "c"}'],
    ),
    "a bound": (on_tool("unless", "{n: {maximum: 10}}"), on_tool("unless", "{n: {maximum: 11}}"), ['pay {"n": 11}']),
    "each bound": (
        on_tool("unless", "{m: {maximum: 5}, n: {minimum: 1, maximum: 10}}"),
        on_tool("unless", "{m: {maximum: 9}, n: {minimum: 0, maximum: 20}}"),
        ['pay {"m": 5, "n": 0}', 'pay {"m": 5, "n": 20}', 'pay {"m": 9, "n": 1}'],
    ),
    "a value that another argument had already": (
        on_tool("unless", "{a: {enum: [x]}, b: {enum: [y]}}"),
        on_tool("unless", "{a: {enum: [x, y]}, b: {enum: [y, x]}}"),
        ['pay {"a": "x", "b": "x"}', 'pay {"a": "y", "b": "y"}'],
    ),
    "an open bound": (
        on_tool("when", "{n: {minimum: 0.5}}"),
        on_tool("when", "{n: {exclusiveMinimum: 0.5}}"),
        ['pay {"n": 0.5}'],
    ),
    "a nested value beside a pattern": (
        on_tool("unless", "{id: {pattern: '^[A-Z]{2}-\\d+$'}, o: {properties: {n: {const: 1}}}}"),
        on_tool("unless", "{id: {pattern: '^[A-Z]{2}-\\d+$'}, o: {properties: {n: {enum: [1, 2]}}}}"),
        ['pay {"id": "AA-1", "o": {"n": 2}}'],
    ),
    "a sandbox's lists": (
        "sandbox: {network: [a.org]}",
        "sandbox: {network: ['*.org', b.com], localPorts: [5432], env: [KEY]}",
        ["sandbox.env", "sandbox.localPorts", "sandbox.network", "sandbox.network"],
    ),
    "a credential's hosts": (
        "sandbox: {network: [a.org, b.org], credentials: {KEY: [a.org]}}",
        "sandbox: {network: [a.org, b.org], credentials: {KEY: [a.org, b.org], OTHER: [a.org]}}",
        ["sandbox.credentials", "sandbox.credentials"],
    ),
    "a stand-in for a hidden file": (
        "sandbox: {}\n" + rule("{verdict: deny, paths: [./prod.env]}"),
        "sandbox: {}\n" + rule("{verdict: deny, paths: [./prod.env], mask: true}"),
        ["bash cat prod.env"],
    ),
    "signing unasked": ("sandbox: {}", "sandbox: {sign: true}", ["sandbox.sign"]),
    "signing at all": ("sandbox: {sign: false}", "sandbox: {}", ["sandbox.sign"]),
    "a sandbox's limits": (
        "sandbox: {limits: {processes: 100, memory: 512MB}}",
        "sandbox: {limits: {memory: 1GB}}",
        ["sandbox.limits.memory", "sandbox.limits.processes"],
    ),
    "a binding": (
        "capabilities: [{ref: edit-files, modelCallable: true, ask: true, expires: run}]",
        "capabilities: [{ref: edit-files, modelCallable: true}, {ref: run-commands}]",
        ["capabilities.edit-files"] * 2
        + ["capabilities.run-commands", 'forge_capability {"action": "enable", "id": "edit-files"}'],
    ),
    "a parent's rule": (
        "extends: coding",
        "extends: coding\n" + rule("{id: discard, verdict: ask, commands: [git clean]}"),
        ["bash git reset --hard"],
    ),
    "a folder that the sandbox opens": (
        "sandbox: {}\n" + rule("{verdict: deny, access: write, paths: ['/**'], except: ['./**']}"),
        "sandbox: {}\n" + rule("{verdict: deny, access: write, paths: ['/**'], except: ['./**', '~/out/**']}"),
        ["write ~/out/x"],
    ),
    "a declared argument": ("toolArguments: {run: {cmd: shell}}", "name: x", ["toolArguments"]),
}


@pytest.mark.parametrize("name", LOOSER)
def test_a_loosening_has_its_witnesses_and_its_reverse_is_only_narrower(work, name):
    old, new, expected = LOOSER[name]
    assert changes(old, new) == [expected, []]
    wider, narrower = changes(new, old)
    assert (wider, bool(narrower)) == ([], True)


SAME = [
    (
        rule("{verdict: deny, commands: [rm -rf, dd]}"),
        rule("{verdict: deny, commands: [dd]}, {verdict: deny, commands: [rm  -fr], reason: No.}"),
    ),
    (rule("{verdict: deny, commands: [git, git push]}"), rule("{verdict: deny, commands: ['git *']}")),
    (
        rule("{verdict: allow, commands: [git, git log]}"),
        rule("{verdict: allow, commands: [git]}") + "\notherCommands: ask",
    ),
    (
        rule("{verdict: deny, paths: ['**/.env', 'a/{b,c}/']}"),
        rule("{verdict: deny, paths: [.env, ./a/b/**, a/c/**, a/b/*.x]}"),
    ),
    (
        rule("{verdict: deny, paths: [a/b]}"),
        rule("{verdict: deny, access: read, paths: [a/b]}, {verdict: deny, access: write, paths: [a/b]}"),
    ),
    (rule("{verdict: deny, paths: [a/**]}"), rule("{verdict: deny, paths: [a/**], except: [b/c]}")),
    (rule("{verdict: deny, tools: ['a_*']}"), rule("{verdict: deny, tools: ['a_*'], except: [pay]}")),
    (
        rule("{verdict: ask, tools: ['*'], except: ['a_*', a_b]}"),
        rule("{verdict: ask, tools: ['*'], except: ['a_*']}"),
    ),
    (rule("{verdict: deny, domains: ['*.org', A.org.]}"), rule("{verdict: deny, domains: ['*.org']}")),
    (
        rule("{verdict: allow, commands: [ls]}, {verdict: ask, commands: [rm]}"),
        rule("{verdict: allow, commands: [ls]}"),
    ),
    (on_tool("unless", "{to: {const: a}}"), on_tool("unless", "{to: {enum: [a]}}")),
    (on_tool("when", "{n: {type: integer, minimum: 3}}"), on_tool("when", "{n: {type: integer, exclusiveMinimum: 2}}")),
    ("tools: {allow: [read]}\n" + rule("{verdict: deny, commands: [rm]}"), "tools: {allow: [read]}"),
    ("tools: {allow: [read, write], deny: [write]}", "tools: {allow: [read]}\nsystem: Other words."),
    ("sandbox: {network: ['*.org', a.org], outside: [git, git push]}", "sandbox: {network: ['*.org'], outside: [git]}"),
    ("extends: coding", (ROOT / "presets/coding.yaml").read_text()),
]


@pytest.mark.parametrize(("old", "new"), SAME)
def test_a_rewrite_that_means_the_same_shows_nothing(work, old, new):
    assert changes(old, new) == changes(new, old) == [[], []]


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        ("network: [a.org], env: [A]", "network: ['*.org'], env: [A, B]", ["network", "env"]),
        ("outside: [git push], localPorts: [80]", "outside: [git], localPorts: [80, 81]", ["localPorts", "outside"]),
        ("limits: {processes: 99999, memory: 1GB}", "limits: {}", ["limits.processes", "limits.memory"]),
        ("mode: required, publish: []", "mode: required", ["publish"]),
        ("sign: false", "sign: true", ["sign"]),
        ("credentials: {A: [a.org]}", "credentials: {A: [a.org], B: [a.org]}", ["credentials"]),
        ("credentials: {}", "mode: off", ["credentials"]),
        ("network: ['*.org', a.org]", "network: ['*.org']", []),
    ],
)
def test_a_policys_ceilings_are_compared_though_no_preset_reaches_them(work, old, new, keys):
    layout = find_layout()
    texts = (f"sandbox: {{{each}}}" for each in (old, new))
    before, after = (Workspace(layout, {layout.project / "policy.yaml": text}).open("none") for text in texts)
    raised, lowered = compare(before, after), compare(after, before)
    assert [each.setting for each in raised.wider] == [f"sandbox.{key}" for key in keys]
    assert (raised.narrower, lowered.wider, len(lowered.narrower)) == ([], [], len(keys))


def test_what_cannot_be_worked_out_counts_as_wider_and_says_so(work):
    old, new = (on_tool("when", f"{{q: {{pattern: '{each}'}}}}") for each in ("(?<!a)b", "(?<![ac])b"))
    (finding,) = compare(opened(old), opened(new)).wider
    assert (finding.as_json()["setting"], "cannot work out" in finding.change) == ("rules", True)


def test_an_exception_that_shows_only_behind_a_proxy_is_not_taken_for_none(work):
    old, new = (rule(f"{{verdict: deny, tools: ['hub_*']{more}}}") for more in ("", ", except: [mcp__hub__get]"))
    assert changes(old, new) == [["?rules"], []]


COMMANDS = [
    "git",
    "git push",
    "git push --force",
    "git status",
    "git * main",
    "rm",
    "rm -rf",
    "npm run t*",
    "uv run",
    "cat",
    "curl",
    "tee",
]
PATHS = [".env", "**/.env.*", "src/**", "src/a.py", "**/*.py", "~/k/**", "/**", "./**", "src/*/b", "**/.env.example"]
HOSTS = ["*", "a.org", "*.org", "*.a.org"]
TOOLS = ["bash", "read", "write", "edit", "grep", "pay", "mcp__s__*", "*_b", "mcp__s__a_b"]
SCHEMAS = [{"const": 1}, {"enum": [1, 2]}, {"minimum": 2}, {"maximum": 2}, {"exclusiveMaximum": 2}, {"multipleOf": 2}]
LINES = [
    *("git push", "git push -f origin main", "git status", "git log main", "git -C . push", "rm a", "rm -rf src", "ls"),
    *("npm run test", "npm run b", "uv run rm -rf x", "uv run pytest", "rtk git status", "rtk rm a", "$X", "cat $F"),
    *("cat .env", "cat .env.example", "cat src/a.py", "tee src/q/b", "tee ~/k/a", "cat > /etc/a", "tee /tmp/a"),
    *("curl a.org", "curl https://b.a.org/x", "curl b.com", "curl $U", "git push https://a.org/r"),
]
FILES = [
    ".env",
    "a/.env.local",
    ".env.example",
    "src/a.py",
    "src/q/b",
    "b.py",
    "~/k/a",
    "/etc/a",
    "/tmp/a",
    "n.txt",
    ".pi/x",
]


def random_rule(dice):
    def some(choices):
        return dice.sample(choices, dice.choice((1, 1, 2)))

    name, entries = dice.choice(
        [("commands", COMMANDS)] * 3 + [("paths", PATHS)] * 2 + [("domains", HOSTS), ("tools", [*TOOLS, "*", "mcp__*"])]
    )
    made = {"verdict": dice.choice(["ask", "deny", *["allow"] * 2 * (name == "commands")]), name: some(entries)}
    extras = {
        "except": (True, some(entries)),
        "exact": (name == "commands", True),
        "access": (name == "paths", dice.choice(("read", "write"))),
        "tools": (name == "paths", some(TOOLS[:5])),
        dice.choice(("when", "unless")): (True, {"properties": {"timeout": dice.choice(SCHEMAS)}}),
    }
    return made | {key: value for key, (fits, value) in extras.items() if fits and dice.random() < 0.25}


def random_preset(dice):
    optional = {
        "tools": {
            key: dice.sample(TOOLS, count)
            for key, count in dice.sample([("allow", 6), ("deny", 1)], dice.choice((1, 2)))
        },
        "otherCommands": dice.choice(list(STRICTNESS)),
        "wrappers": ["rtk"],
        "sandbox": {"mode": dice.choice(("auto", "required", "off")), "outside": dice.sample(COMMANDS[:4], 1)},
    }
    rules = [random_rule(dice) for _ in range(dice.randint(1, 4))]
    return {"rules": rules} | {key: value for key, value in optional.items() if dice.random() < 0.3}


def mutated(preset, dice):
    new, other = copy.deepcopy(preset), random_preset(dice)
    holder, donor = dice.choice([(new, other), *((each, random_rule(dice)) for each in new["rules"])])
    key = dice.choice(sorted({*holder, *donor}))
    value = holder.get(key)
    if isinstance(value, list) and dice.random() < 0.7:
        value.pop(dice.randrange(len(value))) if dice.random() < 0.5 else value.extend(donor.get(key, [])[:1])
    elif key in donor:
        holder[key] = donor[key]
    else:
        del holder[key]
    return new


def sampled_calls(dice):
    calls = [("bash", {"command": line}) for line in LINES]
    calls += [(dice.choice(("read", "write", "edit", "grep")), {"path": path}) for path in FILES * 2]
    calls += [
        (tool, {"url": dice.choice(("https://a.org", "x"))}) for tool in ("pay", "mcp__s__a_b", "mcp__s__c", "z_b")
    ]
    for tool, given in calls:
        timeout = dice.choice([{}, *({"timeout": number} for number in (1, 2, 2.5, 3))])
        registered = [{"name": name} for name in (*stock_tools(), tool)]
        baseline = ["read", "bash", "edit", "write", *([] if tool in stock_tools() else [tool])]
        yield {
            "tool": tool,
            "input": given | timeout,
            "registered": registered,
            "baseline": baseline,
            "sandbox": dice.random() < 0.6,
        }


@pytest.mark.parametrize("seed", range(2))
def test_whenever_a_verdict_gets_looser_something_wider_is_reported(work, seed, rounds=25):
    dice, loosened = random.Random(seed), 0
    for _ in range(rounds):
        old = random_preset(dice)
        new = mutated(old, dice)
        try:
            before, after = opened(json.dumps(old)), opened(json.dumps(new))
        except ForgeError:
            continue
        for first, second in ((before, after), (after, before)):
            looser = (c for c in sampled_calls(dice) if STRICTNESS[verdict(second, c)] < STRICTNESS[verdict(first, c)])
            if case := next(looser, None):
                loosened += 1
                assert compare(first, second).wider, (
                    json.dumps(old),
                    json.dumps(new),
                    first is before,
                    case["tool"],
                    case["input"],
                    case["sandbox"],
                )
    assert loosened > 3
