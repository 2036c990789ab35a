"""Tells the user when Pi has renamed a tool that the policy names, or has one that no rule can see into."""

from collections.abc import Collection, Iterator

from forge.config.diagnostics import Diagnostic
from forge.hookspecs import hookimpl
from forge.policy import mcp
from forge.policy.toolset import ESCALATION_TOOL, PI_TOOLS
from forge.session.state import Session, Setup


def restrictions(setup: Setup) -> list[str]:
    offers = setup.preset.offers.values() if setup.preset else ()
    return [
        *(name for file in setup.files for name in file.tools.deny),
        *(name for file in setup.files for rule in file.rules if rule.verdict != "allow" for name in rule.tools),
        *(name for offer in offers for name in offer.capability.tools.remove),
    ]


def renames(setup: Setup, registered: Collection[str]) -> Iterator[Diagnostic]:
    yield from mcp.renamed(restrictions(setup), registered, "The restriction still holds.")
    excepted = [name for file in setup.files for rule in file.rules for name in rule.excepted_tools]
    yield from mcp.renamed(excepted, registered, "It excepts nothing until you change it.")
    if preset := setup.preset:
        added = (name for offer in preset.offers.values() for name in offer.capability.tools.add)
        grants = (*(preset.model.tools.allow or ()), *(preset.model.tools.initial or ()), *added)
        yield from mcp.renamed(grants, registered, "It grants nothing until you change it.")


def unseen_arguments(session: Session) -> Iterator[tuple[str, dict[str, str]]]:
    """Each tool that the model can call, with its arguments that look like commands or paths and reach no rule."""
    rulebook, host = session.setup.rulebook, session.host
    for tool, parameters in host.parameters.items() if session.restricted else ():
        is_on = tool in host.active or host.tools[tool].exposure != "direct"
        if is_on and tool not in (*PI_TOOLS, ESCALATION_TOOL) and not session.tools.refusal(tool):
            is_named = any(matcher.rule.tools for matcher in rulebook.for_tool(tool).on_call)
            if not is_named and (missing := rulebook.declarations.missing(tool, parameters)):
                yield tool, missing


@hookimpl
def context_with_system(session: Session) -> None:
    def warn() -> None:
        for found in renames(session.setup, session.host.tools):
            session.warn_once(f"Forge: {found}")

    session.derive(renames, (session.setup, session.host.tools), warn)
