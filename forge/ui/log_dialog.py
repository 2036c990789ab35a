"""The dialog that turns a logged call into a rule or a test."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import ui

from forge.analysis.diff.findings import Difference
from forge.analysis.fixes.logged import needs_in
from forge.analysis.fixes.proposal import ProposedEdit, other_changes, propose_rule, propose_test
from forge.base.errors import ForgeError, one_line
from forge.config.library import PRESETS
from forge.editing.splice import Source
from forge.records.lines import Record
from forge.records.logged_calls import is_abridged, subject_of
from forge.ui import file_dialogs, widgets
from forge.ui.file_dialogs import Opener
from forge.ui.permission_changes import show_consequences
from forge.ui.state.open_file import ViewPreferences
from forge.ui.state.store import Store
from forge.ui.state.workers import DISK, QUICK, LiveQuery, in_worker
from forge.ui.widgets import box, button, field, text

_ADD = "Add it"

_Answer = tuple[Source, ProposedEdit] | None
"""A preset's text and the proposed edit of it. It is None while no preset is chosen."""


class LogDialog:
    """Previews a rule or a test for one logged call, and adds it to a preset's unsaved text.

    Nothing is written to disk here. The user reviews and saves the edit like any other.
    """

    def __init__(
        self, store: Store, preferences: ViewPreferences, open_file: Opener, record: Record, *, as_rule: bool
    ) -> None:
        self._store, self._preferences, self._open = store, preferences, open_file
        self._record, self._as_rule = record, as_rule
        self._shown: _Answer = None
        writable = [entry for entry in store.of_kind(PRESETS) if not store.draft(entry.path).obstacle]
        self._paths = {entry.document.key: entry.path for entry in writable}
        chosen = next((key for key in self._paths if key == record.get("preset")), None)
        with widgets.dialog("Make a rule" if as_rule else "Make a test", wide=True) as self._dialog:
            self._describe_call()
            if chosen is None:
                self._offer_a_child()
            with box("line"):
                self._preset = field(ui.select(list(self._paths), label="In the preset", value=chosen))
                first = None
                if as_rule:
                    first = "allow"
                elif "answer" in record:
                    first = "ask"
                label = "From now on" if as_rule else "The test expects"
                self._verdict = field(ui.select(["allow", "ask", "deny"], label=label, value=first))
            self._live_query = LiveQuery(box(), self._question, self._show, failed=self._fail)
            self._preset.on_value_change(self._live_query.poke)
            self._verdict.on_value_change(self._live_query.poke)
            self._dialog.choices({_ADD: self._add})
        buttons = (each for each in self._dialog.descendants() if isinstance(each, ui.button))
        self._add_button = next(each for each in buttons if each.text == _ADD)
        self._add_button.disable()

    def _describe_call(self) -> None:
        record = self._record
        widgets.code(one_line(f"{record.get('tool')} {subject_of(record)}", 2000), "slab")
        if isinstance(cwd := record.get("cwd"), str) and Path(cwd) != self._store.layout.root:
            widgets.hint(one_line(f"It was made in the folder {self._store.short(cwd)}.", 600))
        if needs := needs_in(record, self._store.layout):
            widgets.hint(one_line(f"From the sandbox it wanted {', '.join(map(str, needs))}.", 600))
        if is_abridged(record):
            text("The log left out a secret or a heredoc, so this is not the call as it was.", "notice wary")

    def _offer_a_child(self) -> None:
        key = self._record.get("preset")
        under = f"under {one_line(str(key))}, which cannot be changed here" if key else "under no preset"
        text(f"The call ran {under}. What you add to another preset holds only when Pi runs under that.", "notice wary")
        if parent := next((each for each in self._store.of_kind(PRESETS) if each.document.key == key), None):

            def extend() -> None:
                self._dialog.close()
                file_dialogs.extend(self._store, parent, self._open)

            with box("line"):
                button(f"Extend {parent.name}", extend)

    def _question(self) -> Callable[[], _Answer]:
        """Read the controls, and return a function that works out the proposal."""
        if self._preset.value is None:
            return lambda: None
        layout, source = self._store.layout, self._store.draft(self._paths[self._preset.value]).source
        inventory, wanted = self._store.pi.inventory, self._verdict.value
        propose = propose_rule if self._as_rule else propose_test
        return lambda: (source, propose(layout, source, self._record, inventory, wanted))

    def _fail(self, problem: ForgeError) -> None:
        self._add_button.disable()
        widgets.failure(problem)

    def _show(self, answer: _Answer) -> None:
        self._shown = answer
        self._add_button.set_enabled(answer is not None and answer[1].source != answer[0])
        if answer is None:
            widgets.hint("Choose a preset." if self._paths else "You have no preset of your own to put it in.")
            return
        source, proposal = answer
        if proposal.obstacle:
            text(proposal.obstacle, "notice wary")
            return
        is_edited = proposal.source != source
        if is_edited:
            widgets.difference(source.text, proposal.source.text)
        with box("line top"):
            text("The call then gets" if is_edited else "Nothing to add. The call gets")
            widgets.verdict(proposal.ruling.verdict)
            text(proposal.ruling.reason, "hint grow")
        for note in proposal.notes:
            widgets.hint(note)
        if proposal.reach:
            with widgets.named(box("stack tight"), "What else it changes").props("role=group"):
                widgets.heading("What else it changes")
                for reach in proposal.reach:
                    text(self._store.brief(reach))
                work = partial(other_changes, self._store.layout, source, proposal.source, self._record)
                LiveQuery(box("stack tight"), lambda: work, partial(self._show_examples, source.path), worker=DISK)

    def _show_examples(self, selector: str, found: Difference) -> None:
        if found.wider or found.narrower:
            show_consequences(self._store, {selector: found})

    async def _add(self) -> None:
        seen, answer = self._shown, await in_worker(QUICK, self._question())
        if answer is None or answer != seen:
            self._live_query.poke()
            raise ForgeError("The proposal has just changed. Look at it again.")
        source, proposal = answer
        draft = self._store.draft(Path(source.path))
        if draft.text != source.text:
            raise ForgeError("The preset has just changed. Try again.")
        draft.text = proposal.source.text
        self._store.announce(draft)
        if not self._as_rule:
            self._preferences.pane = "Tests"
        self._preferences.section = "Rules" if self._as_rule else "Tests"
        self._open(draft.path)
