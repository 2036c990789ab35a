"""Short summaries of a file for the editor, and previews of its bindings, template names and regex rules."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from forge.analysis.editor.workspace import Workspace
from forge.analysis.offline import OfflineGate
from forge.analysis.preview import preset_of, preview
from forge.analysis.tools import Inventory
from forge.config.auto_activate import profile_preset
from forge.config.library import CAPABILITIES, PRESETS, PROFILES, Kind
from forge.config.models import BUILT_IN_SLOTS, Capability, Preset
from forge.config.presets import load_preset
from forge.prompt.compiler import Compiler
from forge.prompt.facts import Facts
from forge.prompt.regex.rewriter import Rewriter

_SANDBOX = {"off": "None", "auto": "On where one can start", "required": "Required"}


class Overview(NamedTuple):
    description: str
    facts: dict[str, str]
    heading: str = ""
    text: str = ""


class Vocabulary(NamedTuple):
    values: list[str]
    slots: list[str]


def _listed(names: object) -> str:
    return ", ".join(names) if isinstance(names, list | tuple) and names else "None"


def _of_preset(gate: OfflineGate) -> Overview:
    preset, shown, own = preset_of(gate), preview(gate), gate.rulebook.preset_set
    verdicts = [rule.verdict for rule in preset.model.rules]
    counts = [f"{verdicts.count(verdict)} {verdict}" for verdict in ("allow", "ask", "deny") if verdict in verdicts]
    parents = [each.key for each in reversed(preset.documents) if isinstance(each.model, Preset)][1:]
    unnamed = own.other_commands if own else "allow"
    is_confined = gate.rulebook.sandbox_settings.own and not (own and own.is_written)
    facts = {
        "Extends": _listed(parents),
        "Tools at the start": _listed(shown.tools),
        "Rules": _listed(counts),
        "Other commands": "allow in the sandbox, else ask" if is_confined else unnamed,
        "Sandbox": _SANDBOX[gate.rulebook.sandbox_settings.mode],
        "Capabilities": _listed(list(preset.offers)),
        "Policies": _listed([each.path for each in gate.rulebook.policies]),
    }
    if not {"bash", "powershell"} - set(gate.tools.forbidden()):
        del facts["Other commands"]
    return Overview(preset.model.description or preset.model.name, facts, "System text", shown.system.text)


def frees_other_commands(workspace: Workspace, path: Path) -> bool:
    """Whether the unsaved text runs the commands that no rule names only because its last allow rule is gone."""
    now = workspace.open(str(path)).rulebook
    if now.sandbox_settings.mode != "off" or not now.preset_set or now.preset_set.origin:
        return False
    saved = Workspace(workspace.layout, {}).open(str(path)).rulebook.preset_set
    return bool(saved and saved.origin and not saved.is_written)


def _of_capability(capability: Capability) -> Overview:
    facts = {"Turns on": _listed(capability.tools.add), "Turns off": _listed(capability.tools.remove)}
    return Overview(capability.description or capability.name, facts, "Text for the model", capability.content)


def overview(workspace: Workspace, kind: Kind, path: Path, inventory: Inventory) -> Overview:
    if kind is PRESETS:
        return _of_preset(workspace.open(str(path)).assuming(inventory.tools, inventory.baseline))
    document = workspace.document(kind, path)
    model = document.valid()
    if kind is CAPABILITIES:
        return _of_capability(model)
    if kind is PROFILES:
        preset = profile_preset(workspace.library, document)
        facts = {"Model": f"{model.model.provider}/{model.model.id}", "Thinking": model.thinking_level}
        return Overview(model.description or model.name, facts | {"Preset": preset.key if preset else "None"})
    facts = {"Tools denied": _listed(model.tools.deny), "Rules": str(len(model.rules))}
    return Overview("It applies with any preset or none, and can only restrict.", facts)


def binding(workspace: Workspace, path: Path, index: int) -> tuple[Overview, Overview]:
    """Summarises the capability behind one of a preset's own bindings, without and then with its overrides."""
    document = workspace.document(PRESETS, path)
    offer = load_preset(workspace.library, document).offers[document.model.capabilities[index].id]
    return _of_capability(offer.source.model), _of_capability(offer.capability)


def rewritten(workspace: Workspace, path: Path, index: int, sample: str) -> str:
    """Returns the sample as one of the preset's regex rules would change it."""
    rule = workspace.document(PRESETS, path).valid().regex.rules[index]
    return Rewriter().text([rule] if rule.enabled else [], sample)


def vocabulary(workspace: Workspace) -> Vocabulary:
    """Returns the values and slots that any preset can use. A preset's own parameters are not included."""
    compiler = Compiler(Preset(), Facts("", datetime.now()), *workspace.project.extensions)
    return Vocabulary(compiler.paths(), [*BUILT_IN_SLOTS, *compiler.slots])
