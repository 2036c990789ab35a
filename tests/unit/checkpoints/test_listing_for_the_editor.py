"""What the editor's Changes screen is given to show."""

import pytest

from forge.analysis.editor.changes import carry_out_undo, file_patch, newest_runs, proposed_undo, revision
from forge.checkpoints.undo.actions import UndoRefused
from forge.checkpoints.undo.restore import Restorer
from forge.checkpoints.undo.selection import UndoRequest
from forge.config.layout import find_layout


def test_each_listed_file_can_be_shown_and_undone_alone(plain):
    plain.start()
    plain.agent("touch earlier")
    layout, before = find_layout(), sorted(plain.project.iterdir())
    plain.agent("mkdir -p empty a/b; printf '%2000s\\n' x > a/b/wide; echo odd > $'new\\nline'; ln -s nowhere link")
    listing = newest_runs(layout, 1)
    (run,) = listing.runs
    assert listing.has_older
    assert {file.name: file_patch(layout, run.run.id, file.path)[1:2] for file in run.changes.files} == {
        "a/b/wide": [f"+{' ' * 999}... (cut short)"],
        "empty/": [],
        "link": ["+nowhere"],
        "new\nline": ["+odd"],
    }
    states = []
    for file in run.changes.files:
        seen = revision(layout)
        assert carry_out_undo(layout, proposed_undo(layout, UndoRequest("undo", run.run.id, paths=[file.path]))) == {}
        assert revision(layout) != seen
        states.append(newest_runs(layout, 1).runs[0].changes.state)
    assert states == [(True, True)] * 3 + [(False, True)]
    assert sorted(plain.project.iterdir()) == before


def test_an_undo_that_was_cut_short_is_reported_until_it_is_finished(plain, monkeypatch):
    plain.start()
    plain.agent("touch made")
    layout = find_layout()

    def fill_the_disk(restorer):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Restorer, "run", fill_the_disk)
        with pytest.raises(UndoRefused, match="halfway"):
            plain.undo()
    assert newest_runs(layout, 1).is_unfinished
    carry_out_undo(layout, proposed_undo(layout, UndoRequest("undo")))
    assert (newest_runs(layout, 1).is_unfinished, (plain.project / "made").exists()) == (False, False)
