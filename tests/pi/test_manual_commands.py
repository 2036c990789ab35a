"""Every command inside Pi that the manual shows, or showed at a release, is still there."""

import re

import manual
from support import ROOT, command

# These stand for a subcommand of /forge, and have none of their own.
SHORTCUTS = ("/payload", "/intercept")


def literal_words(text):
    """Subcommands, flags and keys such as `save=`, without the placeholders."""
    return set(re.findall(r"(?<![\w-])-*[a-z][a-z-]*=?", text))


def test_pi_has_each_command_and_its_help_has_each_subcommand_and_flag(pi):
    lines = manual.shown("slash")
    families = {line.split()[0] for line in lines}
    with pi.start() as client:
        assert families <= {f"/{each['name']}" for each in client.request("get_commands")["commands"]}
        helps = [command(pi, client, f"{family} help") for family in sorted(families) if family not in SHORTCUTS]
    usages = [line.partition(": ")[0] for text in helps for line in text.splitlines()]
    offered = {tuple(usage.split()[:2]): literal_words(usage) for usage in usages}
    # The manual shows this value in the place of a preset's name.
    offered["/preset", "use"].add("none")
    with_subcommand = [line for line in lines if " " in line]
    unknown = [
        line for line in with_subcommand if not literal_words(line) <= offered.get(tuple(line.split()[:2]), set())
    ]
    assert unknown == []
    reference = manual.of_kind("slash", manual.names_on(ROOT / "docs/reference/command-line.md"))
    assert set(offered) <= {tuple(line.split()[:2]) for line in reference}, "the reference leaves out a command"
