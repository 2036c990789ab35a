"""The "Try a call" pane: one call, judged against the unsaved text."""

from functools import partial
from typing import Any

from nicegui import ui

from forge.analysis.editor.trial import Ruling, Trial, case_for, input_of, kept_as_test, main_argument, trial
from forge.analysis.editor.workspace import Workspace
from forge.analysis.sandbox_report import foresee
from forge.base.errors import ForgeError, one_line
from forge.config.library import CAPABILITIES, PRESETS
from forge.ui import widgets
from forge.ui.state.open_file import OpenFile
from forge.ui.state.workers import DISK
from forge.ui.widgets import box, field, text

_ARGUMENTS = {"command": "Command", "path": "Path", None: "Arguments, as JSON"}
_SANDBOX = {
    "hidden": "Hidden",
    "masked": "Masked",
    "readOnly": "Read-only",
    "writable": "Writable",
    "network": "Hosts it reaches",
    "credentials": "Credentials",
}
_MAX_SHOWN = 40


class TrialPane:
    """Shows the verdict on a call that the user types, the lines that decide it, and what the sandbox would hide.

    The call is only judged. It never runs.
    """

    def __init__(self, file: OpenFile) -> None:
        self._file, self._preferences = file, file.preferences
        self._inputs()
        answer = box().props("aria-live=polite")
        self._verdict_query = file.follow(answer, self._judge, self._show, failed=self._failed)
        with ui.expansion("What the sandbox would hide", value=True).props("dense").classes("fold"):
            self._sandbox_query = file.follow(
                box(), self._foresee, self._show_sandbox, failed=self._unforeseen, worker=DISK, pause=0.7
            )

    @property
    def _selector(self) -> str:
        return str(self._file.path) if self._file.kind is PRESETS else self._preferences.preset

    def _inputs(self) -> None:
        preferences, store = self._preferences, self._file.store
        self._argument = field(ui.textarea(_ARGUMENTS[main_argument(preferences.tool)], value=preferences.argument))
        self._argument.props("autogrow").classes("mono").on_value_change(lambda e: self._set(argument=e.value or ""))
        with box("line"):
            tools = list(dict.fromkeys([*store.pi.inventory.tools, preferences.tool]))
            tool = field(ui.select(list(tools), label="Tool", value=preferences.tool, new_value_mode="add-unique"))
            tool.on_value_change(lambda: self._choose_tool(tool, tools))
            if self._file.kind is not PRESETS:
                presets = ["none", *(entry.document.key for entry in store.of_kind(PRESETS))]
                preferences.preset = preferences.preset if preferences.preset in presets else "none"
                under = field(ui.select(presets, label="Under the preset", value=preferences.preset))
                under.on_value_change(lambda e: self._set(preset=e.value))
            bound = getattr(self._file.entry.document.model, "capabilities", ())
            names = dict.fromkeys([*(each.id for each in bound), *(each.name for each in store.of_kind(CAPABILITIES))])
            typed = self._file.typed
            typed.capabilities = [name for name in typed.capabilities if name in names]
            enabled = field(ui.select(list(names), label="With capabilities", multiple=True, value=typed.capabilities))
            enabled.on_value_change(lambda e: self._enable(e.value))
            ui.switch("A sandbox can start", value=preferences.sandbox, on_change=lambda e: self._set(sandbox=e.value))

    def _choose_tool(self, select: ui.select, listed: list[str]) -> None:
        """Take part of a listed tool's name for that tool. Any other name is a tool that this Pi does not have."""
        typed = (select.value or "").strip() or self._preferences.tool
        part = typed.casefold()
        matching = sorted((name for name in listed if part in name.casefold()), key=lambda n: n.casefold().find(part))
        name = typed if typed in listed or not matching else matching[0]
        if name != select.value:
            select.set_options(list(dict.fromkeys([*listed, name])), value=name)
            select.run_method("updateInputValue", name, True)
        self._set(tool=name)

    def _enable(self, names: list[str]) -> None:
        self._file.typed.capabilities = list(names)
        self._set()

    def _set(self, **choices: object) -> None:
        vars(self._preferences).update(choices)
        if "tool" in choices:
            self._argument.set_label(_ARGUMENTS[main_argument(self._preferences.tool)])
        self._verdict_query.poke()
        if "preset" in choices:
            self._sandbox_query.poke()

    def _judge(self, workspace: Workspace) -> tuple[dict[str, Any], Trial] | None:
        preferences = self._preferences
        # A blank or a newline at either end cannot be seen, and would make a path another file's.
        argument = preferences.argument.strip()
        if not argument and main_argument(preferences.tool):
            return None
        given, capabilities = input_of(preferences.tool, argument or None), self._file.typed.capabilities
        inventory = self._file.store.pi.inventory
        case = case_for(preferences.tool, given, inventory, capabilities, sandbox=preferences.sandbox)
        return case, trial(workspace, self._selector, case)

    def _failed(self, problem: ForgeError) -> None:
        self._file.mark(deciding=())
        self._file.show_failure(problem)

    def _show(self, answer: tuple[dict[str, Any], Trial] | None) -> None:
        if answer is None:
            self._file.mark(deciding=())
            widgets.empty("Type a command or a path, such as git push or .env. It is only judged: nothing runs.")
            return
        case, (whole, parts, notes) = answer
        self._file.mark(deciding=[whole, *parts])
        with box(f"outcome {whole.verdict}"):
            with box("line top"):
                widgets.verdict(whole.verdict)
                text(whole.reason, "grow")
            self._rule(whole)
            for note in notes:
                widgets.hint(note)
            if self._file.kind is PRESETS and not self._file.draft.obstacle:
                with box("line"):
                    widgets.button("Keep as a test", partial(self._keep, case, whole.verdict), icon="push_pin")
        if len(parts) > 1:
            widgets.heading("Part by part")
            for part in parts[:_MAX_SHOWN]:
                self._part(part)

    def _rule(self, ruling: Ruling) -> None:
        if ruling.origin:
            with box("line"):
                widgets.hint("Decided at")
                self._file.place(ruling.origin)
        if ruling.excerpt:
            widgets.code(ruling.excerpt, "slab deciding")

    def _part(self, part: Ruling) -> None:
        with box("item"):
            with box("line top"):
                widgets.verdict(part.verdict)
                widgets.code(one_line(part.subject, 300), "grow")
                if part.origin:
                    self._file.place(part.origin)
            widgets.hint(part.reason)

    async def _keep(self, case: dict[str, Any], verdict: str) -> None:
        await self._file.edit(lambda source: kept_as_test(source, case, verdict))
        widgets.tell(f"It is now a test that expects {verdict}. Save to keep it.")

    def _foresee(self, workspace: Workspace) -> dict[str, list[str]] | None:
        return foresee(workspace.open(self._selector).rulebook)

    def _unforeseen(self, problem: ForgeError) -> None:
        widgets.hint(f"Not known: {self._file.store.brief(problem)}")

    def _show_sandbox(self, held: dict[str, list[str]] | None) -> None:
        if held is None:
            widgets.hint("There is no sandbox, so whatever a command starts can read and write all that you can.")
            return

        def listed(names: list[str]) -> str:
            lines = [one_line(self._file.store.short(name), 300) for name in names[:_MAX_SHOWN]]
            if len(names) > _MAX_SHOWN:
                lines.append(f"and {len(names) - _MAX_SHOWN:,} more")
            return "\n".join(lines)

        widgets.facts({title: listed(held[name]) or "None" for name, title in _SANDBOX.items()})
        widgets.hint("Of the files that are there now. Everything else is read-only.")
