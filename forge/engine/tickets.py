"""The record that a call was allowed, and the checks that what was allowed is still what would run."""

from typing import TYPE_CHECKING, NamedTuple

from forge.base.errors import ForgeError, one_line
from forge.policy.decision import Placement, ToolCall
from forge.policy.judge.host_facts import HostFacts
from forge.policy.rulebook import Rulebook
from forge.session.state import Session

if TYPE_CHECKING:
    from forge.sandbox.calls.mixed_line import MixedLine
    from forge.sandbox.engines.base import Job
    from forge.sandbox.runner import SandboxRunner


class Ticket(NamedTuple):
    """The record that a call was allowed: where it may run, and under which rules."""

    call: ToolCall
    placement: Placement
    rulebook: Rulebook
    mixed_line: "MixedLine | None" = None
    """How far the call has come, once a mixed line has begun."""
    project_state: str | None = None
    """The state that the project's files must still be in, if an earlier approval lets the call run unconfined."""


def require_same_command(ticket: Ticket, job: "Job") -> None:
    if job.command != ticket.call.input["command"]:
        raise ForgeError("Forge did not run this, because another extension changed it after it was judged.")


def require_same_decision(ticket: Ticket, host: HostFacts, what: str = "this") -> None:
    """Judge an auto-approved command again, since an earlier call of its batch may have changed what it would run."""
    from forge.policy.judge.rules import decide

    now = decide(ticket.rulebook, ticket.call, host.sandbox, host.shell)
    # What a checkout opens was added after the judge had spoken.
    opened = ticket.placement.opened[: len(now.placement.opened)] if now and now.placement else ()
    if now and (now.verdict == "deny" or now.placement != ticket.placement._replace(opened=opened, incoming=())):
        raise ForgeError(f"Forge did not run {what}, because the files changed after it was judged: {now.reason}.")


def require_same_files(ticket: Ticket, session: Session) -> None:
    """An earlier call of the batch may have changed a file since the approval for the session was found to hold."""
    if ticket.project_state is None:
        return
    from forge.sandbox.git.project_state import project_state

    if project_state(ticket.rulebook, session.sandbox, ticket.call) != ticket.project_state:
        raise ForgeError(
            "Forge did not run this, because its approval for the session lapsed when a file changed. "
            "Make the call again, and the user will be asked."
        )


def require_same_checkout(ticket: Ticket, sandbox: "SandboxRunner", rest: str) -> None:
    """A fetch earlier in the line may have brought protected files that nobody has been asked about."""
    foreseen = sandbox.foresee(ticket.call, ticket.placement)
    if foreseen.causes and not (foreseen.files and set(foreseen.files) <= set(ticket.placement.incoming)):
        why = foreseen.causes[0].sentence
    elif masked := sandbox.masked_in_the_way(ticket.call.id, foreseen):
        why = f"what was fetched changes {masked}, which is masked"
    else:
        return
    raise ForgeError(f"Forge did not run `{one_line(rest)}`, because {why}. Run it as a command of its own.")
