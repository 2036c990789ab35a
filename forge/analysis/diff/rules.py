"""Finding changes in rules, in `otherCommands` and in `wrappers`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from forge.analysis.diff.atoms import STRICTNESS, Atom, Selector, command_part, is_covered
from forge.analysis.diff.calls import SampleCall
from forge.analysis.diff.conditions import arguments_for, crosses, marks
from forge.analysis.diff.side import Side
from forge.analysis.diff.trials import Trials
from forge.base.paths import inside
from forge.base.tool_names import matches
from forge.shell.programs import runners
from forge.shell.programs.table import program_named
from forge.shell.steps import Word

_USUAL_TOOLS = 3


def _at_least(side: Side, strictness: int) -> list[Atom]:
    """Returns the side's deny and ask atoms that are at least this strict."""
    return [atom for atom in side.atoms if STRICTNESS[atom.verdict] >= max(strictness, 1)]


def _may_run_another(part: Selector) -> bool:
    """Whether the command could be a wrapper or a runner, such as `env` or `uv run`."""
    words = [Word(word) for word in (*part.value, "run", "x")]
    is_wrapper = program_named(part.value[0]).wraps is not None or "*" in part.value[0]
    return is_wrapper or any(runners.behind(words[:end] + words[-1:], ()) for end in range(1, len(words)))


def _openers(side: Side) -> list[Atom]:
    """Returns the preset's atoms that can give a command a lighter verdict than `otherCommands` would."""
    most = 1 if side.fallback(live=False) == STRICTNESS["deny"] else 0
    return [atom for atom in side.atoms if atom.command and atom.is_presets and STRICTNESS[atom.verdict] <= most]


def _is_left_to_fallback(atom: Atom, side: Side) -> bool:
    """Whether the side leaves all of the atom's commands to an `otherCommands` that is at least as strict."""
    if atom.command is None or min(side.fallback(live=live) for live in (True, False)) < STRICTNESS[atom.verdict]:
        return False
    named = (
        each.command for each in _openers(side) if each.command and STRICTNESS[each.verdict] < STRICTNESS[atom.verdict]
    )
    return not any(side.book.wrappers) and not any(atom.command.meeting(p) or _may_run_another(p) for p in named)


def _still_restricts(atom: Atom, side: Side) -> bool:
    """Whether the side is at least as strict as a deny or ask atom with every call that the atom selects."""
    others = _at_least(side, STRICTNESS[atom.verdict])
    has_sandbox = side.book.sandbox_settings.mode != "off"
    if atom.path and has_sandbox and not inside(atom.path.value, str(side.book.layout.root)):
        # Outside the project, the sandbox hides only what a pattern without `**/` names. So a pattern with `**/`
        # cannot replace one without.
        others = [each for each in others if not each.path or "**/" not in each.path.value or "**/" in atom.path.value]
    return is_covered(atom, others) or _is_left_to_fallback(atom, side)


def _opens_nothing(atom: Atom, side: Side, other: Side) -> bool:
    """Whether an atom of `side` gives no command a lighter verdict than the `other` side does."""
    usual = max(other.fallback(live=False), other.book.sandbox_settings.own is not None)
    own = STRICTNESS[atom.verdict]
    lighter = [each for each in _openers(other) if STRICTNESS[each.verdict] <= own]
    return usual <= own or is_covered(atom, lighter) or is_covered(atom, _at_least(side, usual))


