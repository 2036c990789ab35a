"""Turning capabilities on and off. A refusal changes nothing."""

import time
from collections.abc import Callable, Sequence

from forge.base.errors import ForgeError, suggestion
from forge.config.library import CAPABILITIES
from forge.config.models import ToolChanges
from forge.config.presets import Offer
from forge.loading.setup import Setup
from forge.policy.capabilities import Activation, freeze, from_case, from_offer
from forge.session import entries
from forge.session.state import Capabilities, Change, Session


def from_binding(session: Session, binding: str, owner: str = "user") -> Activation:
    offer = find_offer(session, binding)
    assert session.preset
    return from_offer(session.preset, offer, owner)


def from_file(session: Session, selector: str) -> Activation:
    document = session.process.library(session.layout).select(CAPABILITIES, selector)
    if document.scope == "project" and not session.host.trusted:
        raise ForgeError(f"{document.key} belongs to a project that Pi does not trust. Start Pi with --approve.")
    return freeze(document.id, document.valid(), source=document.key)


def assume(session: Session, wanted: Sequence[str | ToolChanges]) -> None:
    """Turn on exactly what a test case names (bindings, files or tool changes), without checks or records."""
    library = session.process.library(session.layout)
    active = tuple(from_case(entry, session.preset, library) for entry in wanted)
    session.capabilities = session.capabilities._replace(active=active)


def find_offer(session: Session, binding: str) -> Offer:
    offers = session.preset.offers if session.preset else {}
    if binding not in offers:
        raise ForgeError(f"The preset offers no capability '{binding}'. {suggestion(binding, offers)}")
    return offers[binding]


def enable(session: Session, activation: Activation) -> Activation:
    """Returns the activation now in force, which is an older one if it was already on."""
    for active in session.activations:
        if activation.preset and (active.preset, active.name) == (activation.preset, activation.name):
            if active.source != activation.source:
                raise ForgeError(f"'{active.name}' is still on from {active.source}. Disable it first.")
            return active
        if activation.source and (active.source, active.preset, activation.preset) == (
            activation.source,
            None,
            None,
        ):
            return active
    if reason := session.tools.obstacle_to_adding(activation.add):
        raise ForgeError(f"'{activation.name}' cannot be enabled: {reason}.")
    _record(session, activation, started=True)
    return activation


def find_active(session: Session, name: str) -> Activation:
    found = [
        active
        for active in session.activations
        if name in (active.id, active.name, active.source, (active.source or "").rpartition(":")[2])
    ]
    if not found:
        raise ForgeError(f"'{name}' is not enabled. {suggestion(name, (a.name for a in session.activations))}")
    if len(found) > 1:
        raise ForgeError(f"'{name}' is enabled more than once. Name one: {', '.join(a.id for a in found)}.")
    return found[0]


def disable(session: Session, chosen: Callable[[Activation], bool]) -> None:
    for active in session.activations:
        if chosen(active):
            _record(session, active, started=False)


def check_survivors(session: Session, setup: Setup) -> None:
    """Raise if a capability that is bound to no preset, and so would stay on, adds a tool that `setup` forbids."""
    tools = setup.rulebook.tool_set(session.host.tools, baseline=())
    for active in session.activations:
        if active.preset is None and not all(map(tools.permits, active.add)):
            raise ForgeError(
                f"The capability '{active.name}' adds a tool that the new preset forbids. "
                f"Run /capability disable {active.name} first."
            )


def end_foreign(session: Session) -> None:
    """Disable the capabilities that are bound to a preset other than the active one."""
    current = session.preset.key if session.preset else None
    disable(session, lambda active: active.preset not in (None, current))


def replay(session: Session, branch: Sequence[entries.SessionEntry]) -> None:
    """Rebuild the capabilities from the entries that are stored on a branch."""
    session.capabilities = Capabilities()
    for record in entries.of_type(branch, entries.CAPABILITY):
        if record["event"] == "enable":
            _apply(session, Change(record["at"], Activation(**record["activation"]), True))
        for active in session.activations:
            if record["event"] == "disable" and active.id == record["id"]:
                _apply(session, Change(record["at"], active, False))


def _apply(session: Session, change: Change) -> None:
    others = tuple(active for active in session.activations if active.id != change.activation.id)
    active = (*others, change.activation) if change.started else others
    session.capabilities = Capabilities(active, (*session.changes, change))


def _record(session: Session, activation: Activation, *, started: bool) -> None:
    change = Change(int(time.time() * 1000), activation, started)
    _apply(session, change)
    event = "enable" if started else "disable"
    detail = {"activation": activation._asdict()} if started else {"id": activation.id}
    session.store(entries.CAPABILITY, event=event, at=change.at, **detail)
    session.hooks.state_changed(
        session=session,
        kind="capability",
        detail={"action": event, "capability": activation.name, "owner": activation.owner},
    )
