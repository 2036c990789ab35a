"""Stores an approval ahead of time, for `forge allow` and `/forge allow`.

The request is judged as if the model had made it, so this stores nothing that "Always allow" could not.
"""

from collections.abc import Iterator
from urllib.parse import urlsplit

from forge.base import domains
from forge.base.errors import ForgeError, one_line, suggestion
from forge.base.paths import inside
from forge.policy import causes
from forge.policy.approvals import Approval
from forge.policy.causes import Cause
from forge.policy.decision import ToolCall
from forge.policy.file_access import FileAccess
from forge.policy.judge import grants
from forge.policy.judge.context import CallContext
from forge.policy.private_tmp import IMAGINED
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import SandboxStatus
from forge.policy.toolset import ESCALATION_TOOL
from forge.records.approvals import Approvals

KINDS = ("host", "read", "write", "port")


def causes_of_request(rulebook: Rulebook, kind: str, value: str) -> Iterator[Cause]:
    context = CallContext.of(rulebook, ToolCall(ESCALATION_TOOL), SandboxStatus())
    if kind == "host":
        if not domains.is_pattern(value) or domains.canonical(value) == "*":
            raise ForgeError(
                f"'{one_line(value)}' is not a host. Write it as {_host_in(value)}, with no scheme or port."
            )
        return grants.causes_for_hosts(context, [domains.canonical(value)])
    if kind == "port":
        if not (value.isascii() and value.isdigit() and len(value) < 6 and grants.is_port(int(value))):
            raise ForgeError(f"'{one_line(value)}' is not a port. Give a number from 1 to 65535.")
        return grants.causes_for_ports(context, [int(value)])
    if not grants.is_path(value):
        raise ForgeError(f"'{one_line(value)}' is not a path.")
    file_access = FileAccess.of(rulebook, SandboxStatus())
    return grants.causes_for_path(context._replace(file_access=file_access).path_check(), value, kind)


def _host_in(text: str) -> str:
    try:
        host = urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        host = ""
    return host if domains.is_pattern(host) and host != "*" else "example.com or *.example.org"


def _approval(kind: str, cause: Cause) -> Approval | None:
    if cause.type is causes.MORE_HOSTS:
        return Approval("host", cause.subject)
    if cause.type is causes.MORE_PORTS:
        return Approval("port", cause.subject)
    return Approval("read" if kind == "read" else "write", cause.wanted.path) if cause.wanted else None


def allow(rulebook: Rulebook, kind: str, value: str) -> str:
    """Store the approval, and return what to tell the person. Raises `ForgeError` if no approval could open it."""
    if kind not in KINDS:
        raise ForgeError(f"'{one_line(kind)}' is not host, read, write or port. {suggestion(kind, KINDS)}".strip())
    found = list(causes_of_request(rulebook, kind, value))
    if denial := next((cause for cause in found if cause.verdict == "deny"), None):
        where = f" ({denial.cited})" if denial.cited else ""
        remedy = "Use `forge allow port NUMBER` instead." if denial.type is causes.OWN_MACHINE else denial.remedy
        raise ForgeError(f"No approval can allow that: {denial.sentence.rstrip('.')}{where}. {remedy}".strip())
    approval = next(filter(None, (_approval(kind, cause) for cause in found)))
    if inside(approval.entry, IMAGINED):
        raise ForgeError(f"{one_line(value)} does not exist. Commands can already use their own /tmp.")
    Approvals(rulebook.layout).change(lambda given: [*given, approval])
    lines = [f"Always allowed in this project: {approval.scope}."]
    if kind in ("read", "write") and not rulebook.disk.exists(approval.entry):
        lines.append("It does not exist yet.")
    lines += dict.fromkeys(
        f"You will still be asked, because {cause.sentence.rstrip('.')}."
        for cause in found
        if not _approval(kind, cause)
    )
    if rulebook.sandbox_settings.own is None:
        lines.append("It counts only under a preset with a sandbox, such as coding.")
    return "\n".join(lines)
