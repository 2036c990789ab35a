"""What a preset's sandbox holds, here and now."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from forge.config.models import Names
from forge.policy.bounds import Level
from forge.policy.decision import Placement, ToolCall
from forge.policy.rulebook import Rulebook
from forge.sandbox.environment import is_withheld
from forge.sandbox.runner import Sandbox


@contextmanager
def tried_sandbox(rulebook: Rulebook) -> Iterator[Sandbox]:
    """A sandbox whose proof has been run. Its `standing` says how that went."""
    sandbox = Sandbox(rulebook)
    try:
        sandbox.start()
        yield sandbox
    finally:
        sandbox.close()


def describe(sandbox: Sandbox) -> dict[str, Any]:
    terms, bounds = sandbox.rulebook.terms, sandbox.rulebook.bounds(sandbox.standing)
    confinement = sandbox.plan(ToolCall("bash"), Placement(confined=True))
    mounts = [mount for mount in confinement.mounts[1:] if mount.kind != "link"]

    def at(level: Level) -> list[str]:
        return [mount.path for mount in mounts if mount.level is level]

    # Whatever is not named is read-only anyway.
    exceptions = [path for path in at(Level.READ_ONLY) if bounds.in_reach(bounds.on_disk(path))]
    own, *ceilings = terms.outside
    return {
        "mode": terms.mode,
        "live": sandbox.engine is not None,
        "engine": sandbox.engine.name if sandbox.engine else None,
        "problem": sandbox.standing.problem,
        "remedy": sandbox.standing.remedy or None,
        "writable": at(Level.WRITABLE),
        "readOnly": exceptions,
        "hidden": at(Level.HIDDEN),
        "network": list(confinement.hosts),
        "localPorts": terms.local_ports,
        "publish": terms.published,
        "withheld": sorted(name for name in os.environ if is_withheld(name, terms)),
        "outside": [entry for entry in dict.fromkeys((*own, *sum(ceilings, ()))) if _in_all(entry, terms.outside)],
    }


def _in_all(entry: str, lists: list[Names]) -> bool:
    return all(any(f"{entry} ".startswith(f"{other} ") for other in each) for each in lists)
