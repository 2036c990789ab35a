"""Which preset is active. A choice is loaded whole before anything changes."""

from typing import Any

from forge.base.errors import ForgeError
from forge.config import remembered
from forge.config.document import Document
from forge.loading.setup import NONE, Choice, PolicyError, Setup, UntrustedProject
from forge.session import activations, entries
from forge.session.state import Selection, Session


def note_skills(session: Session) -> None:
    """Take in the host's new list of skills. If one is denied or in a closed folder, the rules change at once."""
    host = session.host
    rulebook = session.rulebook.with_host_files(host.folder, host.skills, is_in_use=True).with_skills(host.skills)
    if rulebook is not session.rulebook:
        session.selection = session.selection._replace(setup=session.setup._replace(rulebook=rulebook))
        session.announce_new_rules()


def commit(session: Session, setup: Setup, profile: Document | None = None) -> None:
    """Put a loaded choice in force. `profile` is the automatic profile that made the choice, if one did."""
    session.selection = Selection(setup)
    activations.end_foreign(session)
    store_choice(session)
    _remember(session, setup.library.snapshot.save())
    if text := remembered.notice(setup.remembered_files(profile)):
        session.warn_once(text)
    if session.process.remembers:
        _keep_copies(session)
    session.announce_new_rules()


def _keep_copies(session: Session) -> None:
    """Remember the project's automatic preset and policies.

    They are read afresh, because the session may still be using a text that has since been edited or forgotten.
    """
    in_force = [loaded.source.path for loaded in session.rulebook.presets]
    if warning := remembered.remember(session.read_files(), None if session.host.trusted else in_force):
        session.warn_once(warning)


def _project_files(setup: Setup) -> dict[str, str]:
    """Return the path of each project preset. It is kept with a choice, since `project:x` differs between projects."""
    return {loaded.key: loaded.source.path for loaded in setup.rulebook.presets if loaded.source.scope == "project"}


def store_choice(session: Session) -> None:
    choice = session.setup.choice
    if choice.preset is not None and choice != session.branch.choice:
        session.branch = session.branch._replace(choice=choice)
        session.store(entries.PRESET, **choice._asdict(), paths=_project_files(session.setup))


def _remember(session: Session, files: dict[str, Any] | None, refusal: str | None = None) -> None:
    """Have the host keep the choice for the next Forge process. Without `files`, that process reads them afresh."""
    setup = session.setup
    place = {"root": str(session.layout.root), "paths": _project_files(setup)}
    session.remember("setup", {"choice": setup.choice, "files": files, "refusal": refusal, **place})


def halt(session: Session, choice: Choice, problem: ForgeError, *, refusal: bool = False) -> None:
    """Stop the session because a choice failed.

    The choice is kept, so that correcting its file is enough to go on. After a `refusal`, only a new choice helps.
    """
    failure = str(problem)
    if session.host.session_id:
        way_out = "" if isinstance(problem, PolicyError) else " To go on without a preset, type /preset use none."
        failure += f"\nForge sends no request and runs no tool until this is fixed.{way_out}"
    setup = Setup.empty(choice, session.layout, session.disk)
    session.selection = Selection(setup, failure, refusal, needs_trust=isinstance(problem, UntrustedProject))
    _remember(session, None, str(problem) if refusal else None)


def approve(session: Session, fingerprint: str) -> None:
    session.selection = session.selection._replace(approved=session.selection.approved | {fingerprint})


def approve_unconfined(session: Session, fingerprint: str, project_state: str | None) -> None:
    """Approve a call for as long as the project's files are in this state. With None, take its approval back."""
    approved = {each: state for each, state in session.selection.approved_unconfined.items() if each != fingerprint}
    if project_state is not None:
        approved[fingerprint] = project_state
    session.selection = session.selection._replace(approved_unconfined=approved)


def announce(session: Session, action: str) -> None:
    session.hooks.state_changed(session=session, kind="preset", detail={"action": action})


def prepare_switch(session: Session, choice: Choice) -> Setup:
    if choice.preset != NONE and not session.process.compiles:
        raise ForgeError(f"Pi {session.host.version} cannot apply a preset's text, so none can be chosen here.")
    setup = session.loader(session.read_files()).load(choice)
    activations.check_survivors(session, setup)
    return setup
