"""Shows the file as editable text, with each diagnostic at its line."""

from nicegui import ui
from nicegui.events import GenericEventArguments

from forge.base.errors import printable
from forge.ui.state.open_file import OpenFile


class TextView(ui.element, component="static/text_view.js"):
    """A CodeMirror editor that exchanges the whole text with the server. Its browser half is static/text_view.js.

    NiceGUI's own element sends changes by offset, and sends its text again whenever a line is marked, which garbles
    fast typing.
    """

    def __init__(self, file: OpenFile) -> None:
        super().__init__()
        self._file, draft = file, file.draft
        self._pieces: list[str] = []
        self._shown = (draft.text, draft.reading)
        self._saved = draft.saved
        self.props.update(text=draft.text, reading=draft.reading, name=f"{file.store.id} {printable(str(file.path))}")
        self.props.update(
            locked=bool(draft.obstacle), language="JSON" if file.path.suffix.lower() == ".json" else "YAML"
        )
        self.classes("text-view").on("typed", self._typed)
        file.changed.listen(self, self._follow)
        file.marked.listen(self, self._mark)

    def reveal(self, line: int) -> None:
        self.run_method("reveal", line)

    def _typed(self, event: GenericEventArguments) -> None:
        """Take one piece of the browser's text. The draft changes only when the last piece has arrived."""
        sent, draft = event.args, self._file.draft
        self._pieces[sent["index"] :] = [sent["piece"]]
        if len(self._pieces) == sent["count"] and not draft.obstacle:
            draft.take("".join(self._pieces), sent["reading"])
            self._shown = (draft.text, draft.reading)
            self.run_method("acknowledge", sent["serial"], draft.reading)
            self._file.store.announce(draft)

    def _follow(self) -> None:
        """Send the draft's text to the browser, unless the browser has it already.

        Ctrl+Z takes back a form's edit or a discard. It stops at a change from disk, which is somebody else's work.
        """
        draft = self._file.draft
        is_from_disk, self._saved = draft.saved != self._saved, draft.saved
        if self._shown != (current := (draft.text, draft.reading)):
            self._shown = current
            self.run_method("replace", *current, is_from_disk)

    def _mark(self) -> None:
        file = self._file
        found = [(each.origin.line, each.level, printable(each.message)) for each in file.diagnostics if each.origin]
        self.run_method("mark", [*((line, "deciding", "") for lines in file.deciding_lines for line in lines), *found])
