"""The names that the manual shows, read from its text alone.

Nothing here imports Forge, so a name that the code has lost is still found, and fails the test that checks it.
A name is a line of text that starts with its kind:

    command forge log --since             a command line, with placeholders or without
    slash /preset reload --if-usable      a command in Pi
    hook tool_call(session, call)         a hook, with the arguments that a plugin may take
    python Forge.open(_, host=)           below the package `forge`; `_` is an argument given by position
    code session_not_found                a code of `PiError`
    variable FORGE_PRESET                 an environment variable
"""

import ast
import re
from typing import NamedTuple

from support import DATA, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED_NAMES = DATA / "released/with-sandbox/manual-names.txt"

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_SLASH_COMMAND = re.compile(r"/(preset|capability|profile|forge|payload|intercept)( |$)")
_CLASS = re.compile(r"[A-Z][a-z]\w+")
_LISTED_MEMBERS = re.compile(r"`([A-Z]\w+)`: ((?:`\w+`,? ?)+)")
# The manual's examples use these variables for objects of these classes.
_VARIABLES = {
    "call": "ToolCall",
    "decision": "Decision",
    "facts": "Facts",
    "forge": "Forge",
    "leading": "Message",
    "pi": "PiClient",
    "request": "Request",
    "session": "Session",
    "event": "events.TextDelta",
}


class Row(NamedTuple):
    """A row of a table: its first heading, and the code spans of each cell."""

    heading: str
    cells: list[list[str]]


def blocks(page, language):
    return [body for name, body in _FENCE.findall(page.read_text()) if name == language]


def prose(page):
    return _FENCE.sub("", page.read_text())


def spans(text):
    return re.findall(r"`([^`\n]+)`", text)


def rows(text):
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        headings, _, *body = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        for cells in body:
            yield Row(headings[0].strip(), [spans(cell) for cell in cells])


def _shell_commands(text):
    """Each line's `forge` command up to a pipe, and each flag that its comment offers."""
    for line in text.splitlines():
        code, _, comment = line.partition(" # ")
        if found := re.search(r"(?:^|run: |bin/)(forge [^|]*)", code):
            command = found[1].strip()
            yield command
            for flag in re.findall(r"--[a-z-]+", comment):
                yield f"{command} {flag}"


def _subcommands_in_tables(page):
    """A row that starts with a command may go on to list subcommands, each followed by its flags."""
    for row in rows(prose(page)):
        if row.heading != "Command" or not row.cells[0]:
            continue
        first, *others = (span for cell in row.cells for span in cell)
        family = " ".join(first.split()[:2]) if first.startswith("forge ") else first.split()[0]
        latest = first
        for span in others:
            if span.startswith("--"):
                yield f"{latest} {span}"
            elif re.match(r"(?!forge )[a-z-]+( |$)", span):
                latest = f"{family} {span}"
                yield latest


def _commands(page):
    shown = [*spans(prose(page)), *_subcommands_in_tables(page)]
    for block in blocks(page, "sh"):
        shown += _shell_commands(block)
    for text in shown:
        if text.startswith("forge "):
            yield f"command {text}"
        elif _SLASH_COMMAND.match(text):
            yield f"slash {text}"


def _imports_from_forge(tree):
    """What each imported name stands for, below the package."""
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "forge":
            for alias in node.names:
                imported[alias.asname or alias.name] = f"{node.module}.{alias.name}".removeprefix("forge.")
    return imported


def _names_in_example(source):
    tree = ast.parse(source)
    imported = _imports_from_forge(tree)
    yield from (f"python {name}" for name in imported.values())
    owners = _VARIABLES | imported

    def name_of(node):
        match node:
            case ast.Name(name):
                return owners.get(name)
            case ast.Attribute(ast.Name(name), attribute) if name in owners:
                return f"{owners[name]}.{attribute}"

    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and name_of(node.func):
            arguments = ["_" for _ in node.args] + [f"{keyword.arg}=" for keyword in node.keywords]
            yield f"python {name_of(node.func)}({', '.join(arguments)})"
        elif isinstance(node, ast.Attribute) and name_of(node):
            yield f"python {name_of(node)}"
        elif isinstance(node, ast.FunctionDef) and "hookimpl" in map(name_of, node.decorator_list):
            yield f"hook {node.name}({', '.join(argument.arg for argument in node.args.args)})"


def _plugin_reference(text):
    for row in rows(text):
        if row.heading == "Hook":
            yield from (f"hook {name}({', '.join(row.cells[1])})" for name in row.cells[0])
        elif row.heading == "`Forge`":
            yield from (f"python Forge.{member}" for member in row.cells[0])
    for owner, members in _LISTED_MEMBERS.findall(text):
        yield from (f"python {owner}.{member}" for member in spans(members))
    for sentence in re.findall(r"Of the `session`, (.*?)\.\s", text, re.DOTALL):
        yield from (f"python Session.{member}" for member in spans(sentence))
    yield from (f"python {span}" for span in spans(text) if _CLASS.fullmatch(span))


def _client_reference(text):
    for row in rows(text):
        subjects, mentioned = row.cells
        for subject in subjects:
            if _CLASS.fullmatch(subject):
                yield from (f"python {subject}.{field}" for field in mentioned)
            else:
                yield f"python PiClient.{subject}"
        module = "events." if subjects == ["prompt(text)"] else ""
        yield from (f"python {module}{span}" for span in mentioned if _CLASS.fullmatch(span))
    for sentence in re.findall(r"`PiError` has a `code`: (.*?)\.\s", text, re.DOTALL):
        yield "python PiError.code"
        yield from (f"code {code}" for code in spans(sentence))


def names_on(page):
    text = prose(page)
    names = set(_commands(page))
    for example in blocks(page, "python"):
        names.update(_names_in_example(example))
    for span in spans(text):
        if re.fullmatch(r"forge(\.\w+)+", span):
            names.add(f"python {span.removeprefix('forge.')}")
    names.update(f"variable {name}" for name in re.findall(r"\b(?:PI_)?FORGE_[A-Z_]+", page.read_text()))
    if page.name == "plugins.md":
        names.update(_plugin_reference(text))
    for section in re.findall(r"^## The RPC client\n(.*?)(?=^## |\Z)", text, re.DOTALL | re.MULTILINE):
        names.update(_client_reference(section))
    return names


def loose_flags(page):
    """The flags that a page shows apart from any command."""
    return {span.split()[0] for span in spans(prose(page)) if span.startswith("--")}


def names_today():
    workflow = (ROOT / "docs/policy-check.yml").read_text()
    return {f"command {command}" for command in _shell_commands(workflow)}.union(*map(names_on, PAGES))


def of_kind(kind, names):
    return sorted(name.removeprefix(f"{kind} ") for name in names if name.startswith(f"{kind} "))


def shown(kind):
    """The names of one kind in today's manual, and in the released one, whose readers still use them."""
    return of_kind(kind, names_today() | set(RELEASED_NAMES.read_text().splitlines()))
