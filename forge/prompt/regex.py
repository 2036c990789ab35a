"""Regex rules, with JavaScript's syntax and replacement tokens."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from forge.config.diagnostics import ConfigError, error
from forge.config.models import RegexRule
from forge.config.timelimit import within_limit
from forge.prompt.messages import Message, Part, text_part

MAX_GROWTH_BYTES = 10 * 2**20

_TOKEN = re.compile(r"\$(?:[$&`']|\d\d?|<[^>]*>)")
_REWRITABLE = ("user", "assistant", "toolResult", "custom")
_SUMMARIES = ("compactionSummary", "branchSummary")
_TYPED_COMMAND = "bashExecution"
_REMEMBERED_TEXTS = 20_000


def _count_groups(pattern: str) -> int:
    bare = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]", "_", pattern, flags=re.DOTALL)
    return len(re.findall(r"\((?!\?)|\(\?<(?![=!])", bare))


def _expand(rule: RegexRule, groups: int, match: Any, data: bytes) -> str:
    def captured(span: slice | None) -> str:
        text = data[span].decode() if span else ""
        for unwanted in rule.trim_strings:
            text = text.replace(unwanted, "")
        return text

    def token(found: re.Match[str]) -> str:
        name, whole = found[0][1:], match.range()
        if name in ("`", "'"):
            return (data[: whole.start] if name == "`" else data[whole.stop :]).decode()
        if name.startswith("<"):
            return captured(match.named_group(name[1:-1]))
        if not name.isdigit():
            return "$" if name == "$" else captured(whole)
        # As in JavaScript, $10 with fewer than ten groups is $1 and a zero.
        digits = name if int(name) <= groups else name[0]
        return captured(match.group(int(digits))) + name[len(digits) :] if int(digits) <= groups else found[0]

    return _TOKEN.sub(token, rule.replace)


def _substitute(rule: RegexRule, texts: Sequence[str]) -> list[str | None]:
    """None stands for a text without a match."""
    import regress

    regex, groups = regress.Regex(rule.pattern, rule.flags.replace("g", "")), _count_groups(rule.pattern)
    results: list[str | None] = []
    for text in texts:
        kept = text[: -rule.max_chars] if rule.max_chars else ""
        data = text[len(kept) :].encode(errors="replace")
        subject = data.decode()
        matches: Iterable[Any] = regex.find_iter(subject) or [] if "g" in rule.flags else [regex.find(subject)]
        output, end = bytearray(), None
        for match in filter(None, matches):
            output += data[end or 0 : match.range().start] + _expand(rule, groups, match, data).encode()
            end = match.range().stop
            if len(output) > len(data) + MAX_GROWTH_BYTES:
                raise ValueError(f"it adds more than {MAX_GROWTH_BYTES:,} bytes to one text")
        results.append(None if end is None else kept + (output + data[end:]).decode())
    return results


def _covers(rule: RegexRule, role: str) -> bool:
    if role in _SUMMARIES:
        # The host writes its own summaries from the stored text, so they can quote what a rule hides.
        return rule.frequency == "request" and (rule.roles is None or role in rule.roles)
    if role == _TYPED_COMMAND:
        return rule.roles is None or role in rule.roles or "user" in rule.roles
    return role in _REWRITABLE and (rule.roles is None or role in rule.roles)


def _eligible(rule: RegexRule, messages: Sequence[Message]) -> list[int]:
    indexes = [
        index
        for index, message in enumerate(messages)
        if not message.control
        and _covers(rule, message.role)
        and (rule.min_depth or 0) <= (depth := len(messages) - 1 - index)
        and (rule.max_depth is None or depth <= rule.max_depth)
    ]
    if not rule.max_messages:
        return indexes
    # Commands and summaries use none of the count, so that they cannot push a message out of a rule's reach.
    counted = [index for index in indexes if messages[index].role in _REWRITABLE]
    first = counted[-rule.max_messages] if len(counted) >= rule.max_messages else 0
    return [index for index in indexes if index >= first]


def _rewritten_part(part: Part, new: dict[str, str]) -> Part:
    return part if part.text is None or new[part.text] == part.text else text_part(new[part.text], part.position)


class Rewriter:
    """Applies rules, remembering results: nearly all of a request was in the one before."""

    def __init__(self) -> None:
        self._results: dict[RegexRule, dict[str, str]] = {}

    def _rewritten(self, rule: RegexRule, texts: Iterable[str]) -> dict[str, str]:
        known = self._results.setdefault(rule, {})
        if len(known) > _REMEMBERED_TEXTS:
            known.clear()
        if fresh := [text for text in dict.fromkeys(texts) if text not in known]:
            try:
                results = within_limit(lambda: _substitute(rule, fresh))
            except (TimeoutError, ValueError) as problem:
                message = f"the regex '{rule.id}' was stopped: {problem}. Simplify its pattern."
                raise ConfigError(error(rule.at("pattern"), message)) from problem
            known.update((text, text if new is None else new) for text, new in zip(fresh, results, strict=True))
        return known

    def text(self, rules: Iterable[RegexRule], text: str) -> str:
        for rule in rules:
            text = self._rewritten(rule, [text])[text]
        return text

    def messages(self, rules: Iterable[RegexRule], messages: Sequence[Message]) -> list[Message]:
        result = list(messages)
        for rule in rules:
            indexes = _eligible(rule, result)
            new = self._rewritten(rule, (p.text for i in indexes for p in result[i].parts if p.text is not None))
            for index in indexes:
                parts = tuple(_rewritten_part(part, new) for part in result[index].parts)
                if parts != result[index].parts:
                    result[index] = replace(result[index], parts=parts)
        return result