class _Change:
    """An atom that only one side has, and the search for calls that show its effect.

    Its *kin* are the atoms that only the other side has and that have the same tool, command, path and host: the
    other versions of the same entry. If the atom could loosen the rules, `report` must find a call that shows it,
    show that the atom changes nothing, or record the change as unknown and so as wider.
    """

    def __init__(self, trials: Trials, atom: Atom, side: Side, other: Side) -> None:
        self._trials, self._atom, self._side, self._other = trials, atom, side, other
        self._is_new = side is trials.after
        self._kin = [each for each in other.atoms if each.core == atom.core and each not in side.atoms]
        self._tools = [tool for tool in trials.calls.tools_for(atom) if side.can_run(tool) and other.can_run(tool)]

    @property
    def _label(self) -> str:
        if not self._kin:
            return f"{'added' if self._is_new else 'removed'}: {self._atom}"
        old, new = (self._kin[0], self._atom) if self._is_new else (self._atom, self._kin[0])
        return f"changed: {old}" if str(old) == str(new) else f"changed: {old}, now {new}"

    def _fitting(self, atom: Atom, tools: list[str] | None = None) -> Iterator[SampleCall]:
        # Both versions of an entry list the schemas in the same order, so that they find the same witness.
        schemas = [each.schema for each in ((*self._kin, atom) if self._is_new else (atom, *self._kin))]
        for call in self._trials.calls.fitting(atom, self._tools[:_USUAL_TOOLS] if tools is None else tools):
            yield from (SampleCall(call.tool, call.input | given) for given in arguments_for(schemas).values)

    def _groups(self) -> Iterator[tuple[str, list[SampleCall]]]:
        """Yields labelled calls for each exception, constant and range that differs, and then for the rest."""
        atom, calls = self._atom, list(self._fitting(self._atom))
        theirs = {part for each in self._kin for part in each.exceptions}
        for part in sorted(atom.exceptions - theirs, key=lambda each: each.text):
            verb = "added" if self._is_new else "removed"
            # Even the exception of a new rule can permit something, since it may open a folder in the sandbox.
            if self._kin or part.kind == "path":
                yield f"{verb}: the exception {part.text}", list(self._exempt(atom, part))
        own, others = marks([atom.schema]), marks([each.schema for each in self._kin])
        moved = {
            mark: [own.get(mark, set()), others.get(mark, set())]
            for mark in sorted({*own, *others}, key=str)
            if own.get(mark) != others.get(mark) and (self._kin or not mark.end)
        }
        crossing = [(call, [mark for mark in moved if crosses(call.input, mark, moved[mark])]) for call in calls]
        crossing.sort(key=lambda each: len(each[1]))
        # If the atom has several kin, a mark that only they have may be the change of another entry.
        for mark in (each for each in moved if each in own or len(self._kin) == 1):
            yield f"{self._label}, for {mark}", [call for call, crossed in crossing if mark in crossed]
        yield self._label, [call for call, crossed in crossing if not crossed]

    def _is_moot(self) -> bool:
        """Whether the atom is known to loosen nothing: it matches no call, or other rules do its work."""
        atom, side, other = self._atom, self._side, self._other
        if atom.is_void or not self._tools:
            return True
        return _opens_nothing(atom, side, other) if atom.verdict == "allow" else _still_restricts(atom, other)

    def report(self) -> None:
        trials, atom = self._trials, self._atom
        loosens = self._is_new == (atom.verdict == "allow")
        is_moot, seen = self._is_moot(), set()
        trials.found.is_cut_short |= trials.is_spent
        for label, calls in () if trials.is_spent else self._groups():
            for wider in (True, False):
                # An entry that changes nothing must not take the blame for what another does to its calls.
                is_own = not (is_moot and wider == loosens and label == self._label)
                if is_own and trials.witness(label, calls, wider=wider, rule=atom.rule):
                    seen.add(wider)
        if not (is_moot or loosens in seen):
            self._look_further(wider=loosens)
        is_opener = atom.verdict == "ask" and atom in _openers(self._side)
        # An ask entry works the other way too: adding one loosens a command that `otherCommands` would deny.
        lacks_witness = self._is_new not in seen
        if self._tools and is_opener and lacks_witness and not _opens_nothing(atom, self._side, self._other):
            self._look_further(wider=self._is_new)

    def _look_further(self, *, wider: bool) -> None:
        """Tries less obvious calls. If none shows the change, it is recorded without a witness."""
        trials, atom = self._trials, self._atom
        # The other version's exceptions are tried with the same calls, so each is shown once.
        exempt = (
            self._exempt(kin, part) for kin in self._kin for part in sorted(kin.exceptions - atom.exceptions, key=repr)
        )
        calls = itertools.chain(*exempt, trials.far_afield(atom, self._tools))
        if trials.witness(self._label, trials.affordable(calls, wider=wider), wider=wider, rule=atom.rule):
            return
        if wider:
            trials.unknown("rules", self._label, atom.rule)
        else:
            trials.setting("rules", self._label, None, None, wider=False)

    def _exempt(self, atom: Atom, exception: Selector) -> Iterator[SampleCall]:
        """Yields calls that fit both the atom and one of its exceptions."""
        if exception.kind == "tool":
            yield from self._fitting(atom, [tool for tool in self._tools if matches(exception.value, tool)])
        elif common := atom.narrowed(exception):
            yield from self._fitting(atom.having(exception))
            yield from self._fitting(common)


def _other_commands(trials: Trials) -> None:
    anything = Atom("deny", "bash")
    tools = trials.calls.tools_for(Atom("", command=command_part("x", restricts=False)))
    for live in (True, False):
        old, new = (side.fallback(live=live) for side in trials.sides)
        lighter = trials.after if new < old else trials.before
        usable = [tool for tool in tools if all(side.can_run(tool) for side in trials.sides)]
        if old == new or not usable or is_covered(replace(anything, tool=None), _at_least(lighter, max(old, new))):
            continue
        change = "commands that no rule names"
        if not trials.witness(change, trials.far_afield(anything, usable), wider=new < old) and new < old:
            trials.unknown("otherCommands", change)


def _wrappers(trials: Trials) -> None:
    def named(side: Side) -> set[tuple[tuple[str, ...], bool]]:
        return {(words, index == 0) for index, each in enumerate(side.book.wrappers) for words in each}

    atoms = [Atom("", "bash"), *(atom for side in trials.sides for atom in side.atoms if atom.parts)]
    outside = (entry for side in trials.sides for entry in side.book.outside.written)
    atoms += [Atom("", command=command_part(entry, restricts=True)) for entry in outside]
    for words, _ in sorted(named(trials.before) ^ named(trials.after)):
        calls = (
            SampleCall("bash", given | {"command": " ".join([*words, call.input["command"]])})
            for atom in atoms
            for call in trials.calls.fitting(atom, ["bash"])
            for given in arguments_for([atom.schema]).values
        )
        trials.either_way(f"the wrapper {' '.join(words)}", calls)


def rule_changes(trials: Trials) -> None:
    _other_commands(trials)
    for side, other in (trials.sides[::-1], trials.sides):
        known = set(other.atoms)
        for atom in side.atoms:
            if atom not in known:
                _Change(trials, atom, side, other).report()
    _wrappers(trials)
