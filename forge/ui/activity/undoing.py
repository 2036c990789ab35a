"""The dialog that shows what an undo or a redo will do, and does it on a yes."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile

from forge.analysis.editor.changes import carry_out_undo, proposed_undo
from forge.checkpoints.undo import wording
from forge.checkpoints.undo.actions import UndoProposal
from forge.checkpoints.undo.selection import UndoRequest
from forge.config.layout import Layout
from forge.ui import widgets
from forge.ui.state.workers import DISK, in_worker
from forge.ui.widgets import dialog, tell, text

_MAX_FILES = 500


def _show_conflict(proposal: UndoProposal, force: widgets.Action) -> None:
    with dialog("Later work is in the way", wide=True) as shown:
        text(f"{wording.heading(proposal)}: nothing was changed.")
        widgets.failure("\n".join(line.strip() for line in wording.conflict_lines(proposal)))
        widgets.hint(
            f"You can still {proposal.request.action} the other files one by one. If you force it, these get the "
            f"stored version whole, and {wording.way_back(proposal)} then brings back what that replaced."
        )
        shown.choices({"See what forcing it does": force})


async def offer_undo(layout: Layout, request: UndoRequest, done: Callable[[], object]) -> None:
    """Show what a request would do, and ask. `done` is called once files may have changed."""
    proposal = await in_worker(DISK, partial(proposed_undo, layout, request))
    if proposal is None:
        tell(wording.nothing_to_do(request.action), "warning")
        return
    if proposal.is_blocked:
        _show_conflict(proposal, partial(offer_undo, layout, request._replace(force=True), done))
        return

    async def go_on() -> None:
        try:
            failed = await in_worker(DISK, partial(carry_out_undo, layout, proposal))
        finally:
            done()
        tell(wording.outcome_text(proposal, failed, ""), "warning" if failed else "positive")

    label = "Finish it" if proposal.unfinished else request.action.capitalize()
    with dialog(f"{wording.heading(proposal)}?", wide=True) as shown:
        # The warnings follow the indented steps. They stand apart, so that a long list cannot scroll them out of sight.
        lines = list(wording.proposal_lines(proposal, _MAX_FILES))
        steps = [line[2:] for line in takewhile(lambda line: line.startswith("  "), lines)]
        if steps:
            widgets.named(widgets.code("\n".join(steps), "slab"), "What will happen").props("role=group tabindex=0")
        if warnings := lines[len(steps) :]:
            text("\n".join(warnings), "notice wary")
        shown.choices({f"{label} anyway" if proposal.plan.conflicts else label: go_on})
