"""Questions in the audit log are read as data, whatever the wording and whichever Forge wrote them.

`data/released/questions` holds a log from before records had a `question`, and what that Forge made of the log.
"""

import json

import pytest
from support import DATA, forge_cli

from forge import Decision, Host, ToolCall, ToolInfo, hookimpl
from forge.analysis.fixes.suggestions import suggest
from forge.analysis.log.records import Filter, was_asked
from forge.analysis.log.summary import summarise
from forge.policy.causes import Cause
from forge.records.audit import AuditLog
from forge.records.questions import question_in

STORED = DATA / "released/questions"
TOOLS = ("read", "write", "bash", "bash_escalated", "mcp__tracker__create")


def stored(work, name):
    return (STORED / name).read_text().replace("@SCRATCH@", str(work.project.parent))


def decisions(work):
    return list(filter(Filter().passes, AuditLog(work.home / ".pi/forge").read(pytest.fail)))


def edits(record):
    return [[edit.action, edit.line, edit.value] for edit in suggest(record)]


def opened(work, text, **options):
    tools = {name: ToolInfo(name) for name in TOOLS}
    return work.open(text, audit=True, host=Host(tools=tools, active=list(tools)), **options)


def reword_causes(monkeypatch):
    monkeypatch.setattr(Cause, "sentence", property(lambda cause: f"{cause.subject}: see the rules"))


@pytest.fixture
def old_log(work):
    work.preset(stored(work, "p.yaml"))
    work.write(work.home / ".pi/forge/audit/current.jsonl", stored(work, "audit.jsonl"))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ([], "log.txt"),
        (["--json", "--changes"], "audit.jsonl"),
        (["--summary"], "summary.txt"),
        (["--summary", "--json"], "summary.json"),
    ],
)
def test_an_old_log_is_shown_as_it_was(work, old_log, options, name):
    assert forge_cli("log", *options).stdout == stored(work, name)


@pytest.mark.parametrize("is_reworded", [False, True])
def test_an_old_log_gets_the_same_summary_and_suggestions(work, old_log, monkeypatch, is_reworded):
    if is_reworded:
        reword_causes(monkeypatch)
    expected = [json.loads(line) for line in stored(work, "suggestions.jsonl").splitlines()]
    assert [edits(record) for record in decisions(work)] == expected
    assert summarise(decisions(work)) == json.loads(stored(work, "summary.json"))


def test_rewording_changes_nothing_that_is_made_of_a_new_log(work, monkeypatch):
    forge = opened(work, stored(work, "p.yaml"))
    forge.assume_sandbox(True)
    for line in ("git tag v1", "deploy site", "rm a"):
        forge.gate(ToolCall("bash", {"command": line}))
    forge.gate(ToolCall("read", {"path": "docs/a"}), lambda question, options: options[0])
    forge.gate(ToolCall("bash_escalated", {"command": "curl https://a.example.com", "hosts": ["a.example.com"]}))
    records = decisions(work)
    before = [edits(record) for record in records], summarise(records)["asked"]
    assert [bool(each) for each in before[0]] == [True, True, False, True, True]

    reword_causes(monkeypatch)
    reworded = [record | {"reason": "other words"} for record in records]
    assert [was_asked(record) for record in reworded] == [True, True, False, True, True]
    assert ([edits(record) for record in reworded], summarise(reworded)["asked"]) == before


def test_a_denial_that_sounds_like_a_question_is_none(work):
    class Plugin:
        @hookimpl
        def tool_call(self):
            return Decision("deny", "it needs a person's approval: write to the team")

    opened(work, "name: Plain", plugins=[Plugin()]).gate(ToolCall("read", {"path": "a"}))
    assert [was_asked(record) for record in decisions(work)] == [False]


def test_a_question_is_recorded_as_data(work):
    opened(work, "otherCommands: ask").gate(ToolCall("bash", {"command": "ninja && meson"}))
    (record,) = decisions(work)
    file = str(work.project / ".pi/forge/presets/p.yaml")
    assert record["question"] == {
        "reason": "no rule allows `ninja`",
        "subject": "ninja",
        "file": file,
        "causes": [{"kind": "other-command", "file": file}],
    }
    assert edits(record)
    work.preset("otherCommands: ask\nrules: [{verdict: allow, commands: [ninja]}]")
    assert edits(record) == []


@pytest.mark.parametrize("line", ["git push --token FAKE", "git <<E $(git push\nFAKE\nE", "$CMD <<E\nFAKE\nE"])
def test_a_question_keeps_nothing_that_the_command_lost(work, line):
    forge = opened(work, "rules: [{verdict: ask, commands: [git]}]\notherCommands: ask")
    forge.gate(ToolCall("bash", {"command": line}))
    (record,) = decisions(work)
    assert record["question"]
    assert "FAKE" not in json.dumps(record)


@pytest.mark.parametrize("odd", [{"question": 1}, {"question": {"causes": [1, {"kind": []}]}}, {"causes": 1}])
def test_a_damaged_record_is_counted_and_gets_no_suggestion(work, odd):
    opened(work, "otherCommands: ask")
    record = {"event": "decision", "verdict": "deny", "answer": "no", "cwd": str(work.project), "preset": "p"}
    record |= {"tool": "bash", "command": "make", **odd}
    assert (summarise([record])["calls"], edits(record)) == (1, [])


def test_a_rule_that_a_plugin_cites_has_a_place(work):
    class Plugin:
        @hookimpl
        def tool_call(self, call):
            return Decision("ask", "check first", rule=call.input["path"])

    forge = opened(work, "name: Plain", plugins=[Plugin()])
    for cited in ("team.yaml:7", "rule seven"):
        forge.gate(ToolCall("read", {"path": cited}))
    found = [(record["rule"], question_in(record).file) for record in decisions(work)]
    assert found == [("team.yaml:7", "team.yaml"), ("rule seven", None)]
