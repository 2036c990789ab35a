"""The keys and entries of a rule that select one call, and as little else as they can."""

import os
import shlex
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from forge.base import globs
from forge.base.fs import Disk
from forge.base.secrets import REDACTED
from forge.config.layout import Layout
from forge.config.models import Case
from forge.policy import causes
from forge.policy.approvals import wanted_for
from forge.policy.causes import Cause
from forge.policy.tool_paths import possible_paths
from forge.policy.toolset import FILE_TOOLS
from forge.records.calls import LEFT_OUT
from forge.shell.line import analyse
from forge.shell.steps import Step, TooComplex


def _is_whole(value: object) -> bool:
    """Whether the log kept all of a value. A rule on what stands in for a secret would match no real call."""
    return not any(mark in str(value) for mark in (REDACTED, LEFT_OUT))


def pattern_for(path: str, layout: Layout, file: str, *, with_contents: bool = False) -> str:
    """Returns a pattern for just this path, to be written in `file`.

    Only a project's own file gets a relative pattern. In any other, that would hold in every project.
    """
    anchors = [(".", layout.seen_from(file).root)] if layout.place_of(file) else []
    pattern = globs.escape(path)
    for anchor, base in reversed([*anchors, ("~", layout.home)]):
        if Path(path).is_relative_to(base):
            pattern = anchor if Path(path) == base else f"{anchor}/{globs.escape(os.path.relpath(path, base))}"
    if with_contents:
        return f"{pattern.rstrip('/')}/**"
    return "./." if pattern == "." else pattern


def file_of(case: Case, layout: Layout) -> str | None:
    """Returns the path that a call of one of Pi's file tools means."""
    path = case.input.get("path", "")
    if case.tool not in FILE_TOOLS or not isinstance(path, str):
        return None
    return os.path.normpath(possible_paths(case.tool, path, layout, Disk())[0])


def steps_of(case: Case, layout: Layout) -> list[Step]:
    """Returns the commands of the case's shell line that need an allow rule."""
    command = case.input.get("command")
    try:
        steps = analyse(command, str(layout.cwd), str(layout.home), Disk()) if isinstance(command, str) else []
    except TooComplex:
        return []
    return [step for step in steps if step.needs_allow and step.written]


def command_keys(step: Step, layout: Layout) -> dict[str, Any] | None:
    """Returns the keys of a rule on exactly this command, or on its first words if the rest are not known.

    There are none for a command that a lasting approval could not cover either, since its words do not say what it
    does.
    """
    approval = wanted_for(Cause(causes.OTHER_COMMAND, "ask", "", step=step), str(layout.root), confined=False)
    if approval is None:
        return None
    known = takewhile(lambda word: word.exact and word.text.isprintable() and _is_whole(word.text), step.written)
    words = [word.text for word in known]
    if len(words) == len(step.written) and not step.hides_words:
        return {"commands": [shlex.join(words)], "exact": True}
    if approval.exact:
        return None
    return {"commands": [max(shlex.join(words), approval.entry, key=len)]}


def arguments_schema(case: Case) -> dict[str, Any] | None:
    """Returns a schema for the call's own arguments, or None if the log kept none of them whole."""
    given = {"command": case.input["command"]} if "command" in case.input else case.input
    known = {name: {"enum": [value]} for name, value in given.items() if _is_whole(value)}
    return {"properties": known} if known else None


def either(old: Mapping[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """Returns an `unless` that exempts what either of two does."""
    if old is None:
        return new
    (name, added), *others = new["properties"].items()
    listed = old.get("properties", {}).get(name)
    if not others and isinstance(listed, dict) and old == {"properties": {name: {"enum": listed.get("enum")}}}:
        return {"properties": {name: {"enum": [*listed["enum"], *added["enum"]]}}}
    # Only at the top of an `unless` are the named arguments required without saying so.
    return {"anyOf": [{"required": list(each.get("properties", ())), **each} for each in (old, new)]}


def all_but(case: Case, layout: Layout, file: str) -> dict[str, Any] | None:
    """Returns the keys of a rule that selects every other call of the case's tool, if the call can be told apart."""
    if path := file_of(case, layout):
        # A search shows no line of a file that a rule covers.
        is_search = case.tool == "grep" and os.path.isdir(path)
        return {"paths": ["/**"], "except": [pattern_for(path, layout, file, with_contents=is_search)]}
    schema = arguments_schema(case)
    return schema and {"unless": schema}
