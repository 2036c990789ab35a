"""What happens during a turn, as typed events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from forge.hosts.rpc.errors import PiError
from forge.hosts.rpc.frames import Frame


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class ThinkingDelta:
    text: str


@dataclass(frozen=True)
class ToolStarted:
    id: str
    tool: str
    input: Mapping[str, Any]
    parent: str | None


@dataclass(frozen=True)
class ToolProgress:
    id: str
    tool: str
    output: str


@dataclass(frozen=True)
class ToolFinished:
    """`output` is None when the result was over the frame limit."""

    id: str
    tool: str
    output: str | None
    failed: bool
    parent: str | None


@dataclass(frozen=True)
class Usage:
    """One model request. `context_tokens` of `context_window` are occupied after it."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    cost: float
    context_tokens: int
    context_window: int | None


@dataclass(frozen=True)
class Compaction:
    phase: Literal["started", "finished", "failed"]
    reason: str
    error: str | None = None


@dataclass(frozen=True)
class Retry:
    attempt: int
    max_attempts: int
    delay_ms: int
    error: str


@dataclass(frozen=True)
class Notice:
    level: str
    text: str


@dataclass(frozen=True)
class Status:
    key: str
    text: str | None


@dataclass(frozen=True)
class Settled:
    """The last event of every turn. `handled` means that a command or an extension took the prompt."""

    outcome: Literal["completed", "handled", "aborted", "error"]
    error: str | None = None


Event = (
    TextDelta
    | ThinkingDelta
    | ToolStarted
    | ToolProgress
    | ToolFinished
    | Usage
    | Compaction
    | Retry
    | Notice
    | Status
    | Settled
)


def _text(result: Frame | None) -> str:
    return "\n".join(part["text"] for part in (result or {}).get("content") or [] if part["type"] == "text")


def _usage(usage: Frame, window: int | None) -> Usage:
    tokens_in, tokens_out, read, written = (usage.get(key, 0) for key in ("input", "output", "cacheRead", "cacheWrite"))
    total = usage.get("totalTokens") or tokens_in + tokens_out + read + written
    return Usage(tokens_in, tokens_out, read, written, usage.get("cost", {}).get("total", 0.0), total, window)


def events_of(frame: Frame, window: int | None) -> list[Event]:
    try:
        return _turn_events(frame, window) or _session_events(frame, window)
    except (AttributeError, KeyError, TypeError) as problem:
        raise PiError("bad_frame", f"Pi wrote a {frame.get('type')} of an unknown shape: {problem!r}") from problem


def _turn_events(frame: Frame, window: int | None) -> list[Event]:
    parent = frame.get("parentToolCallId")
    match frame:
        case {"type": "message_update", "assistantMessageEvent": {"type": "text_delta", "delta": text}}:
            return [TextDelta(text)]
        case {"type": "message_update", "assistantMessageEvent": {"type": "thinking_delta", "delta": text}}:
            return [ThinkingDelta(text)]
        case {"type": "message_end", "message": {"role": "assistant", "usage": usage}}:
            return [_usage(usage, window)]
        case {"type": "tool_execution_start", "toolCallId": call, "toolName": tool}:
            return [ToolStarted(call, tool, frame.get("args") or {}, parent)]
        case {"type": "tool_execution_update", "toolCallId": call, "toolName": tool}:
            return [ToolProgress(call, tool, _text(frame.get("partialResult")))]
        case {"type": "tool_execution_end"}:
            output = None if frame.get("oversized") else _text(frame.get("result"))
            failed = frame.get("isError") is not False
            return [ToolFinished(frame.get("toolCallId", ""), frame.get("toolName", ""), output, failed, parent)]
    return []


def _session_events(frame: Frame, window: int | None) -> list[Event]:
    match frame:
        case {"type": "compaction_start", "reason": reason}:
            return [Compaction("started", reason)]
        case {"type": "compaction_end", "reason": reason, "result": dict(result)}:
            return [Compaction("finished", reason), *_summary_usage(result, window)]
        case {"type": "compaction_end", "reason": reason}:
            return [Compaction("failed", reason, frame.get("errorMessage"))]
        case {"type": "entry_appended", "entry": {"type": "compaction"} as entry}:
            return [Compaction("finished", "extension"), *_summary_usage(entry, window)]
        case {"type": "auto_retry_start" | "summarization_retry_scheduled"}:
            return [Retry(frame["attempt"], frame["maxAttempts"], frame["delayMs"], frame["errorMessage"])]
        case {"type": "extension_ui_request", "method": "notify", "message": text}:
            return [Notice(frame.get("notifyType") or "info", text)]
        case {"type": "extension_ui_request", "method": "setStatus", "statusKey": key}:
            return [Status(key, frame.get("statusText"))]
        case {"type": "extension_error", "error": text}:
            return [Notice("error", f"{frame.get('extensionPath')}: {text}")]
    return []


def _summary_usage(compaction: Frame, window: int | None) -> list[Usage]:
    return [_usage(compaction["usage"], window)] if compaction.get("usage") else []
