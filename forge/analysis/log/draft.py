"""Drafting the narrowest preset that allows what recorded sessions did."""

import os
from collections.abc import Iterable
from typing import Any

from forge.base import globs
from forge.base.errors import ForgeError
from forge.base.fs import Disk
from forge.config.layout import Layout, find_layout
from forge.policy.decision import ToolCall
from forge.policy.tool_paths import possible_paths
from forge.records.sessions import RecordedCall, SessionFile
from forge.shell.line import analyse
from forge.shell.programs import traits
from forge.shell.steps import STREAMS, TooComplex, is_known


class _Draft:
    def __init__(self) -> None:
        self.tools: set[str] = set()
        self.commands: set[str] = set()
        self.written: set[str] = set()
        self.writes_known = True
        self._disk = Disk()

    def add(self, call: ToolCall, layout: Layout) -> None:
        self.tools.add(call.tool)
        path, command = call.input.get("path"), call.input.get("command")
        if call.tool in ("write", "edit") and isinstance(path, str):
            self._wrote(possible_paths(call.tool, path, layout, self._disk)[0], layout)
        elif call.tool == "bash" and isinstance(command, str):
            try:
                steps = analyse(command, str(layout.cwd), str(layout.home), self._disk)
            except TooComplex:
                return
            for step in steps:
                if step.needs_allow and step.words[0].exact:
                    self.commands.add(traits.descriptive_prefix(step))
                for touch in (each for each in step.touches if not each.gate_only):
                    if touch.access == "read" or STREAMS.fullmatch(touch.path):
                        continue
                    for folder in touch.place:
                        self._wrote(os.path.join(folder, touch.path), layout, below=touch.within is not None)

    def _wrote(self, path: str, layout: Layout, *, below: bool = False) -> None:
        if not is_known(path):
            self.writes_known = False
            return
        relative = os.path.relpath(real := self._disk.resolve(path), layout.root)
        pattern = globs.escape(real if relative.startswith("../") else f"./{relative}")
        self.written.add(f"{pattern}/**" if below else pattern)


def draft_preset(files: Iterable[SessionFile]) -> dict[str, Any]:
    draft = _Draft()
    for file in files:
        layout = find_layout(file.cwd)
        for item in file:
            if isinstance(item, RecordedCall) and item.ran:
                draft.add(item.call, layout)
                draft.writes_known &= item.input_known
    if not draft.tools:
        raise ForgeError("These files hold no tool call to draft a preset from.")
    rules: list[dict[str, Any]] = []
    if draft.commands:
        rules.append({"verdict": "allow", "commands": sorted(draft.commands)})
    if draft.writes_known and draft.tools & {"bash", "write", "edit"}:
        rules.append({"verdict": "deny", "access": "write", "paths": ["/**"], "except": sorted(draft.written)})
    preset: dict[str, Any] = {"description": "Drafted from recorded sessions", "tools": {"allow": sorted(draft.tools)}}
    if rules:
        preset["rules"] = rules
    if "bash" in draft.tools:
        preset["otherCommands"] = "ask"
    return preset
