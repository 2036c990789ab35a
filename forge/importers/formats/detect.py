"""Which format a file has, and where each agent keeps its file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from forge.importers.formats import claude_code, codex, opencode, pi_permission_system
from forge.importers.model import Permissions
from forge.importers.source import ForeignFile


class Format(NamedTuple):
    agent: str
    read: Callable[[ForeignFile], Permissions]
    places: tuple[str, ...]
    """Where the agent keeps its files, as globs from the project's root."""


CLAUDE_CODE, CODEX, OPENCODE, PI_PERMISSIONS = "claude-code", "codex", "opencode", "pi-permission-system"
FORMATS = {
    CLAUDE_CODE: Format("Claude Code", claude_code.read, (".claude/settings.json", ".claude/settings.local.json")),
    CODEX: Format("Codex", codex.read, (".codex/rules/*.rules",)),
    OPENCODE: Format(
        "OpenCode",
        opencode.read,
        ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
    ),
    PI_PERMISSIONS: Format(
        "pi-permission-system",
        pi_permission_system.read,
        (f".pi/extensions/{PI_PERMISSIONS}/config.json", ".pi/pi-permissions.jsonc", ".pi/agent/pi-permissions.jsonc"),
    ),
}

_SCHEMAS = {"claude": CLAUDE_CODE, "opencode.ai": OPENCODE, PI_PERMISSIONS: PI_PERMISSIONS}


def _by_place(path: Path) -> str | None:
    if path.name in ("pi-permissions.json", "pi-permissions.jsonc"):
        return PI_PERMISSIONS
    return next((name for name, each in FORMATS.items() if any(map(path.absolute().match, each.places))), None)


def _by_keys(source: ForeignFile) -> str | None:
    data = source.data
    if named := next((name for word, name in _SCHEMAS.items() if word in str(data.get("$schema"))), None):
        return named
    listed, permission = data.get("permissions"), data.get("permission")
    if isinstance(listed, dict | list):
        return CLAUDE_CODE if isinstance(listed, dict) else OPENCODE
    has_path = isinstance(permission, dict) and "path" in permission
    if has_path or data.keys() & {"yoloMode", "permissionReviewLog", "defaultPolicy", "special"}:
        return PI_PERMISSIONS
    return OPENCODE if permission is not None and data.keys() & {"agent", "provider", "model", "plugin"} else None


def recognise(source: ForeignFile) -> str:
    if source.path.suffix == ".rules" or re.search(r"(?m)^(prefix|network)_rule\s*\(", source.text):
        return CODEX
    if name := _by_place(source.path) or _by_keys(source):
        return name
    if source.data.keys() & {"permission", "tools", "bash"}:
        choice = f"Add --from {OPENCODE} or --from {PI_PERMISSIONS}."
        raise source.problem_at(["permission"], f"two formats look like this, and their defaults differ. {choice}")
    raise source.problem(1, f"this is not a permission file that Forge knows. It reads {', '.join(FORMATS)}.")


def require_shape(source: ForeignFile, name: str) -> None:
    """Raises if the file has a key of another format, whose restrictions would be ignored in silence."""
    if name == CODEX:
        return
    data = source.data
    foreign = {
        CLAUDE_CODE: ("permission", "defaultPolicy", "allow", "ask", "deny"),
        OPENCODE: ("defaultPolicy", "bash", "yoloMode"),
        PI_PERMISSIONS: ("permissions",),
    }
    if key := next((key for key in foreign[name] if key in data), None):
        raise source.problem_at([key], f"{FORMATS[name].agent} has no key {key} here. Name the format with --from.")


def files_in(root: Path) -> list[Path]:
    return [path for each in FORMATS.values() for place in each.places for path in sorted(root.glob(place))]
