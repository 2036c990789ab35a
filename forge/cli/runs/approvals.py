"""`forge approvals`: lists, removes and exports the project's stored approvals."""

import os
from typing import Annotated

import typer

from forge.base.errors import ForgeError, suggestion
from forge.cli.output import AsJson, say, say_json, say_table
from forge.config.layout import find_layout
from forge.policy.approvals import Approval
from forge.records.approval_lines import preset_lines
from forge.records.approvals import Approvals

app = typer.Typer(rich_markup_mode=None)

_NONE = "This project has no approvals."


def _is_named(approval: Approval, text: str) -> bool:
    """Whether a text names an approval as the list shows it, or as `forge allow` was given it."""
    kind, _, value = text.partition(" ")
    if approval.kind in ("read", "write"):
        return approval.entry == os.path.realpath(os.path.expanduser(value if kind == approval.kind else text))
    return text in (approval.entry, f"{approval.kind} {approval.entry}")


@app.callback(invoke_without_command=True)
def approvals(context: typer.Context, as_json: AsJson = False) -> None:
    """List, take back or export what you have always allowed in this project."""
    if context.invoked_subcommand:
        return
    given = Approvals(find_layout()).read()
    if as_json:
        say_json([each._asdict() for each in given])
    elif given:
        say_table(
            ("", "Approval", "Covers"), ((str(n), each.label, each.full_scope) for n, each in enumerate(given, 1))
        )
    else:
        say(_NONE)


@app.command(context_settings={"ignore_unknown_options": True})
def remove(words: Annotated[list[str], typer.Argument(metavar="APPROVAL", help="Its text or its number.")]) -> None:
    """Take one back, in running sessions too."""
    store, wanted = Approvals(find_layout()), " ".join(words)
    given = store.read()
    by_number = [each for number, each in enumerate(given, 1) if wanted == str(number)]
    found = by_number or [each for each in given if _is_named(each, wanted)]
    if not found:
        raise ForgeError(f"'{wanted}' is not approved here. {suggestion(wanted, (each.label for each in given))}")
    store.remove(found)
    say(f"Removed `{found[0].label}`.")


@app.command()
def clear() -> None:
    """Take them all back."""
    Approvals(find_layout()).change(lambda current: ())
    say(_NONE)


@app.command()
def export() -> None:
    """Print them as lines for a preset."""
    layout = find_layout()
    say("\n".join(preset_lines(Approvals(layout).read(), layout)))
