"""Comparing the rules of two versions of a preset."""

import math
from collections.abc import Iterator

from forge.analysis.diff.findings import Difference, Finding
from forge.analysis.diff.rules import rule_changes
from forge.analysis.diff.settings import setting_changes
from forge.analysis.diff.tools import tool_changes
from forge.analysis.diff.trials import OutOfTime, Trials
from forge.analysis.offline import OfflineGate

EDITORS_BUDGET = 400
"""A new parent can change hundreds of entries, and finding a call for each would hold up a dialog for many seconds."""


def compare(
    before: OfflineGate, after: OfflineGate, *, same_file: bool = False, budget: float = math.inf
) -> Difference:
    """Returns what `after` permits that `before` did not, and the reverse.

    `same_file` says that they are two versions of one file. Only then is a change of `autoActivate` reported.
    After `budget` calls have been tried, each further entry that could loosen the rules counts as wider.
    """
    if before is after:
        return Difference()
    trials = Trials(before, after, budget=budget)
    _run(trials, same_file=same_file)
    if trials.found.is_cut_short:
        trials.lead_with_everyday_calls()
    return trials.found


def widenings(before: OfflineGate, after: OfflineGate, deadline: float) -> Iterator[Finding]:
    """Yields what `after` permits that `before` did not. At the deadline it yields what it has, and raises."""
    trials = Trials(before, after, wider_only=True, deadline=deadline)
    try:
        _run(trials, same_file=False)
    except OutOfTime:
        yield from trials.found.wider
        raise
    yield from trials.found.wider


def _run(trials: Trials, *, same_file: bool) -> None:
    tool_changes(trials)
    rule_changes(trials)
    setting_changes(trials, same_file=same_file)
    trials.sweep()
