"""Rules that can never match, and rules that defeat each other."""

import os
import shlex
from collections.abc import Iterator

from forge.config.diagnostics import Diagnostic, warning
from forge.config.models import Rule
from forge.config.names import permitted, restriction_on
from forge.config.node import origin_of
from forge.policy.paths import split_pattern
from forge.policy.rulebook import Rulebook, RuleSet
from forge.policy.toolset import FILE_TOOLS

# They run whatever the project's files say.
_RUN_PROJECT_CODE = frozenset(
    ("pytest", "tox", "nox", "make", "just", "npm", "npx", "pnpm", "yarn", "cargo", "go", "mvn", "gradle", "uv", "jest")
)
_INTERPRETERS = frozenset(("python", "python3", "node", "perl", "ruby", "awk", "php", "deno", "bun"))


def _never_matches(rule: Rule, owner: RuleSet) -> str | None:
    def can_run(tool: str) -> bool:
        return permitted(tool, owner.tools.allow, owner.tools.deny)

    looks_at = ("bash",) if rule.commands else ("bash", *FILE_TOOLS) if rule.paths else ()
    if looks_at and rule.tools and not any(restriction_on(tool, rule.tools) for tool in looks_at):
        return f"{'commands' if rule.commands else 'paths'} apply only to {', '.join(looks_at)}"
    tools = rule.tools or looks_at
    if tools and not any("*" in tool or "__" in tool or can_run(tool) for tool in tools):
        return "the preset's tools already forbid everything that it applies to"
    if rule.paths and set(rule.paths) <= set(rule.except_):
        return "except takes back all of its paths"
    return None


def _shadow(command: str, owner: RuleSet) -> Rule | None:
    words = shlex.split(command)
    for rule in (matcher.rule for matcher in owner.matchers):
        unconditional = rule.verdict != "allow" and not (rule.paths or rule.tools or rule.when or rule.unless)
        if unconditional and any(words[: len(other)] == other for other in map(shlex.split, rule.commands)):
            return rule
    return None


def _allow_findings(command: str, owner: RuleSet) -> Iterator[Diagnostic]:
    program, *rest = shlex.split(command)
    writers = [tool for tool in ("write", "edit") if permitted(tool, owner.tools.allow, owner.tools.deny)]
    name = os.path.basename(program)
    if stricter := _shadow(command, owner):
        yield warning(origin_of(command), f"allowing `{command}` has no effect: the rule at {stricter.origin} wins.")
    elif name in _INTERPRETERS and not rest:
        yield warning(origin_of(command), f"`{command}` runs any code, so it gets round every other rule.")
    elif writers and (name in _RUN_PROJECT_CODE | _INTERPRETERS or program.startswith("./")):
        message = f"`{command}` runs the project's files and {writers[0]} can change them: together they run any code."
        yield warning(origin_of(command), message)


def lint_rules(rulebook: Rulebook) -> Iterator[Diagnostic]:
    for matcher, owner in rulebook.owners.items():
        rule = matcher.rule
        if reason := _never_matches(rule, owner):
            yield warning(rule.origin, f"this rule can never match: {reason}.")
            continue
        for command in rule.commands:
            if {"|", "&&", "||", ";", ">"} & set(command.split()) or "=" in command.split()[0]:
                yield warning(origin_of(command), f"`{command}` can never match: a rule sees one bare command.")
            elif rule.verdict == "allow":
                yield from _allow_findings(command, owner)
        for pattern in rule.paths:
            _, base, rest = split_pattern(pattern if "/" in pattern else f"./{pattern}", rulebook.layout)
            if not rest and rulebook.disk.is_folder(base):
                yield warning(origin_of(pattern), f"this covers the folder but not its files. Write {pattern}/**.")
