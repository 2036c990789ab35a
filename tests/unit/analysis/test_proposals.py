"""A rule that is proposed for a logged call: it does its job, and says what else it does."""

import json
import os
import random
import shlex
from pathlib import Path

import pytest
from support import forge_cli

from forge import Forge, Host, ToolCall, ToolInfo
from forge.analysis.cases import decide, read_case
from forge.analysis.editor.trial import case_for
from forge.analysis.editor.workspace import Workspace
from forge.analysis.fixes.proposal import propose_rule, propose_test
from forge.analysis.fixes.suggestions import suggest
from forge.analysis.log.records import Filter
from forge.analysis.tools import Inventory
from forge.config.layout import find_layout
from forge.editing.splice import Source
from forge.records.audit import AuditLog

READERS = "tools: {allow: [read, grep, find, ls]}"
CODING = "extends: coding"
DENY_RM = "rules: [{verdict: deny, commands: [rm]}]"


def record_of(call, cwd="."):
    tool, _, argument = call.partition(" ")
    named = {"command" if tool == "bash" else "path": argument}
    return {"event": "decision", "tool": tool, "cwd": os.path.abspath(cwd), **named}


def proposed(work, text, record, wanted="allow", **where):
    source = Source(str(work.preset(text + "\n", **where)), text + "\n")
    return propose_rule(find_layout(), source, record, Inventory.stock(), wanted)


def gate_of(source, cwd="."):
    return Workspace(find_layout(cwd), {Path(source.path): source.text}).open(source.path)


def judged(gate, call, *, sandbox=True):
    tool, _, argument = call.partition(" ")
    given = {"command" if tool == "bash" else "path": argument}
    return decide(gate, read_case(case_for(tool, given, Inventory.stock(), sandbox=sandbox), "", 1)).decision.verdict


@pytest.mark.parametrize(
    ("text", "call", "wanted", "neighbours"),
    [
        ("otherCommands: ask", "bash git tag v1", "allow", ["bash git push", "bash git tag -d v1"]),
        ("otherCommands: ask", "bash python3 a.py", "allow", ["bash python3 b.py"]),
        ("otherCommands: ask", "bash git tag v1", "deny", ["bash git log", "bash git tag"]),
        ("otherCommands: deny", "bash git tag v1", "ask", ["bash git tag v2"]),
        (DENY_RM, "bash rm a.txt", "allow", ["bash rm b.txt", "bash rm a.txt -r src"]),
        ("otherCommands: ask", "bash rm '*'", "allow", ["bash rm src", "bash rm *"]),
        (DENY_RM, "bash rm a.txt", "ask", ["bash rm b.txt"]),
        (CODING, "read app/[id]/.env", "allow", ["read app/i/.env", "write app/[id]/.env"]),
        (CODING, "bash cat ~/.pgpass", "allow", ["bash cat ~/.vault-token", "write ~/.pgpass"]),
        (CODING, "bash git push", "allow", ["bash git push --force"]),
        ("description: d", "write a*.txt", "deny", ["write ab.txt", "read a*.txt"]),
        ("rules: [{verdict: deny, domains: ['*']}]", "bash curl a.org", "allow", ["bash curl b.org"]),
        (READERS, "bash git log --oneline", "allow", ["bash rm -rf src", "bash git log --oneline > a", "bash > a"]),
        (f"{CODING}\n{READERS}", "bash git log --oneline", "allow", ["bash rm a", "bash git log"]),
        (READERS, "write notes.md", "ask", ["write other.md", "read notes.md"]),
        ("extends: reviewer", "write a", "allow", ["read a", "edit a", "write b"]),
        ("rules: [{verdict: ask, tools: ['*']}]", "write a", "allow", ["write b", "edit a"]),
        ("rules: [{verdict: deny, tools: [bash]}]", "bash make", "allow", ["bash make clean"]),
        ("rules: [{verdict: deny, paths: [./a]}]", "read a", "allow", ["write a"]),
    ],
)
def test_a_proposal_changes_the_call_and_not_its_neighbours(work, text, call, wanted, neighbours):
    proposal = proposed(work, text, record_of(call), wanted)
    before, after = gate_of(Source(proposal.source.path, text)), gate_of(proposal.source)
    assert (proposal.ruling.verdict, judged(after, call)) == (wanted, wanted)
    assert [judged(after, each) for each in neighbours] == [judged(before, each) for each in neighbours]


def test_a_second_call_joins_the_first(work):
    text = READERS
    for call in ("bash git log", "bash git diff", "write a", "write b"):
        source = proposed(work, text, record_of(call)).source
        text = source.text
    verdicts = [judged(gate_of(source), call) for call in ("bash git log", "bash git diff", "write a", "write b")]
    assert (verdicts, len(source.data["rules"]), judged(gate_of(source), "bash ls")) == (["allow"] * 4, 2, "deny")


