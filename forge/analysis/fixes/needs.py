"""Giving confined commands a host, a port or a path, so that no request for it is needed."""

from forge.analysis.editor.inherited import as_data
from forge.analysis.fixes.amendment import MAX_EDITS, Amendment
from forge.analysis.fixes.edits import Reach
from forge.analysis.fixes.files import EditedFiles
from forge.analysis.fixes.logged import SandboxNeed
from forge.base import domains
from forge.base.paths import Target, target_of
from forge.config.presets import LoadedPreset
from forge.policy import causes
from forge.policy.decision import ToolCall
from forge.policy.file_access import Level, any_file_in
from forge.policy.judge.context import CallContext
from forge.policy.judge.grants import causes_for_hosts, causes_for_ports, is_port
from forge.policy.sandbox_status import NO_SANDBOX, assumed_sandbox


def provide(files: EditedFiles, need: SandboxNeed) -> bool:
    """Edits the files until a confined command has what it needs without asking. Returns whether it has."""
    step = {"hosts": _host, "ports": _port, "read": _path, "write": _path}.get(need.kind)
    for _ in range(MAX_EDITS):
        context = CallContext.of(files.gate.rulebook, ToolCall("bash"), assumed_sandbox(live=True))
        preset, before = files.gate.preset, files.workspace
        if step is None or preset is None or not context.live:
            break
        # Each step says whether the need is met, and otherwise makes one edit towards that where it can.
        if step(files, preset, context, need):
            return True
        if files.workspace is before:
            break
    return False


def _host(files: EditedFiles, preset: LoadedPreset, context: CallContext, need: SandboxNeed) -> bool:
    host, listed = need.subject, preset.model.sandbox.network
    if "*" in host or not domains.is_pattern(host):
        return False
    if cause := next((each for each in causes_for_hosts(context, [host]) if each.type is not causes.MORE_HOSTS), None):
        amendment = Amendment(files)
        if rule := amendment.rule_behind(cause):
            amendment.free_host(rule, host)
    elif domains.listed(context.rulebook.sandbox_settings.hosts, host):
        return True
    elif host not in listed:
        source = files.source(preset.source.path).put(("sandbox", "network"), [*as_data(listed), host])
        files.apply(source, "host", host, Reach("host", host))
    return False


def _port(files: EditedFiles, preset: LoadedPreset, context: CallContext, need: SandboxNeed) -> bool:
    listed = preset.model.sandbox.local_ports
    if not (need.subject.isdecimal() and is_port(port := int(need.subject))):
        return False
    if any(cause.type is not causes.MORE_PORTS for cause in causes_for_ports(context, [port])):
        return False
    if port not in listed:
        source = files.source(preset.source.path).put(("sandbox", "localPorts"), [*listed, port])
        files.apply(source, "port", port, Reach("port", need.subject))
    return port in listed


def _path(files: EditedFiles, preset: LoadedPreset, context: CallContext, need: SandboxNeed) -> bool:
    rulebook, amendment = context.rulebook, Amendment(files)
    target = target_of(need.subject, rulebook.disk)
    if target is None or context.file_access is None:
        return False
    is_folder = rulebook.disk.is_folder(target.real)
    probe = Target(*map(any_file_in, target)) if is_folder else target
    # With a sandbox the judge leaves some paths to the kernel, so the rules are asked as if there were none.
    check = CallContext.of(rulebook, context.call, NO_SANDBOX).path_check()
    accesses = ("read",) if need.kind == "read" else ("read", "write")
    cause = next((cause for access in accesses for cause in check.path(need.subject, probe, access)), None)
    if cause is None:
        level = context.file_access.level(probe, context.rules.on_paths)
        return level >= (Level.READ_ONLY if need.kind == "read" else Level.WRITABLE)
    if cause.type is causes.PATH and (rule := amendment.rule_behind(cause)):
        amendment.free_path(rule, target.real, "write" if need.kind == "read" else None, with_contents=is_folder)
    return False
