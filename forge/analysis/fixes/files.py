"""The files that apply to a call, with the edits that have been tried on them in memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forge.analysis.editor.inherited import as_data
from forge.analysis.editor.workspace import Workspace
from forge.analysis.fixes.edits import Action, Reach, SuggestedEdit
from forge.analysis.offline import OfflineGate
from forge.base.bundled import DATA
from forge.config.library import POLICIES, PRESETS
from forge.config.models import Rule
from forge.editing.splice import Source
from forge.policy.match.coding_rules import masks_git_settings
from forge.policy.match.harmless_files import harmless_under


class EditedFiles:
    """Each method that edits returns whether it could.

    With `only_preset`, no other file is touched, and an inherited rule is changed by a copy that replaces it.
    Otherwise a rule is changed in the file that holds it.
    """

    def __init__(self, workspace: Workspace, selector: str, *, only_preset: bool) -> None:
        self._original = self.workspace = workspace
        self._selector, self._only_preset = selector, only_preset
        self._removed: dict[str, list[int]] = {}
        self.layout = workspace.layout
        self.edits: list[SuggestedEdit] = []

    @property
    def gate(self) -> OfflineGate:
        return self.workspace.open(self._selector)

    @property
    def preset_file(self) -> str | None:
        return self.gate.preset.source.path if self.gate.preset else None

    def source(self, path: str) -> Source:
        return Source(path, self.workspace.library.snapshot.text(path))

    def apply(self, source: Source, action: Action, value: Any, *reach: Reach, line: int | None = None) -> bool:
        if source.text == self.source(source.path).text:
            return False
        path, shipped = Path(source.path), (DATA / "presets", *(package.folder for package in self.layout.packages))
        self.edits.append(
            SuggestedEdit(action, source.path, line, value, any(map(path.is_relative_to, shipped)), reach)
        )
        self.workspace = Workspace(self.layout, {**self.workspace.files, path: source.text})
        return True

    def add_rule(self, file: str | None, rule: dict[str, Any], *reach: Reach) -> bool:
        if file is None or rule in self.source(file).get(("rules",), []):
            return False
        action: Action = "allow" if rule["verdict"] == "allow" else "rule"
        return self.apply(self.source(file).append(("rules",), rule, inline=True), action, rule, *reach)

    def file_for(self, rule: Rule) -> str | None:
        """Returns the file in which a rule can be changed, if there is one."""
        if rule.origin is None:
            return None
        if not self._only_preset or rule.origin.path == self.preset_file:
            return rule.origin.path
        return self.preset_file if rule.id and not self._is_policy(rule.origin.path) else None

    def _is_policy(self, file: str) -> bool:
        return any(policy.path == file for policy in self.gate.rulebook.policies)

    def _place(self, rule: Rule, file: str) -> tuple[int, int, int | None]:
        """Returns a rule's index in its file, and the index and line that it had before any edit."""
        kind = POLICIES if self._is_policy(file) else PRESETS
        now, before = (each.document(kind, Path(file)).valid().rules for each in (self.workspace, self._original))
        index = [(each.origin, as_data(each)) for each in now].index((rule.origin, as_data(rule)))
        removed = self._removed.get(file, [])
        first = [number for number in range(len(now) + len(removed)) if number not in removed][index]
        return index, first, before[first].origin.line if first < len(before) else None

    def change_rule(self, rule: Rule, keys: Mapping[str, Any], action: Action, value: Any, *reach: Reach) -> bool:
        if (file := self.file_for(rule)) is None:
            return False
        source = self.source(file)
        if rule.origin and rule.origin.path != file:
            lost = [Reach("copy", rule.id)] if harmless_under(rule) else []
            lost += [Reach("includes", rule.id)] if masks_git_settings(rule) else []
            return self.apply(source.append(("rules",), as_data(rule) | dict(keys)), action, value, *reach, *lost)
        index, _, line = self._place(rule, file)
        for name, new in keys.items():
            source = source.put(("rules", index, name), new)
        return self.apply(source, action, value, *reach, line=line)

    def remove_rule(self, rule: Rule, *reach: Reach) -> bool:
        if rule.origin is None or (file := self.file_for(rule)) != rule.origin.path:
            return False
        index, first, line = self._place(rule, file)
        without = self.source(file).remove(("rules", index))
        if inherited := self._replaced_by(rule, without):
            if inherited.verdict == "allow":
                return False
            reach = (*reach, Reach("restored", rule.id))
        self._removed.setdefault(file, []).append(first)
        # An earlier edit of this rule is now needless, but what it opened stays open.
        earlier = [edit for edit in self.edits if line and (edit.file, edit.line) == (file, line)]
        self.edits = [edit for edit in self.edits if edit not in earlier]
        kept = (each for edit in earlier for each in edit.reach)
        return self.apply(without, "remove", None, *kept, *reach, line=line)

    def _replaced_by(self, rule: Rule, without: Source) -> Rule | None:
        """Returns the parent's rule of the same id, which holds again once this one is gone."""
        if not rule.id or self._is_policy(without.path):
            return None
        edited = Workspace(self.layout, {**self.workspace.files, Path(without.path): without.text})
        preset = edited.open(self._selector).preset
        return next((each for each in preset.model.rules if each.id == rule.id), None) if preset else None
