"""Checks a call against a rulebook's rules. Every matching rule counts, and the strictest wins."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from forge.base.paths import PATH_MAX, target_of
from forge.base.timeout import ticking
from forge.policy import causes
from forge.policy.cache_layers import CacheLayers
from forge.policy.causes import Cause
from forge.policy.decision import Decision, JudgedFile, Placement, ToolCall, strictest
from forge.policy.judge.context import NAMES_PI_FOLDER, CallContext, weigh
from forge.policy.judge.extension_tools import decide_arguments
from forge.policy.match.rule import Matcher
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import NO_SANDBOX, SandboxStatus
from forge.policy.tool_paths import chosen_path, exact_spelling, possible_paths
from forge.policy.toolset import ESCALATION_TOOL, FILE_TOOLS
from forge.shell.hosts import hosts_in_arguments
from forge.shell.steps import STOCK_SHELL, Shell

_ACCESSES = {"write": ("write",), "edit": ("read", "write")}


@ticking()
def decide(
    rulebook: Rulebook, call: ToolCall, sandbox: SandboxStatus = NO_SANDBOX, shell: Shell = STOCK_SHELL
) -> Decision | None:
    """Return the rules' decision on a call, or None if no rule looked at it."""
    context = CallContext.of(rulebook, call, sandbox)._replace(shell=shell)
    found = [_whole_call(matcher, call) for matcher in context.rules.on_call]
    if call.tool not in _READERS or call.via:
        return strictest([*_other_tool(context, sandbox), *found])
    name = "path" if call.tool in FILE_TOOLS else "command"
    text = call.input.get(name, "")
    if not isinstance(text, str) or re.search("[\0\ud800-\udfff]", text):
        return weigh([Cause(causes.BAD_ARGUMENT, "deny", name, detail=f"its {name} is not well-formed text")])
    if name == "command" and sandbox.problem and sandbox.stops_commands(rulebook.sandbox_settings.mode):
        origin, remedy = rulebook.sandbox_settings.origin, f"Tell the user: {sandbox.remedy}" if sandbox.remedy else ""
        found.append(
            weigh([Cause(causes.NO_SANDBOX, "deny", call.tool, origin, detail=sandbox.problem, remedy=remedy)])
        )
    own = _READERS[call.tool](context, text)
    if own is None:
        return strictest(found)
    decision = strictest([own, *found] if own.parts else [*found, own]) or own
    return decision if decision.parts is own.parts else replace(decision, parts=own.parts)


def hides(rulebook: Rulebook, call: ToolCall, sandbox: SandboxStatus) -> Callable[[str, str], bool]:
    """Return a test of whether a search must hide a path's contents, given the folder that was approved for it."""
    check = CallContext.of(rulebook, call, sandbox).path_check()
    matchers = [matcher for matcher in check.matchers if matcher.covers_access("read")]

    def is_hidden(path: str, approved: str) -> bool:
        target, folder = target_of(path, check.disk), target_of(approved, check.disk)
        if any(check.refused_by_sandbox(path, target, "read")):
            return True
        if target is None:
            return bool(matchers)
        # A rule that selects the approved folder itself has been answered by that approval.
        return any(
            check.selects(matcher, target) and not (folder and check.selects(matcher, folder)) for matcher in matchers
        )

    return is_hidden


def _whole_call(matcher: Matcher, call: ToolCall) -> Decision:
    rule = matcher.rule
    type = causes.TOOL_RULE if rule.when is None and rule.unless is None else causes.ARGUMENT_RULE
    return weigh([matcher.cause(type, call.tool)] if matcher.covers_input(call) else [])


def _other_tool(context: CallContext, sandbox: SandboxStatus) -> Iterator[Decision]:
    call = context.call
    yield from decide_arguments(context.rulebook, call, sandbox)
    if context.rules.on_hosts:
        # A command, a path or a patch has been read as what it is.
        known = {name for name, _ in context.rulebook.declarations.of(call.tool)}
        others = {name: value for name, value in call.input.items() if name not in known}
        yield weigh(context.on_hosts(hosts_in_arguments(others), context.rules.on_hosts, call.tool))


def _file(context: CallContext, text: str) -> Decision | None:
    """Judge a call of one of Pi's file tools, for every file that its path could mean."""
    call, layout, check = context.call, context.rulebook.layout, context.path_check()
    is_guarded = check.file_access or context.rulebook.checkpoints.mode != "off"
    if not (context.rules.on_paths or call.tool in _ACCESSES or is_guarded):
        return None
    if call.path_style:
        paths = [chosen_path(call.tool, text, call.path_style, layout, check.disk)]
    else:
        paths = possible_paths(call.tool, text, layout, check.disk)
    if any(len(path) > PATH_MAX or "\0" in path for path in paths):
        return weigh([Cause(causes.BAD_ARGUMENT, "deny", "path", detail="no file can have this path")])
    file = _file_to_open(context, paths)
    if file and not call.path_style:
        # The tool is handed a new path, and may try similar names for that one too.
        paths += possible_paths(call.tool, exact_spelling(file.on_disk), layout, context.rulebook.disk)
    found: list[Cause] = []
    for path in paths:
        target = target_of(path, check.disk)
        for access in _ACCESSES.get(call.tool, ("read",)):
            by_rule = list(check.path(text or ".", target, access))
            denied = any(cause.verdict == "deny" for cause in by_rule)
            found += by_rule if denied else [*by_rule, *check.refused_by_sandbox(text or ".", target, access)]
    decision = weigh(cause._replace(real_path=None) for cause in found)
    # The model must be able to read the source of a package that a command has fetched.
    if call.tool == "read" and check.file_access:
        written = CacheLayers.of(check.file_access).written_file(check.disk.resolve(paths[0]))
        file = JudgedFile(paths[0], written) if written else file
    return replace(decision, placement=Placement(file=file)) if file else decision


def _file_to_open(context: CallContext, paths: Sequence[str]) -> JudgedFile | None:
    """Return the file that the tool is to be handed, or None if it keeps the model's argument.

    A path in the private /tmp is always replaced, because the tool would otherwise miss the file. One that is
    written in a shared /tmp is always named, so that a new name can be recorded as the session's.
    """
    view, disk = context.file_access.view if context.file_access else None, context.rulebook.disk
    if view and any(view.resolve(path) != disk.resolve(path) for path in paths):
        path = next(filter(view.exists, paths), paths[0])
        return JudgedFile(path, view.resolve(path))
    shared = context.file_access.shared if context.file_access and context.call.tool == "write" else None
    is_named = context.call.path_style or (shared and shared.is_own(disk.resolve(paths[0])))
    return JudgedFile(paths[0], paths[0]) if is_named else None


def _powershell(context: CallContext, text: str) -> Decision:
    rulebook = context.rulebook
    limited = (
        any(matcher.commands or matcher.rule.paths or matcher.rule.domains for matcher in rulebook.owners)
        or rulebook.sandbox_settings.mode != "off"
    )
    unsure = limited or context.restricts_lines or NAMES_PI_FOLDER.search(text)
    return weigh([context.doubt(text, "Forge cannot read PowerShell")] if unsure else [])


def _shell(context: CallContext, text: str) -> Decision:
    from forge.policy.judge.shell import decide_line

    return decide_line(context, text)


_READERS: dict[str, Callable[[CallContext, str], Decision | None]] = {
    **dict.fromkeys(FILE_TOOLS, _file),
    **dict.fromkeys(("bash", ESCALATION_TOOL), _shell),
    "powershell": _powershell,
}
