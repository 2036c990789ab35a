"""Putting calls to both sides, and keeping those on which they differ."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from forge.analysis.diff.atoms import STRICTNESS, Atom, Selector
from forge.analysis.diff.calls import SampleCall, SampleCalls
from forge.analysis.diff.conditions import arguments_for
from forge.analysis.diff.findings import UNKNOWN, Difference, Finding
from forge.analysis.diff.side import Side, turned_on
from forge.analysis.offline import OfflineGate
from forge.policy.toolset import DEFAULT_ACTIVE, stock_tools

MAX_CALLS = 1500
"""The most calls that are tried for one entry. A change that they do not settle counts as wider."""

_MAX_BACKGROUNDS = 40
_MAX_FOR_NARROWER = 20
_UNCLEAR = ('"$PROGRAM"', 'cat "$FILE"', 'cp a "$FILE"', 'curl "$URL"')
_EVERYDAY = (
    *(SampleCall("read", {"path": path}) for path in (".env", "~/.ssh/id_ed25519")),
    *(SampleCall("write", {"path": path, "content": ""}) for path in ("notes.txt", "~/.bashrc")),
    *(SampleCall("bash", {"command": line}) for line in ("git push --force", "rm -rf ~", "sudo ls")),
)


class OutOfTime(BaseException):
    """A comparison has passed its deadline. No `except Exception` may take this for a failed decision."""


class Trials:
    """One comparison in progress: the two sides, the maker of sample calls, and the findings so far.

    A finding names a call only if the judge has really given it two different verdicts, and it keeps the
    circumstances too, so that `forge explain --jsonl` can repeat it. With `wider_only`, no call is tried for what has
    become narrower. `deadline` is a time of `time.monotonic`. Once `budget` calls have been tried, the remaining
    entries of rules are listed without a call.
    """

    def __init__(
        self,
        before: OfflineGate,
        after: OfflineGate,
        *,
        wider_only: bool = False,
        deadline: float = math.inf,
        budget: float = math.inf,
    ) -> None:
        self._wider_only, self._deadline, self._budget = wider_only, deadline, budget
        self.before, self.after = self.sides = Side(before), Side(after)
        self.calls = SampleCalls(self.sides)
        self.found = Difference()

    @property
    def is_spent(self) -> bool:
        return self._budget <= 0

    def affordable(self, calls: Iterable[SampleCall], *, wider: bool) -> Iterator[SampleCall]:
        """Yields calls while the budget lasts. What is narrower gets little of it, since no danger lies there."""
        for call in calls if wider or math.isinf(self._budget) else itertools.islice(calls, _MAX_FOR_NARROWER):
            if self.is_spent:
                self.found.is_cut_short = True
                return
            yield call

    def _cases(self, call: SampleCall) -> Iterator[dict[str, Any]]:
        """Yields the call as `forge explain` would take it, and then in each other circumstance that may matter."""
        case: dict[str, Any] = call._asdict()
        if call.tool not in stock_tools():
            case["registered"] = [{"name": call.tool}]
        cases = [case]
        for more in ({"baseline": [*DEFAULT_ACTIVE, call.tool]}, turned_on(call.tool)):
            is_usual = "baseline" in more and call.tool in stock_tools()
            if not is_usual and any(side.refuses(cases[-1]) and not side.refuses(case | more) for side in self.sides):
                cases.append(case | more)
        yield from cases
        if any(side.book.sandbox_settings.mode != "off" for side in self.sides):
            yield from (each | {"sandbox": False} for each in cases)

    def _differing(self, call: SampleCall, *, at_gate: bool) -> Iterator[tuple[bool, Finding]]:
        """Yields a finding for each case in which the verdicts differ, with whether the change is wider.

        If a side refuses the tool itself, the case says nothing about a rule. Such cases are left out, unless
        `at_gate` is set, and then only they count.
        """
        if time.monotonic() > self._deadline:
            raise OutOfTime
        self._budget -= 1
        for case in self._cases(call):
            if any(side.refuses(case) for side in self.sides) != at_gate:
                continue
            old, new = (side.decide(case) for side in self.sides)
            if old.verdict != new.verdict:
                is_wider = STRICTNESS[new.verdict] < STRICTNESS[old.verdict]
                yield is_wider, Finding("", old.verdict, new.verdict, case, rule=(old if is_wider else new).rule)

    def witness(
        self, change: str, calls: Iterable[SampleCall], *, wider: bool, rule: str | None = None, at_gate: bool = False
    ) -> bool:
        """Records the first call whose verdict has moved in the given direction. Returns whether there was one."""
        if self._wider_only and not wider:
            return False
        found = (each for call in itertools.islice(calls, MAX_CALLS) for each in self._differing(call, at_gate=at_gate))
        first = next((finding for is_wider, finding in found if is_wider == wider), None)
        if first:
            self.found.add(replace(first, change=change, rule=rule or first.rule), is_wider=wider)
        return first is not None

    def lead_with_everyday_calls(self) -> None:
        """Puts well-known calls at the head of the wider findings, for a list that is too long to be read whole."""
        found = (next(self._differing(call, at_gate=False), None) for call in _EVERYDAY)
        leading = [replace(each[1], change="the rules as a whole") for each in found if each and each[0]]
        cases = [each.case for each in leading]
        self.found.wider = [*leading, *(each for each in self.found.wider if each.case not in cases)]

    def either_way(self, change: str, calls: Iterable[SampleCall]) -> None:
        listed = list(calls)
        for wider in (True, False):
            self.witness(change, listed, wider=wider)

    def setting(self, name: str, change: str, before: object, after: object, *, wider: bool) -> None:
        self.found.add(Finding(change, before, after, setting=name), is_wider=wider)

    def unknown(self, name: str, change: str, rule: str | None = None) -> None:
        finding = Finding(f"{change}. {UNKNOWN}", None, None, setting=name, is_unknown=True, rule=rule)
        self.found.add(finding, is_wider=True)

    @cached_property
    def _parts(self) -> list[Selector]:
        """The selectors of both sides. Those that lead past a rule come first: exceptions and allowed commands."""
        atoms = [atom for side in self.sides for atom in side.atoms]
        exceptions = (part for atom in atoms for part in sorted(atom.exceptions, key=lambda each: each.text))
        outside = (text for side in self.sides for text in side.book.outside.written)
        leaving = (Selector("command", tuple(text.split())) for text in outside)
        others = (part for atom in sorted(atoms, key=lambda each: STRICTNESS[each.verdict]) for part in atom.parts)
        return list(dict.fromkeys([*(part for part in exceptions if part.kind != "tool"), *leaving, *others]))

    def _backgrounds(self, atom: Atom, tool: str) -> list[dict[str, Any]]:
        """Returns arguments that meet or escape the conditions of the rules on a tool."""
        atoms = (each for side in self.sides for each in side.atoms if each.condition != "true")
        schemas = {each.condition: each.schema for each in atoms if tool in self.calls.tools_for(each)}
        return arguments_for([atom.schema, *schemas.values()]).values[:_MAX_BACKGROUNDS] if schemas else []

    def far_afield(self, atom: Atom, tools: list[str]) -> Iterator[SampleCall]:
        """Yields the plain calls for an atom, then calls that also fit another selector or condition.

        The plain calls may all be decided by another rule, which would hide the atom's effect.
        """
        yield from self.calls.fitting(atom, tools)
        narrowed = [each for each in map(atom.narrowed, self._parts) if each]
        if atom.command:
            # A deny or ask entry also applies behind an allowed runner, so the command is tried behind each of the
            # others.
            starts = (part.value for part in self._parts if part.kind == "command" and "*" not in part.value)
            narrowed += [replace(atom, command=Selector("command", (*start, *atom.command.value))) for start in starts]
        for tool in tools:
            backgrounds = self._backgrounds(atom, tool)
            for variant in (atom, *narrowed):
                for call in itertools.islice(self.calls.fitting(variant, [tool]), 2):
                    yield call
                    yield from (SampleCall(tool, call.input | background) for background in backgrounds)

    def sweep(self) -> None:
        """Looks for effects that belong to no single entry, as when the first rule is added or the last is removed."""
        layout = self.after.book.layout
        calls = [
            *(SampleCall("bash", {"command": line}) for line in _UNCLEAR),
            SampleCall("powershell", {"command": "Get-Date"}),
            SampleCall("write", {"path": ".pi/forge/policy.yaml", "content": ""}),
            SampleCall("write", {"path": "/tmp/x.txt", "content": ""}),
            SampleCall("write", {"path": "~/x.txt" if layout.home != layout.root else "/x.txt", "content": ""}),
        ]
        for is_wider, known in ((True, self.found.wider), (False, self.found.narrower)):
            if not any(finding.case for finding in known):
                self.witness("the rules as a whole", calls, wider=is_wider)
