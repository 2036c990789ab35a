"""What Pi does here when it is started with no `--preset`."""

from dataclasses import replace
from typing import NamedTuple

from forge.analysis.editor.workspace import Workspace
from forge.analysis.offline import OfflineGate, restricted_by
from forge.base.errors import ConfigError, Diagnostic, ForgeError, error
from forge.config.document import Document
from forge.loading.setup import UntrustedProject


class Startup(NamedTuple):
    gate: OfflineGate | None
    """None if Pi stops."""
    profile: Document | None = None
    errors: tuple[Diagnostic, ...] = ()
    """Why Pi stops."""

    @property
    def needs_trust(self) -> bool:
        """Whether Pi starts only if it trusts the project."""
        return bool(self.gate and _needs_trust(self.gate))

    @property
    def sources(self) -> list[str]:
        """The paths of the profile and the presets that apply."""
        presets = [each.source for each in self.gate.rulebook.presets] if self.gate else []
        return [each.path for each in (self.profile, *presets) if each]

    @property
    def summary(self) -> str:
        """What Pi does, as words that can follow "Pi"."""
        if not self.gate:
            return "stops here"
        said = f"starts here under {self.gate.preset.key if self.gate.preset else 'no preset'}"
        if self.profile:
            said += f", with the profile {self.profile.key}"
        if others := restricted_by(self.gate):
            said += f", restricted further by {' and '.join(others)}"
        return said


def _needs_trust(gate: OfflineGate) -> bool:
    loader = replace(gate.project.loader(gate.setup.library), trusted=False)
    try:
        loader.load(loader.automatic().choice)
    except UntrustedProject:
        return True
    return False


def startup(workspace: Workspace) -> Startup:
    """Takes the steps that a session takes as it starts, with the same loader."""
    try:
        gate = workspace.open(None)
        profile = workspace.project.loader(workspace.library).automatic().profile
    except ConfigError as problem:
        return Startup(None, errors=problem.diagnostics)
    except ForgeError as problem:
        return Startup(None, errors=(error(None, str(problem)),))
    if profile and (errors := workspace.model_errors(profile.model)):
        return Startup(None, errors=tuple(errors))
    return Startup(gate, profile)


class FirstPage(NamedTuple):
    """A `Startup` in plain values, for the editor's first page."""

    sentences: list[str]
    errors: tuple[Diagnostic, ...]
    has_profile: bool


def first_page(workspace: Workspace) -> FirstPage:
    found = startup(workspace)
    if not found.gate:
        return FirstPage(["Without --preset, Pi stops here."], found.errors, has_profile=False)
    said = [f"Unless it is told otherwise, Pi {found.summary}."]
    if not found.sources:
        said = ["No preset applies by itself here. Choose one with pi --preset, or switch that on in its Settings."]
    if found.needs_trust:
        said.append("Pi must trust this project, or it stops.")
    if (preset := found.gate.preset) and preset.model.hosts:
        said.append(f"It must be Pi {' or '.join(preset.model.hosts)}, or it stops.")
    if found.profile and workspace.models is None:
        said.append("It must have the profile's model and thinking level, or it stops.")
    if policies := [each.path for each in found.gate.rulebook.policies]:
        said.append(f"{'A policy holds' if len(policies) == 1 else 'Policies hold'} too: {', '.join(policies)}.")
    return FirstPage(said, (), has_profile=bool(found.profile))
