"""One thing that the sandbox kept a command from doing, as data.

`diagnosis.py` finds a call's refusals. `advice.py` words them for the model, and `engine/remedies.py` for the person.
They read a refusal's fields and never its sentence. A part of the sandbox that knows for certain what it refused, as
the proxy does, makes its own `Refusal` and hands it over in `Evidence.observed`.
"""

from typing import Literal, NamedTuple

from forge.base.errors import Origin, one_line
from forge.sandbox.consent import ConsentReply

RefusalKind = Literal[
    "read",
    "write",
    "change",
    "owner",
    "host",
    "address",
    "port",
    "network",
    "namespace",
    "tracing",
    "credential",
    "sign",
    "limit",
    "retry",
]
"""`host` is a host that a yes could open, and `address` one that none can. `retry` was allowed, but too late."""


class NarrowRequest(NamedTuple):
    """The least that would have to be opened, with the command still confined."""

    kind: Literal["host", "read", "write", "port"]
    value: str | int | None
    """None if the output does not say which path it is."""


class Refusal(NamedTuple):
    """The first of `reply`, `advice`, `is_closed` and `request` that applies decides what the model is told to do.

    If none applies, only running unconfined would help.
    """

    kind: RefusalKind
    subject: str
    why: str
    """The rest of a sentence that starts with the subject."""
    request: NarrowRequest | None = None
    is_closed: bool = False
    """Whether no yes could open it, so that the model must not ask."""
    rule: Origin | None = None
    """The rule or ceiling that stands in the way."""
    reply: ConsentReply | None = None
    """What came of asking a person while the command ran."""
    advice: str = ""
    """What the model should do, where none of the usual requests fits."""
    hint: str = ""
    """What the model should know or try first, besides the usual request."""
    remedy: str = ""
    """What the person could do, where none of the usual lines fits."""
    repository: str | None = None
    """The other repository that holds a refused write. The person's line names it, as "Always allow" would."""
    explains_failure: bool = True
    """False if the command seems to have done without it. It is then recorded, but the model is not told."""

    def __str__(self) -> str:
        return f"{one_line(self.subject, 200)} {self.why}"

    @property
    def was_declined(self) -> bool:
        return self.reply is not None and self.reply.outcome == "no"

    @property
    def stands(self) -> bool:
        """Whether it is still refused. What a person has allowed since is not counted or logged as a refusal."""
        return self.kind != "retry"
