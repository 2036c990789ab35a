"""The data that passes between the steps of an import: clauses, rows of the report, and drafted rules.

Every format is read into lists of clauses, and in each list the last match wins.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from forge.config.models import Access, Names, Verdict

Status = Literal["carried", "narrowed", "assumed", "lost"]

ANYTHING = "*"
STRICTNESS: dict[Verdict, int] = {"allow": 0, "ask": 1, "deny": 2}
FETCH_TOOLS = ("fetch_content", "web_fetch", "webfetch")
SEARCH_TOOLS = ("web_search", "websearch")
SUBAGENT_TOOLS = ("subagent", "subagent_launch")
WRITING_TOOLS = ("edit", "write")
REDIRECT = r">(?!&\d|\s*/dev/null\b)"
UNKNOWN_KEY = "Forge does not know this key."


@dataclass(eq=False)
class ForeignEntry:
    """One entry of the foreign file, and what became of it. It is one row of the report."""

    source: str = ""
    status: Status = "carried"
    note: str = ""
    wider: bool = False
    """Whether the entry may restrict something that the preset lets pass."""

    @property
    def label(self) -> str:
        return f"{self.status}, may be wider" if self.wider else self.status

    def narrow(self, note: str) -> None:
        if self.status == "carried":
            self.status, self.note = "narrowed", note

    def lose(self, note: str, *, wider: bool = False) -> None:
        self.status, self.note, self.wider = "lost", note, wider

    def assume(self, note: str, *, wider: bool) -> None:
        """Records that the entry became a rule on a guess at what its key means."""
        if self.status != "lost":
            self.status, self.note, self.wider = "assumed", note, wider


class Clause(NamedTuple):
    """A pattern and its verdict, as the source means them. One entry of the file may give several clauses."""

    verdict: Verdict
    pattern: str
    """A pattern that must match the whole text. In it, `*` is any text and `?` is any character."""
    entry: ForeignEntry | None = None
    """The row of the report that the clause came from, or None for one of the format's defaults."""
    reason: str = ""
    may_go_on: bool = False
    """Whether the command also matches with more words after it."""
    spelt: Names | None = None
    """The commands or paths in Forge's own syntax, if the reader knows them better than `pattern` tells."""
    but: Names = ()
    """Forms of an allowed command that are left to the default."""
    only_tightens: bool = False
    """Whether the clause matches more than the source's entry, and so must not override a stricter one."""

    def narrow(self, note: str) -> None:
        if self.entry:
            self.entry.narrow(note)

    def lose(self, note: str, *, harmless: bool = False) -> None:
        """Reports the clause as lost. A lost restriction widens the preset, unless it is known to be `harmless`."""
        if self.entry:
            self.entry.lose(note, wider=self.verdict != "allow" and not harmless)


class Scope(NamedTuple):
    """Which calls a list of path clauses is about."""

    tools: Names = ()
    access: Access | None = None
    commands: Names = ()
    line: str = ""
    """A regular expression that must be found in the shell line."""
    outside_only: bool = False
    comment: str = ""


class ShellTool(NamedTuple):
    """Another extension's tool that the source judges as it does `bash`, with the names of its arguments."""

    name: str
    command: str
    folder: str
    entry: ForeignEntry


@dataclass
class Permissions:
    """Everything that a reader found in a foreign file.

    A call that no clause matches is allowed, so a reader must put its format's defaults first in each list.
    """

    entries: list[ForeignEntry] = field(default_factory=list)
    commands: list[Clause] = field(default_factory=list)
    paths: dict[Scope, list[Clause]] = field(default_factory=lambda: defaultdict(list))
    hosts: list[Clause] = field(default_factory=list)
    """The clauses on the hosts of the tools that fetch pages."""
    network: list[Clause] = field(default_factory=list)
    """The clauses on the hosts of every tool and command."""
    tools: list[Clause] = field(default_factory=list)
    shell_tools: list[ShellTool] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """The ways in which the preset may be wider than the source that belong to no one entry."""
    examples: list[tuple[str, Verdict]] = field(default_factory=list)
    redirects_are_words: bool = False
    """Whether the source takes an exact command with a redirect for another command."""
    judges_whole_line: bool = False
    """Whether the source matches a pattern against the whole line, and not against each command."""

    def row(self, source: str) -> ForeignEntry:
        """Adds a row to the report, and returns it."""
        self.entries.append(ForeignEntry(source))
        return self.entries[-1]


class RuleDraft(NamedTuple):
    """A rule of the new preset, before it is written as YAML."""

    verdict: Verdict
    tools: Names = ()
    access: Access | None = None
    commands: Names = ()
    exact: bool = False
    paths: Names = ()
    domains: Names = ()
    except_: Names = ()
    lines: Names = ()
    """Regular expressions, one of which must be found in the shell line."""
    line_argument: str = "command"
    reason: str = ""
    comment: str = ""
