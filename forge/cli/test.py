"""forge test"""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, NamedTuple
from xml.etree import ElementTree

import typer

from forge.analysis.cases import decide, name_of
from forge.cli.output import Approve, AsJson, PresetArguments, say, say_json, say_marked
from forge.config.diagnostics import printable
from forge.config.layout import find_layout
from forge.config.library import PRESETS, Library
from forge.engine import Forge
from forge.hosts.installer import Pi, install_pi
from forge.hosts.matrix import exact_version
from forge.testing.rehearsal import rehearsal


class Result(NamedTuple):
    preset: str
    name: str
    at: str
    expect: str | None
    verdict: str
    reason: str

    @property
    def passed(self) -> bool:
        return self.verdict == self.expect


def _results(selector: str, pi: Pi | None, approve: bool) -> Iterator[Result]:
    forge = Forge.open(selector)
    cases = forge.preset.model.tests if forge.preset else ()
    with rehearsal(pi, selector, approve=approve) if pi and cases else nullcontext() as live:
        for number, case in enumerate(cases):
            if live:
                verdict, reason = live.decide(number, case)
            else:
                decision = decide(forge, case).decision
                verdict, reason = decision.verdict, decision.reason
            yield Result(selector, name_of(case), str(case.origin), case.expect, verdict, reason)


def _write_junit(path: Path, results: list[Result]) -> None:
    root = ElementTree.Element("testsuites")
    for preset in dict.fromkeys(result.preset for result in results):
        own = [result for result in results if result.preset == preset]
        failures = sum(not result.passed for result in own)
        # What XML forbids cannot even be escaped, and is all among what this spells out.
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
    """Run the presets' tests. No tool is executed."""
    selectors = presets or [found.key for found in Library(find_layout()).all(PRESETS, ("project", "global"))]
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
        say(f"{len(results) - len(failed)} passed, {len(failed)} failed" if results else "No preset has tests.")
    raise typer.Exit(1 if failed or not results else 0)
