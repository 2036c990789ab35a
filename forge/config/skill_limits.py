"""Whether `skills.allow` and `skills.deny` let a skill be used."""

from __future__ import annotations

from collections.abc import Iterable

from forge.base.tool_names import permitted
from forge.config.models import Skills


def allows_skill(limits: Iterable[Skills], name: str) -> bool:
    """Every one of the limits must allow the skill. An absent or empty `allow` is no limit, and `deny` wins."""
    return all(permitted(name, skills.allow or None, skills.deny) for skills in limits)


def limits_skills(skills: Skills) -> bool:
    """Whether these lists could keep any skill out."""
    if skills.deny:
        return True
    if not skills.allow:
        return False
    return "*" not in skills.allow
