"""Describing the paths, hosts and variables that a preset's sandbox allows on this machine."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from forge.base.paths import inside
from forge.masking.stand_ins import MaskedText
from forge.policy.decision import Placement, ToolCall
from forge.policy.file_access import FileAccess, Level
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_settings import SandboxSettings
from forge.policy.sandbox_status import SandboxStatus
from forge.sandbox.engines.base import DifferingEngine
from forge.sandbox.environment import left_out_variables, masked_variables
from forge.sandbox.plan.mounts import Confinement, Mount, MountPlanner
from forge.sandbox.plan.scan import Found, Scanner
from forge.sandbox.runner import SandboxRunner
from forge.sandbox.secrets.credential_supply import CredentialSupply
from forge.sandbox.secrets.stand_in_files import StandInFiles
from forge.sandbox.workspace.placeholders import make_mount_points


@contextmanager
def tried_sandbox(rulebook: Rulebook) -> Iterator[SandboxRunner]:
    """Starts a sandbox, which runs its self-test, and closes it afterwards. Its `status` says how the test went."""
    sandbox = SandboxRunner(rulebook)
    try:
        sandbox.start()
        yield sandbox
    finally:
        sandbox.close()


def _masked(file_access: FileAccess, planned: Confinement, found: Sequence[Found]) -> Mapping[str, MaskedText]:
    matchers = file_access.rulebook.for_tool("bash").on_paths
    return StandInFiles(file_access, file_access.tmp).wanted(planned, found, matchers, ())


def _credentials(settings: SandboxSettings) -> list[str]:
    return [f"{name}: {', '.join(hosts)}" for name, hosts in settings.credentials.items()]


def _registry_tokens(file_access: FileAccess, masked: Mapping[str, MaskedText]) -> list[str]:
    tokens = CredentialSupply(file_access, file_access.tmp).registry_tokens(os.environ, masked)
    return sorted({f"{each.name}: {each.host} (from your own settings, for downloads only)" for each in tokens})


def _by_level(file_access: FileAccess, mounts: Sequence[Mount], masked: list[str]) -> dict[str, list[str]]:
    def at(level: Level) -> list[str]:
        return [mount.path for mount in mounts[1:] if mount.kind not in ("link", "shared") and mount.level is level]

    # A path that is not named is read-only anyway, so only those that could otherwise be written are listed.
    exceptions = [path for path in at(Level.READ_ONLY) if file_access.in_reach(file_access.on_disk(path))]
    hidden = [path for path in at(Level.HIDDEN) if path not in masked]
    return {"writable": at(Level.WRITABLE), "readOnly": exceptions, "hidden": hidden, "masked": masked}


def foresee(rulebook: Rulebook) -> dict[str, list[str]] | None:
    """Returns what a sandbox would do with the files that exist now, or None if the sandbox is off.

    Unlike starting a sandbox, this changes nothing in the project.
    """
    if rulebook.sandbox_settings.mode == "off":
        return None
    with tempfile.TemporaryDirectory() as folder:
        file_access = FileAccess.of(rulebook, SandboxStatus(tmp=os.path.realpath(folder)))
        make_mount_points(file_access)
        with closing(Scanner(file_access)) as scanner:
            found = scanner.run()
        mounts = MountPlanner(file_access, rulebook.for_tool("bash").on_paths).mounts(found)
        masked = list(_masked(file_access, Confinement(mounts), found))
    hosts = [
        host for host in rulebook.sandbox_settings.hosts if not any(m.covers_host(host) for m in rulebook.closed_hosts)
    ]
    return _by_level(file_access, mounts, masked) | {
        "network": hosts,
        "credentials": _credentials(rulebook.sandbox_settings),
    }


def caches_of(sandbox: SandboxRunner) -> dict[str, list[str]]:
    """Returns the person's package caches that commands get through an overlay, and those that they do not."""
    provided = sandbox.plan_caches()
    if provided is None:
        return {"warmCaches": [], "coldCaches": []}
    warm = dict.fromkeys(each.real for each in provided.warm)
    return {
        "warmCaches": [path for path in warm if not any(inside(os.path.dirname(path), other) for other in warm)],
        "coldCaches": [f"{each.path} ({each.tool}): {why}" for each, why in provided.cold],
    }


def describe(sandbox: SandboxRunner) -> dict[str, Any]:
    settings, file_access = sandbox.rulebook.sandbox_settings, FileAccess.of(sandbox.rulebook, sandbox.status)
    confinement = sandbox.plan(ToolCall("bash"), Placement(confined=True))
    masked = _masked(file_access, confinement, sandbox.guard.scan()) if sandbox.status.enforces.stand_ins else {}
    variables = masked_variables(os.environ, settings)
    return {
        "mode": settings.mode,
        "live": sandbox.engine is not None,
        "engine": sandbox.engine.name if sandbox.engine else None,
        "differences": list(sandbox.engine.differences) if isinstance(sandbox.engine, DifferingEngine) else [],
        "problem": sandbox.status.problem,
        "remedy": sandbox.status.remedy or None,
        **_by_level(file_access, confinement.mounts, list(masked)),
        "shared": [mount.path for mount in confinement.mounts if mount.kind == "shared"],
        **caches_of(sandbox),
        "network": list(confinement.hosts),
        "localPorts": settings.local_ports,
        "publish": settings.published,
        "sign": settings.signing,
        "limits": [str(each) for each in sandbox.limiter.statuses()] if sandbox.limiter else [],
        "withheld": sorted([*variables, *left_out_variables(os.environ, settings)]),
        "credentials": [*_credentials(settings), *_registry_tokens(file_access, {**variables, **masked})],
        "outside": sandbox.rulebook.outside.listing(),
    }
