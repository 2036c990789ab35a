"""The result of a comparison, as data and as text."""

import json
from dataclasses import dataclass, field
from typing import Any

from forge.base.errors import one_line

UNKNOWN = "Forge cannot work out what this permits, so it counts as wider"


@dataclass(frozen=True)
class Finding:
    change: str
    before: Any
    after: Any
    case: dict[str, Any] | None = None
    """The call that shows the change, as `forge explain --jsonl` takes it.

    If there is one, `before` and `after` are its verdicts.
    """
    setting: str | None = None
    is_unknown: bool = False
    rule: str | None = field(default=None, compare=False)

    def as_json(self) -> dict[str, Any]:
        subject = self.case or {"setting": self.setting}
        shown = {**subject, "before": self.before, "after": self.after, "change": self.change, "rule": self.rule}
        return shown | ({"unknown": True} if self.is_unknown else {})

    @property
    def call(self) -> str:
        """The call that shows the change, in one line."""
        case = self.case or {}
        given = {name: value for name, value in case["input"].items() if name not in ("content", "reason") or value}
        is_plain = (
            len(given) == 1
            and given.keys() < {"command", "path", "url"}
            and all(isinstance(v, str) for v in given.values())
        )
        arguments = ""
        if is_plain:
            arguments = next(iter(given.values()))
        elif given:
            arguments = json.dumps(given, ensure_ascii=False)
        return one_line(f"{case['tool']} {arguments}".strip(), 300)

    @property
    def circumstances(self) -> list[str]:
        words = {"sandbox": "where no sandbox can start", "capabilities": "once a capability turns it on"}
        return [text for name, text in words.items() if name in (self.case or {})]


@dataclass
class Difference:
    wider: list[Finding] = field(default_factory=list)
    narrower: list[Finding] = field(default_factory=list)
    is_cut_short: bool = False
    """Whether some entries of rules were judged without trying calls."""

    def add(self, finding: Finding, *, is_wider: bool) -> None:
        """Adds a finding unless it is known. A call is listed once, however many entries lead to it."""
        found = self.wider if is_wider else self.narrower
        if not any(each == finding or (each.case and each.case == finding.case) for each in found):
            found.append(finding)

    def without(self, other: "Difference") -> "Difference":
        return Difference(
            [each for each in self.wider if each not in other.wider],
            [each for each in self.narrower if each not in other.narrower],
        )
