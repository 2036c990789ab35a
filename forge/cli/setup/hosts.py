"""`forge hosts`: shows, installs and tests versions of Pi."""

from typing import Annotated

import typer

from forge.cli.output import AsJson, complain, say, say_json, say_marked, say_table
from forge.hosts.installer import InstallError, fetch_sandbox, install_pi, pi_on_path
from forge.hosts.matrix import exact_version, load_matrix
from forge.testing.certify import record
from forge.testing.conformance import ConformanceReport, run_suite
from forge.testing.probes import probe as run_probes

app = typer.Typer(rich_markup_mode=None)
Version = Annotated[str, typer.Argument(help="A Pi version, such as 1.4.0.", show_default=False)]


@app.callback(invoke_without_command=True)
def hosts(context: typer.Context, as_json: AsJson = False) -> None:
    """Show, check, certify, install, probe and compare Pi versions."""
    if context.invoked_subcommand:
        return
    matrix = load_matrix()
    if as_json:
        features = {name: feature._asdict() for name, feature in matrix.features.items()}
        say_json(
            {
                "supported": matrix.supported,
                "lanes": list(matrix.lanes),
                "declared": matrix.declared,
                "features": features,
            }
        )
        return
    say(f"Supported: {matrix.supported_text}")
    lanes = (v if matrix.support_level(v) == "supported" else f"{v} (unsupported)" for v in matrix.lanes)
    say(f"Run in tests: {', '.join(lanes)}\nSupported, but not run in tests: {', '.join(matrix.declared)}\n")
    say_table(("Behaviour", "Pi"), ((f.summary, " or ".join(f.range)) for f in matrix.features.values()))


@app.command()
def check(version: Version, as_json: AsJson = False) -> None:
    """Exit 0 if a version is supported or has been certified here, else 1."""
    matrix = load_matrix()
    supported, tested = matrix.support_level(exact_version(version)) == "supported", version in matrix.lanes
    certified = matrix.is_certified(version)
    if as_json:
        features = sorted(matrix.features_of(version))
        say_json(
            {"version": version, "supported": supported, "certified": certified, "run": tested, "features": features}
        )
    elif certified:
        say(f"Pi {version} is newer than Forge knows, and has been certified on this machine.")
    else:
        say(matrix.caution(version) or f"Pi {version} is supported{'' if tested else ', but not run in tests'}.")
    raise typer.Exit(0 if supported or certified else 1)


def _show(report: ConformanceReport) -> None:
    for check in report.checks:
        if check.status == "passed":
            say_marked("ok", f"{check.claim}. {check.detail}".strip())
        elif check.status == "skipped":
            say_marked("skip", f'The check "{check.claim}" was skipped: {check.detail}.')
        else:
            say_marked("error", f'The check "{check.claim}" failed: {check.detail}.')
    for tool in report.unknown_tools:
        say_marked("warning", f"Forge does not know the built-in tool {tool}, and asks before it runs.")
    for tool, names in report.unknown_arguments.items():
        say_marked("warning", f"Forge does not know {', '.join(names)} of {tool}, and asks before a call that has it.")
    if report.failures:
        say(f"Pi {report.version} is not certified. Install a supported Pi with `{load_matrix().install_command}`.")
    else:
        say(f"Pi {report.version} in {report.folder} is certified.")


@app.command()
def certify(as_json: AsJson = False) -> None:
    """Test that Forge's promises hold on the pi on PATH, and store a pass. Exit 0 or 1."""
    pi = pi_on_path()
    if pi is None:
        raise InstallError(f"No working pi is on PATH. Install one with `{load_matrix().install_command}`.")
    if failure := fetch_sandbox():
        complain(f"warning: {failure}")
    report = run_suite(pi)
    record(report)
    if as_json:
        say_json(
            {
                "ok": not report.failures,
                "version": report.version,
                "folder": report.folder,
                "checks": [check._asdict() for check in report.checks],
                "unknown": {"tools": report.unknown_tools, "arguments": report.unknown_arguments},
            }
        )
    else:
        _show(report)
    raise typer.Exit(1 if report.failures else 0)


@app.command()
def install(version: Version) -> None:
    """Install a version into Forge's cache. Your own Pi is left alone."""
    say(" ".join(install_pi(exact_version(version)).command))


@app.command()
def probe(version: Version, as_json: AsJson = False) -> None:
    """Measure a version's behaviour, and exit 1 if Forge's records say otherwise."""
    matrix = load_matrix()
    measured, expected = run_probes(install_pi(exact_version(version))), matrix.features_of(version)
    differing = [name for name in matrix.features if measured[name] != (name in expected)]
    if as_json:
        say_json({"version": version, "features": measured, "disagreements": differing})
    else:
        for name, feature in matrix.features.items():
            say_marked(
                "DIFF" if name in differing else "ok", f"{'yes' if measured[name] else 'no':3}  {feature.summary}"
            )
    raise typer.Exit(1 if differing else 0)


@app.command()
def diff(old: Version, new: Version, as_json: AsJson = False) -> None:
    """Show what changes between two versions, and what Forge does about it."""
    matrix = load_matrix()
    before, after = (matrix.features_of(exact_version(version)) for version in (old, new))
    versions = list(dict.fromkeys((old, new)))
    unmeasured = list(filter(matrix.unmeasured, versions))
    cautions = list(filter(None, (*map(matrix.caution, versions), *map(matrix.unmeasured, versions))))
    changes = [
        {"feature": name, "gained": name in after, "summary": feature.summary, "forge": feature.forge}
        for name, feature in matrix.features.items()
        if (name in before) != (name in after)
    ]
    if as_json:
        say_json({"from": old, "to": new, "changes": changes, "warnings": cautions, "unmeasured": unmeasured})
        return
    for caution in cautions:
        say_marked("warning", caution)
    for change in changes:
        say(f"{'Now' if change['gained'] else 'No longer'}: {change['summary']}.\n    {change['forge']}")
    if unmeasured:
        what = "What else" if changes else "What"
        say(f"{what} differs between {old} and {new} is not known.")
    elif not changes:
        say(f"Nothing that Forge measures differs between {old} and {new}.")
