"""A tool call and the answer to it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from forge.base.errors import Origin, one_line
from forge.base.paths import inside, lineage
from forge.config.models import Verdict
from forge.policy.causes import Cause
from forge.policy.tool_paths import PathStyle

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


@dataclass(frozen=True)
class ToolCall:
    tool: str
    input: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""
    parent: str | None = None
    """The id of the call that this one is nested in."""
    raw_input: str | None = None
    """The arguments as the model streamed them, where the host does not check them itself."""
    via: str | None = None
    """The proxy tool through which the model reaches this one."""
    original: Mapping[str, Any] = field(default_factory=dict)
    """The arguments as the model sent them, where an extension shows different ones. Either set may be what runs."""
    excepted_as: tuple[str, ...] | None = None
    """For a call behind a proxy, the names by which a rule's `except` can exempt it."""
    path_style: PathStyle | None = None
    """How the file tool reads a path, if the host will have it open the one file that Forge picks."""


GRANT = "grant"
"""The `rule` of an opening that a person has given to a path as such, and not as the answer to one rule."""


class Opening(NamedTuple):
    """A path that a person's yes opens for one call."""

    path: str
    access: str
    rule: Origin | str | None
    """The ask rule that covers it, `GRANT`, or None if it was asked about because Pi loads it."""
    is_folder: bool = False
    """What the path must be made as, if it is missing."""
    is_made_by_command: bool = False
    needs_its_folder: bool = False
    """Whether the command makes, deletes or renames the path itself, which it cannot do to a mount point."""
    left_alone: frozenset[str] = frozenset()
    """For a folder that is opened only for that reason, its other entries. They stay as they were."""
    is_only_listed: bool = False
    """Whether the folder shows the names of its entries, and all of those are left alone."""

    def holds(self, real: str) -> bool:
        return inside(real, self.path) and self.left_alone.isdisjoint(lineage(real))


class JudgedFile(NamedTuple):
    """The one file that a file tool must open."""

    path: str
    """Absolute, as a command would name it."""
    on_disk: str
    """Where Pi's own process finds it, which differs in the sandbox's private /tmp."""


class GitCommand(NamedTuple):
    """One `git` command that a confined line may run."""

    folder: str | None
    """Where it runs after `cd` and `-C`, as the command sees it. None if that is not known, or not just one folder."""
    words: tuple[str | None, ...]
    """Its words from the subcommand on. None stands for a word, or several, that is not known until it runs."""


class PatchCommand(NamedTuple):
    """One `git apply`, `git am` or `patch` that a confined line may run."""

    folder: str
    words: tuple[str, ...]
    """Its words from `apply`, `am` or `patch` on."""
    texts: tuple[str, ...]
    """The heredocs that may hold the patch."""
    files: tuple[str, ...]
    """The files that may hold it, as the command sees them. One that the line itself writes is left out."""


class Removal(NamedTuple):
    """A path that a confined line moves or deletes with all that it holds, as the command sees it."""

    path: str
    destination: str | None
    """The last operand of a move, which may be a folder to move into. None for a deletion."""
    by_git: bool


class LinePart(NamedTuple):
    """A piece of a mixed line, which runs partly outside the sandbox. Each piece gets a shell of its own."""

    operator: str
    """What joins it to the part before: `&&`, `||` or `;`."""
    text: str
    leaves_by: str | None = None
    """The `sandbox.outside` entry by which it runs unconfined. None if it is confined."""
    enters: str | None = None
    """For a `cd`, its operand."""
    is_rest: bool = False
    """Whether it is all that follows the last outside part. Any other part is one pipeline."""

    def is_skipped(self, *, after_failure: bool) -> bool:
        """Whether its operator passes over it. The rest of a line is never skipped, since it may hold more lists."""
        return not self.is_rest and self.operator == ("&&" if after_failure else "||")

    def folder_after(self, folder: str) -> str:
        """Where the next part starts if this one starts in `folder` and succeeds."""
        return os.path.normpath(os.path.join(folder, self.enters)) if self.enters else folder


class IncomingFile(NamedTuple):
    """A protected file that a line's git commands would write, and that the decision on the line covers."""

    path: str
    blob: str | None
    """The id of the version that they would leave, or None if they would delete it."""


