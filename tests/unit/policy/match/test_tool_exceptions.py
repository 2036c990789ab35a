"""`except` in a rule that has only tools."""

import pytest
from support import forge_cli

from forge.analysis.cases import assuming_registered, decide
from forge.base.errors import ForgeError
from forge.config.models import Case
from forge.loading.tool_names import renamed_tools
from forge.policy.lint import lint_rules


def asking(excepted, tools="'*'"):
    return f"rules: [{{verdict: ask, tools: [{tools}], except: [{excepted}]}}]"


@pytest.mark.parametrize(
    ("excepted", "tool", "arguments", "expected"),
    [
        ("read", "read", {"path": "a"}, "allow"),
        ("read", "pay", {}, "ask"),
        ("'mcp__a__*'", "mcp__a__b", {}, "allow"),
        ("mcp__my-db__run", "mcp__my_db__run", {}, "ask"),
        ("mcp__a__b", "mcp__a__b_0123abcd", {}, "ask"),
        ("mcp, mcp__my_db__run", "mcp", {"server": "my-db", "tool": "run"}, "allow"),
        ("mcp, mcp__my_db__run", "mcp", {"server": "my-db", "tool": "drop"}, "ask"),
        ("mcp, mcp__my_db__run", "mcp", {"tool": "my_db_run"}, "ask"),
        ("mcp__my_db__run", "mcp", {"server": "my-db", "tool": "run"}, "ask"),
        ("mcp, my_db_run", "mcp", {"tool": "my_db_run"}, "allow"),
        ("mcp, 'mcp__*'", "mcp", {"tool": "my_db_run"}, "allow"),
        ("mcp, web_search", "mcp", {"server": "web", "tool": "search"}, "ask"),
        ("mcp, read", "mcp", {"tool": "read"}, "ask"),
    ],
)
def test_an_exception_is_matched_like_an_allow_list(work, excepted, tool, arguments, expected):
    case = assuming_registered(Case(tool=tool, input=arguments))
    assert decide(work.offline(asking(excepted)), case).decision.verdict == expected


@pytest.mark.parametrize(
    ("tools", "excepted", "is_covered"),
    [
        ("'*'", "bash", True),
        ("'*'", "bash_escalated", True),
        ("'*'", "bash, bash_escalated", False),
        ("bash, pay", "bash", False),
    ],
)
def test_the_escalation_tool_is_spared_only_under_each_name_that_matches(work, tools, excepted, is_covered):
    assert bool(work.open(asking(excepted, tools)).rulebook.for_tool("bash_escalated").on_call) is is_covered


def test_slips_are_reported(work):
    work.preset(asking("pay, raed", "pay"))
    result = forge_cli("check")
    assert all(text in result.stdout + result.stderr for text in ("all of its tools", "Did you mean 'read'"))
    (renamed,) = renamed_tools(work.open(asking("mcp__my-db__run")).rulebook, ["mcp__my_db__run"])
    assert "The exception has no effect" in renamed.message


@pytest.mark.parametrize(
    ("tools", "excepted", "warns"),
    [
        ("bash", "ls", True),
        ("write, edit", "'*.md'", True),
        ("'*'", "'docs/**'", True),
        ("'*'", "ls", False),
        ("read, write", "read", False),
    ],
)
def test_a_command_or_path_in_place_of_a_tool_is_reported(work, tools, excepted, warns):
    found = lint_rules(work.open(asking(excepted, tools)).rulebook)
    assert any("excepts nothing" in each.message for each in found) is warns


@pytest.mark.parametrize(
    ("text", "message"),
    [(asking("git push"), "can match no tool"), ("rules: [{verdict: ask, when: {}, except: [a]}]", "except needs")],
)
def test_an_exception_that_names_no_tool_is_an_error(work, text, message):
    with pytest.raises(ForgeError, match=message):
        work.open(text)
