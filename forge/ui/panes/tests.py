"""The Tests pane: a preset's or a policy's tests, run on the unsaved text."""

from forge.analysis.editor.trial import SuiteReport, run_tests_of
from forge.ui import widgets
from forge.ui.state.open_file import OpenFile
from forge.ui.widgets import box, chip, text

_MAX_SHOWN = 100


def score(file: OpenFile) -> None:
    """Draw the count of passing tests, for the pane's tab."""

    def show(passed: list[bool]) -> None:
        if passed:
            chip(f"{sum(passed)}/{len(passed)}", "good" if all(passed) else "bad")

    file.follow(
        box("score", "span"),
        lambda workspace: [each.passed for each in run_tests_of(workspace, file.kind, str(file.path)).results],
        show,
        failed=lambda _: chip("?"),
        pause=0.2,
    )


def tests_pane(file: OpenFile) -> None:
    def show(report: SuiteReport) -> None:
        failed = [each for each in report.results if not each.passed]
        if not report.results:
            widgets.empty("No tests yet. Try a call, and keep it as a test with one click.")
            return
        text(f"{len(report.results) - len(failed)} passed, {len(failed)} failed", "lead").props("role=status")
        for each in [*failed, *(each for each in report.results if each.passed)][:_MAX_SHOWN]:
            with box("item"):
                with box("line top"):
                    chip(*(("pass", "good") if each.passed else ("fail", "bad")))
                    widgets.code(each.name, "grow")
                    if each.case.origin:
                        file.place(each.case.origin)
                outcome = f"It expects {each.case.expect} and gets {each.ruling.verdict}: {each.ruling.reason}"
                if each.passed:
                    widgets.hint(each.ruling.verdict)
                else:
                    text(outcome)
        if report.unreached:
            widgets.heading(f"Rules that no test reaches: {len(report.unreached)}")
            with box("line"):
                for origin in report.unreached[:_MAX_SHOWN]:
                    file.place(origin)

    file.follow(box(), lambda workspace: run_tests_of(workspace, file.kind, str(file.path)), show)