class Placement(NamedTuple):
    """How an allowed call must run."""

    confined: bool = False
    opened: tuple[Opening, ...] = ()
    hosts: tuple[str, ...] = ()
    """The hosts that the command may reach during this call only."""
    ports: tuple[int, ...] = ()
    """The machine's loopback ports that it may reach during this call only."""
    text: str | None = None
    """The command to run instead, for a call that runs outside the sandbox and names the private /tmp."""
    auto_approved: bool = False
    """True if the line leaves the sandbox and could do so without anyone being asked."""
    argument: str = ""
    """The argument of another extension's tool that holds the line."""
    folder: str = ""
    """The folder in which that line starts."""
    file: JudgedFile | None = None
    git_commands: tuple[GitCommand, ...] = ()
    """The `git` commands that run confined, in the order of the line."""
    is_plain_git_work: bool = False
    """Whether the line runs only git and filters, and neither changes a working file."""
    starts_only_npm: bool = False
    """Whether the line runs only npm and filters, and sets no variable."""
    outside_git_commands: tuple[GitCommand, ...] = ()
    """Those that run outside: by a `sandbox.outside` entry, along with one, or in an escalated line."""
    patches: tuple[PatchCommand, ...] = ()
    removals: tuple[Removal, ...] = ()
    incoming: tuple[IncomingFile, ...] = ()
    parts: tuple[LinePart, ...] = ()
    """The parts of a mixed line, which starts in `folder`. `confined` is then True, since the call needs a sandbox."""
    without_hooks: bool = False
    """Whether git's hooks are turned off for what runs outside, because the model could have chosen what they run."""

    @property
    def grants(self) -> list[Opening]:
        return [each for each in self.opened if each.rule == GRANT]

    @property
    def outside_entries(self) -> list[str]:
        """The `sandbox.outside` entries by which parts of a mixed line leave."""
        return list(dict.fromkeys(part.leaves_by for part in self.parts if part.leaves_by))

    def describe(self) -> str:
        """Say where a shell line runs, in one sentence."""
        hooks = ", with git's hooks turned off" if self.without_hooks else ""
        if outside := [f"`{one_line(part.text)}`" for part in self.parts if part.leaves_by]:
            return f"It runs {' and '.join(outside)} unconfined, outside the sandbox{hooks}, and the rest confined."
        return (
            "It runs confined, in the sandbox." if self.confined else f"It runs unconfined, outside the sandbox{hooks}."
        )


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str = ""
    rule: str | None = None
    """The `file:line` that caused it."""
    remedy: str = ""
    """A step that would get the call through, if there is one."""
    parts: tuple[tuple[str, "Decision"], ...] = ()
    """For a shell line, each command with its own decision."""
    causes: tuple[Cause, ...] = field(default=(), compare=False)
    """Every reason to ask or deny. The one that decided comes first."""
    placement: Placement | None = field(default=None, compare=False)
    answer: Literal["once", "session", "always", "no"] | None = field(default=None, compare=False)
    """What a person answered, now or earlier."""
    origin: Origin | None = field(default=None, compare=False)
    """The same place as `rule`, as data."""
    question: str | None = field(default=None, compare=False)
    """If it took a person to decide, the reason for asking. `reason` then also says what came of it."""
    project_state: str | None = field(default=None, compare=False)
    """If an earlier approval lets the call run unconfined, the state of the project's files that it holds for."""
    always_open: tuple[Opening, ...] = field(default=(), compare=False)
    """If the answer is `always`, the stored approvals of paths that cover the call."""

    @property
    def confined(self) -> bool:
        """Whether all of the call runs in the sandbox."""
        return self.placement is not None and self.placement.confined and not self.placement.parts

    @property
    def where(self) -> dict[str, Any]:
        """Where a shell call runs, as the audit log and `forge explain` give it."""
        if self.placement and self.placement.parts:
            return {"confined": False, "outside": self.placement.outside_entries}
        return {"confined": self.confined}

    @classmethod
    def of(cls, cause: Cause) -> "Decision":
        causes = () if cause.verdict == "allow" else (cause,)
        return cls(cause.verdict, cause.sentence, cause.cited, cause.remedy, causes=causes, origin=cause.origin)

    def __post_init__(self) -> None:
        if self.verdict not in _STRICTNESS:
            raise ValueError(f"{self.verdict!r} is not allow, ask or deny")


UNOPPOSED = Decision("allow", "nothing forbids it")


def strictest(decisions: Iterable[Decision]) -> Decision | None:
    """The strictest of the decisions, carrying the causes of them all. None if there are no decisions.

    Among equally strict ones, a decision without a remedy wins, because following the remedy would not be enough. After
    that, one that cites a rule wins.
    """
    found = list(decisions)
    if len(found) < 2:
        return found[0] if found else None
    winner = max(found, key=lambda each: (_STRICTNESS[each.verdict], not each.remedy, each.rule is not None))
    causes = tuple(dict.fromkeys(cause for each in (winner, *found) for cause in each.causes))
    placement = next((each.placement for each in found if each.placement), None)
    unchanged = (causes, placement) == (winner.causes, winner.placement)
    return winner if unchanged else replace(winner, causes=causes, placement=placement)
