"""Applying a profile's model and thinking level, all or nothing."""

from forge.base.errors import ConfigError
from forge.config.document import Document
from forge.config.models import Profile
from forge.loading.setup import Setup, model_of, model_refusal
from forge.session import effects, entries
from forge.session.effects import Flow
from forge.session.state import Session


def switch_model(session: Session, document: Document, setup: Setup) -> Flow[None]:
    profile: Profile = document.valid()
    before = effects.ModelChoice(session.host.model, session.host.thinking)
    wanted = effects.ModelChoice(model_of(profile), profile.thinking_level)
    reached = yield from effects.set_model(wanted)
    if reached == wanted:
        applied = {"profile": document.key, "preset": setup.choice.preset, **wanted._asdict()}
        session.branch = session.branch._replace(profile=applied)
        session.store(entries.PROFILE, **applied)
        return
    if reached:
        yield from effects.set_model(before)
    raise ConfigError(model_refusal(profile, has_model=bool(reached)))


def forget(session: Session) -> None:
    session.branch = session.branch._replace(profile=None)
    session.store(entries.PROFILE, profile=None)
