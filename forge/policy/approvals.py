"""Approvals that outlast one call: which one to offer a person, and which later calls it covers.

An approval counts as an allow rule, so it overrides neither a deny rule nor an ask rule. The exceptions are a
preset's rules `other-folders` and `private-folders`, whose question is whether to open a folder.
"""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from forge.base import domains
from forge.base.errors import one_line
from forge.base.paths import inside
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import GRANT, Opening
from forge.policy.match.commands import CommandEntry
from forge.shell.programs import traits
from forge.shell.programs.table import program_named
from forge.shell.steps import Step

_MAX_ENTRY = 200
_TOOL_NAME = re.compile(r"[\w.:/-]{1,200}")
_STANDARD_INPUT = re.compile(r"-|/dev/.*|/proc/.*")


Kind = Literal["command", "host", "tool", "read", "write", "port", "publish", "sign", "credential", "env"]

SIGNING = "signing"
"""The entry of the one approval of the kind `sign`."""

_SCOPES = {
    "host": "the host {}",
    "tool": "whatever the tool {} does unchecked, with all your rights",
    "read": "reading {}, except what a rule protects there",
    "write": "writing {}, except git's hooks and config and what a rule protects there",
    "port": "this machine's port {}",
    "publish": "opening the agent's servers on port {}",
    "sign": "signing git's commits and tags with your key",
    "credential": "sending the real {}",
    "env": "commands, and so the model, reading the real value of {}",
}


class Approval(NamedTuple):
    kind: Kind
    entry: str
    """A command, a host, a tool, a real path, a port's number, `SIGNING`, `NAME to HOST`, or an entry of `env`."""
    exact: bool = False
    confined: bool = False
    """True if the approval was given for a confined call. It then covers confined calls only."""

    @property
    def scope(self) -> str:
        """What the approval covers, in words for the person who is asked."""
        if self.kind != "command":
            return _SCOPES[self.kind].format(one_line(self.entry, 4096))
        return f"exactly `{self.entry}`" if self.exact else f"`{self.entry}` with any arguments"

    @property
    def full_scope(self) -> str:
        """As `scope`, for a list in which no call shows where the approval holds."""
        return f"{self.scope}, in the sandbox only" if self.confined else self.scope

    @property
    def label(self) -> str:
        """A short name. A path or a number says too little without its kind."""
        return self.entry if self.kind in ("command", "host", "tool", "sign") else f"{self.kind} {self.entry}"


def is_among(wanted: Approval, given: Sequence[Approval]) -> bool:
    """Whether the approvals that were given cover one that is not for a command."""
    if wanted.kind == "host":
        return domains.listed(hosts_in(given), wanted.entry)
    if wanted.kind in ("read", "write"):
        return any(each.kind in (wanted.kind, "write") and inside(wanted.entry, each.entry) for each in given)
    return wanted in given


def _is_decided_by_its_words(step: Step, root: str) -> bool:
    """Whether a command's words are all that decides what it does.

    The same words could do anything if they ran outside the project, or were fed code on standard input.
    """
    return not step.may_be_fed and all(inside(folder, root) for folder in step.place)


def _for_command(step: Step, root: str, confined: bool) -> Approval | None:
    if step.altered or step.doubt:
        return None
    if leading := traits.approvable_prefix(step):
        return Approval("command", shlex.join(leading), False, confined)
    texts = [word.text for word in step.written]
    entry, is_whole = shlex.join(texts), all(word.exact for word in step.written)
    # Code that comes on standard input is no part of the words.
    names_its_work = texts[1:] == ["--version"] or (
        any(not text.startswith("-") for text in texts[1:]) and not any(map(_STANDARD_INPUT.fullmatch, texts))
    )
    if not (is_whole and _is_decided_by_its_words(step, root)) or len(entry) > _MAX_ENTRY or not entry.isprintable():
        return None
    if names_its_work or not program_named(os.path.basename(texts[0])).exact_approval:
        return Approval("command", entry, True, confined)
    return None


def _for_path(cause: Cause, path: str) -> Approval:
    return Approval("read" if cause.access == "read" else "write", path)


def wanted_for(cause: Cause, root: str, *, confined: bool) -> Approval | None:
    """The approval that would lift a cause from now on, if any can."""
    if cause.type is causes.MORE_HOSTS:
        return None if "*" in cause.subject else Approval("host", cause.subject)
    if cause.type is causes.MORE_PORTS:
        return Approval("port", cause.subject)
    if cause.wanted:
        return _for_path(cause, cause.wanted.scope) if cause.wanted.is_offered else None
    if cause.type is causes.UNDECLARED_TOOL:
        # Behind a proxy the model chooses the name, and an exported `*` would stand for other tools too.
        return Approval("tool", cause.subject) if _TOOL_NAME.fullmatch(cause.subject) else None
    return _for_command(cause.step, root, confined) if cause.step and cause.verdict == "ask" else None


def lifts(given: Sequence[Approval], cause: Cause, root: str, *, confined: bool) -> bool:
    """Whether one of the approvals already given removes this cause for asking."""
    if cause.type is causes.MORE_HOSTS:
        return domains.listed(hosts_in(given), cause.subject)
    if cause.type is causes.MORE_PORTS:
        return Approval("port", cause.subject) in given
    if cause.wanted:
        return is_among(_for_path(cause, cause.wanted.path), given)
    if cause.type is causes.UNDECLARED_TOOL:
        return cause.subject in tools_in(given)
    usable = (each for each in given if each.kind == "command" and (confined or not each.confined))
    step = cause.step if cause.verdict == "ask" else None
    return step is not None and any(
        CommandEntry(each.entry, "~", exact=each.exact).grants(step)
        and (not each.exact or _is_decided_by_its_words(step, root))
        for each in usable
    )


def hosts_in(given: Sequence[Approval]) -> list[str]:
    return [each.entry for each in given if each.kind == "host"]


def grants_in(given: Sequence[Approval]) -> list[Opening]:
    return [Opening(each.entry, each.kind, GRANT) for each in given if each.kind in ("read", "write")]


def ports_in(given: Sequence[Approval]) -> list[int]:
    return [int(each.entry) for each in given if each.kind == "port"]


def tools_in(given: Sequence[Approval]) -> list[str]:
    return [each.entry for each in given if each.kind == "tool"]
