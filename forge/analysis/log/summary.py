"""What the audit log says most often, in memory that does not grow with the log."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from forge.analysis.fixes.suggestions import suggest
from forge.analysis.log.outcomes import REFUSED, outcome_of
from forge.analysis.log.records import was_asked
from forge.base.errors import one_line
from forge.records.answers import answer_in_words
from forge.records.lines import Record
from forge.records.logged_calls import subject_of
from forge.records.questions import question_in, upgraded

MAX_COUNTED = 1000

_MAX_RULES = 10
_MAX_REASONS = 5
_MAX_ANSWERS = 20
_MAX_TEXT = 300

# Records are counted by their rule, their preset and their reason.
_Key = tuple[str, str, str]


def _reason(record: Record) -> str:
    """Returns the record's reason. For a question, that is why it was asked, without the answer."""
    question = question_in(record)
    reason = question.reason if question else str(record.get("reason"))
    return reason[:_MAX_TEXT]


class _Tally:
    """Counts records by rule and by reason.

    To bound its memory, it forgets the rarer half when it has too many reasons. The counts may then be too low, and
    `is_exact` says so.
    """

    def __init__(self) -> None:
        self._rules: Counter[str] = Counter()
        self._reasons: Counter[_Key] = Counter()
        self._newest: dict[_Key, Record] = {}
        self.total = 0
        self.is_exact = True

    def add(self, record: Record) -> None:
        key = (str(record.get("rule") or ""), str(record.get("preset") or ""), _reason(record))
        self.total += 1
        self._rules[key[0]] += 1
        self._reasons[key] += 1
        self._newest[key] = record
        if len(self._reasons) > MAX_COUNTED:
            self._forget_the_rarest()

    def _forget_the_rarest(self) -> None:
        self._rules = Counter(dict(self._rules.most_common(MAX_COUNTED // 2)))
        self._reasons = Counter(dict(self._reasons.most_common(MAX_COUNTED // 2)))
        self._newest = {key: self._newest[key] for key in self._reasons}
        self.is_exact = False

    def _row(self, key: _Key, *, suggesting: bool) -> dict[str, Any]:
        record = self._newest[key]
        row = {"reason": key[2], "count": self._reasons[key], "preset": key[1] or None, "tool": record.get("tool")}
        row["example"] = one_line(subject_of(record), _MAX_TEXT)
        return row | ({"suggestion": [edit.as_json() for edit in suggest(record)] or None} if suggesting else {})

    def by_rule(self, *, suggesting: bool) -> list[dict[str, Any]]:
        ranked, groups = [key for key, _ in self._reasons.most_common()], []
        for rule, count in self._rules.most_common(_MAX_RULES):
            keys = [key for key in ranked if key[0] == rule][:_MAX_REASONS]
            rows = [self._row(key, suggesting=suggesting) for key in keys]
            groups.append({"rule": rule or None, "count": count, "reasons": rows})
        return groups


class _Answers:
    """Counts each answer together with what it was about. Past `MAX_COUNTED` different ones, new ones are left out."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, Any]] = {}
        self.is_exact = True

    def add(self, record: Record) -> None:
        text = answer_in_words(record)
        if not text:
            return
        if text not in self._rows and len(self._rows) >= MAX_COUNTED:
            self.is_exact = False
            return
        about = {key: record[key] for key in ("answer", "granted", "declined") if key in record}
        self._rows.setdefault(text, about | {"text": text, "count": 0})["count"] += 1

    def most_frequent(self) -> list[dict[str, Any]]:
        return sorted(self._rows.values(), key=lambda row: -row["count"])[:_MAX_ANSWERS]


def summarise(records: Iterable[Record]) -> dict[str, Any]:
    """The records must have come through `with_outcomes`, or no call counts as refused."""
    answers, refused_calls = _Answers(), 0
    verdicts, asked, blocked, refused = {"allow": 0, "deny": 0}, _Tally(), _Tally(), _Tally()
    for record in map(upgraded, records):
        answers.add(record)
        if record.get("event") == "sandbox" and record.get("verdict") != "allow":
            refused.add(record)
        elif record.get("event") == "decision" and (verdict := str(record.get("verdict"))) in verdicts:
            verdicts[verdict] += 1
            if outcome_of(record) == REFUSED:
                refused_calls += 1
            if was_asked(record):
                asked.add(record)
            elif verdict == "deny":
                blocked.add(record)
    summary: dict[str, Any] = {
        "calls": sum(verdicts.values()),
        "verdicts": verdicts,
        "questions": asked.total,
        "asked": asked.by_rule(suggesting=True),
        "blocked": blocked.by_rule(suggesting=False),
        "refused": refused.by_rule(suggesting=False),
        "exact": all(each.is_exact for each in (asked, blocked, refused, answers)),
    }
    if refused_calls:
        summary["refusedCalls"] = refused_calls
    if rows := answers.most_frequent():
        summary["answers"] = rows
    return summary
