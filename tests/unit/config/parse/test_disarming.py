"""A setting that would switch a restriction off without a word is refused, and a harmless one still opens."""

import json

import pytest

from forge import Forge, ForgeError
from forge.config.models import Preset
from forge.config.parse.reader import read_document

HIDING = {"id": "r", "stage": "compiled", "frequency": "request", "pattern": "sk-.+"}


def regex(**keys):
    return {"regex": {"rules": [HIDING | keys]}}


def rule(**keys):
    return {"rules": [{"verdict": "deny", "tools": ["x"], **keys}]}


def found(data, suffix):
    """Each complaint's level, the text of its line, and its message."""
    text = json.dumps(data, indent=1)
    document = read_document(Preset, f"p.{suffix}", text)
    return [(each.level, text.split("\n")[each.origin.line - 1], each.message) for each in document.diagnostics]


@pytest.mark.parametrize(
    ("data", "marked", "cause", "in_json"),
    [
        (regex(roles=[]), "roles", "selects no message", "error"),
        (regex(targets=[]), "targets", "selects no text", "error"),
        (regex(roles=["user", "tool_result"]), "tool_result", "Did you mean 'toolResult'", "error"),
        (regex(roles=["User"]), "User", "Did you mean 'user'", "error"),
        (regex(roles=["system"], targets=["messages"]), "system", "selects nothing", "error"),
        (regex(roles=["branchSummary"], frequency="turn"), "branchSummary", "frequency: request", "error"),
        (regex(roles=["user"], effect="finalize"), "user", "only assistant and toolResult", "error"),
        (regex(minDepth=1, effect="finalize"), "minDepth", "depth 0", "error"),
        (regex(stage="history", targets=["system"]), "targets", "stage: compiled", "error"),
        (regex(stage="history", targets=["system", "messages"]), "targets", "stage: compiled", "warning"),
        (regex(stage="history", targets=[]), "targets", "selects no text", "warning"),
        (regex(roles=[], targets=["system"]), "roles", "selects no message", "warning"),
        ({"skills": {"allow": []}}, "allow", "limits nothing", "warning"),
        ({"skills": {"deny": ["deploy, release"]}}, "deploy", "one name in each", "error"),
        (rule(unless={}), "unless", "exempts every call", "error"),
        (rule(unless={"type": "object", "properties": {}}), "unless", "exempts every call", "error"),
        (rule(when={"type": "string"}), "when", "no value can meet", "error"),
        (rule(when={"not": {}}), "when", "no value can meet", "error"),
        (rule(when={"properties": {"env": {"enum": []}}}), "when", "no value can meet", "error"),
    ],
)
def test_what_disarms_is_named_at_its_line(data, marked, cause, in_json):
    for suffix, expected in (("yaml", "error"), ("json", in_json)):
        ((level, line, message),) = found(data, suffix)
        assert (level, marked in line, cause in message) == (expected, True, True)


@pytest.mark.parametrize(
    "data",
    [
        regex(roles=["user", "bashExecution", "compactionSummary"], targets=["messages"]),
        regex(roles=["system", "user"]),
        regex(roles=["assistant", "toolResult"], effect="finalize", targets=["messages"]),
        rule(unless={"properties": {"dryRun": {"const": True}}}, when={"type": ["object", "null"]}),
        {"tools": {"initial": [], "deny": []}, "compaction": {"methodOrder": []}, "sandbox": {"outside": []}},
        {"items": [{"slot": "chat-history", "options": {"roles": []}}]},
    ],
)
def test_what_has_a_meaning_stays_valid(data):
    assert found(data, "yaml") == found(data, "json") == []


def test_a_rule_that_is_off_disarms_nothing_and_still_opens():
    for suffix in ("yaml", "json"):
        assert [level for level, *_ in found(regex(roles=[], enabled=False), suffix)] == ["warning"]


def test_pi_forge_may_write_an_empty_list_of_skills_beside_a_full_one():
    assert found({"skills": {"allow": [], "deny": ["deploy"]}}, "json") == []


def test_a_policy_is_held_to_the_same(work):
    work.write(".pi/forge/policy.yaml", "rules:\n  - verdict: deny\n    tools: [x]\n    unless: {}\n")
    with pytest.raises(ForgeError, match=r"policy\.yaml:4: .*exempts every call"):
        Forge.open("none")
