"""Finds the tool names in the files that the host now spells differently, or does not have at all."""

from collections.abc import Collection, Iterator

from forge.base.errors import Diagnostic
from forge.policy import mcp_names
from forge.policy.rulebook import Rulebook


def _restricted_names(rulebook: Rulebook) -> list[str]:
    rules = [rule for file in rulebook.files for rule in file.rules]
    names = [name for file in rulebook.files for name in file.tools.deny]
    names += [name for rule in rules if rule.verdict != "allow" for name in rule.tools]
    if rulebook.preset:
        names += [name for offer in rulebook.preset.offers.values() for name in offer.capability.tools.remove]
    return names


def renamed_tools(rulebook: Rulebook, registered: Collection[str]) -> Iterator[Diagnostic]:
    yield from mcp_names.renamed(_restricted_names(rulebook), registered, "The restriction still holds.")
    excepted = [name for file in rulebook.files for rule in file.rules for name in rule.excepted_tools]
    yield from mcp_names.renamed(excepted, registered, "The exception has no effect until you change it.")
    if preset := rulebook.preset:
        added = (name for offer in preset.offers.values() for name in offer.capability.tools.add)
        grants = (*(preset.model.tools.allow or ()), *(preset.model.tools.initial or ()), *added)
        yield from mcp_names.renamed(grants, registered, "It grants nothing until you change it.")


def unmatched_restrictions(rulebook: Rulebook, registered: Collection[str]) -> Iterator[Diagnostic]:
    return mcp_names.unmatched(_restricted_names(rulebook), registered)
