"""Moving stored approvals into a preset: the edit, whether it does their work, and what more it allows.

The lines are those of `forge approvals export`, merged into the preset's text. Nothing is written here.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from forge.analysis.cases import assuming_registered, decide
from forge.analysis.editor.workspace import Workspace
from forge.analysis.offline import OfflineGate, started_plainly
from forge.analysis.preview import preset_of
from forge.base import domains
from forge.config.layout import Layout
from forge.config.models import Case
from forge.editing.splice import Source
from forge.policy import causes
from forge.policy.approvals import Approval
from forge.policy.decision import Decision
from forge.policy.sandbox_settings import SandboxSettings
from forge.records.allowing import causes_of_request
from forge.records.approval_lines import lines_for_active_preset

Given = Sequence[Approval]

_CEILING = "a policy or the project's automatic preset does not permit it"
_NEEDS_A_YES = "a project's file hands out a secret only with your yes. Choose a preset in your own folder"


class Move(NamedTuple):
    source: Source
    """The preset with the lines for `moved` in it."""
    moved: Given
    staying: dict[Approval, str]
    """The approvals that the preset would not replace, each with why."""
    wider: list[str]
    """What the preset would allow that the approvals do not, in sentences."""
    is_automatic: bool
    """Whether Pi starts under the preset here without being told to."""


def _with_rule(source: Source, rule: dict[str, Any]) -> Source:
    own = source.get(("rules",)) or []
    if "id" in rule and rule["id"] in (ids := [each.get("id") for each in own]):
        return source.put(("rules", ids.index(rule["id"]), "except"), rule["except"])
    return source if rule in own else source.append(("rules",), rule, inline="id" not in rule)


def _merged(source: Source, gate: OfflineGate, given: Given) -> Source:
    block = Source("approvals.yaml", "\n".join(lines_for_active_preset(given, gate.rulebook))).data
    for rule in block.get("rules", ()):
        source = _with_rule(source, rule)
    for name, value in block.get("sandbox", {}).items():
        if name == "credentials":
            value = (source.get(("sandbox", name)) or {}) | value
        source = source.put(("sandbox", name), value)
    for tool in block.get("toolArguments", {}):
        # An empty declaration in the place of a real one would end the checks on the tool's arguments.
        if source.get(("toolArguments", tool)) is None:
            source = source.put(("toolArguments", tool), {})
    return source


def _on_path(gate: OfflineGate, access: str, path: str) -> Decision:
    return decide(gate, Case(tool=access, input={"path": path})).decision


def _decisions(gate: OfflineGate, approval: Approval) -> Iterator[Decision]:
    """Yields the decisions on calls that the approval lets through."""
    kind, entry, disk = approval.kind, approval.entry, gate.rulebook.disk
    if kind == "command":
        yield decide(gate, Case(tool="bash", input={"command": entry})).decision
        if not approval.confined and gate.rulebook.sandbox_settings.mode != "required":
            yield decide(gate, Case(tool="bash", input={"command": entry}, sandbox=False)).decision
    elif kind == "tool":
        yield decide(gate, assuming_registered(Case(tool=entry, baseline=(entry,)))).decision
    elif kind in ("read", "write"):
        yield _on_path(gate, kind, entry if disk.exists(entry) and not disk.is_folder(entry) else f"{entry}/file")
    elif kind in ("host", "port"):
        found = causes_of_request(gate.rulebook, kind, entry)
        yield from (Decision.of(each) for each in found if each.type not in (causes.MORE_HOSTS, causes.MORE_PORTS))


def _why_not_set(settings: SandboxSettings, approval: Approval) -> str | None:
    """For an approval that becomes a key of `sandbox`, returns why that key would have no effect."""
    kind, entry = approval.kind, approval.entry
    if kind in ("command", "tool", "read", "write"):
        return None
    if settings.own is None:
        return "the preset has no sandbox"
    if kind == "credential":
        name, _, host = entry.partition(" to ")
        if not domains.listed(settings.credentials.get(name, ()), host):
            return _CEILING
        return _NEEDS_A_YES if settings.approval_for(name, host) else None
    if kind == "env":
        if all(settings.requests.is_projects(each) for each in settings.own.env if each == entry):
            return _NEEDS_A_YES
        holds = settings.keeps(entry)
    elif kind == "host":
        holds = domains.listed(settings.hosts, entry)
    elif kind == "sign":
        holds = settings.signing == "always"
    else:
        holds = int(entry) in (settings.local_ports if kind == "port" else settings.published)
    return None if holds else _CEILING


def _why_not_allowed(gate: OfflineGate, approval: Approval) -> str | None:
    for decision in _decisions(gate, approval):
        if decision.verdict != "allow":
            outcome = "denied" if decision.verdict == "deny" else "asked about"
            return f"it would be {outcome}: {decision.reason.rstrip('.')}"
    return _why_not_set(gate.rulebook.sandbox_settings, approval)


def _not_allowed(gate: OfflineGate, given: Given) -> dict[Approval, str]:
    gates = filter(None, (started_plainly(gate), gate))
    return {approval: why for each in gates for approval in given if (why := _why_not_allowed(each, approval))}


def replaced_by(layout: Layout, path: str, given: Given) -> Given:
    """Returns those of the approvals that a preset allows as it is now on disk."""
    needed = _not_allowed(Workspace(layout, {}).open(path), given)
    return [each for each in given if each not in needed]


def _wider(gate: OfflineGate, moved: Given) -> Iterator[str]:
    yield "It also holds when nobody is there to be asked, as under `pi -p` and `forge run`."
    if preset_of(gate).source.scope == "project":
        yield "It holds for everyone who uses this project's preset, and under presets that extend it."
    else:
        yield "It holds in every project in which you use this preset, or one that extends it."
    for each in moved:
        if each.confined:
            yield f"`{each.entry}` was approved in the sandbox only. A rule holds without one too."
        if each.exact:
            yield f"`{each.entry}` may also run outside the project, and with something on its standard input."
        if each.kind == "write" and _on_path(gate, "write", f"{each.entry}/.git/hooks/pre-commit").verdict == "allow":
            yield f"Git's hooks in {each.entry} can be written, which the approval does not allow."


def plan_move(layout: Layout, source: Source, given: Given) -> Move:
    """Puts into a preset those of the approvals that it would then allow. Raises `ForgeError` if it has errors."""

    def gate_under(text: Source) -> OfflineGate:
        return Workspace(layout, {Path(source.path): text.text}).open(source.path)

    before = gate_under(source)
    settings = before.rulebook.sandbox_settings
    # Writing a key of `sandbox` into a preset that has none would turn one on, which nobody has asked for.
    staying = {each: why for each in given if settings.own is None and (why := _why_not_set(settings, each))}
    while True:
        moved = [each for each in given if each not in staying]
        after = gate_under(edited := _merged(source, before, moved))
        if not (refused := _not_allowed(after, moved)):
            break
        staying |= refused
    wider = list(_wider(after, moved)) if edited != source else []
    return Move(edited, moved, staying, wider, bool(preset_of(after).model.auto_activate))
