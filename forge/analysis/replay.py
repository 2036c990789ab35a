"""What a preset would have decided on a recorded session."""

from collections.abc import Iterator
from pathlib import Path

from forge.analysis.cases import arrange, assuming_registered
from forge.config.models import Case, ToolChanges
from forge.engine import UNOPPOSED, Forge
from forge.policy.decision import Decision
from forge.records.sessions import CustomEntry, RecordedCall, SessionFile
from forge.session import entries

_UNRECORDED = Decision("ask", "Pi did not record its arguments, so the rules cannot be applied")


def _open_where_it_ran(selector: str, file: SessionFile) -> Forge:
    here = Forge.open(selector)
    same_project = Path(file.cwd).resolve().is_relative_to(here.layout.root)
    exact = here.preset.source.path if here.preset else selector
    return Forge.open(exact, file.cwd, root=str(here.layout.root) if same_project else None)


def _follow(forge: Forge, entry: CustomEntry, enabled: dict[str, str | ToolChanges]) -> None:
    """A recorded binding counts only if the preset on trial offers it too."""
    offers = forge.preset.offers if forge.preset else {}
    match entry:
        case CustomEntry(entries.CAPABILITY, {"event": "disable", "id": str(ended)}):
            enabled.pop(ended, None)
        case CustomEntry(entries.CAPABILITY, {"activation": {"id": str(started), "name": str(name)}}) if name in offers:
            enabled[started] = name
        case CustomEntry(entries.CAPABILITY, {"activation": {"id": str(started), "preset": None} as unbound}):
            enabled[started] = ToolChanges(add=tuple(unbound["add"]), remove=tuple(unbound["remove"]))


def replay(selector: str, file: SessionFile) -> Iterator[tuple[RecordedCall, Decision]]:
    forge = _open_where_it_ran(selector, file)
    enabled: dict[str, str | ToolChanges] = {}
    for item in file:
        if isinstance(item, CustomEntry):
            _follow(forge, item, enabled)
            continue
        case = Case(tool=item.call.tool, capabilities=tuple(enabled.values()))
        if item.call.parent is None:
            # The model could call it, so it was active.
            case.baseline = (*case.baseline, item.call.tool)
        arrange(forge, assuming_registered(case))
        decision = forge.judge(item.call)
        if decision and decision.verdict == "allow" and not item.input_known:
            decision = _UNRECORDED
        yield item, decision or UNOPPOSED
