"""A rule or a test for a logged call, as an edit of one preset's text, for the editor."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from forge.analysis.cases import decide, read_case
from forge.analysis.diff.compare import EDITORS_BUDGET, compare
from forge.analysis.diff.findings import Difference
from forge.analysis.editor.trial import Ruling, case_for, kept_as_test, trial
from forge.analysis.editor.workspace import Workspace
from forge.analysis.fixes.amendment import Amendment
from forge.analysis.fixes.edits import Reach
from forge.analysis.fixes.entries import file_of
from forge.analysis.fixes.files import EditedFiles
from forge.analysis.fixes.logged import layout_of, needs_in, whole_input
from forge.analysis.fixes.needs import provide
from forge.analysis.tools import Inventory
from forge.config.layout import Layout
from forge.config.models import Verdict
from forge.editing.splice import Source
from forge.policy.toolset import ESCALATION_TOOL
from forge.records.lines import Record
from forge.records.logged_calls import input_in


class ProposedEdit(NamedTuple):
    source: Source
    """The edited text. It is the text as it was if no edit is needed, or if none does the whole job."""
    ruling: Ruling
    """The decision on the call under that text."""
    notes: tuple[str, ...] = ()
    obstacle: str = ""
    """Why there is no edit, where one is needed."""
    reach: tuple[Reach, ...] = ()
    """The other calls that the edit is about."""


def _case_in(record: Record, workspace: Workspace, selector: str, inventory: Inventory) -> dict[str, Any]:
    """Returns the logged call as a case. It is one without a sandbox if the call had none and that is stricter."""
    tool, given = str(record.get("tool")), whole_input(record)
    case, unconfined = (case_for(tool, given, inventory, sandbox=sandbox) for sandbox in (True, False))
    if record.get("confined") is not False:
        return case
    with_one, without = (trial(workspace, selector, each).whole.verdict for each in (case, unconfined))
    return unconfined if with_one == "allow" != without else case


def propose_rule(layout: Layout, source: Source, record: Record, inventory: Inventory, wanted: Verdict) -> ProposedEdit:
    """Edits a preset so that the logged call gets the `wanted` verdict, from the folder that it was made in."""
    selector, before = source.path, Workspace(layout_of(record, layout), {Path(source.path): source.text})
    files, data = EditedFiles(before, selector, only_preset=True), _case_in(record, before, selector, inventory)
    amendment, notes = Amendment(files, wanted), []
    needs = needs_in(record, before.layout) if wanted == "allow" else []

    def refusing(obstacle: str) -> ProposedEdit:
        return ProposedEdit(source, trial(before, selector, data).whole, obstacle=obstacle)

    if unmet := next((need for need in needs if not provide(files, need)), None):
        return refusing(f"No rule that Forge can add to this preset opens the sandbox for {unmet}.")
    if needs:
        notes.append(f"In the sandbox, plain bash needs no question for {', '.join(map(str, needs))}.")
    if needs and data["tool"] == ESCALATION_TOOL:
        # A request is always asked about. With its needs met, the model has no reason to make one.
        data = case_for("bash", input_in(record), inventory)
    if not amendment.settle(read_case(data, "the call", 1)):
        left = trial(files.workspace, selector, data).whole
        origin, why = left.origin, f" What still holds: {left.reason.rstrip('.')}."
        where = f" See {os.path.basename(origin.path)}:{origin.line}." if origin and origin.path != selector else ""
        return refusing(f"No rule that Forge can add to this preset makes it {wanted}.{why}{where}")
    tried = trial(files.workspace, selector, data)
    reach = tuple(dict.fromkeys(each for edit in files.edits for each in edit.reach))
    return ProposedEdit(files.source(selector), tried.whole, (*notes, *tried.notes), reach=reach)


def other_changes(layout: Layout, source: Source, edited: Source, record: Record) -> Difference:
    """Returns what `forge diff` would say of a proposal, less the call itself. It can take seconds."""
    layout, own = layout_of(record, layout), (record.get("tool"), whole_input(record))
    before, after = (Workspace(layout, {Path(each.path): each.text}).open(each.path) for each in (source, edited))
    found = compare(before, after, same_file=True, budget=EDITORS_BUDGET)
    wider, narrower = (
        [each for each in findings if not each.case or (each.case["tool"], each.case["input"]) != own]
        for findings in (found.wider, found.narrower)
    )
    return Difference(wider, narrower, found.is_cut_short)


def _from_the_root(data: dict[str, Any], layout: Layout, root: Path) -> Iterator[dict[str, Any]]:
    """Yields ways to write a call that was made in another folder, since a test has no folder of its own."""
    given, path = data["input"], file_of(read_case(data, "the call", 1), layout)

    def named(path: str | Path) -> str:
        return os.path.relpath(path, root) if Path(path).is_relative_to(root) else str(path)

    if layout.cwd != root and path and not str(given.get("path")).startswith(("/", "~")):
        yield data | {"input": given | {"path": named(path)}}
        return
    yield data
    if layout.cwd != root and isinstance(command := given.get("command"), str):
        yield data | {"input": given | {"command": f"cd {shlex.quote(named(layout.cwd))} && {command}"}}


def propose_test(
    layout: Layout, source: Source, record: Record, inventory: Inventory, expected: Verdict | None
) -> ProposedEdit:
    """Adds the logged call to a preset's tests. With no `expected` verdict, the test expects today's."""
    there, here = (
        Workspace(each, {Path(source.path): source.text})
        for each in (layout_of(record, layout), layout._replace(cwd=layout.root))
    )
    data = _case_in(record, there, source.path, inventory)
    real = decide(there.open(source.path), read_case(data, "the call", 1)).decision
    tried = [(each, trial(here, source.path, each).whole) for each in _from_the_root(data, there.layout, layout.root)]
    alike = (each for each in tried if (each[1].verdict, each[1].origin) == (real.verdict, real.origin))
    case, ruling = next(alike, tried[-1])
    return ProposedEdit(kept_as_test(source, case, expected or ruling.verdict), ruling)
