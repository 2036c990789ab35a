"""An approval moves into a preset only if the preset then allows it, and what more that allows is said."""

import pytest
from wcmatch import glob

from forge.analysis.editor.approvals import plan_move
from forge.base.errors import ForgeError
from forge.config.layout import find_layout
from forge.editing.splice import Source
from forge.policy.approvals import SIGNING, Approval

HOST, TAG = Approval("host", "example.com"), Approval("command", "git tag")
CREDENTIAL, ENV = Approval("credential", "TOKEN to api.example.com"), Approval("env", "TOKEN")


def move(work, text, *given, user=False):
    path = work.preset(text, user=user)
    return plan_move(find_layout(), Source(str(path), text), given)


def test_every_kind_moves_and_the_preset_keeps_what_it_had(work):
    work.write(work.project.parent / "lib/file", "")
    work.write(work.home / "notes/file", "")
    given = [HOST, TAG, CREDENTIAL, ENV, Approval("sign", SIGNING), Approval("tool", "deploy")]
    given += [Approval("port", "5432"), Approval("publish", "3000")]
    given += [Approval("write", str(work.project.parent / "lib")), Approval("read", str(work.home / "notes"))]
    work.preset("extends: coding\nsandbox: {network: [old.example], credentials: {TOKEN: [old.example]}}\n", "b", True)
    found = move(work, "# Mine.\nextends: b\n", *given, user=True)
    assert (found.staying, found.moved) == ({}, given)
    assert found.source.text.startswith("# Mine.\n")
    assert found.source.data["sandbox"] == {
        "network": ["old.example", "example.com"],
        "localPorts": [5432],
        "publish": [3000],
        "env": ["TOKEN"],
        "credentials": {"TOKEN": ["old.example", "api.example.com"]},
        "sign": True,
    }
    assert found.source.data["toolArguments"] == {"deploy": {}}
    assert "every project" in found.wider[1]
    again = move(work, found.source.text, HOST, TAG, CREDENTIAL, user=True)
    assert (again.source.text, again.moved, again.wider) == (found.source.text, [HOST, TAG, CREDENTIAL], [])


@pytest.mark.parametrize(
    ("text", "approval", "why"),
    [
        ("extends: coding\nrules: [{verdict: ask, commands: [git tag]}]", TAG, "asked about"),
        ("extends: coding\nrules: [{verdict: deny, domains: [example.com]}]", HOST, "denied"),
        ("extends: coding\ntools: {deny: [deploy]}", Approval("tool", "deploy"), "denied"),
        ("extends: coding\nsandbox: {mode: off}", HOST, "no sandbox"),
        ("otherCommands: ask", Approval("port", "5432"), "no sandbox"),
        ("extends: coding", CREDENTIAL, "only with your yes"),
        ("extends: coding", ENV, "only with your yes"),
    ],
)
def test_what_the_preset_would_not_allow_stays_and_leaves_no_line(work, text, approval, why):
    found = move(work, text, approval)
    assert (found.moved, found.source.text) == ([], text)
    assert why in found.staying[approval]


def test_a_policys_ceiling_keeps_one_back_and_the_rest_moves(work):
    work.write(".pi/forge/policy.yaml", "sandbox: {network: [other.example], publish: []}")
    found = move(work, "extends: coding\n", HOST, Approval("publish", "3000"), TAG)
    assert (found.moved, len(found.staying)) == ([TAG], 2)
    assert found.source.data == {"extends": "coding", "rules": [{"verdict": "allow", "commands": ["git tag"]}]}


def test_a_rule_that_the_preset_has_replaced_only_gains_an_exception(work):
    lib = str(work.project.parent / "lib")
    rule = {"id": "other-folders", "verdict": "ask", "access": "write", "paths": ["/**"], "except": ["./**"]}
    found = move(work, f"sandbox: {{mode: auto}}\nrules: [{rule}]\n", Approval("write", lib))
    assert found.source.data["rules"][0] == rule | {"except": ["./**", f"{glob.escape(lib)}/**"]}
    assert f"Git's hooks in {lib} can be written" in found.wider[-1]


def test_what_a_rule_allows_beyond_a_commands_approval_is_said(work):
    found = move(work, "otherCommands: ask\n", Approval("command", "sh build.sh", exact=True, confined=True))
    assert found.source.data["rules"] == [{"verdict": "allow", "commands": ["sh build.sh"], "exact": True}]
    said = " ".join(found.wider)
    assert all(each in said for each in ("nobody is there", "everyone", "without one too", "outside the project"))


def test_a_preset_with_errors_takes_nothing(work):
    with pytest.raises(ForgeError, match="missing"):
        move(work, "extends: missing\n", TAG)
