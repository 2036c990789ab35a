"""The `forge` command. Each subcommand has a file of its own."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from forge import __version__
from forge.cli import (
    check,
    demo,
    doctor,
    explain,
    hosts,
    init,
    install,
    listing,
    log,
    preview,
    replay,
    run,
    schema,
    test,
)
from forge.cli.output import complain
from forge.config.diagnostics import ForgeError
from forge.hosts.installer import InstallError
from forge.hosts.rpc.errors import PiError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"forge {__version__}")
        raise typer.Exit


@app.callback()
def forge(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """One YAML preset says what the Pi coding agent is told and what it may do."""


_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "install": install.install,
    "uninstall": install.uninstall,
    "doctor": doctor.doctor,
    "init": init.init,
    "schema": schema.schema,
    "list": listing.list_files,
    "check": check.check,
    "preview": preview.preview,
    "explain": explain.explain,
    "test": test.test,
    "run": run.run,
    "log": log.log,
    "replay": replay.replay,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
app.add_typer(hosts.app, name="hosts")


def main() -> None:
    try:
        app(prog_name="forge")
    except (ForgeError, OSError) as problem:
        complain(f"forge: {problem}")
        run_failed = isinstance(problem, OSError | InstallError) or (
            isinstance(problem, PiError) and problem.code != "invalid_argument"
        )
        sys.exit(1 if run_failed else 2)
