"""Gets and shows the review of a change: what it breaks, what else it changes, and what it permits."""

from collections.abc import Mapping

from forge.analysis.diff.findings import Difference, Finding
from forge.analysis.editor.review import ChangeReview, review_change
from forge.analysis.editor.workspace import Workspace
from forge.config.library import PROFILES, Files
from forge.ui import widgets
from forge.ui.state.store import Store
from forge.ui.state.workers import DISK, in_worker
from forge.ui.widgets import box, text

_MAX_SHOWN = 40


def _finding(finding: Finding) -> None:
    with box("item"):
        if finding.case:
            with box("line top"):
                widgets.verdict(finding.before)
                text("→")
                widgets.verdict(finding.after)
                widgets.code(finding.call, "grow")
        text(", ".join([finding.change, *finding.circumstances]), "hint" if finding.case else "")


def _most_telling(findings: list[Finding]) -> list[Finding]:
    """Return as many as can be shown. A changed setting, such as the sandbox's mode, must not be lost among rules."""
    kept = sorted(findings, key=lambda each: each.setting in (None, "rules"))[:_MAX_SHOWN]
    return [each for each in findings if each in kept]


def show_consequences(store: Store, found: Mapping[str, Difference]) -> None:
    for name, difference in found.items():
        # Children often change just as their parent does, and one list then serves for them all.
        alike = [other for other in found if found[other] == difference]
        if name != alike[0]:
            continue
        under = f", under {store.brief(' and '.join(alike))}"
        for direction, findings in (("Wider", difference.wider), ("Narrower", difference.narrower)):
            if findings:
                with widgets.named(box("stack tight"), direction).props("role=group"):
                    widgets.heading(f"{direction}{under}: {len(findings)}")
                    for finding in _most_telling(findings):
                        _finding(finding)
                    if len(findings) > _MAX_SHOWN:
                        widgets.hint(
                            f"And {len(findings) - _MAX_SHOWN:,} more. After the save, `forge diff` lists them all."
                        )
        if difference.is_cut_short:
            widgets.hint("The change is large, so not every entry was tried with calls. `forge diff` tries them all.")
    if found and not any(each.wider or each.narrower for each in found.values()):
        widgets.hint("No change in what is permitted.")


async def review_of(store: Store, files: Files) -> ChangeReview:
    """Review a whole change: the new content of each file, or None for one that is deleted."""
    if any(path.parent.name in PROFILES.folders and content and path.exists() for path, content in files.items()):
        # Pi may have gained a model or its credentials since it was last asked.
        await store.pi.learn(again=True)
    models = store.pi.thinking_levels
    return await in_worker(DISK, lambda: review_change(Workspace(store.layout, files, models)))


def show_review(store: Store, review: ChangeReview) -> None:
    for objection in review.objections[:_MAX_SHOWN]:
        widgets.failure(store.brief(objection))
    if len(review.objections) > _MAX_SHOWN:
        widgets.hint(f"And {len(review.objections) - _MAX_SHOWN:,} more.")
    for note in review.notes:
        text(store.brief(note), "notice wary")
    show_consequences(store, review.differences)
