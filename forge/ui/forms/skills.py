"""The form's section on skills, where the user picks from the skills that Pi really has."""

from functools import partial
from typing import Any

from nicegui import background_tasks, ui

from forge.analysis.editor.skills import SkillStatus, skill_statuses
from forge.base.errors import ForgeError, printable
from forge.config.models import Skills
from forge.editing.splice import Source
from forge.hosts.rpc.skill_listing import FoundSkill
from forge.ui import widgets
from forge.ui.forms.fields import many
from forge.ui.forms.form import Form
from forge.ui.widgets import box

_ALLOW, _DENY = ("skills", "allow"), ("skills", "deny")


class SkillList:
    """A checkbox for each skill, which shows whether the model may use it, above the two lists as text.

    Unticking always writes to `deny`. Taking the name out of `allow` could empty that list, and so lift the limit.
    """

    def __init__(self, form: Form) -> None:
        self._form, self._pi = form, form.file.store.pi
        self._statuses: dict[str, SkillStatus] = {}
        self._rows: dict[str, tuple[ui.checkbox, Any]] = {}
        self._is_syncing = False
        self._list, self._fields = box(), box()
        with self._list:
            widgets.hint("Asking Pi for its skills…")
        self._draw_fields()
        background_tasks.create(self._learn())

    def _draw_fields(self) -> None:
        with self._fields.clear():
            many(self._form, Skills, ("skills",), {"allow": "", "deny": ""})

    async def _learn(self, *, again: bool = False) -> None:
        found = await self._pi.skills(again=again)
        if self._list.is_deleted:
            return
        self._rows = {}
        with self._list.clear():
            with box("line"):
                if isinstance(found, ForgeError):
                    widgets.text(
                        f"Pi's skills cannot be listed, so type their names below: {found}", "notice wary grow"
                    )
                else:
                    widgets.text("Tick those that the model may use." if found else "Pi finds no skills here.", "grow")
                widgets.button("Ask Pi again", partial(self._learn, again=True), "quiet", "refresh")
            if found and not isinstance(found, ForgeError):
                self._draw_rows(found)

    def _draw_rows(self, found: list[FoundSkill]) -> None:
        # Of several files with one name, the one that Pi loads stands for the skill.
        for skill in sorted(found, key=lambda each: (each.name, bool(each.problem))):
            if skill.name and skill.name not in self._rows:
                with box("line"):
                    tick = ui.checkbox(printable(skill.name), value=None).props("dense").set_enabled(False)
                    tick.on_value_change(partial(self._ticked, skill.name))
                    widgets.chip(skill.scope)
                    widgets.hint(skill.problem or "")
                    self._rows[skill.name] = (tick, widgets.hint(""))
        file = self._form.file
        file.follow(
            box(), partial(skill_statuses, path=file.path, names=[*self._rows]), self._show, failed=self._failed
        )

    def _show(self, statuses: dict[str, SkillStatus]) -> None:
        self._statuses, self._is_syncing = statuses, True
        for name, (tick, why) in self._rows.items():
            status = statuses.get(name)
            tick.set_value(status.is_allowed if status else None)
            tick.set_enabled(bool(status and not status.obstacle and not self._form.is_locked))
            why.set_text(printable(status.obstacle) if status else "")
        self._is_syncing = False

    def _failed(self, _: ForgeError) -> None:
        self._show({})
        widgets.hint("Once the errors are fixed, this shows which skills are allowed.")

    def _ticked(self, name: str, event: Any) -> Any:
        return None if self._is_syncing else widgets.guarded(partial(self._write, name, on=event.value))()

    async def _write(self, name: str, *, on: bool) -> None:
        form, status = self._form, self._statuses[name]
        inherited = form.inherited[_ALLOW].value if _ALLOW in form.inherited else []

        def change(source: Source) -> Source:
            denied, allowed = source.get(_DENY, []), source.get(_ALLOW, inherited)
            if on and not status.is_within_allow and name not in allowed:
                source = source.put(_ALLOW, [*allowed, name])
            if on != (name in denied):
                return source
            denied = [each for each in denied if each != name] if on else [*denied, name]
            return source.put(_DENY, denied) if denied else source.remove(_DENY, prune=True)

        await form.write(change, (*_DENY, name))
        if not self._fields.is_deleted:
            self._draw_fields()


def skills_section(form: Form) -> None:
    SkillList(form)
