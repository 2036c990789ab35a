"""What a person is shown before and after an undo or a redo, in a terminal and in Pi alike."""

from collections.abc import Iterator, Mapping

from forge.base.errors import one_line
from forge.checkpoints.undo.actions import UndoProposal

_VERBS = {"added": "bring back", "modified": "restore", "deleted": "delete"}
_MAX_PATH = 300


def nothing_to_do(action: str) -> str:
    return f"There is nothing to {action}."


def heading(proposal: UndoProposal) -> str:
    if proposal.unfinished:
        return f"Finish {proposal.selected.title}"
    verb = "Take back" if proposal.request.action == "undo" else "Bring back"
    return f"{verb}{' part of' if proposal.request.paths else ''} {proposal.selected.title}"


def proposal_lines(proposal: UndoProposal, limit: int | None = None) -> Iterator[str]:
    """Past `limit` files, the rest are only counted."""
    files = proposal.files.files
    for path, change in files[:limit]:
        is_merged = any(each.endswith(f"/{path}") for each in proposal.plan.merged)
        yield f"  {_VERBS[change]:10} {one_line(path, _MAX_PATH)}{', keeping the later edits' if is_merged else ''}"
    if limit and files[limit:]:
        yield f"  and {len(files) - limit:,} more files"
    verb = "take back" if proposal.request.action == "undo" else "repeat"
    yield from (f"  in git, {verb}: {one_line(each, _MAX_PATH)}" for each in proposal.git)
    if not (files or proposal.git or proposal.plan.renamed):
        yield "  No file changes."
    yield from (one_line(note, 1000) for note in proposal.notes)
    if proposal.plan.conflicts and not proposal.is_blocked:
        yield "This replaces later work:"
        yield from conflict_lines(proposal)


def conflict_lines(proposal: UndoProposal) -> Iterator[str]:
    return (f"  {one_line(name, _MAX_PATH)} {why}" for name, why in proposal.plan.conflicts.items())


def way_back(proposal: UndoProposal) -> str:
    return "redo" if proposal.request.action == "undo" else "undo"


def conflict_text(proposal: UndoProposal) -> str:
    back = way_back(proposal)
    return "\n".join(
        [
            "Nothing was changed, because later work is in the way:",
            *conflict_lines(proposal),
            f"--path narrows it to other files. --force goes on, and {back} then brings back what that replaced.",
        ]
    )


def outcome_text(proposal: UndoProposal, failed: Mapping[str, str], program: str) -> str:
    """`program` is how the person runs Forge's commands: `forge` or `/forge`. It is empty where they press buttons."""
    lines = [f"{one_line(path, _MAX_PATH)} was left as it is: {why}." for path, why in failed.items()]
    if proposal.unfinished:
        return "\n".join([*lines, "Finished."])
    reversal = f"{program} {way_back(proposal)}" if program else way_back(proposal).capitalize()
    return "\n".join([*lines, f"Done{', but for those' if failed else ''}. {reversal} reverses this."])
