"""The filters of the chat-history slot. Control messages pass them all and use no budget."""

from collections.abc import Callable
from dataclasses import replace

from forge.config.models import SUMMARY_ROLES, SlotOptions
from forge.prompt.messages import Message, Part

_MARKUP = {"thinking": len("<thinking></thinking>"), "toolCall": len("[toolCall: ]"), "image": len("[image]")}


def _keep(messages: list[Message], wanted: Callable[[Message], bool]) -> list[Message]:
    return [message for message in messages if message.control or wanted(message)]


def drop_parts(messages: list[Message], unwanted: Callable[[Message, Part], bool]) -> list[Message]:
    """The messages without the unwanted parts. A message that loses all its parts is dropped too."""
    kept = []
    for message in messages:
        parts = tuple(part for part in message.parts if message.control or not unwanted(message, part))
        if len(parts) == len(message.parts):
            kept.append(message)
        elif parts:
            kept.append(replace(message, parts=parts))
    return kept


def _size(message: Message) -> int:
    return sum(part.size + _MARKUP.get(part.kind, 0) for part in message.parts) + max(len(message.parts) - 1, 0)


def _newest(messages: list[Message], options: SlotOptions) -> list[Message]:
    kept: set[Message] = set()
    characters = 0
    for message in reversed(messages):
        if message.control:
            continue
        characters += _size(message)
        if kept and (len(kept) == options.max_messages or characters > (options.max_chars or characters)):
            break
        kept.add(message)
    return _keep(messages, kept.__contains__)


def _without_orphans(messages: list[Message]) -> list[Message]:
    """The messages without results whose call is gone, and without calls whose result is gone."""
    calls = {part.call_id for message in messages for part in message.parts}
    results = {message.call_id for message in messages}
    paired = _keep(messages, lambda message: message.role != "toolResult" or message.call_id in calls)
    return drop_parts(paired, lambda _, part: part.kind == "toolCall" and part.call_id not in results)


def last_prompt(messages: list[Message]) -> Message | None:
    return next((m for m in reversed(messages) if m.role == "user" and not m.control), None)


def first_step(messages: list[Message], run_started: float) -> int:
    """Where the run's own messages begin. Only a run that was compacted or resumed has any in its history."""
    first, in_loop = len(messages), True
    compacted = any(message.role == "compactionSummary" and message.timestamp > run_started for message in messages)
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.control or message.role == "toolResult":
            continue
        in_loop = in_loop and any(part.kind == "toolCall" for part in message.parts)
        if message.role == "assistant":
            if not (in_loop or (compacted and message.timestamp > run_started)):
                break
            first = index
    return first


def filter_history(messages: list[Message], options: SlotOptions) -> list[Message]:
    if not options.include_last_user_message:
        last = last_prompt(messages)
        messages = _keep(messages, lambda message: message is not last)
    if not options.include_summaries:
        messages = _keep(messages, lambda message: message.role not in SUMMARY_ROLES)
    if options.roles:
        messages = _keep(messages, lambda message: message.role in options.roles)
    if options.tool_mode == "drop":
        messages = _keep(messages, lambda message: message.role != "toolResult")
        messages = drop_parts(messages, lambda _, part: part.kind == "toolCall")
    if options.strip_assistant_thinking:
        messages = drop_parts(messages, lambda _, part: part.kind == "thinking")
    limited = _newest(messages, options) if options.max_messages or options.max_chars else messages
    return _without_orphans(limited) if options.roles or len(limited) < len(messages) else limited
