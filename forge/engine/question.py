"""Builds the question about a call. A person must see all that they approve, so nothing that will run is cut."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from forge.base.errors import one_line, printable
from forge.base.paths import PATH_MAX
from forge.engine.answers import NO
from forge.policy.approvals import Approval
from forge.policy.causes import Cause
from forge.policy.decision import Opening, ToolCall
from forge.policy.toolset import ESCALATION_TOOL, SHELL_TOOLS
from forge.session.effects import Question, StyledLine


def _lines(text: str, style: str = "text", mark: str = "") -> list[StyledLine]:
    return [StyledLine(mark + line, style) for line in printable(text).split("\n")]


def _diff(edit: Mapping[str, Any]) -> Iterator[StyledLine]:
    old, new = (printable(edit[name]).split("\n") for name in ("oldText", "newText"))
    # Comparing takes quadratic time, so a long edit is shown as all out and all in.
    is_short = len(old) * len(new) < 250_000
    spans = difflib.SequenceMatcher(None, old, new).get_opcodes() if is_short else [("", 0, len(old), 0, len(new))]
    yield StyledLine("@@", "muted")
    for change, old_start, old_end, new_start, new_end in spans:
        if change == "equal":
            yield from (StyledLine(f" {line}", "text") for line in old[old_start:old_end])
        else:
            yield from (StyledLine(f"-{line}", "removed") for line in old[old_start:old_end])
            yield from (StyledLine(f"+{line}", "added") for line in new[new_start:new_end])


def _is_edit(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.keys() == {"oldText", "newText"}
        and all(isinstance(v, str) for v in value.values())
    )


def _main_argument(tool: str) -> str:
    """Return the name of the argument that is shown as plain text, after the others."""
    if tool in (*SHELL_TOOLS, ESCALATION_TOOL):
        return "command"
    return "content" if tool == "write" else ""


def _body(call: ToolCall) -> Iterator[StyledLine]:
    rest = dict(call.input)
    name = _main_argument(call.tool)
    shown = _lines(rest.pop(name)) if isinstance(rest.get(name), str) else []
    if call.tool == "edit":
        edits = rest.get("edits") or [{key: rest[key] for key in ("oldText", "newText") if key in rest}]
        if isinstance(edits, list) and all(map(_is_edit, edits)):
            shown = [line for edit in edits for line in _diff(edit)]
            in_diff = ["edits"] if "edits" in rest else edits[0]
            rest = {key: value for key, value in rest.items() if key not in in_diff}
    for key, value in rest.items():
        yield from _lines(f"{one_line(key)}: {json.dumps(value, ensure_ascii=False, default=repr)}", "muted")
    yield from shown


def _what_it_opens(grant: Opening) -> str:
    if grant.is_only_listed:
        return f"list the names in {one_line(grant.path, PATH_MAX)}"
    beside = " and make new files beside it" if grant.needs_its_folder else ""
    return f"{grant.access} {one_line(grant.path, PATH_MAX)}{beside}"


def question(
    call: ToolCall,
    causes: Sequence[Cause],
    options: Sequence[str],
    offer: Sequence[Approval],
    grants: Sequence[Opening] = (),
) -> Question:
    reasons = dict.fromkeys(one_line(cause.sentence, 1000) for cause in causes)
    lines = [*(StyledLine(f"Asked because {reason}", "cause") for reason in reasons), *_body(call)]
    for cause in filter(lambda each: each.diff, causes):
        lines.append(StyledLine(one_line(cause.subject), "muted"))
        for line in cause.diff:
            lines += _lines(line, {"+": "added", "-": "removed"}.get(line[:1], "text"))
    if (sent := {**call.input, **call.original}) != call.input:
        warning = "Another extension changed this call. It may also run as the model sent it:"
        lines += [StyledLine(warning, "cause"), *_body(ToolCall(call.tool, sent))]
    if opened := ", ".join(dict.fromkeys(map(_what_it_opens, grants))):
        lines.append(StyledLine(f"The command stays in the sandbox, and a yes lets it {opened}.", "muted"))
    if offer:
        lines.append(StyledLine(f"Allowing it always would cover {', '.join(each.scope for each in offer)}.", "muted"))
    return Question(f"Forge: allow {one_line(call.tool)}?", lines, options)


def with_no_sandbox(asked: Question) -> Question:
    """Mark a question about a command under rules that want a sandbox, so that nobody counts on one."""
    warning = "There is no sandbox, so it would have all your rights: your files, your keys and the network."
    return asked._replace(lines=[*asked.lines, StyledLine(warning, "danger")])


def about_leaving(asked: Question, *, is_in_part: bool, has_lapsed: bool) -> Question:
    """Mark a question whose yes runs something outside the sandbox, so that nobody takes it for a narrow one."""
    what = "Part of it" if is_in_part else "It"
    first = [StyledLine(f"{what} would have all your rights: your files, your keys and the network.", "danger")]
    if has_lapsed:
        first.append(
            StyledLine("Your approval for the session has lapsed: files that it may use have changed.", "cause")
        )
    last = StyledLine(
        "An approval for the session lasts until a file of the project or an opened folder changes.", "muted"
    )
    heading = "Forge: run this unconfined, OUTSIDE the sandbox?"
    return Question(heading, [*first, *asked.lines, last], asked.options, is_dangerous=True, selected=NO)
