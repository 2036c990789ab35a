"""Converting a foreign file to a preset's text and a report. Nothing is written to disk."""

from pathlib import Path
from typing import NamedTuple

from forge.base.errors import ConfigError, ForgeError
from forge.base.fs import Disk
from forge.config.layout import Layout
from forge.config.library import PRESETS, AssumedLibrary
from forge.config.models import Verdict
from forge.config.presets import load_preset
from forge.importers import preset_text
from forge.importers.command_patterns import KEYWORDS
from forge.importers.command_rules import command_rules
from forge.importers.formats.detect import FORMATS, require_shape
from forge.importers.model import ANYTHING, FETCH_TOOLS, STRICTNESS, ForeignEntry, Permissions
from forge.importers.path_and_host_rules import host_rules, path_rules
from forge.importers.precedence import as_written, verdict_on
from forge.importers.shell_tool_rules import declarations, with_shell_tools
from forge.importers.source import MAX_ENTRIES, MAX_ENTRY_LENGTH, ForeignFile
from forge.importers.tokens import remove_tokens
from forge.importers.tool_rules import tool_clauses
from forge.policy.decision import ToolCall
from forge.policy.judge.rules import decide
from forge.policy.rulebook import Rulebook


class Imported(NamedTuple):
    text: str
    entries: list[ForeignEntry]
    remarks: list[str]
    wider: bool
    """Whether the preset may allow something that the source does not."""


def _require_bounded(source: ForeignFile, found: Permissions) -> None:
    # One name of an MCP tool can have several readings, so the limit on tool clauses is higher.
    if len(found.entries) > MAX_ENTRIES or len(found.tools) > 4 * MAX_ENTRIES:
        raise source.problem(1, f"the file holds more than {MAX_ENTRIES:,} entries.")
    if any(len(entry.source) > MAX_ENTRY_LENGTH for entry in found.entries):
        raise source.problem(1, f"an entry is longer than {MAX_ENTRY_LENGTH:,} characters.")


def _loaded(source: ForeignFile, text: str, layout: Layout) -> Rulebook:
    path = layout.root / ".pi/forge/presets/imported.yaml"
    library = AssumedLibrary(layout, {path: text})
    try:
        return Rulebook.of(load_preset(library, library.select(PRESETS, str(path))), (), layout, Disk())
    except ConfigError as problem:
        causes = " ".join(each.message for each in problem.diagnostics)
        raise ForgeError(f"{source.path}:1: it cannot be turned into a valid preset: {causes}") from None


def _verdict(rulebook: Rulebook, line: str) -> tuple[Verdict, str]:
    decision = decide(rulebook, ToolCall("bash", {"command": line}))
    return (decision.verdict, decision.reason) if decision else ("allow", "")


def _confirm(found: Permissions, rulebook: Rulebook) -> None:
    """Tries an example of each allow and ask entry on the new preset, and corrects the report.

    Forge's rules reach further than the source's patterns, so only the judge can say whether an entry was carried
    over.
    """
    for clause in found.commands:
        if clause.verdict == "deny" or clause.pattern == ANYTHING or clause.pattern.partition(" ")[0] in KEYWORDS:
            continue
        sample = clause.pattern.replace("*", "x").replace("?", "x")
        if clause.may_go_on:
            sample += " x"
        if clause.entry is None or clause.entry.status != "carried":
            continue
        if (theirs := verdict_on(sample, found.commands)) != clause.verdict:
            clause.entry.note = f"In the source too, another entry overrides it with {theirs}."
        else:
            line = as_written(sample)
            verdict, reason = _verdict(rulebook, line)
            if STRICTNESS[verdict] > STRICTNESS[clause.verdict]:
                clause.narrow(f"`{line}` gets {verdict}: {reason}")


def _shown(path: Path, layout: Layout) -> str:
    path = path.absolute()
    return str(path.relative_to(layout.root)) if path.is_relative_to(layout.root) else path.name


def convert(source: ForeignFile, name: str, layout: Layout) -> Imported:
    require_shape(source, name)
    found = FORMATS[name].read(source)
    _require_bounded(source, found)
    remove_tokens(found)
    other_commands, rules = command_rules(found)
    rules += [rule for scope, clauses in found.paths.items() for rule in path_rules(scope, clauses)]
    rules = list(with_shell_tools(rules, found.shell_tools))
    settings = tool_clauses(found)
    rules += [*host_rules(found.hosts, FETCH_TOOLS), *host_rules(found.network), *settings.rules]
    description = f"Imported from {_shown(source.path, layout)} ({FORMATS[name].agent})"
    text = preset_text.body(description, settings.ceiling, declarations(found.shell_tools), rules, other_commands)
    rulebook = _loaded(source, text, layout)
    _confirm(found, rulebook)
    if count := sum(entry.wider for entry in found.entries):
        entries = "1 entry that could restrict was" if count == 1 else f"{count} entries that could restrict were"
        found.gaps.insert(0, f"{entries} not carried")
    found.remarks += [f"This preset may be wider than its source: {gap}." for gap in found.gaps]
    # An example of one rule may get another rule's verdict, so only those that pass become tests.
    examples = [each for each in dict.fromkeys(found.examples) if _verdict(rulebook, each[0])[0] == each[1]]
    text += preset_text.tests(examples) + preset_text.footnotes(found.remarks, found.entries)
    _loaded(source, text, layout)
    return Imported(text, found.entries, found.remarks, bool(found.gaps))
