"""The screen that shows the audit log."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from forge.analysis.log.outcomes import REFUSED, outcome_of
from forge.analysis.log.records import Filter, newest, was_asked
from forge.base.errors import one_line
from forge.records.answers import answer_in_words
from forge.records.lines import Record
from forge.records.logged_calls import subject_of
from forge.ui import widgets
from forge.ui.file_dialogs import Opener
from forge.ui.log_dialog import LogDialog
from forge.ui.state.open_file import ViewPreferences
from forge.ui.state.store import Store
from forge.ui.state.workers import DISK, LiveQuery
from forge.ui.widgets import box, button, field

_PAGE = 50
_OUTCOMES = {"": "All", "deny": "Blocked", REFUSED: "Refused by the sandbox", "asked": "Asked", "allow": "Allowed"}


class LogView:
    """Lists the newest logged calls that pass the filters. A blocked or asked call can become a rule or a test."""

    def __init__(self, store: Store, preferences: ViewPreferences, open_file: Opener) -> None:
        self._store, self._preferences, self._open = store, preferences, open_file
        self._count = _PAGE
        with box("screen"):
            widgets.heading("Audit log", 1)
            with box("line"):
                self._text = field(ui.input("Command, path or reason")).props("debounce=200")
                self._outcome = field(ui.select(_OUTCOMES, label="Outcome", value=""))
                self._tool = field(ui.input("Tool")).props("debounce=200")
                self._preset = field(ui.input("Preset")).props("debounce=200")
                self._here = ui.switch("This project only", value=True)
                widgets.icon_button("refresh", "Read the log again", lambda: self._live_query.poke())
            self._live_query = LiveQuery(box("stack tight"), self._question, self._show, worker=DISK)
        for control in (self._text, self._outcome, self._tool, self._preset, self._here):
            control.on_value_change(self._live_query.poke)

    def _question(self) -> Callable[[], list[Record]]:
        outcome = self._outcome.value
        wanted = Filter(
            verdict=outcome if outcome in ("allow", "deny", REFUSED) else None,
            tool=self._tool.value or None,
            preset=self._preset.value or None,
            asked=outcome == "asked",
            text=self._text.value or "",
            project=self._store.layout.root if self._here.value else None,
            by_part=True,
        )
        return partial(newest, self._store.layout, wanted, self._count + 1)

    def _more(self) -> None:
        self._count += _PAGE
        self._live_query.poke()

    def _show(self, records: list[Record]) -> None:
        if not records:
            widgets.empty("No call matches. Calls are recorded while Pi runs under a preset or a policy.")
        for record in records[: self._count]:
            self._record(record)
        if len(records) > self._count:
            with box("line"):
                button("Show older calls", self._more)

    def _record(self, record: Record) -> None:
        was_blocked_or_asked = record.get("verdict") != "allow" or was_asked(record)
        with box("item"):
            with box("line top"):
                widgets.verdict(one_line(outcome_of(record)))
                if was_asked(record):
                    widgets.chip("asked", "wary")
                widgets.code(one_line(f"{record.get('tool') or 'no call'} {subject_of(record)}", 600), "grow")
                # No rule on the command would change what it is asked about while it runs.
                if was_blocked_or_asked and record.get("event") != "answer":
                    for label in ("rule", "test"):
                        opening = partial(
                            LogDialog, self._store, self._preferences, self._open, record, as_rule=label == "rule"
                        )
                        button(f"Make a {label}", opening, "quiet")
            when = f"{str(record.get('time'))[:19].replace('T', ' ')} UTC · {record.get('preset') or 'no preset'}"
            widgets.hint(one_line(f"{when} · {record.get('reason')}" if was_blocked_or_asked else when, 600))
            if answer := answer_in_words(record):
                widgets.hint(answer)
