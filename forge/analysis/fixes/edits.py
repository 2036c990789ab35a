"""One edit of a file, and what it changes besides the call that it was made for."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from forge.base.errors import one_line

Action = Literal["allow", "rule", "except", "unless", "narrow", "drop", "remove", "host", "port", "tool", "admit"]

_ACTIONS: dict[Action, str] = {
    "allow": "add the rule {value} to {file}",
    "rule": "add the rule {value} to {file}",
    "except": "add {value} to `except` in the rule at {file}:{line}",
    "unless": "set `unless` to {value} in the rule at {file}:{line}",
    "narrow": "set {value} in the rule at {file}:{line}",
    "drop": "take {value} out of the rule at {file}:{line}",
    "remove": "remove this rule: {file}:{line}",
    "host": "add {value} to sandbox.network in {file}, so that plain bash reaches it",
    "port": "add {value} to sandbox.localPorts in {file}, so that plain bash reaches it",
    "tool": "add {value}: {{}} to toolArguments in {file}, so that it may run unchecked",
    "admit": "let {value} run in the `tools` of {file}",
}
_REACHES = {
    "command": "`{}` in any folder, and as part of any line",
    "spelling": "`{}` in any folder and any spelling, and as part of any line",
    "prefix": "`{}` with any further words",
    "line": "the line `{}` in any folder, and when it asks to leave the sandbox",
    "arguments": "any call with the arguments {}, whatever others it has",
    "path": "every tool and command that uses {}, also as part of a whole folder",
    "file": "{}, whatever the call's other arguments",
    "folder": "every tool and command that uses anything in {}",
    "host": "every call that reaches {}",
    "port": "every confined command that connects to port {}",
    "tool": "every call of {}",
}
_LOSSES = {
    "copy": "Unlike the built-in rule {}, its copy also closes the files that hold no secret",
    "restored": "The inherited rule {}, which this one replaced, holds again",
    "includes": "Unlike the built-in rule {}, its copy leaves open the files that git's settings include",
}


class Reach(NamedTuple):
    """Other calls whose verdict an edit may change too."""

    kind: str
    subject: str

    def __str__(self) -> str:
        wording = _LOSSES.get(self.kind) or f"It also holds for {_REACHES[self.kind]}"
        return f"{wording.format(one_line(self.subject, 300))}."


def reach_of_commands(rule: Mapping[str, Any]) -> Reach:
    exact_kind = "command" if rule["verdict"] == "allow" else "spelling"
    return Reach(exact_kind if rule.get("exact") else "prefix", rule["commands"][0])


def reach_of_arguments(schema: Mapping[str, Any]) -> Reach:
    given = {name: each["enum"][0] for name, each in schema["properties"].items()}
    if given.keys() == {"command"}:
        return Reach("line", str(given["command"]))
    return Reach("arguments", json.dumps(given, ensure_ascii=False))


class SuggestedEdit(NamedTuple):
    action: Action
    file: str
    line: int | None
    """The line of the rule in the file as it is now, before any of the edits."""
    value: Any
    is_shipped: bool
    reach: tuple[Reach, ...]

    @property
    def text(self) -> str:
        value = json.dumps(self.value, ensure_ascii=False)
        text = _ACTIONS[self.action].format(value=value, file=self.file, line=self.line)
        return f"{text} (it is read-only, so in a copy of your own)" if self.is_shipped else text

    def as_json(self) -> dict[str, Any]:
        keys = {"action": self.action, "file": self.file, "line": self.line, "value": self.value}
        return keys | {"text": self.text, "also": list(map(str, self.reach))}
