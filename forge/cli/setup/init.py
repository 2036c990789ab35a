"""`forge init`: writes a starter preset, or drafts one from recorded sessions."""

import io
import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from ruamel.yaml import YAML

from forge.analysis.log.draft import draft_preset
from forge.analysis.log.replay import Replayer
from forge.analysis.offline import Project
from forge.base.errors import ForgeError
from forge.cli.output import complain, say
from forge.config.auto_activate import candidate_in
from forge.config.layout import find_layout
from forge.config.library import PRESETS, Library
from forge.config.models import ID_PATTERN
from forge.config.parse.checks import RESERVED_IDS
from forge.config.remembered import recall, remember
from forge.editing.templates import UNFORMATTED
from forge.hosts.pi.loader import installed_path
from forge.importers.formats.detect import files_in
from forge.records.sessions import SessionFile

_STARTER = """\
description: Everyday work in this project
extends: builtin:coding
{activation}# Commands run in a sandbox with no network. To let them reach a host, list it:
# sandbox:
#   network: [example.com, "*.example.org"]
tests:
  - {{ tool: bash, input: {{ command: git status }}, expect: allow }}
  - {{ tool: read, input: {{ path: .env }}, expect: deny }}
"""


def _is_file_name(word: str) -> bool:
    return "/" in word or word.endswith(".jsonl") or Path(word).is_file()


def _has_automatic(library: Library, scope: str) -> bool:
    """Return whether something in this scope already activates by itself. An error counts as yes."""
    try:
        return candidate_in(library, scope) is not None
    except ForgeError:
        return True


def _yaml(data: dict[str, Any]) -> str:
    text = io.StringIO()
    YAML().dump(data, text)
    return text.getvalue()


def _how_to_use(scope: str, name: str, *, automatic: bool) -> str:
    if not automatic:
        return f"Use it with `pi --preset {scope}:{name}`"
    where = " here" if scope == "project" else ""
    return f"It applies whenever you start `pi`{where}"


def _remember(before: Library) -> None:
    """Remember the project's files, so that the new preset holds even on a branch where Pi has never run."""
    now = Project.find().read_files()
    for path in before.snapshot.copies:
        if path not in now.snapshot.copies:
            say(f"It takes the place of the remembered copy of {path}.")
    if warning := remember(now):
        complain(f"warning: {warning}")


def init(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ID] [SESSION_FILE]...", show_default=False)] = None,
    from_sessions: Annotated[bool, typer.Option("--from", help="Draft it from the session files named.")] = False,
    user: Annotated[bool, typer.Option("--user", help="Write it to your own Forge folder.")] = False,
) -> None:
    """Write a starter preset for this project. Its name is ID, or "project" if you give none."""
    files = [SessionFile(Path(word), complain) for word in arguments or () if from_sessions and _is_file_name(word)]
    name, *extra = [word for word in arguments or () if not (from_sessions and _is_file_name(word))] or ["project"]
    if extra or from_sessions != bool(files):
        raise ForgeError("Usage: forge init [ID] [--user] [--from SESSION_FILE...]")
    if name in RESERVED_IDS:
        raise ForgeError(f"The id '{name}' is reserved, as it turns presets off. Choose another.")
    if not ID_PATTERN.fullmatch(name):
        raise ForgeError(f"'{name}' cannot be an id. Use letters, digits, '.', '_' and '-'.")
    layout = find_layout()
    scope, home = ("global", layout.user) if user or layout.project is None else ("project", layout.project)
    path = home / PRESETS.folders[0] / f"{name}.yaml"
    if path.exists() or any(found.id == name for found in Library(layout).all(PRESETS, (scope,))):
        raise ForgeError(f"{scope}:{name} exists already. Give the new preset another name.")
    automatic = not (files or _has_automatic(Library(layout), scope))
    activation = "autoActivate: true\n" if automatic else ""
    body = _yaml(draft_preset(files)) if files else _STARTER.format(activation=activation)
    before = recall(Library(layout))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{UNFORMATTED}schemaVersion: 2\n{body}", encoding="utf-8")
    say(f"Wrote {path}\n{_how_to_use(scope, name, automatic=automatic)}. Try `forge check` and `forge test`.")
    _remember(before)
    for other in files_in(layout.root):
        say(f"Another agent has permissions here. To use them: `forge import {shlex.quote(os.path.relpath(other))}`.")
    if not installed_path(layout.agent).exists():
        say("Pi does not load Forge yet: run `forge install`.")
    for file in files:
        for recorded, decision in Replayer(str(path)).replay(SessionFile(file.path, lambda _: None)):
            if recorded.ran and decision.verdict != "allow":
                complain(f"warning: {file.path}:{recorded.line}: the draft cannot allow this: {decision.reason}")
