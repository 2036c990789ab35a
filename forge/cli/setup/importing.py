"""`forge import`: converts another agent's permission file to a preset."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from forge.base.errors import ForgeError
from forge.cli.output import AsJson, say, say_json, say_table
from forge.config.layout import find_layout
from forge.config.library import PRESETS
from forge.editing import files
from forge.editing.templates import UNFORMATTED
from forge.importers.convert import convert
from forge.importers.formats.detect import FORMATS, recognise
from forge.importers.source import ForeignFile

_FORMATS = ", ".join(FORMATS)


def import_file(
    file: Annotated[Path, typer.Argument(help="Another agent's permission file.", show_default=False)],
    identity: Annotated[str | None, typer.Option("--as", metavar="ID", help="Default: the format's name.")] = None,
    form: Annotated[str | None, typer.Option("--from", metavar="FORMAT", help=f"One of {_FORMATS}.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a project preset from another agent's permission file."""
    if form is not None and form not in FORMATS:
        raise ForgeError(f"'{form}' is not a format that Forge knows. Give --from one of {_FORMATS}.")
    source, layout = ForeignFile.read(file), find_layout()
    form = form or recognise(source)
    imported = convert(source, form, layout)
    path = files.create(layout, PRESETS, "project", form if identity is None else identity, UNFORMATTED + imported.text)
    if as_json:
        rows = [asdict(each) for each in imported.entries]
        say_json({"preset": str(path), "wider": imported.wider, "entries": rows, "remarks": imported.remarks})
        return
    if imported.entries:
        say_table(("Status", "Entry", "Note"), ((each.label, each.source, each.note) for each in imported.entries))
    for remark in imported.remarks:
        say(remark)
    counts = Counter(each.status for each in imported.entries)
    assumed = f"{counts['assumed']} assumed, " if counts["assumed"] else ""
    say(f"Wrote {path}: {counts['carried']} carried, {counts['narrowed']} narrowed, {assumed}{counts['lost']} lost.")
    say(f"Read it, then use it with `pi --preset project:{path.stem}`.")
