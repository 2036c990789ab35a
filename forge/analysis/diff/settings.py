"""Finding changes in settings: the sandbox, bindings, skills, `toolArguments` and a preset's switches.

Most of them need no call to show.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from forge.analysis.diff.atoms import Atom, command_part
from forge.analysis.diff.calls import SampleCall
from forge.analysis.diff.patterns import example_text, most_general_name, name_within
from forge.analysis.diff.side import Side
from forge.analysis.diff.trials import Trials
from forge.base import domains
from forge.base.sizes import bytes_in
from forge.base.tool_names import grants
from forge.config.models import Sandbox
from forge.config.presets import Offer
from forge.policy.match.outside_commands import OutsideCommands, describe_overlap
from forge.policy.sandbox_settings import SandboxSettings, is_in_all
from forge.policy.toolset import CONTROL_TOOL, ESCALATION_TOOL

_MODES = ("required", "auto", "off")


def _lists(trials: Trials, name: str, old: Iterable[Any], new: Iterable[Any], *, grants: bool = True) -> None:
    """Records the changes in a list. `old` and `new` hold the entries that only that side has.

    `grants` says whether an entry of this list permits something, so that adding one is wider.
    """
    for entries, is_added in ((new, True), (old, False)):
        for entry in entries:
            change = f"{name} {'gains' if is_added else 'loses'} {entry}"
            trials.setting(name, change, *((None, entry) if is_added else (entry, None)), wider=is_added == grants)


def _outside(settings: SandboxSettings) -> OutsideCommands:
    return OutsideCommands(settings.outside)


def _variables(settings: SandboxSettings) -> list[str]:
    return [name for each in (settings.own, *settings.ceilings) if each for name in each.env]


_SIGNING = {"never": "refused", "ask": "asked about", "always": "allowed"}

# For each list: how to get its entries, and how to ask whether the settings permit one entry.
_SANDBOX_LISTS: dict[str, tuple[Callable[[SandboxSettings], Iterable[Any]], Callable[[SandboxSettings, Any], bool]]] = {
    "network": (lambda settings: settings.hosts, lambda settings, host: domains.listed(settings.hosts, host)),
    "localPorts": (lambda settings: settings.local_ports, lambda settings, port: port in settings.local_ports),
    "publish": (lambda settings: settings.published, lambda settings, port: port in settings.published),
    "env": (_variables, lambda settings, name: is_in_all(settings.listed_names, most_general_name(name))),
    "outside": (lambda settings: _outside(settings).written, lambda settings, entry: _outside(settings).covers(entry)),
}


def _sandbox(trials: Trials) -> None:
    old, new = (side.book.sandbox_settings for side in trials.sides)
    if old.mode != new.mode:
        is_wider = _MODES.index(new.mode) > _MODES.index(old.mode)
        trials.setting(
            "sandbox.mode", f"sandbox.mode was {old.mode}, and is {new.mode}", old.mode, new.mode, wider=is_wider
        )
    if new.own and not old.own and any(atom.parts and atom.verdict != "allow" for atom in trials.before.atoms):
        change = "what a rule might cover is no longer asked about, but left to the sandbox"
        trials.setting("sandbox", change, old.mode, new.mode, wider=True)
    if "off" in (old.mode, new.mode):
        return
    for name, (entries_of, holds) in _SANDBOX_LISTS.items():
        entries = dict.fromkeys([*entries_of(old), *entries_of(new)])
        lost, gained = ([e for e in entries if holds(a, e) and not holds(b, e)] for a, b in ((old, new), (new, old)))
        _lists(trials, f"sandbox.{name}", lost, gained)
    _lists(trials, "sandbox.outside", _overlaps_only_in(old, new), _overlaps_only_in(new, old))
    _credentials(trials, "", old.credentials, new.credentials)
    if old.signing != new.signing:
        was, now = _SIGNING[old.signing], _SIGNING[new.signing]
        is_wider = old.signing == "never" or new.signing == "always"
        trials.setting("sandbox.sign", f"signing was {was}, and is {now}", old.signing, new.signing, wider=is_wider)
    _limit(trials, "processes", "", old.max_processes, new.max_processes)
    _limit(trials, "memory", "", old.max_memory, new.max_memory)


def _credentials(trials: Trials, lead: str, old: Mapping[str, Sequence[str]], new: Mapping[str, Sequence[str]]) -> None:
    for ours, theirs, is_added in ((new, old, True), (old, new, False)):
        for name, hosts in ours.items():
            for host in (each for each in hosts if not domains.listed(theirs.get(name, ()), domains.canonical(each))):
                change = f"{lead}{host} {'now gets' if is_added else 'no longer gets'} the real {name}"
                before, after = (None, {name: host}) if is_added else ({name: host}, None)
                trials.setting("sandbox.credentials", change, before, after, wider=is_added)


def _credentials_ceiling(trials: Trials, old: SandboxSettings, new: SandboxSettings) -> None:
    had, has = bool(old.limiting("credentials")), bool(new.limiting("credentials"))
    if had != has:
        change = f"sandbox.credentials {'is now' if has else 'is no longer'} limited by a policy"
        trials.setting("sandbox.credentials", change, had, has, wider=had)
    elif has:
        # What a ceiling allows is what a preset gets that asks for all that it lists.
        before, after = (each._replace(own=each.limiting("credentials")[0]).credentials for each in (old, new))
        _credentials(trials, "under the policy, ", before, after)


def _amount(limit: int | str | None) -> float:
    if isinstance(limit, str):
        return bytes_in(limit) or 0
    return math.inf if limit is None else limit


def _limit(trials: Trials, key: str, lead: str, old: int | str | None, new: int | str | None) -> None:
    if _amount(old) != _amount(new):
        name = f"sandbox.limits.{key}"
        change = f"{lead}{name} was {old or 'not set'}, and is {new or 'not set'}"
        trials.setting(name, change, old, new, wider=_amount(new) > _amount(old))


def _checkpoints(trials: Trials) -> None:
    old, new = (side.book.checkpoints for side in trials.sides)
    if old.mode != new.mode:
        change = f"checkpoints.mode was {old.mode}, and is {new.mode}"
        is_wider = _MODES.index(new.mode) > _MODES.index(old.mode)
        trials.setting("checkpoints.mode", change, old.mode, new.mode, wider=is_wider)
    if "off" not in (old.mode, new.mode):
        had, has = set(map(str, old.exclude)), set(map(str, new.exclude))
        _lists(trials, "checkpoints.exclude", sorted(had - has), sorted(has - had))


def _overlaps_only_in(settings: SandboxSettings, other: SandboxSettings) -> list[str]:
    return [describe_overlap(each) for each in _outside(settings).overlaps() if not _outside(other).covers(*each)]


def _fits_ceilings(settings: SandboxSettings, field: str, entry: Any) -> bool:
    ceilings = [getattr(each, field) for each in settings.limiting(field)]
    if field == "outside":
        return OutsideCommands(ceilings).covers(entry)
    if field == "network":
        return all(domains.listed(each, domains.canonical(entry)) for each in ceilings)
    return all(grants(each, most_general_name(entry)) if field == "env" else entry in each for each in ceilings)


def _ceilings(trials: Trials) -> None:
    """Records changes in the limits that policies put on the sandbox's lists.

    They count even if this preset stays within both, because they also bind the presets that are not compared, such
    as each person's own.
    """
    old, new = (side.book.sandbox_settings._replace(ceilings=_of_policies(side)) for side in trials.sides)
    had, has = (any(each.sign is False for each in settings.ceilings) for settings in (old, new))
    if had != has:
        trials.setting("sandbox.sign", f"a policy {'now' if has else 'no longer'} forbids signing", had, has, wider=had)
    _credentials_ceiling(trials, old, new)
    for key in ("processes", "memory"):
        before, after = ([getattr(each.limits, key) for each in side.ceilings] for side in (old, new))
        lowest = (min(limits, key=_amount, default=None) for limits in (before, after))
        _limit(trials, key, "the policy's limit on ", *lowest)
    for key in _SANDBOX_LISTS:
        field = "local_ports" if key == "localPorts" else key
        name = f"sandbox.{key}"
        had, has = bool(old.limiting(field)), bool(new.limiting(field))
        if had != has:
            trials.setting(
                name, f"{name} {'is now' if has else 'is no longer'} limited by a policy", had, has, wider=had
            )
            continue
        for entry in dict.fromkeys(
            e for settings in (old, new) for c in settings.limiting(field) for e in getattr(c, field)
        ):
            if (fits := _fits_ceilings(new, field, entry)) != _fits_ceilings(old, field, entry):
                change = f"the policy's limit on {name} {'gains' if fits else 'loses'} {entry}"
                trials.setting(name, change, *((None, entry) if fits else (entry, None)), wider=fits)


def _of_policies(side: Side) -> tuple[Sandbox, ...]:
    return tuple(policy.model.sandbox for policy in side.book.policies)


def _ways_out(trials: Trials) -> None:
    """Tries the commands that no longer run outside the sandbox, and the hosts that the model may ask for."""
    old, new = (side.book.sandbox_settings for side in trials.sides)
    before, after = _outside(old), _outside(new)
    entries = dict.fromkeys([*before.written, *after.written])
    for entry in (each for each in entries if before.covers(each) and not after.covers(each)):
        atom = Atom("", command=command_part(entry, restricts=True))
        if new.mode != "off":
            trials.witness(f"{entry} now runs in the sandbox", trials.far_afield(atom, ["bash"]), wider=True)
    ceilings = (host for settings in (old, new) for each in settings.limiting("network") for host in each.network)
    for host in dict.fromkeys([*ceilings, "some.example"]):
        if bool(old.ceiling_on(host)) != bool(new.ceiling_on(host)):
            given = {"command": "true", "reason": "", "hosts": [example_text(host)]}
            trials.either_way("the hosts that the model may ask for", [SampleCall(ESCALATION_TOOL, given)])


def _freedoms(offer: Offer | None) -> Iterator[str]:
    """Yields a phrase for each thing that a binding lets happen."""
    if offer and offer.binding.model_callable:
        yield "the model may enable it"
        if not offer.binding.ask:
            yield "nobody is asked first"
    if offer and offer.capability.tools.add:
        yield from (f"it adds {name}" for name in offer.capability.tools.add)
        if offer.binding.expires == "never":
            yield "it outlasts the run"


def _bindings(trials: Trials) -> None:
    first, second = (side.book.preset for side in trials.sides)
    # A binding works within its preset's limits, and without a preset there are none.
    old, new = (first.offers, second.offers) if first and second else ({}, {})
    for name in dict.fromkeys([*old, *new]):
        setting = f"capabilities.{name}"
        before, after = (list(_freedoms(offers.get(name))) for offers in (old, new))
        if (name in old) != (name in new):
            what = "; ".join(before or after) or "a person may enable it"
            change = f"{'added' if name in new else 'removed'}: the binding {name} ({what})"
            trials.setting(setting, change, name in old, name in new, wider=name in new)
        else:
            for freedom in (each for each in (*before, *after) if (each in before) != (each in after)):
                change = f"the binding {name}: {'now' if freedom in after else 'no longer:'} {freedom}"
                trials.setting(setting, change, freedom in before, freedom in after, wider=freedom in after)
            was, now = (set(map(str, offers[name].capability.tools.remove)) for offers in (old, new))
            _lists(trials, f"{setting}.tools.remove", sorted(was - now), sorted(now - was), grants=False)
        # A call is tried only if both sides have the binding. The gate lets a call for an unknown one through, and
        # the tool itself then refuses it.
        if name in old and name in new:
            trials.either_way(f"the binding {name}", [SampleCall(CONTROL_TOOL, {"action": "enable", "id": name})])


def _declared(side: Side, other: Side) -> list[str]:
    """Returns the declarations in `toolArguments` that `side` has and `other` lacks."""
    known = other.book.declarations.every()
    return [
        f"{tool}: {{{name}: {kind}}}"
        for tool, name, kind in side.book.declarations.every()
        if not any(each[1:] == (name, kind) and name_within(tool, each[0]) for each in known)
    ]


def _tools_that_run_unchecked(side: Side) -> set[str]:
    return {f"{tool}: {{}}" for each in side.book.tool_arguments for tool, kinds in each.items() if not kinds}


def _switch(trials: Trials, name: str, old: bool, new: bool, *, grants: bool) -> None:
    if old != new:
        trials.setting(name, f"{name} is now {str(new).lower()}", old, new, wider=new == grants)


def _skills(trials: Trials) -> None:
    """Records the skills that are newly allowed or denied.

    One example name is tried for each entry, and one more for all the skills that no entry matches.
    """
    old, new = (side.book for side in trials.sides)
    limits = [loaded.model.skills for book in (old, new) for loaded in book.presets]
    entries = [entry for skills in limits for entry in (*(skills.allow or ()), *skills.deny)]
    for entry in dict.fromkeys([*entries, "*"]):
        name = example_text(entry)
        before, after = old.allows_skill(name), new.allows_skill(name)
        if before != after:
            subject = "any other skill" if entry == "*" else f"the skill {entry}"
            trials.setting("skills", f"{subject} is now {'allowed' if after else 'denied'}", before, after, wider=after)


def setting_changes(trials: Trials, *, same_file: bool) -> None:
    before, after = trials.sides
    _sandbox(trials)
    _checkpoints(trials)
    _ceilings(trials)
    _ways_out(trials)
    _bindings(trials)
    _skills(trials)
    _lists(trials, "toolArguments", _declared(before, after), _declared(after, before), grants=False)
    had, has = _tools_that_run_unchecked(before), _tools_that_run_unchecked(after)
    _lists(trials, "toolArguments", sorted(had - has), sorted(has - had))
    presets = [side.book.preset and side.book.preset.model for side in trials.sides]
    old, new = (not preset or preset.codemode.models for preset in presets)
    _switch(trials, "codemode.models", old, new, grants=True)
    if same_file:
        old, new = (bool(preset and preset.auto_activate) for preset in presets)
        _switch(trials, "autoActivate", old, new, grants=False)
