"""Judging a call that a person describes, as a test of it would be judged, and running a file's tests."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from forge.analysis.cases import decide, extended_policies, name_of, read_case
from forge.analysis.editor.workspace import Workspace
from forge.analysis.offline import OfflineGate, restricted_by, started_plainly
from forge.analysis.preview import preset_of
from forge.analysis.tools import Inventory
from forge.base.errors import ConfigError, ForgeError, Origin
from forge.config.library import POLICIES, Kind
from forge.config.models import Case, Rule
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.loading.setup import NONE
from forge.policy.decision import Decision
from forge.policy.toolset import ESCALATION_TOOL, FILE_TOOLS, SHELL_TOOLS, stock_tools


class Ruling(NamedTuple):
    subject: str
    verdict: str
    reason: str
    origin: Origin | None
    excerpt: str = ""
    """The rule or the line that starts at `origin`."""

    @property
    def lines(self) -> range:
        return range(self.origin.line, self.origin.line + self.excerpt.count("\n") + 1) if self.origin else range(0)


class Trial(NamedTuple):
    whole: Ruling
    parts: list[Ruling]
    notes: list[str]


class CaseResult(NamedTuple):
    case: Case
    name: str
    ruling: Ruling

    @property
    def passed(self) -> bool:
        return self.ruling.verdict == self.case.expect


def main_argument(tool: str) -> str | None:
    """Returns the name of the argument that a person may give as plain text, if the tool has one."""
    if tool in FILE_TOOLS:
        return "path"
    return "command" if tool in (*SHELL_TOOLS, ESCALATION_TOOL) else None


def input_of(tool: str, argument: str | None) -> dict[str, Any]:
    if argument is None:
        return {}
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(argument), dict):
            return parsed
    if name := main_argument(tool):
        return {name: argument}
    raise ForgeError(f"The arguments of {tool} must be a JSON object.")


def case_for(
    tool: str, given: Mapping[str, Any], inventory: Inventory, capabilities: Sequence[str] = (), *, sandbox: bool = True
) -> dict[str, Any]:
    """Returns the call as a preset's `tests` would hold it, with all that `forge test` needs to decide it alike."""
    case: dict[str, Any] = {"tool": tool, "input": dict(given)}
    if capabilities:
        case["capabilities"] = list(capabilities)
    if tool not in stock_tools():
        own = inventory.tools.get(tool)
        kin = [name for name, other in inventory.tools.items() if own and other.source == own.source]
        parents = [name for name in kin if tool.startswith(f"{name}__")]
        source = {"source": inventory.sources.get(tool) or "extension"} if parents else {}
        case["registered"] = [{"name": name, **source} for name in (*parents, tool)]
        case["baseline"] = [name for name in (*parents, tool) if name in inventory.baseline or not own]
    elif tool in inventory.baseline and tool not in Case(tool=tool).baseline:
        case["baseline"] = [tool]
    return case if sandbox else case | {"sandbox": False}


def retargeted(at: Location, inventory: Inventory, before: Source, after: Source) -> Source:
    """Fits the test at `at` to its new tool. Of its input, only a command or a path that both tools take is kept."""
    old, new = (str(source.get((*at, "tool"))) for source in (before, after))
    if old == new:
        return after
    name = main_argument(new)
    shared = after.get((*at, "input", name)) if name and name == main_argument(old) else None
    fitted = case_for(new, {name: shared} if name and shared else {}, inventory)
    for key in ("input", "registered", "baseline"):
        after = after.put((*at, key), fitted[key]) if fitted.get(key) else after.remove((*at, key))
    return after


def kept_as_test(source: Source, case: Mapping[str, Any], expect: str) -> Source:
    """Adds the case to the file's tests. If a test of the same call exists, only its expectation changes."""
    for index, known in enumerate(source.get(("tests",)) or ()):
        if isinstance(known, dict) and {name: known[name] for name in known.keys() - {"name", "expect"}} == case:
            return source.put(("tests", index, "expect"), expect)
    return source.append(("tests",), {**case, "expect": expect}, inline=True)


def _excerpt(workspace: Workspace, origin: Origin) -> str:
    source = Source(origin.path, workspace.library.snapshot.text(origin.path))
    rules = (source.lines(("rules", index)) for index in range(len(source.get(("rules",), ()))))
    end = next((span.stop for span in rules if span.start == origin.line), origin.line + 1)
    return textwrap.dedent("\n".join(source.text.split("\n")[origin.line - 1 : end - 1]))


def _ruling(workspace: Workspace, subject: str, decision: Decision) -> Ruling:
    origin, excerpt = decision.origin, ""
    # A plugin can cite any file, even one that cannot be read or parsed.
    with suppress(ConfigError):
        excerpt = _excerpt(workspace, origin) if origin else ""
    return Ruling(subject, decision.verdict, decision.reason, origin, excerpt)


def _notes(workspace: Workspace, selector: str, case: Case, decision: Decision) -> Iterator[str]:
    if decision.remedy:
        yield f"The model is told: {decision.remedy}"
    if decision.placement and case.tool not in FILE_TOOLS and decision.verdict != "deny":
        yield decision.placement.describe()
    gate = workspace.open(selector)
    try:
        if gate.preset and gate.preset.model.auto_activate and (live := started_plainly(gate)):
            verdict = decide(live, case).decision.verdict
            yield f"When Pi starts without --preset, {', '.join(restricted_by(live))} applies too. Together: {verdict}."
    except ForgeError as problem:
        yield f"Without --preset, Forge would stop here: {problem}"


def trial(workspace: Workspace, selector: str, data: Mapping[str, Any]) -> Trial:
    case = read_case(data, "the call", 1)
    decision = decide(workspace.open(selector), case).decision
    parts = [_ruling(workspace, text, part) for text, part in decision.parts]
    return Trial(_ruling(workspace, case.tool, decision), parts, list(_notes(workspace, selector, case, decision)))


class SuiteReport(NamedTuple):
    results: list[CaseResult]
    unreached: list[Origin]
    """The file's own rules that decide no test, nor any part of one."""


def _run_suite(gate: OfflineGate, cases: Sequence[Case], rules: Sequence[Rule]) -> SuiteReport:
    results, cited = [], set()
    for case in cases:
        try:
            decision = decide(gate, case).decision
        except ForgeError as problem:
            results.append(CaseResult(case, name_of(case), Ruling(case.tool, "error", str(problem), None)))
            continue
        cited.add(decision.origin)
        cited.update(part.origin for _, part in decision.parts)
        cited.update(cause.origin for cause in decision.causes)
        ruling = Ruling(case.tool, decision.verdict, decision.reason, decision.origin)
        results.append(CaseResult(case, name_of(case), ruling))
    return SuiteReport(results, [rule.origin for rule in rules if rule.origin and rule.origin not in cited])


def run_tests(workspace: Workspace, selector: str) -> SuiteReport:
    gate = workspace.open(selector)
    preset = preset_of(gate)
    return _run_suite(gate, preset.model.tests, preset.source.model.rules)


def run_policy_tests(workspace: Workspace, path: str) -> SuiteReport:
    """Runs a policy's tests as `forge test` does: under no preset, and alone if it applies only as a parent."""
    gate, policy = workspace.open(NONE), workspace.library.policy_at(Path(path)).valid()
    gate = next((alone for each, alone in extended_policies(gate) if each.path == path), gate)
    return _run_suite(gate, policy.tests, policy.rules)


def run_tests_of(workspace: Workspace, kind: Kind, path: str) -> SuiteReport:
    return (run_policy_tests if kind is POLICIES else run_tests)(workspace, path)
