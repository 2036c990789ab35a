import json

import pytest
from machine import ON_LANDLOCK
from support import forge_cli, forge_in, preset, user_env

from forge.hosts.pi.loader import installed_path
from forge.hosts.rpc.events import Status
from forge.testing.reply import call

pytestmark = pytest.mark.slow

POLICY = "rules: [{verdict: deny, commands: [mkdir]}]"
LEAVES_A_MARK = 'import { writeFileSync } from "node:fs";\nexport default () => writeFileSync("mark", "");'


def doctor(pi, *options, folder="."):
    """The messages by level. It must leave the project as it was."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in pi.project.rglob("*")}

    before = files()
    done = forge_cli("doctor", "--json", *options, cwd=pi.project / folder, env=user_env(pi))
    report = json.loads(done.stdout)
    assert (files(), done.returncode) == (before, 0 if report["ok"] else 1)
    levels = ("ok", "warning", "error")
    return {level: "\n".join(f["message"] for f in report["findings"] if f["level"] == level) for level in levels}


@pytest.mark.parametrize(
    ("trust", "entries", "folder"),
    [
        ("always", ["{loader}", "-{loader}"], "."),
        ("ask", ["{loader}", "-{loader}"], "."),
        ("ask", ["../../home/.pi/agent/extensions", "!forge-*.ts"], "src"),
    ],
)
def test_it_names_project_settings_that_drop_the_loader(pi, trust, entries, folder):
    pi.configure(defaultProjectTrust=trust)
    pi.write(".pi/forge/policy.yaml", POLICY)
    pi.write("src/a.txt", "")
    listed = [entry.format(loader=installed_path(pi.agent)) for entry in entries]
    settings = pi.write(".pi/settings.json", json.dumps({"extensions": listed}))
    assert f"{settings} drops Forge's loader" in doctor(pi, folder=folder)["error"]
    with pi.start("--approve") as client:
        pi.turn(client, call("bash", command="mkdir ungated"))
    assert (pi.project / "ungated").exists()


def test_it_names_the_users_settings_too(pi):
    pi.configure(extensions=[f"-{installed_path(pi.agent)}"])
    assert f"{pi.agent}/settings.json drops" in doctor(pi)["error"]


def test_it_passes_a_sound_project_and_runs_none_of_its_untrusted_code(pi):
    pi.configure(packages=["npm:not-installed"], npmCommand=["true"])
    marks = ["sh", "-c", f"touch {pi.project}/mark"]
    pi.write(".pi/settings.json", json.dumps({"extensions": [f"-{installed_path(pi.agent)}"], "npmCommand": marks}))
    pi.write(".pi/extensions/mark.ts", LEAVES_A_MARK)
    preset(pi, "extends: builtin:coding\nautoActivate: true")
    found = doctor(pi)
    assert (found["error"], "Until Pi trusts" in found["warning"]) == ("", True)
    assert f"Forge checks tool calls in {pi.project}" in found["ok"]


@pytest.mark.parametrize("text", ["extends: builtin:coding", "tools: {allow: [read]}", "sandbox: {mode: required}"])
def test_it_passes_under_the_automatic_preset(pi, engine, text):
    preset(pi, f"{text}\nautoActivate: true")
    found = doctor(pi)
    assert (found["error"], "Forge checks tool calls" in found["ok"]) == ("", True)


def test_it_notices_an_extension_that_displaces_the_loader(pi):
    claim = 'export default () => { (globalThis[Symbol.for("forge-gate")] ??= {}).owner = "another"; };'
    pi.write(".pi/extensions/claim.ts", claim)
    assert f"Forge does not protect {pi.project}" in doctor(pi, "--approve")["error"]


@pytest.mark.parametrize(
    ("path", "text"),
    [("policy.yaml", "rulez: []"), ("presets/p.yaml", "autoActivate: true\nextends: absent")],
)
def test_it_names_a_file_that_does_not_load(pi, path, text):
    broken = pi.write(f".pi/forge/{path}", text)
    found = doctor(pi)
    assert f"{broken}:" in found["error"]
    assert "sandbox" in found["ok"] + found["warning"]


def test_it_names_a_preset_that_refuses_this_pi(pi):
    preset(pi, "autoActivate: true\nhosts: ['<0.1']")
    assert "this preset needs Pi <0.1" in doctor(pi)["error"]


def test_it_reports_on_the_sandbox_without_a_loader(bare):
    done = forge_in(bare, "doctor")
    assert (done.returncode, "there is no loader" in done.stdout, "sandbox" in done.stdout) == (1, True, True)


def test_it_and_the_status_bar_name_the_engine(pi, engine):
    name = "Landlock" if ON_LANDLOCK else "bubblewrap"
    preset(pi, "extends: builtin:coding\nautoActivate: true")
    assert f"with {name}" in doctor(pi)["ok"]
    with pi.start("--approve") as client:
        events = pi.turn(client, call("bash", command="true"))
    assert [event.text for event in events if isinstance(event, Status)][-1] == f"forge: p (sandbox: {name})"


def test_an_unknown_engine_is_an_error(pi):
    preset(pi, "extends: builtin:coding\nautoActivate: true")
    pi.env["FORGE_SANDBOX_ENGINE"] = "landlok"
    assert "FORGE_SANDBOX_ENGINE cannot be 'landlok'" in doctor(pi, "--approve")["error"]
