"""An imported preset, with the real pi-permission-system and with bare Pi as the controls."""

import json

from shell_tool import CALLS, CONFIG, EXTENSION, made
from support import NEWEST, extension, forge_cli

from forge.hosts.installer import install_pi, npm_install
from forge.testing.scratch import Scratch

PACKAGE, VERSION = "@gotgenes/pi-permission-system", "20.7.3"


def test_the_preset_lets_the_same_calls_of_a_shell_tool_pass(tmp_path, model):
    pi = Scratch(tmp_path, install_pi(NEWEST), model)
    extension(pi, EXTENSION)
    config = pi.write(pi.agent / "extensions/pi-permission-system/config.json", json.dumps(CONFIG))
    assert len(made(pi)) == len(CALLS)
    package = npm_install(f"pi-permission-system-{VERSION}-alone", {PACKAGE: VERSION}, peers=False) / PACKAGE
    theirs = made(pi, "-e", str(package))
    pi.install()
    imported = forge_cli("import", config, "--from", "pi-permission-system", "--as", "p", cwd=pi.project, env=pi.env)
    assert imported.returncode == 0
    assert made(pi, "--preset", "p") == theirs == ["allowed", "src/allowed"]
