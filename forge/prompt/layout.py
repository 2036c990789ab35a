"""The message list that a preset makes of a conversation."""

from collections.abc import Callable
from dataclasses import replace

from forge.config.models import HISTORY_SLOT, Preset, RegexRule
from forge.prompt.compiler import Compiler
from forge.prompt.history import filter_history
from forge.prompt.messages import Message
from forge.prompt.regex import Rewriter


def outgoing_rules(preset: Preset, stage: str, target: str = "messages") -> list[RegexRule]:
    return [
        rule
        for rule in preset.regex.rules
        if rule.enabled
        and (rule.effect, rule.stage) == ("outgoing", stage)
        and (stage == "history" or rule.targets is None or target in rule.targets)
    ]


def system_rewrite(preset: Preset, rewriter: Rewriter) -> Callable[[str], str] | None:
    rules = outgoing_rules(preset, "compiled", "system")
    return (lambda text: rewriter.text(rules, text)) if rules else None


def _every_request(rules: list[RegexRule]) -> list[RegexRule]:
    return [rule for rule in rules if rule.frequency == "request"]


def _is_presets(message: Message) -> bool:
    return message.position is None and not message.control and message.role in ("user", "assistant")


def _merged(messages: list[Message], separator: str) -> list[Message]:
    result: list[Message] = []
    for message in messages:
        if result and _is_presets(message) and _is_presets(result[-1]) and result[-1].role == message.role:
            result[-1] = Message.of(message.role, result[-1].text + separator + message.text)
        else:
            result.append(message)
    return result


def lay_out(compiler: Compiler, rewriter: Rewriter, history: list[Message], own: list[Message]) -> list[Message]:
    """`history` is what preceded the run. The run's `own` messages follow it unfiltered."""
    preset = compiler.preset
    history_rules, compiled_rules = outgoing_rules(preset, "history"), outgoing_rules(preset, "compiled")
    messages: list[Message] = []
    placed = False
    for item in compiler.items:
        if item.slot == HISTORY_SLOT:
            if not placed or preset.context.allow_duplicate_chat_history:
                source = [message for message in history if not (placed and message.control)]
                messages += rewriter.messages(history_rules, filter_history(source, item.settings))
            placed = True
        elif item.role not in (None, "system") and (text := compiler.text_of(item)).strip():
            made = Message.of(str(item.role), text)
            messages.append(replace(made, display=preset.defaults.synthetic_messages_visible))
    if not placed:
        messages += rewriter.messages(_every_request(history_rules), history)
    messages = rewriter.messages(compiled_rules, messages)
    if preset.context.merge_consecutive_roles:
        messages = _merged(messages, preset.context.merge_separator)
    return messages + rewriter.messages(_every_request(history_rules + compiled_rules), own)
