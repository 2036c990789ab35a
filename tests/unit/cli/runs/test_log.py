"""forge log: --since, --summary and the arguments of MCP calls."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from support import DATA, forge_cli

from forge import Forge, ForgeError, Host, ToolCall, ToolInfo
from forge.analysis.fixes.suggestions import suggest
from forge.analysis.log.summary import MAX_COUNTED, summarise
from forge.cli.runs.since import earliest
from forge.records.audit import AuditLog

TOOLS = ("read", "write", "bash", "bash_escalated", "mcp", "mcp__tracker__create")


def opened(work, text, *, sandbox=False):
    tools = {name: ToolInfo(name) for name in TOOLS} | {"db_query": ToolInfo("db_query", "npm:pi-mcp-adapter")}
    forge = work.open(text, audit=True, host=Host(tools=tools, active=list(tools)))
    forge.assume_sandbox(sandbox)
    return forge


def logged(forge, tool, arguments):
    forge.gate(ToolCall(tool, {"command": arguments} if isinstance(arguments, str) else arguments))
    return list(AuditLog(forge.layout.user).read(print))[-1]


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("1h", 60), ("30m", 30), ("120s", 2), ("1h30m", 90), ("2d", 2880), ("1w", 10080), ("2 hours ago", 120)],
)
def test_since_takes_a_duration(text, minutes):
    found = datetime.fromisoformat(earliest(text)).replace(tzinfo=UTC)
    assert abs(datetime.now(UTC) - timedelta(minutes=minutes) - found) < timedelta(seconds=20)


@pytest.mark.parametrize("zone", ["JST-9", "EST5EDT,M3.2.0,M11.1.0"])
@pytest.mark.parametrize(("text", "count"), [("30m", 1), ("1h", 2), ("2d", 3), ("1w", 4)])
def test_a_duration_is_the_same_in_any_time_zone(work, monkeypatch, zone, text, count):
    monkeypatch.setenv("TZ", zone)
    for minutes in (20_000, 5000, 120, 45, 10):
        time = datetime.now(UTC) - timedelta(minutes=minutes)
        AuditLog(work.home / ".pi/forge").append({"event": "decision", "time": time.isoformat()})
    done = forge_cli("log", "--json", "--since", text)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, count)


@pytest.mark.parametrize(("text", "days"), [("today", 0), ("Yesterday", 1)])
def test_a_named_day_starts_at_local_midnight(work, monkeypatch, text, days):
    # In this zone it is now about noon, so the date cannot change while the test runs.
    hours = 12 - datetime.now(UTC).hour
    monkeypatch.setenv("TZ", f"XXX{-hours:+}")
    now = datetime.now(timezone(timedelta(hours=hours)))
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0).astimezone(UTC) - timedelta(days)
    for time in (midnight - timedelta(seconds=1), midnight):
        AuditLog(work.home / ".pi/forge").append({"event": "decision", "time": time.isoformat()})
    assert json.loads(forge_cli("log", "--json", "--since", text).stdout)["time"] == midnight.isoformat()


@pytest.mark.parametrize(
    "text", ["5", "", "01/02/2026", "soon", "99999999999d", "2026-13-01", "14:00", "-1h", "1.2.3h", "1 month", " ago"]
)
def test_since_does_not_guess(text):
    with pytest.raises(ForgeError, match="cannot read"):
        earliest(text)


@pytest.mark.parametrize(
    ("text", "count"),
    [("2026-1-5", 2), ("2026-01-05T09:00:00", 1), ("2026-01-05 09:00:01", 0), ("2026-01-05T00:00Z", 1)],
)
def test_a_time_is_local_unless_it_says_otherwise(work, monkeypatch, text, count):
    monkeypatch.setenv("TZ", "JST-9")
    for time in ("2026-01-04T14:00:00", "2026-01-04T16:00:00", "2026-01-05T00:00:00"):
        AuditLog(work.home / ".pi/forge").append({"event": "decision", "time": f"{time}.000+00:00"})
    assert len(forge_cli("log", "--json", "--since", text).stdout.splitlines()) == count


ASK_GIT = "rules:\n  - {verdict: ask, commands: [git]}\n"
ALLOW_TAG = ("allow", {"verdict": "allow", "commands": ["git tag v1"], "exact": True})
SPARE_TAG = ("unless", {"properties": {"command": {"enum": ["git tag v1"]}}})
KEEP_ASKING = ("rule", {"verdict": "ask", "paths": ["./docs/a"], "access": "write"})
WITH_HOSTS = {"command": "curl https://a.example.com", "hosts": ["a.example.com"]}


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("text", "tool", "arguments", "edits"),
    [
        ("otherCommands: ask", "bash", "git tag v1", [ALLOW_TAG]),
        (
            "sandbox: {outside: [deploy]}",
            "bash",
            "deploy site",
            [("allow", {"verdict": "allow", "commands": ["deploy site"], "exact": True})],
        ),
        (ASK_GIT, "bash", "git tag v1", [SPARE_TAG]),
        (ASK_GIT + "otherCommands: ask", "bash", "git tag v1", [SPARE_TAG, ALLOW_TAG]),
        (ASK_GIT + "otherCommands: deny", "bash", "git tag v1", [SPARE_TAG, ALLOW_TAG]),
        ("rules: [{verdict: ask, tools: ['*']}]", "mcp__tracker__create", {}, [("except", "mcp__tracker__create")]),
        (
            "rules: [{verdict: ask, paths: [docs/**]}]",
            "read",
            {"path": "docs/a"},
            [("except", "./docs/a"), KEEP_ASKING],
        ),
        (
            "rules: [{verdict: ask, tools: [mcp__tracker__create]}]",
            "mcp__tracker__create",
            {},
            [("remove", None)],
        ),
        ("sandbox: {network: [b.com]}", "bash_escalated", WITH_HOSTS, [("host", "a.example.com")]),
        ("sandbox: {network: [b.com]}", "bash_escalated", "ls", []),
        ("otherCommands: ask", "bash", "git tag && $CMD", []),
        ("otherCommands: ask", "bash", "deploy --token abc", []),
    ],
)
def test_what_would_end_a_question(work, text, tool, arguments, edits, is_old):
    record = logged(opened(work, text, sandbox="sandbox" in text), tool, arguments)
    for name in ("question", "causes", "hosts", "arguments") if is_old else ():
        record.pop(name, None)
    assert "approval" in record["reason"]
    assert [(edit.action, edit.value) for edit in suggest(record)] == edits


def test_a_rule_on_a_tool_goes_on_asking_about_other_arguments(work):
    forge = opened(work, "rules: [{verdict: ask, tools: [mcp__tracker__create]}]")
    (edit,) = suggest(logged(forge, "mcp__tracker__create", {"a": 1}))
    assert edit.value == {"unless": {"properties": {"a": {"enum": [1]}}}}
    assert edit.as_json()["also"] == ['It also holds for any call with the arguments {"a": 1}, whatever others it has.']


def test_a_suggestion_names_the_policy_that_asks_and_minds_its_ceiling(work):
    policy = work.write(".pi/forge/policy.yaml", ASK_GIT)
    forge = opened(work, "sandbox: {network: [b.com]}", sandbox=True)
    assert [edit[:3] for edit in suggest(logged(forge, "bash", "git tag"))] == [("unless", str(policy), 2)]
    record = logged(forge, "bash_escalated", WITH_HOSTS)
    policy.write_text("sandbox: {network: [b.com]}")
    assert suggest(record) == []


def test_nothing_is_suggested_if_another_preset_would_go_on_asking(work):
    work.preset("autoActivate: true\notherCommands: ask", "mine", user=True)
    work.preset("autoActivate: true\notherCommands: ask")
    assert suggest(logged(Forge.open(audit=True), "bash", "git tag")) == []


def test_the_summary_counts_by_rule_and_honours_filters(work):
    forge = opened(work, "rules:\n  - {verdict: deny, commands: [rm]}\notherCommands: ask")
    for line in ("git tag v1", "git tag v2", "make", "rm a"):
        logged(forge, "bash", line)
    logged(forge, "read", {"path": "a"})
    summary = json.loads(forge_cli("log", "--summary", "--json", "--since", "1h").stdout)
    assert (summary["verdicts"], summary["questions"]) == ({"allow": 1, "deny": 4}, 3)
    groups = [(each["rule"][-8:], each["count"]) for each in (*summary["asked"], *summary["blocked"])]
    assert groups == [("p.yaml:3", 3), ("p.yaml:2", 1)]
    assert [row["count"] for row in summary["asked"][0]["reasons"]] == [2, 1]
    assert (
        'To allow it, add the rule {"verdict": "allow", "commands": ["git tag v2"], "exact": true}'
        in forge_cli("log", "--summary").stdout
    )
    assert json.loads(forge_cli("log", "--summary", "--json", "--tool", "read").stdout)["calls"] == 1


def test_the_summary_reads_released_and_odd_records(work):
    released = map(json.loads, (DATA / "released/before-sandbox/audit.jsonl").read_text().splitlines())
    odd = {"event": "decision", "verdict": "deny", "answer": "no", "rule": [], "cwd": 3, "arguments": 1}
    summary = summarise([*released, odd])
    assert (summary["verdicts"], summary["blocked"][0]["count"]) == ({"allow": 1, "deny": 2}, 1)


def test_the_summary_forgets_the_rarest_reasons():
    reasons = ("often" if number % 10 == 0 else str(number) for number in range(MAX_COUNTED * 10))
    summary = summarise({"event": "decision", "verdict": "deny", "reason": reason} for reason in reasons)
    (group,) = summary["blocked"]
    assert (summary["exact"], group["count"], group["reasons"][0]["count"]) == (False, MAX_COUNTED * 10, MAX_COUNTED)


SECRETS = {
    "title": "Broken build",
    "maxTokens": 5,
    "apiKey": "FAKE",
    "nested": [{"auth": {"user": "FAKE"}, "Password": 1234, "headers": [{"name": "X-Token", "value": "FAKE"}]}],
    "argv": ["--token", "FAKE"],
    "body": "see https://user:FAKE@host/ and ghp_FAKE0123456789abcdef",
    "file": {"path": "a", "content": "FAKE"},
    "command": "cat <<E\nFAKE\nE",
}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("mcp__tracker__create", SECRETS), ("db_query", SECRETS), ("mcp", {"tool": "t", "args": json.dumps(SECRETS)})],
)
def test_mcp_arguments_are_shown_without_credentials(work, tool, arguments):
    record = logged(opened(work, "system: x"), tool, arguments)
    assert "FAKE" not in json.dumps(record)
    assert "1234," not in json.dumps(record["arguments"])
    assert '"title": "Broken build", "maxTokens": 5, "apiKey": "[redacted]"' in forge_cli("log").stdout


def test_mcp_arguments_are_bounded(work):
    deep = {}
    for _ in range(500):
        deep = {"a": deep}
    arguments = {"deep": deep, "text": "x" * 10**6, "number": 10**400, "many": [{"k" * 1000: "v"}] * 10**4}
    assert len(json.dumps(logged(opened(work, "system: x"), "mcp__tracker__create", arguments)["arguments"])) < 6000
