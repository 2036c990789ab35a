"""What the user and child processes see of the session: the status bar and the environment."""

import json

from forge.engine import Forge
from forge.session import effects


def _status(forge: Forge) -> str | None:
    session = forge.session
    if forge.problem:
        return "forge: stopped"
    if not (session.preset or session.activations or session.restricted):
        return None
    names = [
        session.preset.id if session.preset else "no preset",
        *(f"+{a.name}" for a in session.activations),
    ]
    return f"forge: {' '.join(names)}"


def _environment(forge: Forge) -> dict[str, str | None]:
    """A child Pi inherits the preset and the removals, but no additions or approvals."""
    session = forge.session
    overlay = session.setup.overlay
    inherited = {
        "version": 1,
        "removed": session.removals,
        "overlay": overlay.source.path if overlay else None,
    }
    return {
        "FORGE_PRESET": session.preset.source.path if session.preset else session.setup.choice.preset,
        "FORGE_ROOT": str(session.layout.root) if session.setup.presets else None,
        "FORGE_INHERITED": json.dumps(inherited) if session.removals or overlay else None,
    }


def publish(forge: Forge) -> None:
    session = forge.session

    def emit() -> None:
        session.emit(effects.status(_status(forge)))
        session.emit(effects.export(_environment(forge)))

    session.derive(publish, (session.setup, session.activations, forge.problem), emit)
