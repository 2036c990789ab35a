import json
import os

import pytest
from support import forge_cli

from forge.prompt.messages import Message, Request
from forge.prompt.system_text import project


def test_without_a_pi_a_preview_says_that_it_is_offline(work):
    work.preset("system: Twelve chars")
    done = forge_cli("preview", "p", "--json", env=os.environ | {"PATH": str(work.home)})
    shown = json.loads(done.stdout)
    assert (shown["offline"], shown["system"]) == (True, "[Pi's own system prompt]\n\nTwelve chars")
    assert [item["tokens"] for item in shown["items"]] == [3]
    assert "no pi on PATH" in done.stderr


def test_offline_starts_no_pi(work):
    work.write(work.home / "pi", "#!/bin/sh\n: > started\n").chmod(0o755)
    done = forge_cli("preview", "reviewer", "--offline", env=os.environ | {"PATH": str(work.home)})
    assert (done.returncode, done.stderr, (work.project / "started").exists()) == (0, "", False)


@pytest.mark.parametrize(
    ("forced", "expected"),
    [
        ("Before. Pi.\n\n<tools>\nold\n</tools>\n\n<cwd>\n/\n</cwd> After.", "Before.\n\nMine.\n\nAfter."),
        (
            "Pi.\n\nBetween.\n\n<cwd>\n/\n</cwd>\n<rules>\nOurs\n</rules>",
            "Mine.\n\nBetween.\n\n<rules>\nOurs\n</rules>",
        ),
        ("<rules>\nAll ours\n</rules>", "Mine.\n\n<rules>\nAll ours\n</rules>"),
    ],
)
def test_replace_takes_only_pis_text_out_of_a_forced_prompt(forced, expected):
    sections = {"preamble": "Pi.", "tools": "<tools>\nnew\n</tools>", "cwd": "<cwd>\n/\n</cwd>"}
    request = Request([Message("system", sections=sections)], forced_prompt=forced)
    project(request, "Mine.", "replace")
    assert (request.messages[0].content, request.messages[0].sections) == (expected, {})


def test_an_item_has_the_number_that_it_has_in_its_own_file(work):
    work.preset("items: [{role: system, content: a}]", "base")
    own = "items: [{role: system, content: b, enabled: false}, {role: system, content: c}, {role: user, content: d}]"
    work.preset(f"extends: base\nsystem: e\n{own}")
    shown = json.loads(forge_cli("preview", "p", "--json", "--offline").stdout)
    assert [item["id"] for item in shown["items"]] == ["item 1 of base", "item 2", "system", "item 3"]
