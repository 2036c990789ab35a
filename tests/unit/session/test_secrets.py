"""Where a session learns real values, and what it does with them. No sandbox runs here."""

import base64
import subprocess

import pytest
from extension_double import Extension

from forge import Forge
from forge.masking.fakes import fake
from forge.policy.decision import ToolCall
from forge.sandbox.known import committed, real_values

PRESET = """
sandbox: {mode: "off", env: [KEPT_TOKEN]}
rules:
  - {verdict: deny, mask: true, paths: ["**/.env", "**/.env.*", "~/.npmrc", "vault/**"], except: [.env.example]}
  - {verdict: ask, commands: [deploy]}
"""
ONE, TWO, THREE, FOUR, FIVE = (f"{word}8Zr4Tn1Vb7Kx2Lm9Wd3" for word in ("one", "two", "three", "four", "five"))
MARKER = "[Forge hid the secret API_KEY]"


def git(*arguments):
    subprocess.run(
        ["git", "-c", "user.name=A", "-c", "user.email=a@b.test", *arguments], check=True, capture_output=True
    )


def commit(work, path, text):
    work.write(path, text)
    git("add", path)
    git("commit", "-qm", "Change")


def shown(forge, text):
    return forge.tool_result(ToolCall("anything"), text)


def test_values_come_from_variables_masked_files_and_gits_settings(work, monkeypatch):
    monkeypatch.setenv("KEPT_TOKEN", ONE)
    monkeypatch.setenv("QUEUE", "amqp://guest:pw@queue")
    work.write("services/api/.env.local", f"KEPT_TOKEN={TWO}\n")
    work.write(work.home / ".npmrc", f"//registry.test/:_authToken={THREE}\n")
    work.write(".git/config", f'[remote "origin"]\n\turl = https://me:{FOUR}@git.test/shop\n')
    work.write("vault/deep/notes", f"Log in with password: {FIVE}\n")
    assert shown(work.open(PRESET), f"{ONE}|amqp://guest:pw@queue|{TWO}|{THREE}|{FOUR}|{FIVE}").split("|") == [
        "[Forge hid the secret KEPT_TOKEN]",
        "amqp://guest:[Forge hid the secret QUEUE]@queue",
        "[Forge hid the secret KEPT_TOKEN]",
        "[Forge hid the secret _authToken in .npmrc]",
        "[Forge hid the secret url in .git/config]",
        "[Forge hid the secret in notes]",
    ]