def test_a_path_counts_from_the_folder_of_the_call_and_opens_no_other_project(work):
    for path in (".env", "src/.env", "../other/src/.env", "../other/.git/HEAD"):
        work.write(path, "KEY=a-dummy-secret\n")
    source = proposed(work, CODING, record_of("read .env", "src"), user=True).source
    verdicts = [judged(gate_of(source, cwd), "read .env") for cwd in ("src", ".", "../other/src")]
    assert verdicts == ["allow", "deny", "deny"]


def test_a_test_for_a_call_in_a_subfolder_is_about_the_same_file(work):
    text = "rules: [{verdict: deny, paths: [src/a]}]\n"
    source = Source(str(work.preset(text)), text)
    work.write("src/a", "")
    for call in ("read a", "bash cat a"):
        source = propose_test(find_layout(), source, record_of(call, "src"), Inventory.stock(), None).source
    found = [(*case["input"].values(), case["expect"]) for case in source.data["tests"]]
    assert found == [("src/a", "deny"), ("cd src && cat a", "deny")]


def test_nothing_is_added_if_a_policy_would_still_stand_in_the_way(work):
    work.write(".pi/forge/policy.yaml", "rules: [{verdict: deny, paths: [a]}]\n")
    proposal = proposed(work, READERS, record_of("write a"))
    assert (proposal.source.text, proposal.obstacle[-18:]) == (READERS + "\n", "See policy.yaml:1.")
    assert "What still holds: a rule denies writing a." in proposal.obstacle


@pytest.mark.slow
def test_a_rule_is_never_made_to_except_its_only_entry_and_forge_check_speaks_of_one_that_does(work):
    rule = "rules: [{verdict: deny, commands: [terraform apply]%s}]"
    source = proposed(work, rule % "", record_of("bash terraform apply")).source
    calls = ("bash terraform apply", "bash terraform apply -auto-approve")
    assert [judged(gate_of(source), call) for call in calls] == ["allow", "deny"]
    work.preset(source.text)
    assert forge_cli("check", "--strict").returncode == 0
    work.preset(rule % ", except: [terraform apply]")
    work.preset("rules: [{verdict: deny, domains: [a.org], except: [a.org]}]", "q")
    done = forge_cli("check", "--strict")
    assert (done.returncode, (done.stdout + done.stderr).count("except takes back all of its")) == (1, 2)


def refusal(kind, subject, cwd="."):
    return record_of("bash make", cwd) | {"event": "sandbox", "refused": [{"kind": kind, "subject": subject}]}


def test_what_the_sandbox_refused_is_opened_or_said_to_stay_closed(work):
    work.write("src/.env", "KEY=a-dummy-secret\n")
    assert proposed(work, CODING, refusal("host", "a.test")).source.data["sandbox"] == {"network": ["a.test"]}
    assert proposed(work, CODING, refusal("port", "port 5432")).source.data["sandbox"] == {"localPorts": [5432]}
    gate = gate_of(proposed(work, CODING, refusal("read", ".env", "src")).source)
    verdicts = [judged(gate, call) for call in ("read src/.env", "write src/.env", "read .env")]
    assert verdicts == ["allow", "deny", "deny"]
    work.write(".pi/forge/policy.yaml", "sandbox: {network: [b.test]}")
    closed = [("host", "a.test"), ("network", "UDP"), ("write", "a path outside the writable folders")]
    for kind, subject in [*closed, ("write", ".pi/forge/policy.yaml")]:
        proposal = proposed(work, CODING, refusal(kind, subject))
        assert (proposal.source.text, subject in proposal.obstacle) == (CODING + "\n", True)


def test_a_request_keeps_its_hosts_ports_and_paths_in_the_editor_and_in_the_summary(work):
    notes = work.write(work.home / "notes/a.txt", "").parent
    work.preset(CODING)
    tools = {name: ToolInfo(name) for name in ("read", "bash", "bash_escalated")}
    forge = Forge.open("p", audit=True, host=Host(tools=tools, active=list(tools)))
    forge.assume_sandbox(True)
    wanted = {"hosts": ["a.test"], "ports": [5432], "read": [str(notes)]}
    forge.gate(ToolCall("bash_escalated", {"command": "make", "reason": "To build.", **wanted}))
    *_, record = AuditLog(work.home / ".pi/forge").read(print)
    proposal = proposed(work, CODING, record)
    assert proposal.source.data["sandbox"] == {"network": ["a.test"], "localPorts": [5432]}
    gate = gate_of(proposal.source)
    assert [judged(gate, call) for call in ("read ~/notes/a.txt", "read ~/b.txt")] == ["allow", "ask"]
    assert "It runs confined, in the sandbox." in proposal.notes
    assert [(edit.action, edit.value) for edit in suggest(record)] == [
        ("host", "a.test"),
        ("port", 5432),
        ("except", "~/notes/**"),
    ]


