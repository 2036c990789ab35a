"""What is wrong with a preset's text, as far as it can be known before a run."""

from collections.abc import Collection, Iterator
from datetime import datetime

from forge.config.diagnostics import ConfigError, Diagnostic, suggestion, warning
from forge.config.models import BUILT_IN_SLOTS, HISTORY_SLOT, Item, Preset
from forge.prompt.compiler import Compiler
from forge.prompt.facts import Facts
from forge.prompt.templates import paths_in

_VOLATILE = ("time", "populatedAt", "lastUserMessage")
_TOOL_PATH = "runtime.tool."


def _template_errors(preset: Preset, item: Item, macros: Collection[str]) -> Iterator[Diagnostic]:
    """Render once with every tool that the block asks about and once with none, to reach both branches."""
    asked = [path.removeprefix(_TOOL_PATH) for path in paths_in(item.content or "") if path.startswith(_TOOL_PATH)]
    for tools, text in ((asked, "sample"), ([], "")):
        facts = Facts("/", datetime.now(), tools, text, text)
        try:
            Compiler(preset, facts, {}, {name: lambda facts: facts.model for name in macros}).text_of(item)
        except ConfigError as problem:
            yield from problem.diagnostics
            return


def _defeats_cache(item: Item) -> bool:
    paths = {path.removeprefix("runtime.") for path in paths_in(item.content or "")}
    return item.role == "system" and (item.settings.include_time or not paths.isdisjoint(_VOLATILE))


def lint(preset: Preset, slots: Collection[str], macros: Collection[str]) -> Iterator[Diagnostic]:
    items = [item for item in preset.items if item.enabled]
    histories = [item for item in items if item.slot == HISTORY_SLOT]
    after_messages = False
    for item in items:
        if item.slot is None:
            yield from _template_errors(preset, item, macros)
        elif item.slot not in (known := [*BUILT_IN_SLOTS, *slots]):
            yield warning(item.at("slot"), f"the slot '{item.slot}' is unknown. {suggestion(item.slot, known)}")
        if item.role is None and item.slot != HISTORY_SLOT:
            yield warning(item.origin, "this item has no role, so it is skipped. Add role: system.")
        if item.role == "system" and (after_messages or item.slot == HISTORY_SLOT):
            yield warning(item.origin, "system items all go to the system prompt, wherever they stand.")
        if _defeats_cache(item):
            yield warning(item.origin, "this system text changes on every run, which defeats the prompt cache.")
        after_messages = after_messages or item.role != "system"
    if len(histories) > 1 and not preset.context.allow_duplicate_chat_history:
        yield warning(histories[1].origin, "a second history slot needs context.allowDuplicateChatHistory.")
    if preset.mode != "replace" and (preset.skills.allow or preset.skills.deny):
        yield warning(preset.at("skills"), f"in {preset.mode} mode Pi's own prompt still lists every skill.")
    yield from _lint_regex(preset, has_history=bool(histories))


def _lint_regex(preset: Preset, *, has_history: bool) -> Iterator[Diagnostic]:
    for rule in preset.regex.rules:
        if rule.enabled and rule.stage == "history" and rule.frequency == "turn" and not has_history:
            yield warning(rule.origin, f"the regex '{rule.id}' does nothing without a chat-history slot.")
        if rule.enabled and rule.effect == "finalize":
            yield warning(rule.origin, f"the regex '{rule.id}' rewrites the stored transcript for good.")
