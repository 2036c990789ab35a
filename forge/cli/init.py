"""forge init"""

import json
from typing import Annotated

import typer

from forge.cli.output import say
from forge.config.checks import RESERVED_IDS
from forge.config.diagnostics import ForgeError
from forge.config.layout import find_layout
from forge.config.library import PRESETS, Library
from forge.config.models import ID_PATTERN, Preset
from forge.config.schema import json_schema

_SCHEMA_FILE = "preset.schema.json"
_STARTER = """\
description: Works in this project, and asks before unfamiliar commands
system: |
  Keep each change small, and run the tests before you finish.
tools:
  allow: [read, grep, find, ls, edit, write, bash]
rules:
  - {verdict: allow, commands: [git status, git diff, git log, ls, cd]}
  - {verdict: deny, commands: [git push, sudo], reason: A person does that.}
  - {verdict: deny, paths: ["**/.env", "~/.ssh/**"]}
  - {verdict: deny, access: write, paths: ["/**"], except: ["./**"]}
otherCommands: ask
tests:
  - {tool: bash, input: {command: git status}, expect: allow}
  - {tool: read, input: {path: .env}, expect: deny}
"""


def init(
    name: Annotated[str, typer.Argument(help="The new preset's id.")] = "project",
    user: Annotated[bool, typer.Option("--user", help="Write it to your own Forge folder.")] = False,
) -> None:
    """Write a starter preset, and the schema with which an editor completes it."""
    if not ID_PATTERN.fullmatch(name) or name in RESERVED_IDS:
        raise ForgeError(f"'{name}' cannot be an id. Use letters, digits, '.', '_' and '-'.")
    layout = find_layout()
    scope, home = ("global", layout.user) if user or layout.project is None else ("project", layout.project)
    path = home / PRESETS.folders[0] / f"{name}.yaml"
    if path.exists() or any(found.id == name for found in Library(layout).all(PRESETS, (scope,))):
        raise ForgeError(f"{scope}:{name} exists already. Give the new preset another name.")
    body = _STARTER
    path.parent.mkdir(parents=True, exist_ok=True)
    (home / _SCHEMA_FILE).write_text(json.dumps(json_schema(Preset), indent=2) + "\n", encoding="utf-8")
    path.write_text(f"# yaml-language-server: $schema=../{_SCHEMA_FILE}\nschemaVersion: 2\n{body}", encoding="utf-8")
    say(f"Wrote {path}\nTry `forge check`, `forge test` and `pi --preset {scope}:{name}`.")