def test_the_logins_that_git_and_gh_keep_in_files_are_known(work, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("GH_CONFIG_DIR", str(work.home / "moved"))
    hosts = "github.com:\n    user: the-shops-owner\n    git_protocol: https\n    oauth_token: {}\n"
    work.write(work.home / ".config/gh/hosts.yml", hosts.format(ONE))
    work.write(work.home / "moved/hosts.yml", hosts.format(TWO))
    work.write(work.home / ".git-credentials", f"https://the-shops-owner:{THREE}@git.test\n")
    forge = work.open(PRESET)
    assert shown(forge, "the-shops-owner at github.com") == "the-shops-owner at github.com"
    work.write(work.home / ".config/git/credentials", f"https://me:{FOUR}@git.test\n")
    assert [value for value in (ONE, TWO, THREE, FOUR) if "[Forge hid" not in shown(forge, value)] == []


def test_a_listed_credential_is_a_secret_whatever_its_name(work, monkeypatch):
    monkeypatch.setenv("SHOP_ID", "little-shop-42")
    work.preset("sandbox: {mode: auto, credentials: {SHOP_ID: [api.shop.test]}}", user=True)
    assert shown(Forge.open("p"), "little-shop-42") == "[Forge hid the secret SHOP_ID]"


def test_nothing_is_replaced_without_a_mask_or_a_sandbox(work, monkeypatch):
    monkeypatch.setenv("API_KEY", ONE)
    forge = work.open("rules: [{verdict: deny, paths: [.env]}]")
    assert (shown(forge, ONE), "secrets" in forge.subscriptions()) == (ONE, False)
    assert forge.gate(ToolCall("write", {"path": "a", "content": MARKER})).verdict == "allow"


def test_a_changed_value_stays_known_and_an_examples_value_is_not(work):
    work.write(".env.example", f"DEMO_KEY={THREE}\n")
    work.write(".env", f"API_KEY={ONE}\nDEMO_KEY={THREE}\n")
    forge = work.open(PRESET)
    assert shown(forge, f"{ONE} {TWO} {THREE}") == f"{MARKER} {TWO} {THREE}"
    work.write(".env", f"API_KEY={TWO}\n")
    work.write("new/.env", f"API_KEY={FOUR}\n")
    assert shown(forge, f"{ONE} {TWO} {FOUR}") == f"{MARKER} {MARKER} {MARKER}"


def test_a_password_that_is_also_a_files_name_is_replaced_only_in_its_url(work):
    git("init", "-q")
    commit(work, "src/my_shop_api/app.py", "")
    work.write("web_client/index.html", "")
    work.write(f"{ONE}.txt", "")
    url = "postgres://app:my_shop_api@db/shop"
    work.write(".env", f"DB_PASSWORD=my_shop_api\nDB={url}\nSECRET=web_client\nPASSWORD=hunter_22\nAPI_KEY={ONE}\n")
    assert shown(work.open(PRESET), f"src/my_shop_api web_client/ {url} hunter_22 {ONE}") == (
        "src/my_shop_api web_client/ postgres://app:[Forge hid the secret DB]@db/shop "
        f"[Forge hid the secret PASSWORD] {MARKER}"
    )


def test_a_project_next_door_is_not_searched(work):
    work.write(work.project.parent / "other/.env", f"API_KEY={ONE}\n")
    assert shown(work.open("extends: coding\nsandbox: {mode: 'off'}"), ONE) == ONE


def test_a_fake_stays_though_a_command_has_copied_it_to_a_masked_name(work):
    work.write(".env", f"API_KEY={ONE}\n")
    work.write(".env.copy", f"API_KEY={fake(ONE)}\n")
    assert shown(work.open(PRESET), f"{ONE} {fake(ONE)}") == f"{MARKER} {fake(ONE)}"


def test_every_committed_version_is_known(work):
    git("init", "-qb", "main")
    commit(work, "gone/.env", f"API_KEY={ONE}\n")
    commit(work, "gone/.env", f"API_KEY={TWO}\n")
    git("rm", "-rq", "gone")
    git("commit", "-qm", "Untrack")
    git("switch", "-qc", "other")
    commit(work, ".env.test", f"API_KEY={THREE}\n")
    git("switch", "-q", "main")
    commit(work, ".env.example", f"API_KEY={FIVE}\n")
    forge = work.open(PRESET)
    assert shown(forge, f"{ONE} {TWO} {THREE} {FOUR} {FIVE}") == f"{MARKER} {MARKER} {MARKER} {FOUR} {FIVE}"
    commit(work, ".env", f"API_KEY={FOUR}\n")
    git("reset", "-q", "--hard", "HEAD~")
    assert shown(forge, FOUR) == MARKER


def test_the_person_is_told_if_the_history_is_too_long(work, monkeypatch):
    monkeypatch.setattr(committed, "MAX_VERSIONS", 2)
    git("init", "-q")
    for value in (ONE, TWO, THREE):
        commit(work, ".env", f"API_KEY={value}\n")
    forge = work.open(PRESET)
    assert shown(forge, f"{ONE} {TWO} {THREE}") == f"{ONE} {MARKER} {MARKER}"
    [notice] = [data["text"] for kind, data in forge.take_effects() if kind == "notify"]
    assert "holds more than 2 of them" in notice


def test_a_marker_is_never_written(work):
    work.write(".env", f"API_KEY={ONE}\n")
    work.write("app.py", f"key = '{ONE}'\nport = 1\n")
    work.write("manual.md", f"You will see {MARKER}.\n")
    forge = work.open(PRESET)

    def edit(path, old, new):
        return ToolCall("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]})

    refused = [
        ToolCall("write", {"path": "app.py", "content": f"key = '{MARKER}'\n"}),
        ToolCall("write", {"path": "new.py", "content": "[Forge hid the secret NO_LONGER_KNOWN]"}),
        edit("app.py", "port = 1", f"other = '{MARKER}'"),
        ToolCall("bash", {"command": f"echo '{MARKER}' > new.py"}),
        ToolCall("mcp__files__save", {"file": {"text": MARKER}}),
    ]
    assert [("Forge's marker" in each.reason, each.verdict) for each in map(forge.gate, refused)] == [(1, "deny")] * 5
    allowed = [edit("app.py", "port = 1", "port = 2"), edit("manual.md", f"see {MARKER}", f"find {MARKER}")]
    assert [forge.gate(each).verdict for each in allowed] == ["allow"] * 2


def test_the_log_holds_no_part_of_a_known_value(work):
    awkward = "Kx2Lm9;Wd3Zr4Tn1Vb7"
    work.write(".env", f"API_KEY={ONE}\nDB_PASS='{awkward}'\n")
    forge = work.open(PRESET, audit=True)
    lines = [f"echo {ONE}", f"echo {base64.b64encode(ONE.encode()).decode()}", f"echo TOKEN={awkward}"]
    lines += [f"deploy {'a' * length} {ONE}" for length in range(40, 220, 6)]
    for line in lines:
        forge.gate(ToolCall("bash", {"command": line}))
    log = (work.home / ".pi/forge/audit/current.jsonl").read_text()
    assert "echo [redacted]" in log
    assert [part for part in (ONE[:6], "Wd3Zr4", base64.b64encode(ONE[:9].encode()).decode()) if part in log] == []


def test_no_tool_runs_if_the_values_cannot_be_read(work, monkeypatch):
    work.write(".env", f"API_KEY={ONE}\n")
    forge = work.open(PRESET)
    with monkeypatch.context() as broken:
        broken.setattr(real_values, "secrets_in", lambda *_: 1 / 0)
        assert forge.gate(ToolCall("bash", {"command": "ls"})).verdict == "deny"
    assert shown(forge, ONE) == MARKER


@pytest.fixture
def extension(work):
    work.write(".env", f"API_KEY={ONE}\n")
    work.preset(PRESET)
    return Extension("p")


def test_the_extension_is_sent_each_value_once(extension):
    replies = [extension.send("tool_call", call=name, tool="ls", input={}) for name in "ab"]
    sent = [[data for kind, data in reply["effects"] if kind == "hide_secrets"] for reply in replies]
    assert ([ONE, MARKER, 0, 0] in map(list, sent[0][0]["spellings"]), sent[1]) == (True, [])
