"""Turning clauses on paths and hosts into rules.

A later, looser clause becomes an exception to each earlier one that it overlaps.
"""

import re
from collections.abc import Iterator, Sequence

from forge.base import domains
from forge.config.models import Names
from forge.importers.model import ANYTHING, Clause, RuleDraft, Scope
from forge.importers.path_patterns import from_wildcards
from forge.importers.precedence import exceptions_to, in_force


def _restrictions(clauses: Sequence[Clause]) -> Iterator[tuple[Clause, list[Clause]]]:
    kept = in_force(clauses)
    return ((each, exceptions_to(each, kept[at:])) for at, each in enumerate(kept, 1) if each.verdict != "allow")


def _paths(clause: Clause, scope: Scope, *, restricts: bool) -> Names:
    spelt = clause.spelt
    if spelt is None:
        spelt = from_wildcards(clause.pattern, restricts=restricts, absolute=scope.outside_only)
    if not spelt:
        clause.lose("It has more wildcards than a path pattern may hold.")
    return spelt


def path_rules(scope: Scope, clauses: Sequence[Clause]) -> Iterator[RuleDraft]:
    lines = (scope.line,) if scope.line else ()
    for clause, exceptions in _restrictions(clauses):
        exempt = ["./**"] if scope.outside_only else []
        exempt += [path for each in exceptions for path in _paths(each, scope, restricts=False)]
        rule = RuleDraft(clause.verdict, scope.tools, reason=clause.reason)
        if clause.pattern == ANYTHING and scope.tools and not (exempt or lines):
            yield rule
            continue
        paths = ("/**",) if clause.pattern == ANYTHING else _paths(clause, scope, restricts=True)
        rule = rule._replace(access=scope.access, commands=scope.commands, lines=lines, comment=scope.comment)
        yield rule._replace(paths=paths, except_=tuple(dict.fromkeys(exempt)))


def host_rules(clauses: Sequence[Clause], tools: Names = ()) -> Iterator[RuleDraft]:
    for clause, exceptions in _restrictions(clauses):
        rule = RuleDraft(clause.verdict, tools, reason=clause.reason)
        exempt = tuple(each.pattern for each in exceptions)
        is_total = clause.pattern == ANYTHING and not exempt
        yield rule if is_total else rule._replace(domains=(clause.pattern,), except_=exempt)


def hosts_around(pattern: str) -> str:
    """Returns the narrowest host pattern that covers every URL that a pattern of URLs may mean."""
    host = re.sub(r"\A[\w*]+://", "", pattern).partition("/")[0]
    host = domains.canonical(re.sub(r":[\d*]+\Z", "", host))
    host = re.sub(r"\A.*[*?][^.]*", "*", host)
    return host if domains.is_pattern(host) else ANYTHING
