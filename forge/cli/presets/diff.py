"""`forge diff`: compares what two presets, or two revisions of the files, permit."""

from collections.abc import Mapping
from typing import Annotated

import typer

from forge.analysis.diff.compare import compare
from forge.analysis.diff.findings import Difference, Finding
from forge.analysis.diff.versions import Base
from forge.base.errors import ForgeError, one_line
from forge.cli.output import AsJson, say, say_json
from forge.cli.project import open_gate
from forge.config.layout import find_layout

_USAGE = "Usage: forge diff A B, or forge diff [PRESET] --base GIT_REV"


def _show(finding: Finding, top: str) -> None:
    where = f" ({finding.rule.removeprefix(top)})" if finding.rule else ""
    if finding.case:
        say(f"  - {finding.before} -> {finding.after}: {', '.join([finding.call, *finding.circumstances])}")
    say(f"  {' ' if finding.case else '-'} {one_line(finding.change + where, 600)}")


def _report(found: Mapping[str, Difference]) -> None:
    top = f"{find_layout().top}/"
    for title, difference in found.items():
        for direction, findings in (("Wider", difference.wider), ("Narrower", difference.narrower)):
            if findings:
                say(f"{direction}, {one_line(title, 300)}:")
                for finding in findings:
                    _show(finding, top)
                say()
    wider, narrower = (sum(len(getattr(each, name)) for each in found.values()) for name in ("wider", "narrower"))
    say(f"Wider: {wider}. Narrower: {narrower}." if wider or narrower else "No change in what is permitted.")


def _place(preset: str, folder: str) -> dict[str, str]:
    return {"preset": preset} | ({"project": folder} if folder else {})


def _title(preset: str, folder: str) -> str:
    return f"under {'no preset' if preset == 'none' else preset}" + (f" in {folder}/" if folder else "")


def diff(
    presets: Annotated[list[str] | None, typer.Argument(metavar="[A] [B]", help="Ids, paths, or none.")] = None,
    base: Annotated[str | None, typer.Option(metavar="GIT_REV", help="Compare with this revision's files.")] = None,
    fail_on_wider: Annotated[
        bool, typer.Option("--fail-on-wider", help="Exit 1 if anything more is permitted.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a change permits that was not permitted before, and the reverse.

    With --base and no preset, this covers the policies and every preset of the project and of those below it.
    """
    match presets or [], base:
        case [old, new], None:
            found = {(new, ""): compare(open_gate(old), open_gate(new))}
        case [preset], str():
            found = {(preset, ""): Base(base).compare(preset)}
        case [], str():
            found = Base(base).compare_all()
        case _:
            raise ForgeError(_USAGE)
    if as_json:
        say_json(
            {
                name: [each.as_json() | _place(*key) for key in found for each in getattr(found[key], name)]
                for name in ("wider", "narrower")
            }
        )
    else:
        _report({_title(*key): each for key, each in found.items()})
    raise typer.Exit(1 if fail_on_wider and any(each.wider for each in found.values()) else 0)
