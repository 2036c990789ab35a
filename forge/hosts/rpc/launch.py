"""How Pi is started: its command line and environment, checked first."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from forge.config.models import THINKING_LEVELS
from forge.hosts.rpc.errors import PiError


def _checked(what: str, value: str) -> str:
    if not value.strip() or value.lstrip().startswith("-") or re.search(r"[\x00-\x1f\x7f]", value):
        raise PiError(
            "invalid_argument", f"the {what} {value!r} is empty, starts with '-' or holds a control character"
        )
    return value


@dataclass(frozen=True, kw_only=True)
class Launch:
    command: Sequence[str] = ("pi",)
    cwd: str | os.PathLike[str] = "."
    model: str | None = None
    thinking: str | None = None
    session: str | None = None
    """The id or the file of a session to resume."""
    expected_messages: int | None = None
    """How many messages the resumed session must hold."""
    tools: Sequence[str] | None = None
    extensions: Sequence[str | os.PathLike[str]] = ()
    arguments: Sequence[str] = ()
    """Further arguments, passed as they are."""
    inherit_env: Sequence[str] | None = None
    """The only variables that Pi inherits; None passes all."""
    env: Mapping[str, str] = field(default_factory=dict)
    frame_limit: int = 16 * 2**20

    def __post_init__(self) -> None:
        self.argv()

    def argv(self) -> list[str]:
        argv = [*self.command, "--mode", "rpc"]
        for path in self.extensions:
            argv += ["-e", str(Path(path).absolute())]
        if self.thinking is not None and self.thinking not in THINKING_LEVELS:
            levels = ", ".join(THINKING_LEVELS)
            raise PiError("invalid_argument", f"the thinking level {self.thinking!r} is not one of {levels}")
        for name, value in (("model", self.model), ("thinking", self.thinking), ("session", self.session)):
            if value is not None:
                argv += [f"--{name}", _checked(name, value)]
        if self.tools is not None:
            if any("," in _checked("tool name", name) for name in self.tools):
                raise PiError("invalid_argument", "a tool name cannot hold a comma")
            argv += ["--tools", ",".join(self.tools)] if self.tools else ["--no-tools"]
        return [*argv, *self.arguments]

    def environment(self) -> dict[str, str]:
        names = os.environ if self.inherit_env is None else self.inherit_env
        inherited = {name: os.environ[name] for name in names if name in os.environ}
        return {**inherited, **self.env, "PI_SKIP_VERSION_CHECK": "1"}
