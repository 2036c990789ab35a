"""Judges a shell line command by command, and decides whether it runs inside the sandbox."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from forge.base.errors import one_line
from forge.config.models import Rule
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import GRANT, Decision, GitCommand, LinePart, Opening, Placement, strictest
from forge.policy.file_access import FileAccess
from forge.policy.judge.context import NAMES_PI_FOLDER, UNMATCHED, CallContext, Fallback, weigh
from forge.policy.judge.file_changes import patches_in, removals_in
from forge.policy.judge.grants import escalation_of, is_requested, is_to_be_made, opened_by_a_yes, with_folder_around
from forge.policy.judge.project_code.no_sandbox import RUNS_THE_PROJECT, NoSandboxCheck
from forge.policy.judge.unconfined import PROJECT_HOOKS, UnconfinedCheck, with_real_tmp
from forge.policy.match.coding_rules import allows_project_code, written_for_a_sandbox
from forge.policy.match.rule import Matcher, index_keys
from forge.policy.sandbox_status import NO_SANDBOX, NOTHING
from forge.policy.toolset import ESCALATION_TOOL
from forge.shell import lists
from forge.shell.commands import ASSIGNMENT
from forge.shell.hosts import hosts_in_step
from forge.shell.line import analyse
from forge.shell.programs import traits
from forge.shell.programs.options import parse
from forge.shell.programs.table import PROGRAMS
from forge.shell.startup import misreading, place_after
from forge.shell.steps import Hosts, Place, Step, TooComplex, is_known

_MAX_PARTS = 32
_MAX_FOLDERS = 8


def decide_line(context: CallContext, text: str) -> Decision:
    """Return the decision on a line. If a sandbox is live, the decision also says where the line runs."""
    try:
        wanted = escalation_of(context)
        line = _JudgedLine(context, text, wanted.opened)
        escalation = list(wanted.causes)
        if not (context.live and context.file_access):
            return line.decision(escalation)
        is_escalated = context.call.tool == ESCALATION_TOOL
        must_stay_confined = wanted.stays_confined or context.shell.is_foreign
        if must_stay_confined or not (is_escalated or line.leaving()):
            # The line comes first, because it shows better than a name does whether a missing path is a folder.
            opened = tuple(dict.fromkeys((*line.openings(), *wanted.opened)))
            placement = Placement(True, opened, wanted.hosts, wanted.ports, git_commands=_git_commands(line.steps))
            placement = placement._replace(patches=patches_in(line.steps), removals=removals_in(line.steps))
            if placement.git_commands and all(map(traits.is_plain_git_work, line.steps)):
                placement = placement._replace(is_plain_git_work=True)
            if not context.shell.prefix and not context.shell.is_foreign and traits.starts_only_npm(line.steps):
                placement = placement._replace(starts_only_npm=True)
            return replace(line.decision(escalation), placement=placement)
        mixed = None if is_escalated else _mixed(context, line)
        return mixed or _unconfined(context, line, escalation)
    except TooComplex as limit:
        remedy = "Split it into simpler commands."
        return weigh([Cause(causes.TOO_COMPLEX, "deny", one_line(text), detail=str(limit), remedy=remedy)])


def _unconfined(context: CallContext, confined: "_JudgedLine", escalation: list[Cause]) -> Decision:
    """Judge a line again as it would run outside the sandbox, where nothing can be left to the kernel."""
    assert context.file_access
    line = _JudgedLine(
        context._replace(confined=False), with_real_tmp(confined.text, confined.steps, context.file_access)
    )
    rulebook, found = context.rulebook, escalation
    origin = rulebook.sandbox_settings.own.at("outside") if rulebook.sandbox_settings.own else None
    check = UnconfinedCheck(rulebook, context.file_access, line.steps)
    why = None if escalation else check.objection()
    if not (escalation or why):
        unnamed = [step for step in line.steps if rulebook.outside.entry_for(step) and step not in line.allowed()]
        found = [Cause(causes.LEAVES_UNNAMED, "ask", _name(step, 3), origin, step=step) for step in unnamed]
        # A person who approves a line expects it to run as they would run it, with its hooks.
        if check.has_project_hooks and not _goes_unasked(context, line.decision(found)):
            why = PROJECT_HOOKS
    if why:
        found = [Cause(causes.LEAVES, "ask", confined.leaving() or "", origin, detail=why)]
    moved = None if line.text == confined.text else line.text
    auto_approved = not (escalation or why)
    without_hooks = auto_approved and check.has_project_hooks
    commands = _outside_git_commands(line.steps)
    placement = Placement(
        text=moved, auto_approved=auto_approved, without_hooks=without_hooks, outside_git_commands=commands
    )
    return replace(line.decision(found), placement=placement)


def _goes_unasked(context: CallContext, decision: Decision) -> bool:
    """Whether a line is allowed, and no rule on the call as a whole stands against it."""
    on_call = (each for each in context.rules.on_call if each.rule.verdict != "allow")
    return decision.verdict == "allow" and not any(each.covers_input(context.call) for each in on_call)


def _mixed(context: CallContext, whole: "_JudgedLine") -> Decision | None:
    """Allow a line to run its outside pipelines unconfined and all else confined, or return None.

    Only a line that needs no question is split. The whole of it must be allowed as a confined line, which also holds it
    to the rules that span several commands. Each outside pipeline must be allowed as if it were a line of its own.
    """
    assert context.file_access
    start, decision = str(context.rulebook.layout.cwd), whole.decision([])
    if not _goes_unasked(context, decision) or _start_of(context) != {start}:
        return None
    parts = _parts(context, whole)
    if not parts or all(part.leaves_by for part in parts):
        return None
    without_hooks = False
    for index, folders in enumerate(_possible_folders(parts, start)):
        if len(folders) > _MAX_FOLDERS:
            return None
        part = parts[index]
        if not part.leaves_by:
            continue
        for folder in folders:
            # A folder in the private /tmp is a different one outside.
            if context.disk.resolve(folder) != context.rulebook.disk.resolve(folder):
                return None
            there = context._replace(shell=context.shell._replace(folder=folder, prefix=""))
            alone = _unconfined(there, _JudgedLine(there, part.text), [])
            if alone.verdict != "allow" or alone.placement is None:
                return None
            parts[index] = part._replace(text=alone.placement.text or part.text)
            without_hooks = without_hooks or alone.placement.without_hooks
    staying = [step for step in whole.steps if not context.rulebook.outside.entry_for(step)]
    placement = Placement(
        confined=True,
        auto_approved=True,
        folder=start,
        git_commands=_git_commands(staying),
        outside_git_commands=_outside_git_commands([step for step in whole.steps if step not in staying]),
        patches=patches_in(staying),
        removals=removals_in(staying),
        parts=tuple(parts),
        without_hooks=without_hooks,
    )
    return replace(decision, placement=placement)


def _parts(context: CallContext, whole: "_JudgedLine") -> list[LinePart]:
    """Cut a line after each pipeline up to its last outside command. Return nothing if that could change its meaning.

    Before that command, a confined pipeline may only change the folder or look at something. Anything else could leave
    state in its shell, or change the files that the outside command was judged by.
    """
    if any(step.unreadable for step in whole.steps):
        return []
    entry_for = context.rulebook.outside.entry_for
    remaining = sum(1 for step in whole.steps if entry_for(step))
    parts = []
    for pipeline in itertools.islice(lists.leading_pipelines(whole.text), _MAX_PARTS):
        steps = _steps(context, pipeline.text)
        if any(step.doubt or step.altered or ASSIGNMENT.match(step.shown) for step in steps):
            return []
        entries = list(filter(None, map(entry_for, steps)))
        folder = lists.folder_entered(pipeline, steps)
        if not (entries or folder or all(map(traits.only_looks, steps))):
            return []
        parts.append(LinePart(pipeline.operator, pipeline.text, next(iter(entries), None), folder))
        remaining -= len(entries)
        if remaining == 0:
            if pipeline.rest:
                parts.append(LinePart(pipeline.next_operator, pipeline.rest, is_rest=True))
            return parts if lists.can_cut_after(pipeline) else []
    return []


def _possible_folders(parts: Sequence[LinePart], start: str) -> Iterator[set[str]]:
    """Yield the folders in which each part may start. Even a `cd` to a folder that exists may fail."""
    states = {(start, False)}
    for part in parts:
        skipping = {(folder, failed) for folder, failed in states if part.is_skipped(after_failure=failed)}
        folders = {folder for folder, _ in states - skipping}
        yield folders
        states = skipping | {(part.folder_after(each), False) for each in folders} | {(each, True) for each in folders}


def _git_commands(steps: Sequence[Step]) -> tuple[GitCommand, ...]:
    found = []
    for step in steps:
        if step.written and os.path.basename(step.written[0].text) == "git":
            operands = parse(PROGRAMS["git"], step.written[1:], leading=True).operands
            words = tuple(word.text if word.exact else None for word in operands)
            found.append(GitCommand(_only_folder(step), words))
    return tuple(found)


def _outside_git_commands(steps: Sequence[Step]) -> tuple[GitCommand, ...]:
    """As `_git_commands`, with one of unknown words for each `gh` that may run git, as `gh pr checkout` does."""
    through_gh = [GitCommand(_only_folder(step), (None,)) for step in steps if traits.gh_may_check_out(step)]
    return (*_git_commands(steps), *through_gh)


def _only_folder(step: Step) -> str | None:
    folder, *others = step.place or [None]
    return folder if folder is not None and is_known(folder) and not others else None


def _prefix(context: CallContext) -> str:
    """Return the user's command prefix. What leaves the sandbox runs without it."""
    return context.shell.prefix if context.confined else ""


