"""Which skills a preset that is being edited lets the model use."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from forge.analysis.editor.workspace import Workspace
from forge.config.library import PRESETS
from forge.config.models import Preset, Skills
from forge.config.skill_limits import allows_skill


class SkillStatus(NamedTuple):
    is_allowed: bool
    is_within_allow: bool
    obstacle: str
    """Why no entry under the skill's own name could allow it in this file. It is empty if one could."""


def skill_statuses(workspace: Workspace, path: Path, names: Iterable[str]) -> dict[str, SkillStatus]:
    rulebook, own = workspace.open(str(path)).rulebook, workspace.document(PRESETS, path).model
    assert rulebook.preset
    assert isinstance(own, Preset)
    merged = rulebook.preset.model.skills
    inherited = Skills(deny=tuple(Counter(merged.deny) - Counter(own.skills.deny)))

    def status(name: str) -> SkillStatus:
        limits = {
            **{f"{overlay.key} keeps it out.": overlay.model.skills for overlay in rulebook.overlays},
            "A parent denies it.": inherited,
            "A pattern denies it.": Skills(deny=tuple(entry for entry in own.skills.deny if entry != name)),
        }
        return SkillStatus(
            allows_skill((loaded.model.skills for loaded in rulebook.presets), name),
            allows_skill([Skills(allow=merged.allow)], name),
            next((why for why, limit in limits.items() if not allows_skill([limit], name)), ""),
        )

    return {name: status(name) for name in names}
