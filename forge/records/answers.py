"""What a person's answer opened or kept closed, as the audit log stores it and as people are shown it."""

from collections.abc import Mapping, Sequence
from typing import Any

from forge.base.errors import one_line
from forge.policy.decision import Decision, Placement
from forge.records.lines import Record
from forge.sandbox.consent import ConsentReply, Need

Access = Mapping[str, Sequence[str | int]]
"""Lists under the keys `hosts`, `read`, `write`, `ports`, `publish`, `sign`, `credential` and `env`. None is empty."""

EARLIER = "earlier"
"""The key that marks a running command's need which an earlier approval covered, so that nobody was asked."""

_MAX_ENTRIES = 50
_NEEDS = {
    "host": "a running command needs the host {}",
    "publish": "something connected to the agent's server on port {}",
    "sign": "a running command needs a signature",
    "credential": "a running command needs to send the real {}",
    "env": "the project's preset wants commands to read the real {}",
}
_IN_WORDS = {
    "once": "allowed once",
    "session": "allowed for the session",
    "always": "always allowed",
    "no": "answered no",
    "unanswered": "not answered",
}


def access_asked_by(decision: Decision) -> Access:
    """What a call would get in the sandbox beyond the usual."""
    placement = decision.placement or Placement()
    # Pi's file tools run in no sandbox, so nothing in their placement says which folder an approval is for.
    opened = placement.opened or decision.always_open
    lists: dict[str, list[Any]] = {"hosts": list(placement.hosts)}
    for access in ("read", "write"):
        lists[access] = list(dict.fromkeys(each.path for each in opened if each.access == access))
    lists["ports"] = list(placement.ports)
    return {name: entries[:_MAX_ENTRIES] for name, entries in lists.items() if entries}


def _access_needed(need: Need) -> Access:
    if need.kind == "publish":
        return {"publish": [int(need.subject)]}
    return {"hosts" if need.kind == "host" else need.kind: [need.subject]}


def need_in_words(need: Need) -> str:
    return _NEEDS[need.kind].format(one_line(need.subject, 300))


def answer_fields(answer: str, access: Access, *, is_granted: bool) -> dict[str, Any]:
    return {"answer": answer, "granted" if is_granted else "declined": access}


def reply_fields(need: Need, reply: ConsentReply) -> dict[str, Any]:
    fields = answer_fields(reply.outcome, _access_needed(need), is_granted=reply.is_yes)
    return fields | {EARLIER: True} if reply.is_earlier else fields


def _list_in_words(name: str, entries: list[Any]) -> str:
    listed = ", ".join(map(str, entries))
    if name == "sign":
        from forge.policy.approvals import SIGNING

        return "signing" if listed == SIGNING else f"signing with {listed}"
    return f"{name} {listed}"


def answer_in_words(record: Record) -> str:
    """Say what was answered, and to what. It is empty if nothing was, or if the record is too old to tell."""
    access = record.get("granted", record.get("declined"))
    answer = _IN_WORDS.get(str(record.get("answer")))
    if answer is None or not isinstance(access, dict):
        return ""
    # The rules can change while a question is open, and the yes then grants nothing.
    if "declined" in record and record["answer"] not in ("no", "unanswered"):
        return ""
    lists = [_list_in_words(name, entries) for name, entries in access.items() if isinstance(entries, list)]
    return one_line(f"{answer}: {'; '.join(lists)}", 1000) if lists else answer
