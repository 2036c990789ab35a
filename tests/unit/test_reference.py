"""The reference pages leave nothing out. That what they show exists is checked in test_manual_names.py."""

import re

import manual
import typer
from ruamel.yaml import YAML
from support import ROOT

from forge.cli import build_app

REFERENCE = ROOT / "docs/reference"
# These pass between Forge's own processes, and nobody else sets or reads them.
INTERNAL_VARIABLES = {
    "FORGE_CALL",
    "FORGE_COMMAND",
    "FORGE_DRIVER",
    "FORGE_KEPT_BY",
    "FORGE_PROCESS_TREE",
    "FORGE_SCRIPTED_PROVIDER",
    "FORGE_SIGNING_PYTHON",
    "FORGE_SIGNING_TOKEN",
    "FORGE_STAND_IN",
    "FORGE_UNSAVED",
    "FORGE_VARIABLES",
}


def rows_under(heading, page):
    return [row.cells for row in manual.rows(manual.prose(REFERENCE / page)) if row.heading == heading]


def options_by_command(group, prefix):
    for name, command in group.commands.items():
        is_group = hasattr(command, "commands")
        if not is_group or command.invoke_without_command:
            yield f"{prefix} {name}", {flag for each in command.params for flag in each.opts if flag.startswith("-")}
        if is_group:
            yield from options_by_command(command, f"{prefix} {name}")


def test_each_command_has_a_row_with_all_its_options():
    listed = {
        re.match(r"[a-z]+( [a-z]+(?= |$))*", usage)[0]: {option.split()[0] for option in options}
        for (usage,), _, options in rows_under("Command", "command-line.md")
    }
    assert listed == dict(options_by_command(typer.main.get_command(build_app()), "forge"))


def test_each_built_in_preset_and_capability_is_listed():
    for heading, folder in (("Preset", "presets"), ("Capability", "capabilities")):
        listed = {cells[0][0] for cells in rows_under(heading, "built-in-presets.md")}
        assert listed == {path.stem for path in (ROOT / folder).glob("*.yaml")}


def test_each_rule_of_coding_is_listed_with_its_verdict():
    text = (REFERENCE / "built-in-presets.md").read_text()
    listed = {name: verdict.lower() for name, verdict in re.findall(r"^\| `([\w-]+)` \| (\w+)", text, re.MULTILINE)}
    assert listed == {rule["id"]: rule["verdict"] for rule in YAML().load(ROOT / "presets/coding.yaml")["rules"]}


def test_each_of_forges_variables_is_listed_or_internal():
    sources = [path.read_text() for pattern in ("*.py", "*.mjs") for path in (ROOT / "forge").rglob(pattern)]
    used = {name for text in sources for name in re.findall(r'(?:"|env\.)((?:PI_)?FORGE_[A-Z_]+)', text)}
    listed = {name for cells in rows_under("Variable", "environment.md") for name in cells[0] if "FORGE_" in name}
    assert listed == used - INTERNAL_VARIABLES
