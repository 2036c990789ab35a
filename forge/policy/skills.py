"""Keeps the files of the skills that a preset denies from the model, by means of one more path rule."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from forge.base.errors import ConfigError
from forge.base.fs import Disk
from forge.base.globs import escape
from forge.base.paths import inside
from forge.config.layout import Layout
from forge.config.models import Preset, Rule
from forge.config.parse.front_matter import SKILL_FILE, read_front_matter, skill_name
from forge.config.skill_limits import allows_skill
from forge.policy.protected.pi_settings import MAX_DEPTH, agents_folders


def _skill_files(folder: str, disk: Disk, depth: int = 0) -> Iterator[str]:
    names = [name for name, _ in disk.entries(folder)]
    if SKILL_FILE in names:
        yield f"{folder}/{SKILL_FILE}"
    elif depth < MAX_DEPTH:
        for name in names:
            if not name.startswith(".") and name != "node_modules":
                yield from _skill_files(f"{folder}/{name}", disk, depth + 1)


def _name_of(path: str) -> str:
    try:
        return skill_name(Path(path), read_front_matter(Path(path)))
    except ConfigError:
        return Path(path).parent.name


def _in_usual_folders(layout: Layout, disk: Disk) -> Iterator[tuple[str, str]]:
    """The name and file of each skill in the folders where Pi looks for them.

    Pi names only the skills that it has loaded. A shadowed copy counts too, and `forge explain` has no Pi to ask.
    """
    for holder in (layout.cwd / ".pi", layout.root / ".pi", layout.agent, *agents_folders(layout)):
        for path in _skill_files(f"{holder}/skills", disk):
            yield _name_of(path), path


def _pattern(path: str, layout: Layout, disk: Disk) -> str:
    """The path pattern for a skill: its whole folder, unless it is a single file or its folder holds the project."""
    folder = os.path.dirname(path)
    if os.path.basename(path) == SKILL_FILE and not inside(str(layout.root), disk.resolve(folder)):
        return f"{escape(folder)}/**"
    return escape(path)


def denied_skill_rules(presets: Sequence[Preset], loaded: Mapping[str, str], layout: Layout, disk: Disk) -> list[Rule]:
    """One deny rule for each preset that denies a skill that exists.

    `loaded` has the file of each skill that the host has loaded, by name.
    """
    skills = sorted({*loaded.items(), *_in_usual_folders(layout, disk)})
    rules = []
    for preset in presets:
        patterns = [_pattern(path, layout, disk) for name, path in skills if not allows_skill([preset.skills], name)]
        if patterns:
            rule = Rule(verdict="deny", paths=tuple(patterns), reason="It belongs to a skill that the preset denies.")
            rule.origin = preset.at("skills")
            rules.append(rule)
    return rules
