"""The /profile command: applies, shows and saves profiles, each a model, a thinking level and a preset."""

import json
from collections.abc import Sequence
from pathlib import Path

from forge.base.errors import ForgeError
from forge.config.auto_activate import profile_preset
from forge.config.library import PROFILES
from forge.config.models import ID_PATTERN
from forge.hookspecs import Command, hookimpl
from forge.loading import review
from forge.loading.setup import NONE, Choice, model_of
from forge.plugins.preset_commands import switch
from forge.session import profiles, selection
from forge.session.effects import Flow
from forge.session.state import Session


def _current(session: Session) -> dict[str, str]:
    preset = session.preset.key if session.preset else NONE
    return {"model": session.host.model, "thinking": session.host.thinking, "preset": preset}


def _use(session: Session, selector: str) -> Flow[str]:
    library = session.read_files()
    document = library.select(PROFILES, selector)
    session.loader(library).require_trust([document])
    preset = profile_preset(library, document)
    setup = selection.prepare_switch(session, Choice(preset.key if preset else NONE))
    yield from profiles.switch_model(session, document, setup)
    applied = f"Profile: {document.key}\nModel: {session.host.model}, thinking {session.host.thinking}"
    return f"{applied}\n{switch(session, setup)}"


def drift(session: Session) -> list[str]:
    applied = session.profile or _current(session)
    return [
        f"{name} was {applied[name]} and is now {now}"
        for name, now in _current(session).items()
        if applied[name] != now
    ]


def _status(session: Session) -> str:
    if session.profile is None:
        return "No profile has been applied."
    return "\n".join([f"Profile: {session.profile['profile']}", *(drift(session) or ["Nothing has changed since."])])


def _forget(session: Session) -> str:
    profiles.forget(session)
    return "The profile is forgotten. The model, thinking level and preset stay."


def _preview(session: Session, selector: str) -> str:
    document = session.read_files().select(PROFILES, selector)
    profile = document.valid()
    wanted = (model_of(profile), profile.thinking_level, profile.prompt_stack or NONE)
    return "\n".join(
        f"{name}: {now} -> {new}" for (name, now), new in zip(_current(session).items(), wanted, strict=True)
    )


def _validate(session: Session, selector: str | None = None) -> str:
    library = session.read_files()
    documents = [library.select(PROFILES, selector)] if selector else library.all(PROFILES)
    return review.report_text(
        [found for document in documents for found in review.review(library, document, session.extensions)]
    )


def _save(session: Session, selector: str, overwrite: bool = False) -> str:
    scope, _, identity = selector.rpartition(":")
    scope = scope or "project"
    home = {"project": session.layout.project if session.host.trusted else None, "global": session.layout.user}.get(
        scope
    )
    if home is None or not ID_PATTERN.fullmatch(identity):
        raise ForgeError("Name the profile as ID in a trusted project, or as global:ID.")
    current = _current(session)
    if scope == "global" and current["preset"].startswith("project:"):
        raise ForgeError("A global profile cannot name a project's preset.")
    existing = [found.path for found in session.read_files().all(PROFILES, (scope,)) if found.id == identity]
    path = Path(existing[0]) if existing else home / PROFILES.folders[0] / f"{identity}.json"
    if path.exists() and not overwrite:
        raise ForgeError(f"{path} exists. Add --overwrite to replace it.")
    provider, _, model = current["model"].partition("/")
    profile = {
        "schemaVersion": 1,
        "type": "pi-forge.agent-profile",
        "id": identity,
        "model": {"provider": provider, "id": model},
        "thinkingLevel": current["thinking"],
        "promptStack": session.preset.key if session.preset else None,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(profile, indent=2) + "\n", encoding="utf-8")
    return f"Saved {path}."


@hookimpl
def forge_commands() -> list[Command]:
    def ids(session: Session) -> Sequence[str]:
        return review.selectors(session.read_files(), PROFILES)

    def listing(session: Session) -> str:
        return review.listing_text(session.read_files(), PROFILES)

    return [
        Command("profile status", "", "show the applied profile and any drift from it", _status),
        Command("profile list", "", "list the profiles", listing),
        Command("profile reload", "", "the same as list: profiles are read on every use", listing),
        Command("profile use", "<profile>", "apply all of it or none", _use, ids),
        Command("profile preview", "<profile>", "show what would change", _preview, ids),
        Command("profile validate", "[profile]", "check one profile, or all", _validate, ids),
        Command("profile save", "<id> [--overwrite]", "save the model, thinking level and preset", _save),
        Command("profile forget", "", "drop the record of what was applied", _forget),
    ]
