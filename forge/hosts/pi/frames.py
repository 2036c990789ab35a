"""The frames that the extension sends, and the replies that it gets.

A frame with no class of its own, such as `collect`, has only the fields of `Frame`. The one line that is no reply,
`wake`, is written by `server.py`.
"""

from typing import Any, Literal, NotRequired, TypedDict

from forge.session.effects import Effect
from forge.session.entries import SessionEntry

Json = dict[str, Any]


class Frame(TypedDict):
    type: str
    host: Json
    """What has changed in the host, under `Host`'s field names."""


class StartFrame(Frame):
    digest: str
    version: str
    cwd: str
    reason: str
    flag: NotRequired[str | None]
    env: dict[str, str]
    driver: str | None
    memory: Json
    entries: list[SessionEntry]


class ResumeFrame(Frame):
    flow: int
    value: NotRequired[Any]


class InputFrame(Frame):
    skill: NotRequired[str]
    """The skill that the input asks for by name."""


class PromptFrame(Frame):
    prompt: NotRequired[str]
    lacksOptions: NotRequired[bool]


class ContextFrame(Frame):
    kept: int
    """How many of the messages that were sent before are unchanged."""
    added: list[Json]
    said: str
    forced: NotRequired[str]


class CallFrame(Frame):
    call: str
    tool: str
    input: NotRequired[object]
    parent: NotRequired[str]
    raw: NotRequired[str]
    original: NotRequired[Json]
    """The arguments that the model sent, where an earlier extension shows others."""
    anchor: NotRequired[str]
    """Names the call in the session tree."""
    takesExactPath: NotRequired[bool]
    """The tool is one of Pi's own, so it understands the path that the extension puts in place of the model's."""


class ProxiedCallFrame(CallFrame):
    server: str
    name: str
    """The tool's name on its server."""


class ResultFrame(CallFrame):
    text: str


class CommandBeginsFrame(Frame):
    call: str
    command: str
    prefix: NotRequired[str]
    shell: str
    cwd: str
    env: dict[str, str]
    canAttach: NotRequired[bool]
    """Whether the result may be a command that has been started, in the place of a line."""


class CommandContinuesFrame(Frame):
    """Asks for the next part of a mixed line."""

    call: str
    status: int
    """The exit status of the part before, or 0 at the start."""


class CommandEndsFrame(Frame):
    call: str
    output: str
    """The last part of the output."""
    failed: bool
    endsCall: NotRequired[bool]
    """Whether this stands for `call_ends` too."""


class CallEndsFrame(Frame):
    call: str


class MovedFrame(Frame):
    """The person moves in the session tree. These are the anchors of the calls that lie on only one of the branches."""

    left: list[str]
    entered: list[str]


class TextFrame(Frame):
    text: str


class ShutdownFrame(Frame):
    reason: str


class ControlCallFrame(Frame):
    input: Json


class MessageEndFrame(Frame):
    message: Json


class TurnEndFrame(Frame):
    tokens: NotRequired[int | None]


class SummaryTextsFrame(Frame):
    conversation: list[tuple[str, list[str]]]
    """The role and the texts of each message."""


class ProviderRequestFrame(Frame):
    payload: Any


class TreeFrame(Frame):
    entries: list[SessionEntry]


class CommandFrame(Frame):
    name: str
    text: str


class LookFrame(Frame):
    captured: int
    """The number of the capture that the editor has already."""


class EditorCommandFrame(CommandFrame):
    seen: str | None
    """The revision of the session that the person saw."""


class Verdict(TypedDict):
    run: bool
    verdict: str
    reason: str
    cause: str
    rule: str | None
    freeze: bool
    placed: NotRequired[Literal["confined", "outside", "mixed"]]
    """Set for a shell call, which must then send `command_begins` to learn how to start."""
    wraps: NotRequired[str]
    """The argument of another extension's tool that must be replaced with a confined line."""
    hasCheckpoint: NotRequired[bool]
    """Set for a call after which the extension must send `call_ends`."""
    needsSameFiles: NotRequired[bool]
    """Whether the call's approval lapses if a file changes, so that it must wait for the calls before it."""
    opensFile: NotRequired[bool]
    file: NotRequired[Json]
    """The one file that a file tool must open."""


class Patch(TypedDict):
    steps: list[Any]
    takesOver: bool


# A reply holds effects, and one of `result`, `error`, or an effect to `await` with its `flow`. While it says `steady`,
# the last patch also serves a request that only adds replies and tool results.
Reply = TypedDict(
    "Reply",
    {
        "result": Any,
        "error": str,
        "await": Effect,
        "flow": int,
        "wants": list[str],
        "effects": list[Effect],
        "steady": bool,
    },
    total=False,
)
