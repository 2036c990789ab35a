"""Judges the declared arguments of another extension's tool, each as the command, path or URL that it is."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from forge.base.paths import PATH_MAX, target_of
from forge.base.tool_names import MCP_PREFIX
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision, ToolCall, strictest
from forge.policy.judge.context import CallContext, weigh
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import SandboxStatus, no_sandbox
from forge.policy.tool_arguments import Argument
from forge.policy.tool_paths import possible_paths
from forge.shell.hosts import hosts_in_url
from forge.shell.programs import traits
from forge.shell.steps import VISIBLE_NAMES, Shell, TooComplex, Touch

_MAX_VALUES = 2000
_STEERS_THE_SHELL = re.compile(r"(?i)env|environment|shell|executable|interpreter")
_PATCH_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to):(.*)")
_FILE_URL = re.compile(r"(?i)\s*file:(?://[^/]*)?([^?#]*)")


def decide_arguments(
    rulebook: Rulebook, call: ToolCall, sandbox: SandboxStatus, known_as: str | None = None
) -> Iterator[Decision]:
    """Yield the decisions on a call's declared arguments.

    `known_as` is the usual name of a renamed tool. Arguments of the kind `opaque` are left to `undeclared_tools`.
    """
    given = [each for each in rulebook.declarations.given(call, known_as) if each.kind != "opaque"]
    lines = [each for each in given if each.kind == "shell"]
    context = CallContext.of(rulebook, call, sandbox)._replace(confined=False)
    if sum(len(each.value) if isinstance(each.value, list) else 1 for each in given) > _MAX_VALUES:
        yield weigh([Cause(causes.TOO_COMPLEX, "deny", call.tool, detail=f"it holds over {_MAX_VALUES:,} values")])
        return
    for action in rulebook.declarations.reconfiguring(call):
        yield weigh([Cause(causes.PROTECTED, "deny", f"what `{action}` writes", access="write")])
    for argument in given:
        texts = argument.value if isinstance(argument.value, list) else [argument.value]
        if argument.kind == "script":
            why = f"its {argument.name} can run commands that Forge cannot see"
            at_stake = context.restricts_lines or rulebook.sandbox_settings.mode != "off"
            yield weigh([context.doubt(argument.name, why)] if at_stake else [])
        elif not all(map(_is_text, (*texts, *argument.folders))):
            why = f"its {argument.name} is not well-formed text"
            yield weigh([Cause(causes.BAD_ARGUMENT, "deny", argument.name, detail=why)])
        elif argument.kind == "shell":
            status = sandbox if sandbox.problem or _can_confine(rulebook, call, lines) else _unconfinable(call)
            of_line = CallContext.of(rulebook, call, status)._replace(search_time=context.search_time)
            yield from _shell(of_line, argument, status)
            if context.live and status.problem and rulebook.declarations.lists("readersOnly", call.tool):
                yield weigh(cause for text in texts for cause in _more_than_reading(context, argument, text))
        else:
            folder = folder_of(argument, rulebook)
            yield weigh(cause for text in texts for cause in _READERS[argument.kind](context, text, folder))


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def folder_of(argument: Argument, rulebook: Rulebook) -> str:
    """Return the folder that an argument's relative paths count from."""
    return os.path.join(rulebook.layout.cwd, *map(os.path.expanduser, argument.folders))


def _steering(argument: Argument) -> list[str]:
    """Return the arguments with which the model picks the shell or its variables, and so what runs before the line."""
    given = (name for holder in argument.holders for name, value in holder.items() if isinstance(value, str | dict))
    return [name for name in given if _STEERS_THE_SHELL.fullmatch(name) and name != argument.location[-1]]


def _can_confine(rulebook: Rulebook, call: ToolCall, lines: Sequence[Argument]) -> bool:
    """Whether Forge can run this call's shell line in the sandbox.

    Forge confines a line by handing the tool a replacement, so that one line must be all that the tool starts.
    """
    runs_elsewhere = (
        call.via or call.tool.startswith(MCP_PREFIX) or rulebook.declarations.lists("unconfined", call.tool)
    )
    is_plain = len(lines) == 1 and len(lines[0].location) == 1 and isinstance(lines[0].value, str)
    if runs_elsewhere or call.original or not is_plain:
        return False
    other_code_may_run_first = _steering(lines[0]) or os.environ.get("BASH_ENV")
    return not other_code_may_run_first


def _unconfinable(call: ToolCall) -> SandboxStatus:
    return no_sandbox(f"Forge cannot confine this call of {call.tool}", "Use bash for it.")


def _shell(context: CallContext, argument: Argument, status: SandboxStatus) -> Iterator[Decision]:
    from forge.policy.judge.shell import decide_line

    if status.problem and status.stops_commands(context.rulebook.sandbox_settings.mode):
        origin, tool = context.rulebook.sandbox_settings.origin, context.call.tool
        yield weigh([Cause(causes.NO_SANDBOX, "deny", tool, origin, detail=status.problem, remedy=status.remedy)])
    if context.restricts_lines:
        yield weigh(context.doubt(name, f"its {name} can change what the command runs") for name in _steering(argument))
    is_bash = context.live or context.rulebook.declarations.lists("usesBash", context.call.tool)
    shell = Shell(path="" if is_bash else "sh", folder=folder_of(argument, context.rulebook), is_foreign=True)
    # A list may be the words of one command, or several lines.
    texts = [shlex.join(argument.value), *argument.value] if isinstance(argument.value, list) else [argument.value]
    decision = strictest(decide_line(context._replace(shell=shell), text) for text in texts)
    if decision and decision.placement:
        decision = replace(decision, placement=decision.placement._replace(argument=argument.name, folder=shell.folder))
    if decision:
        yield decision


