"""Applying a profile's model and thinking level, all or nothing."""

from forge.config.diagnostics import ConfigError, error
from forge.config.document import Document
from forge.config.models import Profile
from forge.session import entries
from forge.session.host import Effect, Flow
from forge.session.state import Session, Setup


def model_of(profile: Profile) -> str:
    return f"{profile.model.provider}/{profile.model.id}"


def switch_model(session: Session, document: Document, setup: Setup) -> Flow[None]:
    profile: Profile = document.valid()
    before = {"model": session.host.model, "thinking": session.host.thinking}
    wanted = {"model": model_of(profile), "thinking": profile.thinking_level}
    reached = yield Effect("set_model", wanted)
    if reached == wanted:
        session.profile = {"profile": document.key, "preset": setup.choice.preset, **wanted}
        session.store(entries.PROFILE, **session.profile)
        return
    if reached:
        yield Effect("set_model", before)
        message = f"{wanted['model']} does not offer the thinking level {profile.thinking_level}."
        raise ConfigError(error(profile.at("thinking_level"), message))
    raise ConfigError(error(profile.at("model"), f"Pi does not know {wanted['model']} or has no credentials for it."))
