"""Writing the imported preset as the YAML that a person would write: its rules, tests and closing comments."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from forge.config.models import Names, ToolArguments, Verdict
from forge.importers.model import STRICTNESS, ForeignEntry, RuleDraft

_WIDTH = 100
_PLAIN = re.compile(
    r"(?!(?i:true|false|null|yes|no|on|off|y|n)\Z)([A-Za-z_]|\.{1,2}/|~/)([\w ./@=+-]*[\w./@=+-])?", re.A
)


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    if "\\" in text and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"{indent}# "
    return textwrap.wrap(_one_line(text), _WIDTH, initial_indent=start, subsequent_indent=start)


def _list(name: str, values: Sequence[str], indent: str) -> Iterator[str]:
    items = [_scalar(value) for value in values]
    if len(line := f"{indent}{name}: [{', '.join(items)}]") <= _WIDTH:
        yield line
    elif max(map(len, items)) > 24:
        yield from (f"{indent}{name}:", *(f"{indent}  - {item}" for item in items))
    else:
        rows = [f"{indent} "]
        for item in items:
            if len(rows[-1]) + len(item) + 2 > _WIDTH:
                rows.append(f"{indent} ")
            rows[-1] += f" {item},"
        yield from (f"{indent}{name}: [", *rows, f"{indent}]")


def _joined(rules: Iterable[RuleDraft], name: str) -> list[RuleDraft]:
    """Merges the rules that differ only in the list called `name`."""
    groups: dict[tuple[RuleDraft, bool], dict[str, None]] = {}
    for rule in rules:
        values: Names = getattr(rule, name)
        groups.setdefault((_with(rule, name, ()), bool(values)), {}).update(dict.fromkeys(values))
    return [_with(rule, name, tuple(values)) for (rule, _), values in groups.items()]


def _with(rule: RuleDraft, name: str, values: Names) -> RuleDraft:
    return RuleDraft._make(
        values if field == name else value for field, value in zip(RuleDraft._fields, rule, strict=True)
    )


def grouped(rules: list[RuleDraft]) -> list[RuleDraft]:
    for name in ("commands", "paths", "domains", "lines", "tools"):
        rules = _joined(rules, name)
    return sorted(rules, key=lambda rule: (bool(rule.comment), STRICTNESS[rule.verdict]))


def _rule(rule: RuleDraft) -> Iterator[str]:
    indent = " " * 4
    yield f"  - verdict: {rule.verdict}"
    if rule.access:
        yield f"{indent}access: {rule.access}"
    for name in ("tools", "commands", "paths", "domains", "except_"):
        if values := getattr(rule, name):
            yield from _list(name.rstrip("_"), values, indent)
    if rule.exact:
        yield f"{indent}exact: true"
    patterns = [f"{{pattern: {_scalar(line)}}}" for line in rule.lines]
    argument = _scalar(rule.line_argument)
    if len(patterns) == 1:
        yield f"{indent}when: {{properties: {{{argument}: {patterns[0]}}}}}"
    elif patterns:
        yield f"{indent}when:"
        yield f"{indent}  properties:"
        yield f"{indent}    {argument}:"
        yield f"{indent}      anyOf:"
        yield from (f"{indent}        - {each}" for each in patterns)
    if rule.reason:
        yield f"{indent}reason: {_scalar(rule.reason)}"


def body(
    description: str, ceiling: Names | None, declared: ToolArguments, rules: list[RuleDraft], other_commands: Verdict
) -> str:
    lines = ["schemaVersion: 2", f"description: {_scalar(description)}"]
    if ceiling:
        lines += ["tools:", *_list("allow", ceiling, "  ")]
    if declared:
        lines.append("toolArguments:")
    for tool, kinds in declared.items():
        lines.append(f"  {_scalar(tool)}: {{{', '.join(f'{_scalar(name)}: {kind}' for name, kind in kinds.items())}}}")
    if rules:
        lines.append("rules:")
    previous = ""
    for rule in grouped(rules):
        if rule.comment != previous:
            lines += _comment(rule.comment, "  ")
        lines += _rule(rule)
        previous = rule.comment
    return "\n".join([*lines, f"otherCommands: {other_commands}", ""])


def tests(examples: Sequence[tuple[str, Verdict]]) -> str:
    cases = [
        f"  - {{tool: bash, input: {{command: {_scalar(line)}}}, expect: {verdict}}}\n" for line, verdict in examples
    ]
    return "".join(["tests:\n", *cases]) if cases else ""


def footnotes(remarks: Sequence[str], entries: Sequence[ForeignEntry]) -> str:
    lines = [line for remark in remarks for line in _comment(remark)]
    groups: dict[str, dict[str, None]] = {}
    for entry in entries:
        if entry.status != "carried":
            groups.setdefault(f"{entry.label.capitalize()}: {entry.note}", {})[entry.source] = None
    for heading, sources in groups.items():
        if lines:
            lines.append("#")
        lines += [*_comment(heading), *(f"#   {_one_line(each)}" for each in sources)]
    return "\n".join(["", *lines, ""]) if lines else ""
