"""Regex rules over a conversation: which messages each reaches, and what is withheld when one runs out of time."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from forge.base.errors import ConfigError, error
from forge.base.timeout import within_limit
from forge.config.models import SUMMARY_ROLES, RegexRule
from forge.prompt.messages import Message, Part, text_part
from forge.prompt.regex import time_budget
from forge.prompt.regex.substitution import substitute_all
from forge.prompt.regex.time_budget import Unfinished

_REWRITABLE = ("user", "assistant", "toolResult", "custom")
_TYPED_COMMAND = "bashExecution"
_REMEMBERED_TEXTS = 20_000


def _covers(rule: RegexRule, role: str) -> bool:
    if role in SUMMARY_ROLES:
        # The host writes its own summaries from the stored text, so they can quote what a rule hides.
        return rule.frequency == "request" and (rule.roles is None or role in rule.roles)
    if role == _TYPED_COMMAND:
        return rule.roles is None or role in rule.roles or "user" in rule.roles
    return role in _REWRITABLE and (rule.roles is None or role in rule.roles)


def _covers_depth(rule: RegexRule, depth: int) -> bool:
    return (rule.min_depth or 0) <= depth and (rule.max_depth is None or depth <= rule.max_depth)


def _eligible(rule: RegexRule, messages: Sequence[Message]) -> list[int]:
    """The indexes of the messages that a rule applies to."""
    indexes = [
        index
        for index, message in enumerate(messages)
        if not message.control and _covers(rule, message.role) and _covers_depth(rule, len(messages) - 1 - index)
    ]
    if not rule.max_messages:
        return indexes
    # Commands and summaries use none of the count, so that they cannot push a message out of a rule's reach.
    counted = [index for index in indexes if messages[index].role in _REWRITABLE]
    first = counted[-rule.max_messages] if len(counted) >= rule.max_messages else 0
    return [index for index in indexes if index >= first]


def _texts_in(messages: Sequence[Message], indexes: Iterable[int]) -> list[str]:
    return [part.text for index in indexes for part in messages[index].parts if part.text is not None]


def _rewritten_part(part: Part, new: Mapping[str, str]) -> Part:
    text = None if part.text is None else new.get(part.text)
    return part if text is None or text == part.text else text_part(text, part.position)


def _put(new: Mapping[str, str], messages: list[Message], indexes: Iterable[int]) -> None:
    for index in indexes:
        parts = tuple(_rewritten_part(part, new) for part in messages[index].parts)
        if parts != messages[index].parts:
            messages[index] = replace(messages[index], parts=parts)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _stopped(rule: RegexRule, problem: Exception) -> ConfigError:
    message = f"the regex '{rule.id}' was stopped: {problem}. Simplify its pattern."
    return ConfigError(error(rule.at("pattern"), message))


class _Memory:
    """What one rule made of each text."""

    def __init__(self) -> None:
        self.results: dict[str, str] = {}
        # These sets hold digests of texts. They are never cleared, because finding a slow text again takes seconds.
        self.slow: set[bytes] = set()
        self.stopped: set[bytes] = set()
        self.reported: set[bytes] = set()


class Rewriter:
    """Applies rules, remembering results: nearly all of a request was in the one before.

    A message's text on which a rule runs out of time is withheld, and a notice stands in its place.
    """

    def __init__(self) -> None:
        self._memories: defaultdict[RegexRule, _Memory] = defaultdict(_Memory)
        self._notices: set[str] = set()
        self._finalized: set[tuple[str, str]] = set()
        self._to_report: Counter[RegexRule] = Counter()
        self._lost_to: set[RegexRule] = set()
        self.begin_request()

    def begin_request(self) -> None:
        """Starts the time budget that all rules share for one request."""
        self._deadline = time.monotonic() + time_budget.REQUEST_SECONDS
        self.has_put_off = False
        """Whether a text was withheld that a later request may still get through."""

    def take_warnings(self) -> list[str]:
        """The warnings for the person since the last call. Each rule reports a withheld text only once."""
        counts, self._to_report = self._to_report, Counter()
        lost_to, self._lost_to = self._lost_to, set()
        return [
            f"Forge: the regex '{rule.id}' ({rule.at('pattern')}) ran out of time, so "
            f"{'one text is' if count == 1 else f'{count} texts are'} withheld from the model. "
            f"The stored session {'lacks what the rule never reached' if rule in lost_to else 'keeps the original'}. "
            "Simplify the pattern, or bound its repeats, as in {1,64}."
            for rule, count in counts.items()
        ]

    def _known(self, rule: RegexRule) -> dict[str, str]:
        known = self._memories[rule].results
        if len(known) > _REMEMBERED_TEXTS:
            known.clear()
        return known

    def _work_out(self, rule: RegexRule, texts: Sequence[str]) -> None:
        memory, substitute = self._memories[rule], partial(substitute_all, rule)

        def note(outcomes: Iterable[tuple[str, str | Unfinished | None]]) -> None:
            for text, outcome in outcomes:
                if isinstance(outcome, Unfinished):
                    (memory.slow if outcome is Unfinished.SLOW else memory.stopped).add(_digest(text))
                else:
                    memory.results[text] = text if outcome is None else outcome

        note(
            time_budget.first_try(substitute, [text for text in texts if not self._is_slow(rule, text)], self._deadline)
        )
        slow = [text for text in texts if text not in memory.results and self._is_slow(rule, text)]
        note(time_budget.second_try(substitute, [t for t in slow if _digest(t) not in memory.stopped], self._deadline))

    def _is_slow(self, rule: RegexRule, text: str) -> bool:
        slow = self._memories[rule].slow
        return bool(slow) and _digest(text) in slow

    def _rewritten(self, rule: RegexRule, texts: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The new texts, and the notices for those that have none."""
        known = self._known(rule)
        fresh = [text for text in dict.fromkeys(texts) if text not in known and text not in self._notices]
        try:
            self._work_out(rule, fresh)
        except ValueError as problem:
            raise _stopped(rule, problem) from problem
        return known, {text: self._withhold(rule, text) for text in fresh if text not in known}

    def _withhold(self, rule: RegexRule, text: str) -> str:
        memory, digest = self._memories[rule], _digest(text)
        self.has_put_off |= digest not in memory.stopped
        if digest not in memory.reported:
            memory.reported.add(digest)
            self._to_report[rule] += 1
        notice = (
            f"[Forge withheld this text of {len(text):,} characters: the regex rule '{rule.id}' ran out of time on it. "
            "A shorter part of it may get through.]"
        )
        self._notices.add(notice)
        return notice

    def text(self, rules: Iterable[RegexRule], text: str) -> str:
        """Rewrites a text that no request can do without. If a rule runs out of time, that is an error."""
        for rule in rules:
            known = self._known(rule)
            if text not in known:
                try:
                    (new,) = within_limit(lambda: list(substitute_all(rule, [text])))  # noqa: B023 - called at once
                except (TimeoutError, ValueError) as problem:
                    raise _stopped(rule, problem) from problem
                known[text] = text if new is None else new
            text = known[text]
        return text

    def messages(self, rules: Iterable[RegexRule], messages: Sequence[Message]) -> list[Message]:
        result = list(messages)
        for rule in rules:
            indexes = _eligible(rule, result)
            new, notices = self._rewritten(rule, _texts_in(result, indexes))
            _put(new | notices if notices else new, result, indexes)
        return result

    def finalized(self, rules: Iterable[RegexRule], messages: Sequence[Message]) -> list[Message]:
        """The messages to store, after the finalize rules.

        If a rule runs out of time on a text, it is stored as that rule found it, and `stored` withholds it from
        requests.
        """
        result = list(messages)
        unfinished: set[str] = set()
        for rule in (each for each in rules if _finalizes(each, messages[0])):
            indexes = _eligible(rule, result)
            texts = [text for text in _texts_in(result, indexes) if text not in unfinished]
            new, notices = self._rewritten(rule, texts)
            unfinished |= notices.keys()
            # A text that was never tried may not be slow, so a later process would take it for finalized. The notice is
            # stored in its place.
            untried = {text: notice for text, notice in notices.items() if not self._is_slow(rule, text)}
            if untried:
                self._lost_to.add(rule)
            _put({text: new[text] for text in texts if text in new} | untried, result, indexes)
        if len(self._finalized) > _REMEMBERED_TEXTS:
            self._finalized.clear()
        if not unfinished:
            self._finalized.update((message.role, part.text or "") for message in result for part in message.parts)
        return result

    def stored(self, rules: Iterable[RegexRule], messages: Sequence[Message]) -> list[Message]:
        """Stored messages as the model may see them, given the finalize rules.

        The session does not mark a text that such a rule gave up on. So the rule is tried again, and a text on which it
        is slow is taken for unfinished. That works in a later process too.
        """
        result = list(messages)
        redone: set[str] = set()
        for rule in rules:
            indexes = [
                i for i, message in enumerate(result) if _finalizes(rule, message) and _eligible(rule, [message])
            ]
            texts = [
                text
                for i in indexes
                for text in _texts_in(result, [i])
                if text in redone or (result[i].role, text) not in self._finalized
            ]
            new, notices = self._rewritten(rule, texts)
            late = {
                text: new[text]
                for text in texts
                if text in new and (text in redone or self._is_slow(rule, text) or self._was_withheld(rule, text))
            }
            redone |= set(late.values())
            _put(late | notices, result, indexes)
        return result

    def _was_withheld(self, rule: RegexRule, text: str) -> bool:
        reported = self._memories[rule].reported
        return bool(reported) and _digest(text) in reported


def _finalizes(rule: RegexRule, message: Message) -> bool:
    return message.role in (rule.roles or ("assistant",))
