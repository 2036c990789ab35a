"""Settings that have the right type, and would switch a restriction off without a word."""

from collections.abc import Iterator
from typing import Any

from forge.base.errors import Diagnostic, error, printable, suggestion, warning
from forge.config.models import MESSAGE_ROLES, SUMMARY_ROLES, RegexRule, Rule, Skills
from forge.config.node import origin_of

ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", "$comment", "$schema")


def _idle_targets(rule: RegexRule) -> Iterator[Diagnostic]:
    if rule.targets == ():
        yield error(rule.at("targets"), "targets: [] selects no text to rewrite. Remove targets for both.")
    elif rule.stage == "history" and "system" in (rule.targets or ()):
        yield error(rule.at("targets"), "stage: history never sees the system text. Write stage: compiled.")


def _idle_roles(rule: RegexRule) -> Iterator[Diagnostic]:
    if rule.roles == ():
        yield error(rule.at("roles"), "roles: [] selects no message to rewrite. Remove roles for all.")
    reaches_system = (rule.stage, rule.effect) == ("compiled", "outgoing") and "system" in (rule.targets or ["system"])
    for role in rule.roles or ():
        if role == "system":
            if not reaches_system:
                message = "the role system selects nothing. For the system text, write stage: compiled and targets."
                yield error(origin_of(role), message)
        elif role not in MESSAGE_ROLES:
            message = f"no message has the role '{printable(role)}', so it selects nothing."
            yield error(origin_of(role), f"{message} {suggestion(role, MESSAGE_ROLES)}")
        elif rule.effect == "finalize" and role not in ("assistant", "toolResult"):
            yield error(origin_of(role), f"finalize rewrites only assistant and toolResult. Give {role} another rule.")
        elif role in SUMMARY_ROLES and rule.frequency != "request":
            yield error(origin_of(role), f"{role} is rewritten only with frequency: request. Add that.")


def check_regex_reach(rule: RegexRule, *, pi_forge_json: bool) -> Iterator[Diagnostic]:
    """Refuses a rule that misses text which it seems to cover.

    A rule that is off only gets a warning. So does a JSON preset's setting with no effect, as pi-forge opens it.
    """
    targets_count = rule.stage == "compiled" or rule.targets == ("system",)
    roles_count = rule.stage == "history" or rule.targets != ("system",)
    for found, counts in ((_idle_targets(rule), targets_count), (_idle_roles(rule), roles_count)):
        is_tolerated = not rule.enabled or (pi_forge_json and not counts)
        yield from (warning(each.origin, each.message) if is_tolerated else each for each in found)
    if rule.enabled and rule.effect == "finalize" and rule.min_depth:
        yield error(rule.at("min_depth"), "a finalize rule sees each message at depth 0, so minDepth selects nothing.")


def check_skills(skills: Skills, *, pi_forge_json: bool) -> Iterator[Diagnostic]:
    # pi-forge reads an empty list as a missing one, and its files may have one beside a list that is in use.
    if skills.allow == () and not (pi_forge_json and skills.deny):
        message = 'skills.allow: [] limits nothing. Write deny: ["*"] for no skills, or allow: ["*"] for all.'
        yield (warning if pi_forge_json else error)(skills.at("allow"), message)
    for name in skills.deny:
        if not name or "," in name:
            yield error(origin_of(name), f"'{printable(name)}' can match no skill. Write one name in each list entry.")


def _fits_every_call(schema: Any) -> bool:
    """Whether a schema plainly asks nothing of a call's arguments, which are always an object."""
    if not isinstance(schema, dict):
        return schema is True
    return all(
        keyword in (*ANNOTATIONS, "$defs")
        or (keyword in ("properties", "required") and not value)
        or (keyword, value) == ("type", "object")
        for keyword, value in schema.items()
    )


def _fits_no_call(schema: dict[str, Any]) -> bool:
    kinds = schema.get("type", "object")
    is_for_an_object = "object" in (kinds if isinstance(kinds, list) else [kinds])
    has_empty_choice = any(
        isinstance(each, dict) and each.get("enum") == [] for each in (schema, *schema.get("properties", {}).values())
    )
    return not is_for_an_object or has_empty_choice or _fits_every_call(schema.get("not"))


def check_conditions(rule: Rule) -> Iterator[Diagnostic]:
    """Refuses a `when` or an `unless` that leaves a deny or ask rule no call. Both must be valid schemas."""
    if rule.verdict == "allow":
        return
    if _fits_every_call(rule.unless):
        yield error(rule.at("unless"), "this unless exempts every call. Name the arguments to exempt, or remove it.")
    if rule.when and _fits_no_call(rule.when):
        message = "no value can meet this when. Describe the arguments under properties, and leave no enum empty."
        yield error(rule.at("when"), message)
