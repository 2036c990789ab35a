"""Rules on commands, paths and arguments, and the protection of the gate's own files."""

import os
import re
from collections.abc import Iterator

from forge.config.diagnostics import Diagnostic
from forge.config.models import Preset
from forge.config.presets import LoadedPreset
from forge.hookspecs import hookimpl
from forge.policy.decision import Decision, ToolCall
from forge.policy.judge import Judge, RuleSet
from forge.policy.paths import pi_paths
from forge.policy.protection import Protection
from forge.policy.rule_lint import lint_rules
from forge.session.state import Session

_AFTER_FILE_NAME = re.compile(r"(?=:\d+: |-\d+- )")
_NO_MATCHES = "No matches found"


def _rule_set(preset: Preset) -> RuleSet:
    allowing = next((rule for rule in preset.rules if rule.verdict == "allow"), None)
    if preset.other_commands:
        return RuleSet(preset.rules, preset.other_commands, preset.at("other_commands"))
    return RuleSet(preset.rules, "ask", allowing.origin) if allowing else RuleSet(preset.rules)


def _judge(session: Session) -> Judge:
    def build() -> Judge:
        setup = session.setup
        documents = [*setup.library.policies(), *(document for each in setup.presets for document in each.documents)]
        protection = Protection(session.layout, [document.path for document in documents], session.disk)
        sets = [*(_rule_set(each.model) for each in setup.presets), *(RuleSet(each.rules) for each in setup.policies)]
        return Judge(sets, protection, session.layout, session.disk)

    return session.derive(Judge, (session.setup,), build)


def _has_path_rules(session: Session) -> bool:
    setup = session.setup
    return session.derive("path rules", (setup,), lambda: any(r.paths for file in setup.files for r in file.rules))


@hookimpl
def tool_call(session: Session, call: ToolCall) -> Decision | None:
    return _judge(session).decide(call) if session.restricted else None


@hookimpl
def tool_result(session: Session, call: ToolCall, text: str) -> str | None:
    """Takes the lines of denied files out of grep's output, leaving no sign that they matched."""
    if call.tool != "grep" or not _has_path_rules(session):
        return None
    folder = pi_paths(call.tool, str(call.input.get("path") or ""), session.layout, session.disk)[0]
    if not session.disk.is_folder(folder):
        return None
    visible: dict[str, bool | None] = {}

    def shows(name: str) -> bool | None:
        if name not in visible:
            path = os.path.join(folder, name)
            exists = "\0" not in path and session.disk.exists(path)
            visible[name] = not _judge(session).hides(call, path, folder) if exists else None
        return visible[name]

    def keeps(line: str) -> bool:
        # A file's name may itself look like a line number, so every reading counts.
        readings = [shows(line[: end.start()]) for end in _AFTER_FILE_NAME.finditer(line)]
        return True in readings and False not in readings if readings else line[:1] in ("", "[") or line == _NO_MATCHES

    lines = text.split("\n")
    kept = list(filter(keeps, lines))
    return None if len(kept) == len(lines) else "\n".join(kept).lstrip("\n") or _NO_MATCHES


@hookimpl
def subscriptions(session: Session) -> Iterator[str]:
    if _has_path_rules(session):
        yield "tool_result:grep"


@hookimpl
def check_preset(session: Session, preset: LoadedPreset) -> Iterator[Diagnostic]:
    return lint_rules(preset.model, session.layout, session.disk)
