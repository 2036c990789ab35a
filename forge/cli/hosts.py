"""forge hosts"""

from typing import Annotated

import typer

from forge.cli.output import AsJson, say, say_json, say_marked, say_table
from forge.hosts.installer import install_pi
from forge.hosts.matrix import exact_version, load_matrix
from forge.testing.probes import probe as run_probes

app = typer.Typer(rich_markup_mode=None)
Version = Annotated[str, typer.Argument(help="A Pi version, such as 1.4.0.", show_default=False)]


@app.callback(invoke_without_command=True)
def hosts(context: typer.Context, as_json: AsJson = False) -> None:
    """Show, check, install, probe and compare Pi versions."""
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
    lanes = (v if matrix.standing(v) == "supported" else f"{v} (unsupported)" for v in matrix.lanes)
    say(f"Run in tests: {', '.join(lanes)}\nDeclared, not run: {', '.join(matrix.declared)}\n")
    say_table(("Behaviour", "Pi"), ((f.summary, " or ".join(f.range)) for f in matrix.features.values()))


@app.command()
def check(version: Version, as_json: AsJson = False) -> None:
    """Exit 0 if a version is supported, else 1."""
    matrix = load_matrix()
    supported, tested = matrix.standing(exact_version(version)) == "supported", version in matrix.lanes
    if as_json:
        say_json(
            {"version": version, "supported": supported, "run": tested, "features": sorted(matrix.features_of(version))}
        )
    else:
        say(matrix.caution(version) or f"Pi {version} is supported{'' if tested else ': declared, not run'}.")
    raise typer.Exit(0 if supported else 1)


@app.command()
def install(version: Version) -> None:
    """Install a version into Forge's cache. Your own Pi is left alone."""
    say(" ".join(install_pi(exact_version(version)).command))


@app.command()
def probe(version: Version, as_json: AsJson = False) -> None:
    """Measure a version's behaviour, and exit 1 if the matrix says otherwise."""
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
        say(f"What {'else ' * bool(changes)}differs between {old} and {new} is not known.")
    elif not changes:
        say(f"Nothing that Forge measures differs between {old} and {new}.")
