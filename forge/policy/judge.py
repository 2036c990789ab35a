"""A call and a rulebook in, a decision out. Every matching rule counts, and the strictest wins."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from forge.config.diagnostics import one_line
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall, strictest
from forge.policy.path_causes import PathCheck
from forge.policy.paths import PATH_MAX, pi_paths, target_of
from forge.policy.rulebook import Rulebook, RuleSet
from forge.policy.rules import Matcher
from forge.policy.shell.steps import UNKNOWN, Step, TooComplex
from forge.policy.toolset import FILE_TOOLS, SHELL_TOOLS

_ACCESSES = {"write": ("write",), "edit": ("read", "write")}
_NAMES_PI_FOLDER = re.compile(r"(?<!\w)\.pi\b")
_UNMATCHED = Decision("allow", "no rule forbids it")


def decide(rulebook: Rulebook, call: ToolCall) -> Decision | None:
    """None if no rule looked at the call."""
    return _Hearing(rulebook, call).decide()


def hides(rulebook: Rulebook, call: ToolCall, path: str, approved: str) -> bool:
    """Whether a search of the folder `approved` must not show the contents of `path`."""
    target, folder = target_of(path, rulebook.disk), target_of(approved, rulebook.disk)
    return any(
        target is None or (m.paths.selects(target) and not (folder and m.paths.selects(folder)))
        for m in rulebook.for_tool(call.tool).on_paths
        if m.covers_access("read") and m.covers_input(call)
    )


def _weigh(found: Iterable[Cause]) -> Decision:
    return strictest(map(Decision.of, found)) or _UNMATCHED


class _Hearing:
    def __init__(self, rulebook: Rulebook, call: ToolCall) -> None:
        self._book = rulebook
        self._call = call
        self._rules = rulebook.for_tool(call.tool)

    def decide(self) -> Decision | None:
        tool = self._call.tool
        found = [self._whole_call(matcher) for matcher in self._rules.on_call]
        if tool not in (*FILE_TOOLS, *SHELL_TOOLS):
            return strictest(found)
        name = "path" if tool in FILE_TOOLS else "command"
        text = self._call.input.get(name, "")
        if not isinstance(text, str) or re.search("[\0\ud800-\udfff]", text):
            return _weigh([Cause(causes.BAD_ARGUMENT, "deny", name, detail=f"its {name} is not well-formed text")])
        if tool == "bash":
            line = self._line(text)
            return replace(strictest([line, *found]) or line, parts=line.parts)
        if tool == "powershell":
            found.append(_weigh(self._powershell(text)))
        elif self._rules.on_paths or tool in _ACCESSES:
            found.append(_weigh(self._file(text)))
        return strictest(found)

    def _whole_call(self, matcher: Matcher) -> Decision:
        rule = matcher.rule
        ground = causes.TOOL_RULE if rule.when is None and rule.unless is None else causes.ARGUMENT_RULE
        return _weigh([matcher.cause(ground, self._call.tool)] if matcher.covers_input(self._call) else [])

    def _path_check(self, near_gate: bool = False) -> PathCheck:
        return PathCheck(self._book, [m for m in self._rules.on_paths if m.covers_input(self._call)], near_gate)

    def _file(self, path: str) -> Iterator[Cause]:
        check = self._path_check()
        for opened in pi_paths(self._call.tool, path, self._book.layout, self._book.disk):
            if len(opened) > PATH_MAX or "\0" in opened:
                yield Cause(causes.BAD_ARGUMENT, "deny", "path", detail="no file can have this path")
                return
            target = target_of(opened, self._book.disk)
            for access in _ACCESSES.get(self._call.tool, ("read",)):
                yield from check.path(path or ".", target, access)

    def _powershell(self, text: str) -> Iterator[Cause]:
        limited = any(matcher.commands or matcher.rule.paths for matcher in self._book.owners)
        if limited or self._rules.any_on_lines or _NAMES_PI_FOLDER.search(text):
            yield self._doubt(text, "Forge cannot read PowerShell")

    def _doubt(self, text: str, reason: str) -> Cause:
        closed = next((each for each in self._book.sets if each.other_commands == "deny"), None)
        rule = closed.origin if closed else None
        return Cause(causes.UNCLEAR, "deny" if closed else "ask", one_line(text), rule, detail=reason)

    def _line(self, text: str) -> Decision:
        from forge.policy.shell.line import analyse

        layout = self._book.layout
        try:
            steps = analyse(text, str(layout.cwd), str(layout.home), self._book.disk)
        except TooComplex as limit:
            remedy = "Split it into simpler commands."
            return _weigh([Cause(causes.TOO_COMPLEX, "deny", one_line(text), detail=str(limit), remedy=remedy)])
        check = self._path_check(near_gate=bool(_NAMES_PI_FOLDER.search(text)))
        parts = []
        for step in steps:
            found = list(self._step(step, check))
            if found or step.needs_allow or step.touches:
                parts.append((step.shown, _weigh(found)))
        return replace(strictest(decision for _, decision in parts) or _UNMATCHED, parts=tuple(parts))

    def _step(self, step: Step, check: PathCheck) -> Iterator[Cause]:
        # With no rule on commands or paths, only the gate's own files are at stake.
        if step.doubt and (self._rules.any_on_lines or check.near_gate or step.unreadable):
            yield self._doubt(step.shown, step.doubt)
        spoken_for = set()
        program = os.path.basename(step.written[0].text) if step.written else ""
        for matcher in self._rules.by_program.get(program, ()):
            for cause in self._command(step, matcher):
                if cause.ground is causes.COMMAND:
                    spoken_for.add(self._book.owners[matcher])
                yield cause
        yield from check.touches(step.touches)
        if step.needs_allow:
            silent = (owner for owner in self._book.sets if owner not in spoken_for)
            yield from (_unnamed(step, owner) for owner in silent if owner.other_commands != "allow")

    def _command(self, step: Step, matcher: Matcher) -> Iterator[Cause]:
        found, command = matcher.command_in(step)
        if found is False or (matcher.rule.verdict == "allow" and step.altered) or not matcher.covers_input(self._call):
            return
        if matcher.rule.paths:
            hits = PathCheck(self._book, [matcher]).touches(step.touches)
            yield from hits if found else (hit._replace(verdict="ask") for hit in hits)
        else:
            yield matcher.cause(causes.COMMAND if found else causes.POSSIBLE_COMMAND, command)


def _unnamed(step: Step, owner: RuleSet) -> Cause:
    name = one_line(" ".join(word.text.replace(UNKNOWN, "...") for word in step.words[:2]), 40)
    ground = causes.ALTERED_COMMAND if step.altered else causes.OTHER_COMMAND
    return Cause(ground, owner.other_commands, name, owner.origin, detail=step.altered or "")
