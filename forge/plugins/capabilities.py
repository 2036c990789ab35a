"""The /capability command, and the delivery of capabilities' text to the model."""

from collections.abc import Sequence

from forge.base.errors import ForgeError, one_line
from forge.config.library import CAPABILITIES
from forge.config.models import MAX_CAPABILITY_TEXT, Capability
from forge.hookspecs import Command, hookimpl
from forge.loading import review
from forge.policy.capabilities import Activation, freeze
from forge.prompt.capability_updates import Update, deliver
from forge.prompt.messages import Request
from forge.session import activations
from forge.session.state import Session


@hookimpl
def context_with_system(session: Session, request: Request) -> None:
    for active in session.activations:
        for name in active.add:
            if name not in session.host.tools:
                session.warn_once(f"Forge: the capability '{active.name}' adds '{name}', which is not there now.")
    updates = [
        Update(at, f"forge-capability-{active.id}", active.content if started else None)
        for at, active, started in session.changes
        if active.content.strip()
    ]
    if updates:
        deliver(request, updates, native=session.host.system_updates)


def _changes(add: Sequence[str], remove: Sequence[str]) -> str:
    return " ".join([*(f"+{name}" for name in add), *(f"-{name}" for name in remove)]) or "text only"


def _enable(session: Session, activation: Activation) -> str:
    if session.problem:
        raise ForgeError(session.problem)
    active = activations.enable(session, activation)
    state = "Enabled" if active is activation else "Already enabled:"
    return f"{state} {active.name} ({_changes(active.add, active.remove)})."


def _enable_file(session: Session, selector: str) -> str:
    return _enable(session, activations.from_file(session, selector))


def _enable_bound(session: Session, binding: str) -> str:
    return _enable(session, activations.from_binding(session, binding))


def _add(session: Session, text: str) -> str:
    if len(text) > MAX_CAPABILITY_TEXT:
        raise ForgeError(f"The text is longer than {MAX_CAPABILITY_TEXT:,} characters.")
    activation = freeze("", Capability(content=text))
    return _enable(session, activation._replace(name=f"text-{activation.id[:4]}"))


def _disable(session: Session, name: str) -> str:
    found = activations.find_active(session, name)
    activations.disable(session, lambda active: active is found)
    return f"Disabled {found.name}."


def _reset(session: Session) -> str:
    activations.disable(session, lambda active: True)
    return "No capability is enabled."


def _status(session: Session) -> str:
    lines = [
        f"{a.name} ({a.id}), enabled by the {a.owner}: {_changes(a.add, a.remove)}  {one_line(a.content, 50)}"
        for a in session.activations
    ]
    return "\n".join(lines) or "No capability is enabled."


def _binding_ids(session: Session) -> list[str]:
    return list(session.preset.offers) if session.preset else []


def _bindings(session: Session) -> str:
    offers = session.preset.offers if session.preset else {}
    lines = []
    for binding, source, capability in offers.values():
        who = "the model may ask for it" if binding.ask else "the model may enable it"
        changes = _changes(capability.tools.add, capability.tools.remove)
        lines.append(f"{binding.id} ({source.key}): {changes}; {who if binding.model_callable else 'people only'}")
    return "\n".join(lines) or "The preset offers no capabilities."


@hookimpl
def forge_commands() -> list[Command]:
    def files(session: Session) -> list[str]:
        return review.selectors(session.read_files(), CAPABILITIES)

    def enabled(session: Session) -> list[str]:
        return [active.name for active in session.activations]

    def listing(session: Session) -> str:
        return review.listing_text(session.read_files(), CAPABILITIES)

    return [
        Command("capability status", "", "show what is enabled", _status),
        Command("capability list", "", "list the capability files", listing),
        Command("capability bindings", "", "list what the preset offers", _bindings),
        Command("capability enable", "<capability>", "enable a file, across presets", _enable_file, files),
        Command("capability enable-bound", "<binding>", "enable a binding", _enable_bound, _binding_ids),
        Command("capability disable", "<id>", "disable one", _disable, enabled),
        Command("capability reset", "", "disable all", _reset),
        Command("capability add", "<text...>", "give the model an instruction until it is disabled", _add),
    ]