def test_the_editors_filters_take_part_of_a_name():
    record = record_of("bash git push") | {"preset": "project:mine"}
    assert Filter(tool=" BA", preset="Min ", text="push ", by_part=True).passes(record)
    assert not any(each.passes(record) for each in (Filter(tool="re", by_part=True), Filter(tool="ba")))


FILES = (".env", "src/.env", "notes.md", "src/a.py", "docs/a.md", "docs/b.md")
LINES = (
    *("git log", "git log --oneline", "git log --oneline > notes.md", "git push", "git push --force", "git tag v1"),
    *("rm notes.md", "rm notes.md -r src", "rm -rf src", "terraform apply", "terraform apply -auto-approve"),
    *("cat .env", "cat docs/a.md", "cp .env notes.md", "make && git push", "make", "curl a.org", "curl b.org"),
)
CALLS = [*(f"{tool} {path}" for tool in ("read", "write", "edit") for path in FILES), *(f"bash {x}" for x in LINES)]
SETTINGS = (
    ("", CODING),
    ("", "", READERS, "tools: {deny: [write, bash]}"),
    ("", "", "otherCommands: ask", "otherCommands: deny"),
)
SELECTORS = (
    *({"commands": commands} for commands in (["rm"], ["git"], ["terraform apply"], ["git push", "make"])),
    *({"paths": paths} for paths in (["**/.env"], ["docs/**"], ["./notes.md", "src/**"])),
    *({"tools": tools} for tools in (["write"], ["*"], ["bash", "edit"])),
    *({"paths": ["/**"], "access": "write"}, {"domains": ["*"]}, {"domains": ["a.org"]}),
)


def is_said(proposal, call, cwd):
    """Whether the call fits one of the proposal's statements, read as a person would read it."""
    tool, _, argument = call.partition(" ")
    commands = [part.split(" > ")[0] for part in argument.split(" && ")] if tool == "bash" else []
    paths = [os.path.abspath(os.path.join(cwd, word)) for word in shlex.split(argument)]
    fits = {
        "command": lambda subject: subject in commands,
        "spelling": lambda subject: subject in commands,
        "line": lambda subject: call == f"bash {subject}",
        "path": lambda subject: subject in paths or ("-r" in argument and os.path.dirname(subject) in paths),
        "file": lambda subject: tool != "bash" and subject in paths,
        "host": lambda subject: subject in argument.split(),
    }
    return any(reach.kind in fits and fits[reach.kind](reach.subject) for reach in proposal.reach)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(9), 127])
def test_a_proposal_gives_its_call_the_verdict_and_changes_no_other_without_saying_so(work, seed):
    chance = random.Random(seed)
    for path in FILES:
        work.write(path, "KEY=a-dummy-secret\n")

    def rules(count):
        made = ({"verdict": chance.choice(["ask", "deny"]), **each} for each in chance.sample(SELECTORS, count))
        return "rules:\n" + "".join(f"  - {json.dumps(rule)}\n" for rule in made)

    text = "\n".join([*map(chance.choice, SETTINGS), rules(chance.randint(1, 3))])
    has_policy = seed % 3 == 0
    if has_policy:
        work.write(".pi/forge/policy.yaml", rules(1))
    original = Source(str(work.preset(text + "\n")), text + "\n")
    samples = [(call, cwd) for call in CALLS for cwd in (".", "src")]

    def verdicts(source):
        gates = {cwd: gate_of(source, cwd) for cwd in (".", "src")}
        return {(call, cwd): judged(gates[cwd], call) for call, cwd in samples}

    before, made = verdicts(original), 0
    for wanted in ("allow", "allow", "allow", "ask", "deny"):
        sample = chance.choice([each for each in samples if before[each] != wanted] or samples)
        proposal = proposed(work, text, record_of(*sample), wanted)
        if proposal.obstacle:
            assert proposal.source == original
            continue
        after, made = verdicts(proposal.source), made + 1
        unsaid = [each for each in samples if after[each] != before[each] and not is_said(proposal, *each)]
        assert (after[sample], unsaid) == (wanted, []), (sample, proposal.source.text)
    assert made >= (1 if has_policy else 4)


def test_removing_a_rule_does_not_bring_back_the_one_that_it_replaced_unsaid(work):
    child = "extends: parent\nrules: [{id: x, verdict: deny, paths: [./a]}]"
    parent = ".pi/forge/presets/parent.yaml"
    work.write(parent, "otherCommands: ask\nrules: [{id: x, verdict: allow, commands: [curl]}]")
    refused = proposed(work, child, record_of("read a"))
    assert (bool(refused.obstacle), judged(gate_of(refused.source), "bash curl a.org")) == (True, "ask")
    work.write(parent, "rules: [{id: x, verdict: deny, commands: [curl]}]")
    made = proposed(work, child, record_of("read a"))
    assert (made.ruling.verdict, "inherited rule x" in str(made.reach[-1])) == ("allow", True)
