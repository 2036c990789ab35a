"""`forge forget`: ends the remembered copies of a project's files that are gone."""

from forge.analysis.offline import Project
from forge.cli.output import complain, say
from forge.config import remembered
from forge.config.layout import find_layout


def forget() -> None:
    """Stop using Forge's saved copy of a preset or policy that you have deleted from this project."""
    forgotten = remembered.forget(find_layout())
    for path in forgotten:
        say(f"Forgot {path}")
    if not forgotten:
        say("Nothing that Forge remembers here is gone. To end a preset or policy, delete its file first.")
        return
    say("A running Pi keeps its preset until you choose another or restart it.")
    # A damaged memory file is dropped whole, so the files that are still there must be remembered anew.
    if warning := remembered.remember(Project.find().read_files()):
        complain(f"warning: {warning}")
