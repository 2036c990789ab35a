"""A call and the rules in, a decision out. Every matching rule counts, and the strictest wins."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from forge.config.diagnostics import one_line
from forge.policy.decision import Decision, ToolCall, cite, strictest
from forge.policy.paths import PATH_MAX, Target, descend, pi_paths, target_of
from forge.policy.rulebook import Rulebook, ToolRules
from forge.policy.rules import Matcher
from forge.policy.shell.steps import STREAMS, UNKNOWN, VISIBLE_NAMES, Step, TooComplex, Touch
from forge.policy.toolset import FILE_TOOLS, SHELL_TOOLS

MAX_SEARCHED_FILES = 50_000

_ACCESSES = {"write": ("write",), "edit": ("read", "write")}
_NAMES_PI_FOLDER = re.compile(r"(?<!\w)\.pi\b")
_VERBS = {"allow": "allows", "ask": "asks about", "deny": "denies"}
_PROTECTED = "is part of Forge's or Pi's own configuration, which only a person may change"
_UNMATCHED = Decision("allow", "no rule forbids it")


class Judge:
    def __init__(self, rulebook: Rulebook) -> None:
        self._sets = rulebook.sets
        self._owners = rulebook.owners
        self._protection = rulebook.protection
        self._layout = rulebook.layout
        self._disk = rulebook.disk
        self._relevant = rulebook.for_tool

    def decide(self, call: ToolCall) -> Decision | None:
        """None if no rule looked at the call."""
        relevant = self._relevant(call.tool)
        found = [
            matcher.decision(f"a rule {_VERBS[matcher.rule.verdict]} this call")
            if matcher.covers_input(call)
            else _UNMATCHED
            for matcher in relevant.on_call
        ]
        if call.tool in (*FILE_TOOLS, *SHELL_TOOLS):
            name = "path" if call.tool in FILE_TOOLS else "command"
            text = call.input.get(name, "")
            if not isinstance(text, str) or re.search("[\0\ud800-\udfff]", text):
                return Decision("deny", f"its {name} is not well-formed text")
            if call.tool == "bash":
                line = self._shell(call, text, relevant)
                return replace(strictest([line, *found]) or line, parts=line.parts)
            found += self._powershell(text, relevant) if name == "command" else self._file(call, text, relevant)
        return strictest(found)

    def _file(self, call: ToolCall, path: str, relevant: ToolRules) -> Iterator[Decision]:
        accesses = _ACCESSES.get(call.tool, ("read",))
        matchers = [matcher for matcher in relevant.on_paths if matcher.covers_input(call)]
        if relevant.on_paths or "write" in accesses:
            yield _UNMATCHED
            for opened in pi_paths(call.tool, path, self._layout, self._disk):
                if len(opened) > PATH_MAX or "\0" in opened:
                    yield Decision("deny", "no file can have this path")
                    return
                target = target_of(opened, self._disk)
                for access in accesses:
                    yield from self._path(path or ".", target, access, matchers)

    def hides(self, call: ToolCall, path: str, approved: str) -> bool:
        """Whether a search of the folder `approved` must not show the contents of `path`."""
        target, folder = target_of(path, self._disk), target_of(approved, self._disk)
        return any(
            target is None or (m.paths.selects(target) and not (folder and m.paths.selects(folder)))
            for m in self._relevant(call.tool).on_paths
            if m.covers_access("read") and m.covers_input(call)
        )

    def _powershell(self, text: str, relevant: ToolRules) -> Iterator[Decision]:
        limited = any(matcher.commands or matcher.rule.paths for matcher in self._owners)
        yield (
            self._doubt("Forge cannot read PowerShell")
            if limited or relevant.any_on_lines or _NAMES_PI_FOLDER.search(text)
            else _UNMATCHED
        )

    def _doubt(self, reason: str) -> Decision:
        closed = next((each for each in self._sets if each.other_commands == "deny"), None)
        return Decision("deny", reason, cite(closed.origin)) if closed else Decision("ask", reason)

    def _shell(self, call: ToolCall, text: str, relevant: ToolRules) -> Decision:
        from forge.policy.shell.line import analyse

        try:
            steps = analyse(text, str(self._layout.cwd), str(self._layout.home), self._disk)
        except TooComplex as limit:
            return Decision("deny", str(limit), remedy="Split it into simpler commands.")
        near_gate = bool(_NAMES_PI_FOLDER.search(text))
        on_paths = [matcher for matcher in relevant.on_paths if matcher.covers_input(call)]
        parts = []
        for step in steps:
            found = list(self._step(call, step, relevant, on_paths, near_gate))
            if found or step.needs_allow or step.touches:
                parts.append((step.shown, strictest(found) or _UNMATCHED))
        return replace(strictest(decision for _, decision in parts) or _UNMATCHED, parts=tuple(parts))

    def _step(
        self, call: ToolCall, step: Step, relevant: ToolRules, on_paths: list[Matcher], near_gate: bool
    ) -> Iterator[Decision]:
        # With no rule on commands or paths, only the gate's own files are at stake.
        if step.doubt and (relevant.any_on_lines or near_gate or step.unreadable):
            yield self._doubt(step.doubt)
        spoken_for = []
        program = os.path.basename(step.written[0].text) if step.written else ""
        for matcher in relevant.by_program.get(program, ()):
            found, command = matcher.command_in(step)
            verdict = matcher.rule.verdict
            if found is False or (verdict == "allow" and step.altered) or not matcher.covers_input(call):
                continue
            if matcher.rule.paths:
                hits = list(self._touches(step, [matcher], near_gate=False))
                yield from hits if found else (replace(hit, verdict="ask") for hit in hits)
            elif found:
                spoken_for.append(self._owners[matcher])
                yield matcher.decision(f"a rule {_VERBS[verdict]} `{command}`")
            else:
                yield matcher.decision(f"it might be `{command}`, which a rule {_VERBS[verdict]}", certain=False)
        yield from self._touches(step, on_paths, near_gate)
        for owner in self._sets if step.needs_allow else ():
            if owner.other_commands != "allow" and not any(owner is each for each in spoken_for):
                name = one_line(" ".join(word.text.replace(UNKNOWN, "...") for word in step.words[:2]), 40)
                why = f", as {step.altered}" if step.altered else ""
                yield Decision(owner.other_commands, f"no rule allows `{name}`{why}", cite(owner.origin))

    def _touches(self, step: Step, matchers: Sequence[Matcher], near_gate: bool) -> Iterator[Decision]:
        for touch in dict.fromkeys(step.touches):
            concerned = [matcher for matcher in matchers if matcher.covers_access(touch.access)]
            if (touch.access == "read" and not concerned) or STREAMS.fullmatch(touch.path):
                continue
            for path in {os.path.join(folder, touch.path) for folder in touch.place}:
                if UNKNOWN not in path and (len(touch.path) > PATH_MAX or not touch.path):
                    continue
                target = None if UNKNOWN in path else target_of(path, self._disk)
                if target or concerned or (near_gate and touch.access == "write"):
                    yield from self._path(touch.path, target, touch.access, concerned)
                if target and touch.within and self._disk.is_folder(target.real):
                    yield from self._folder(touch, touch.within, target, concerned)

    def _path(
        self, written: str, target: Target | None, access: str, matchers: Sequence[Matcher]
    ) -> Iterator[Decision]:
        certain = access != "perhaps write"
        if access != "read" and target and self._protection.covers(target):
            yield Decision("deny" if certain else "ask", f"{one_line(written)} {_PROTECTED}")
        concerned = [matcher for matcher in matchers if matcher.covers_access(access)]
        doing = "reading" if access == "read" else "writing"
        if target is None:
            unknown = f"a path that it may be {doing} is not known until it runs"
            if concerned or access == "write":
                yield Decision("ask", unknown, cite(concerned[0].rule.origin) if concerned else None)
            return
        for matcher in concerned:
            if matcher.paths.selects(target):
                what = f"a rule {_VERBS[matcher.rule.verdict]} {doing} {one_line(written)}"
                yield matcher.decision(what if certain else f"{what}, and an option names it", certain)

    def _folder(self, touch: Touch, names: str, folder: Target, matchers: Sequence[Matcher]) -> Iterator[Decision]:
        shown = one_line(touch.path)
        if touch.access == "write" and self._protection.lies_within(folder, names):
            yield Decision("deny", f"something in {shown} {_PROTECTED}")
        below = descend(folder, self._disk, hidden=names != VISIBLE_NAMES, links=touch.access == "read")
        for found in itertools.islice(below, MAX_SEARCHED_FILES if matchers else 0):
            for matcher in matchers:
                if matcher.paths.selects(found) and fnmatch.fnmatch(os.path.basename(found.name), names):
                    inner = one_line(os.path.relpath(found.name, folder.name))
                    what = f"{shown} holds {inner}, which a rule {_VERBS[matcher.rule.verdict]}"
                    yield matcher.decision(what, certain=False)
                    return
        if matchers and any(True for _ in below):
            yield matchers[0].decision(f"{shown} holds more than {MAX_SEARCHED_FILES:,} files to check", certain=False)
