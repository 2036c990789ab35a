"""`forge test`: runs the tests that presets and policies contain."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, NamedTuple
from xml.etree import ElementTree

import typer

from forge.analysis.cases import decide, extended_policies, name_of, tests_of
from forge.analysis.offline import OfflineGate, Project
from forge.base.errors import printable
from forge.cli.output import Approve, AsJson, PresetArguments, say, say_json, say_marked
from forge.cli.project import open_gate
from forge.config.library import PRESETS
from forge.config.models import Case
from forge.hosts.installer import Pi, install_pi
from forge.hosts.matrix import exact_version
from forge.loading.setup import NONE, chosen
from forge.testing.dry_run import dry_run


class ReportedResult(NamedTuple):
    preset: str
    name: str
    at: str
    expect: str | None
    verdict: str
    reason: str

    @property
    def passed(self) -> bool:
        return self.verdict == self.expect


def _result(selector: str, case: Case, verdict: str, reason: str) -> ReportedResult:
    """Build one test's result. A policy has no id, so its tests are reported under its path."""
    suite = case.origin.path if selector == NONE and case.origin else selector
    return ReportedResult(suite, name_of(case), str(case.origin), case.expect, verdict, reason)


def _judged(gate: OfflineGate, case: Case) -> tuple[str, str]:
    decision = decide(gate, case).decision
    return decision.verdict, decision.reason


def _results(selector: str, pi: Pi | None, approve: bool) -> Iterator[ReportedResult]:
    gate = open_gate(selector)
    with dry_run(pi, selector, approve=approve) if pi and tests_of(gate.rulebook) else nullcontext() as live:
        for number, case in enumerate(tests_of(gate.rulebook)):
            yield _result(selector, case, *(live.decide(number, case) if live else _judged(gate, case)))
    if not gate.preset:
        for policy, alone in extended_policies(gate):
            yield from (_result(selector, case, *_judged(alone, case)) for case in policy.model.tests)


def _write_junit(path: Path, results: list[ReportedResult]) -> None:
    root = ElementTree.Element("testsuites")
    for preset in dict.fromkeys(result.preset for result in results):
        own = [result for result in results if result.preset == preset]
        failures = sum(not result.passed for result in own)
        # XML forbids some control characters even when escaped. `printable` spells all of those out.
        shown = printable(preset)
        suite = ElementTree.SubElement(root, "testsuite", name=shown, tests=str(len(own)), failures=str(failures))
        for result in own:
            case = ElementTree.SubElement(suite, "testcase", classname=shown, name=printable(result.name))
            if not result.passed:
                failure = ElementTree.SubElement(
                    case, "failure", message=f"expected {result.expect}, got {result.verdict}"
                )
                failure.text = printable(f"{result.at}: {result.reason}")
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def test(
    presets: PresetArguments = None,
    junit: Annotated[Path | None, typer.Option(help="Also write JUnit XML to this file.")] = None,
    host: Annotated[str | None, typer.Option(help="Send them through this version of real Pi.")] = None,
    approve: Approve = False,
    as_json: AsJson = False,
) -> None:
    """Run the presets' tests, and the policies'. No tool is executed."""
    selectors = presets or [found.key for found in Project.find().read_files().all(PRESETS, ("project", "global"))]
    selectors = [*(selector for selector in selectors if chosen(selector).preset != NONE), NONE]
    pi = None if host is None else install_pi(exact_version(host))
    results = [result for selector in selectors for result in _results(selector, pi, approve)]
    failed = [result for result in results if not result.passed]
    if junit:
        _write_junit(junit, results)
    if as_json:
        tests = [result._asdict() | {"passed": result.passed} for result in results]
        say_json({"ok": bool(results) and not failed, "tests": tests})
    else:
        for result in failed:
            say_marked("FAIL", f"{result.at}: {result.name}")
            say(f"      expected {result.expect}, got {result.verdict}: {result.reason}")
        tally = f"{len(results) - len(failed)} passed, {len(failed)} failed"
        say(tally if results else "No preset or policy has tests. Add some under `tests`.")
    raise typer.Exit(1 if failed or not results else 0)
