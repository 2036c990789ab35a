"""Runs a mixed line, such as `git fetch && git status`, one part at a time.

The host starts each part as a process of its own and reports its exit status, from which the next part follows as it
would in a shell. Only the folder and that status pass from one part to the next. So no process holds both the real
environment and anything that a confined part wrote, and the judge can look again before each outside part.
"""

import shlex

from forge.policy.decision import LinePart, Placement
from forge.sandbox.engines.base import COMMAND_VARIABLE, CommandLine


def confined_text(placement: Placement) -> str:
    """Return the text of all the parts that run confined."""
    return "\n".join(part.text for part in placement.parts if not part.leaves_by)


class MixedLine:
    """The progress of one call through its parts."""

    def __init__(self, placement: Placement, confined: CommandLine, outside: CommandLine, prefix: str | None) -> None:
        """`confined` and `outside` say how a part of each kind starts. Their commands are replaced."""
        self._confined, self._outside, self._prefix = confined, outside, prefix
        self._waiting = list(placement.parts)
        self._start = self._folder = placement.folder
        self._running: LinePart | None = None

    def advance(self, status: int) -> LinePart | None:
        """Return the part that runs after the last one ended with this status, or None at the end of the line."""
        if self._running and status == 0:
            self._folder = self._running.folder_after(self._folder)
        self._running = None
        while self._waiting and self._running is None:
            part = self._waiting.pop(0)
            if not part.is_skipped(after_failure=status != 0):
                self._running = part
        return self._running

    def command_line(self, part: LinePart, status: int) -> CommandLine:
        """Return what the host must run for the part that `advance` has just given."""
        text = f"(exit {status}) {part.operator} {part.text}" if part.is_rest else part.text
        if self._folder != self._start:
            text = f"cd {shlex.quote(self._folder)} || exit; {text}"
        if part.leaves_by:
            return self._outside._replace(line=text)
        if self._prefix:
            text = f"{self._prefix}\n{text}"
        return self._confined._replace(env={**self._confined.env, COMMAND_VARIABLE: text})