def _more_than_reading(context: CallContext, argument: Argument, text: str) -> Iterator[Cause]:
    """Ask about each command whose effects do not all show on its command line, for a tool that cannot be confined.

    A test runner is an example. A rule may allow it, but beside a sandbox it would be a way out, because the model
    writes the tests.
    """
    from forge.shell.line import analyse

    rulebook = context.rulebook
    place = frozenset([folder_of(argument, rulebook)])
    # A line that is too complex is already denied by `decide_line`.
    with suppress(TooComplex):
        for step in analyse(text, place, str(rulebook.layout.home), rulebook.disk, rulebook.wrappers):
            if not step.needs_allow:
                continue
            name = step.written[0].text
            if not traits.has_only_visible_effects(name):
                why = f"{context.call.tool} cannot be confined. bash would run it in the sandbox"
                yield Cause(causes.LEAVES, "ask", name, rulebook.sandbox_settings.origin, detail=why)


def _path(context: CallContext, text: str, folder: str, access: str) -> Iterator[Cause]:
    """Judge a path both as it stands and as Pi would expand it, since the tool may do either."""
    check, layout = context.path_check(), context.rulebook.layout._replace(cwd=Path(folder))
    for path in dict.fromkeys([os.path.join(folder, text), *possible_paths(access, text, layout, check.disk)]):
        if len(path) > PATH_MAX or "\0" in path:
            yield Cause(causes.BAD_ARGUMENT, "deny", "path", detail="no file can have this path")
            continue
        target = target_of(path, check.disk)
        yield from (cause._replace(real_path=None) for cause in check.path(text, target, access))
        yield from (cause._replace(remedy="") for cause in check.refused_by_sandbox(text, target, access))
        if access == "write" and check.disk.is_folder(path):
            yield from check.touches([Touch(path, "write", frozenset([folder]), "*")])


def _index(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    yield from _path(context, text, folder, "read")
    yield from context.path_check().touches([Touch(text, "read", frozenset([folder]), "*")])


def _search(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    yield from _source_files(context, text, folder, "read")


def _rewrite(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    yield from _source_files(context, text, folder, "read")
    yield from _source_files(context, text, folder, "write")


def _source_files(context: CallContext, text: str, folder: str, access: Literal["read", "write"]) -> Iterator[Cause]:
    """Judge a file, or the files that a code search finds in a folder. It skips hidden files and `node_modules`."""
    if text.startswith("-"):
        why = "the program that searches would take this path for an option"
        yield Cause(causes.BAD_ARGUMENT, "deny", text, detail=why, remedy="Put ./ in front of it.")
        return
    check, path = context.path_check(), os.path.join(folder, text)
    if not check.disk.is_folder(path):
        yield from _path(context, text, folder, access)
        return
    yield from check.refused_by_sandbox(text, target_of(path, check.disk), access)
    yield from check.touches([Touch(text, access, frozenset([folder]), VISIBLE_NAMES, skips=("node_modules",))])


def _url(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    yield from context.on_hosts(hosts_in_url(text), context.rules.on_hosts, context.call.tool)
    if local := _FILE_URL.match(text):
        yield from _path(context, unquote(local[1]), folder, "read")
    elif not re.match(r"\s*[A-Za-z][\w+.-]*:", text):
        yield from _path(context, text, folder, "read")


def _resource(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    """Judge a resource's URI as a URL, unless it has a server's own scheme, in which it names no real host."""
    is_own = re.match(r"(?i)(?!(https?|wss?|s?ftp|git|ssh|file):)[a-z][\w+.-]*:", text)
    return iter(()) if is_own else _url(context, text, folder)


def _output(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    if ".." in text.strip().split("/"):
        why = "Forge cannot tell where an output path with .. leads"
        yield Cause(causes.BAD_ARGUMENT, "deny", "output", detail=why, remedy="Give a plain name or an absolute path.")
    yield from _path(context, text.strip(), folder, "write")


def _patch(context: CallContext, text: str, folder: str) -> Iterator[Cause]:
    """Judge each file that a patch's headers name."""
    headers: list[tuple[str, str]] = []
    for line in text.split("\n"):
        # In an update an indented line is context. Elsewhere a lenient tool takes it for a header.
        is_context = line.startswith(" ") and bool(headers) and headers[-1][0] in ("Update File", "Move to")
        if not is_context and (header := _PATCH_HEADER.match(line.strip())):
            headers.append((header[1], header[2].strip()))
    if not 0 < len(headers) <= _MAX_VALUES:
        yield context.doubt(text, "Forge cannot tell which files its patch changes")
        return
    for action, path in headers:
        for access in ("read", "write") if action == "Update File" else ("write",):
            yield from _path(context, path, folder, access)


_READERS: dict[str, Callable[[CallContext, str, str], Iterator[Cause]]] = {
    "read": lambda context, text, folder: _path(context, text, folder, "read"),
    "write": lambda context, text, folder: _path(context, text, folder, "write"),
    "url": _url,
    "patch": _patch,
    "resource": _resource,
    "output": _output,
    "index": _index,
    "search": _search,
    "rewrite": _rewrite,
}
