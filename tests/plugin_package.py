"""A plugin with a folder, as pip would leave it."""

MODULE = """
from pathlib import Path
from forge import hookimpl

@hookimpl
def forge_folders():
    return [Path(__file__).parent / "{name}_files"]
"""


def lay_out(write, site, name, files, *, source=None):
    """The distribution `NAME-policies`, with the entry point `NAME`. An editable one has its code in `source`."""
    source = source or site
    write(site / f"{name}_policies-1.dist-info/METADATA", f"Name: {name}-policies\nVersion: 1\n")
    write(site / f"{name}_policies-1.dist-info/entry_points.txt", f"[forge]\n{name} = {name}_plugin\n")
    write(site / f"{name}.pth", f"{source}\n")
    write(source / f"{name}_plugin.py", MODULE.format(name=name))
    for path, text in files.items():
        write(source / f"{name}_files" / path, text)
    return source / f"{name}_files"
