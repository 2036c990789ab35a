"""The edits that would end a question in the audit log, for `forge log --summary`."""

from contextlib import suppress
from typing import Any

from forge.analysis.cases import assuming_registered
from forge.analysis.editor.workspace import Workspace
from forge.analysis.fixes.amendment import Amendment
from forge.analysis.fixes.edits import SuggestedEdit
from forge.analysis.fixes.files import EditedFiles
from forge.analysis.fixes.logged import needs_in, whole_input
from forge.analysis.fixes.needs import provide
from forge.base.errors import ForgeError
from forge.config.layout import find_layout
from forge.config.models import Case, ToolChanges
from forge.loading.setup import NONE
from forge.policy.decision import Decision
from forge.records.lines import Record
from forge.records.logged_calls import input_in, is_abridged
from forge.records.questions import kind_and_file, logged_subject, question_in


def _case(tool: str, arguments: dict[str, Any], *, sandbox: bool) -> Case:
    """Returns a case for a logged call. Its tool is turned on, or there would have been no question."""
    on = (ToolChanges(add=(tool,)),)
    return assuming_registered(Case(tool=tool, input=arguments, capabilities=on, sandbox=sandbox))


def _is_the_same_question(record: Record, decision: Decision) -> bool:
    """Whether today's decision asks the question that the record holds.

    Files are compared and lines are not, since an edit elsewhere in the file moves a rule.
    """
    asked = question_in(record)
    if asked is None or decision.verdict != "ask" or not decision.causes:
        return False
    if record.get("confined", decision.confined) != decision.confined:
        return False
    deciding = decision.causes[0]
    kind, file = kind_and_file(deciding)
    if file != asked.file or asked.subject not in (None, logged_subject(deciding)):
        return False
    if asked.causes and asked.causes[0] != (kind, file):
        return False
    # A cause that is missing now, such as an automatic preset's, would go on asking whatever is edited.
    return set(asked.causes) <= set(map(kind_and_file, decision.causes))


def suggest(record: Record) -> list[SuggestedEdit]:
    """Returns edits that together would allow a call that was asked about.

    The list is empty if the log kept too little of the call, if the files no longer ask this, or if no edit helps.
    """
    # A record is whatever JSON was in the log, so any key may be missing or of the wrong type.
    with suppress(ForgeError, OSError, AttributeError, KeyError, TypeError, ValueError):
        if is_abridged(record) or "original" in record:
            return []
        workspace = Workspace(find_layout(record["cwd"]), {})
        files = EditedFiles(workspace, str(record.get("preset") or NONE), only_preset=False)
        amendment, needs = Amendment(files), needs_in(record, workspace.layout)
        # The log does not always tell whether a sandbox was running, so each way that asks the logged question counts.
        both = (_case(str(record["tool"]), whole_input(record), sandbox=sandbox) for sandbox in (True, False))
        cases = [case for case in both if _is_the_same_question(record, amendment.decide(case))]
        if cases and needs:
            cases = [_case("bash", input_in(record), sandbox=True)]
        if not (cases and all(provide(files, need) for need in needs)):
            return []
        # With its needs met, the plain call may turn out to be denied. That is no question to end.
        if all(amendment.decide(case).verdict != "deny" and amendment.settle(case) for case in cases):
            return files.edits
    return []