def _start_of(context: CallContext) -> Place:
    layout = context.rulebook.layout
    return place_after(_prefix(context), context.shell.folder or str(layout.cwd), str(layout.home), context.disk)


def _steps(context: CallContext, text: str) -> list[Step]:
    home = str(context.rulebook.layout.home)
    steps = analyse(text, _start_of(context), home, context.disk, context.rulebook.wrappers)
    doubt = misreading(text, context.shell.path, _prefix(context))
    return [*steps, Step(text, doubt=doubt)] if doubt else steps


class _JudgedLine:
    """A shell line with the causes found for each of its steps.

    Every step is checked against the rules on commands, paths and hosts. A step that needs an allow rule must also
    satisfy each file's fallback, and only a rule of that same file can spare it. So one file's allow rule never lifts
    another file's `otherCommands`.
    """

    def __init__(self, context: CallContext, text: str, requested: Sequence[Opening] = ()) -> None:
        """`requested` is what the call itself asks to have opened."""
        self.text, self._requested = text, requested
        self.steps = _steps(context, text)
        self._context = context
        self._fallbacks = context.fallbacks
        self._check = context.path_check(mentions_pi_folder=bool(NAMES_PI_FOLDER.search(text)))
        # A fallback that is still in force applies to unclear commands too, even in a sandbox.
        self._sandbox_contains_unclear_commands = context.left_to_sandbox.contains_programs and not self._fallbacks
        self._found = [(step, list(self._step(step))) for step in self.steps]

    def decision(self, further: Sequence[Cause]) -> Decision:
        parts = [(step.shown, weigh(found)) for step, found in self._found if found or step.needs_allow or step.touches]
        decision = strictest([*(part for _, part in parts), *map(Decision.of, further)]) or UNMATCHED
        return replace(decision, parts=tuple(parts))

    def leaving(self) -> str | None:
        """Return the first `sandbox.outside` entry by which a command of the line leaves the sandbox."""
        return next(filter(None, map(self._context.rulebook.outside.entry_for, self.steps)), None)

    def allowed(self) -> list[Step]:
        """The steps that an allow rule of the preset itself names."""
        own = self._context.rulebook.preset_set
        if own is None:
            return []
        allowing = [matcher for matcher in own.matchers if matcher.rule.verdict == "allow"]
        return [
            step for step in self.steps if any(m in allowing and any(self._command(step, m)) for m in self._on(step))
        ]

    def openings(self) -> tuple[Opening, ...]:
        """Return the paths that the sandbox must open for this line if the user approves it."""
        opened = (
            opened_by_a_yes(cause, makes_folder=traits.makes_folders(step))
            for step, found in self._found
            for cause in found
        )
        wanted = list(filter(None, opened))
        written = {each.path for each in wanted if each.rule == GRANT and each.access == "write"}
        return tuple(each for each in wanted if (each.rule, each.access) != (GRANT, "read") or each.path not in written)

    def _on(self, step: Step) -> Sequence[Matcher]:
        """Return the rules that have an entry for the step's program."""
        if not step.written:
            return []
        names = index_keys(os.path.basename(step.written[0].text))
        return list(dict.fromkeys(each for name in names for each in self._context.rules.by_program.get(name, ())))

    def _hosts(self, step: Step) -> Hosts:
        return hosts_in_step(step, str(self._context.rulebook.layout.home), self._context.disk)

    def _must_report_if_unclear(self, step: Step) -> bool:
        if self._sandbox_contains_unclear_commands:
            return False
        if step.is_behind_runner and not self._context.has_deny_or_ask_rules:
            # Only deny and ask rules look behind a runner such as `uv run`.
            return False
        # With no rule on shell lines, only Forge's and Pi's own files are at stake, unless the line cannot be parsed.
        return self._context.restricts_lines or self._check.mentions_pi_folder or step.unreadable

    def _step(self, step: Step) -> Iterator[Cause]:
        if step.doubt and self._must_report_if_unclear(step):
            yield self._context.doubt(step.shown, step.doubt)
        naming_it = []
        for matcher in self._on(step):
            for cause in self._command(step, matcher):
                if cause.type is causes.COMMAND:
                    naming_it.append(matcher)
                yield cause
        for cause in self._check.touches(step.touches):
            if not (is_to_be_made(self._context, cause, step) or is_requested(cause, self._requested)):
                yield with_folder_around(self._context, cause, step)
        if on_hosts := self._context.rules.on_hosts:
            yield from self._context.on_hosts(self._hosts(step), on_hosts, step.shown)
        yield from self._by_fallbacks(step, naming_it)

    def _by_fallbacks(self, step: Step, naming_it: Sequence[Matcher]) -> Iterator[Cause]:
        for fallback in self._fallbacks:
            rules = [each.rule for each in naming_it if self._context.rulebook.owners[each] is fallback.owner]
            if step.needs_allow and not rules:
                yield _unnamed(step, fallback)
            elif step.written and not self._context.live:
                yield from self._project_code(step, rules, fallback)

    def _project_code(self, step: Step, rules: Sequence[Rule], fallback: Fallback) -> Iterator[Cause]:
        """Ask about a command that has no sandbox and could run the model's code, if only `coding` lets it pass.

        `rules` are those of the fallback's file that name the command. A wrapper such as `nice` passes with none.
        """
        codings = written_for_a_sandbox([each.rule for each in fallback.owner.matchers]) if fallback.owner else []
        if not codings or any(rule not in codings for rule in rules):
            return
        if step.is_behind_runner or any(rule.verdict != "allow" for rule in rules):
            return
        why = RUNS_THE_PROJECT if any(map(allows_project_code, rules)) else self._no_sandbox_check.objection(step)
        if why:
            origin = rules[0].origin if rules else fallback.origin
            yield Cause(causes.PROJECT_CODE, "ask", _name(step, 2), origin, detail=why, step=step)

    @cached_property
    def _no_sandbox_check(self) -> NoSandboxCheck:
        return NoSandboxCheck(FileAccess.of(self._context.rulebook, NO_SANDBOX), self.steps)

    def _command(self, step: Step, matcher: Matcher) -> Iterator[Cause]:
        """Yield what one rule on commands says of a step, taking the rule's domains or paths into account."""
        found, command = matcher.command_in(step, self.steps)
        if step.is_behind_runner and matcher.rule.verdict == "allow":
            return
        if found is False or (found is None and self._sandbox_contains_unclear_commands):
            return
        if not matcher.covers_input(self._context.call):
            return
        if matcher.rule.domains and matcher.rule.verdict != "allow":
            hits = self._context.on_hosts(self._hosts(step), [matcher], step.shown)
            yield from hits if found else (hit._replace(verdict="ask") for hit in hits)
        elif matcher.rule.domains:
            hosts = self._hosts(step)
            if hosts.named and not hosts.any_unknown and all(map(matcher.covers_host, hosts.named)):
                yield matcher.cause(causes.COMMAND, command)
        elif matcher.rule.paths:
            # The sandbox cannot enforce a path rule that applies to some commands only.
            hits = self._check._replace(matchers=[matcher], mentions_pi_folder=False, left_to_sandbox=NOTHING).touches(
                step.touches
            )
            yield from hits if found else (hit._replace(verdict="ask") for hit in hits)
        else:
            yield matcher.cause(causes.COMMAND if found else causes.POSSIBLE_COMMAND, command)


def _name(step: Step, words: int) -> str:
    return one_line(" ".join(word.shown for word in step.words[:words]), 40)


def _unnamed(step: Step, fallback: Fallback) -> Cause:
    """Return the cause for a command that gets a fallback because no rule of that file names it."""
    type = causes.ALTERED_COMMAND if step.altered else causes.OTHER_COMMAND
    return Cause(type, fallback.verdict, _name(step, 2), fallback.origin, detail=step.altered or "", step=step)
