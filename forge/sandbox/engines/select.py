"""Finds an engine that passes the self-test on this system. Nothing is downloaded here."""

import os
import subprocess
import sys
from collections.abc import Iterator

from forge.config.layout import programs_folder
from forge.policy.file_access import FileAccess
from forge.policy.rulebook import Rulebook
from forge.sandbox.engines import bubblewrap, bubblewrap_program, faults, srt
from forge.sandbox.engines.base import Engine, Unavailable, WrongSetting, abi_limit, on_path, short_name
from forge.sandbox.engines.self_test import self_test
from forge.sandbox.environment import unconfined_environment
from forge.sandbox.plan.mounts import SandboxError

ENGINE_VARIABLE = "FORGE_SANDBOX_ENGINE"

Candidate = tuple[Engine, str] | Unavailable
"""An engine with what a person can do if it fails, or why there is none of its kind to try."""


def uses_srt() -> bool:
    return sys.platform == "darwin" or os.environ.get(ENGINE_VARIABLE) == "srt"


def _srt(rulebook: Rulebook, file_access: FileAccess, folder: str) -> Iterator[tuple[Engine, str]]:
    from forge.sandbox.engines.srt.engine import Srt

    own_node = programs_folder() / "nodejs" / "bin" / "node"
    node, program = (
        str(own_node) if own_node.exists() else next(on_path("node", rulebook, file_access), None),
        srt.fetched(),
    )
    if not (node and program):
        raise Unavailable("srt is not installed", srt.INSTALL)
    path = unconfined_environment(os.environ, rulebook, file_access, auto_approved=True).get("PATH", os.defpath)
    yield Srt(node, program, folder, file_access.tmp, path), srt.INSTALL


def systems_bubblewrap(rulebook: Rulebook, file_access: FileAccess) -> str | None:
    program = next(on_path("bwrap", rulebook, file_access), None)
    return program if program and bubblewrap_program.is_recent(program) else None


def should_fetch_bubblewrap(rulebook: Rulebook, file_access: FileAccess) -> bool:
    if os.environ.get(ENGINE_VARIABLE) == "landlock" or bubblewrap_program.fetched():
        return False
    return not (systems_bubblewrap(rulebook, file_access) or bubblewrap_program.namespaces_are_refused())


def _bubblewrap(rulebook: Rulebook, file_access: FileAccess, folder: str) -> Iterator[Candidate]:
    program = systems_bubblewrap(rulebook, file_access) or bubblewrap_program.fetched()
    if program is None:
        if bubblewrap_program.namespaces_are_refused():
            yield Unavailable("bubblewrap may not make a user namespace here", bubblewrap_program.remedy("bwrap"))
        else:
            yield Unavailable("bubblewrap is missing or too old", bubblewrap_program.INSTALL)
        return
    if nsenter := next(on_path("nsenter", rulebook, file_access), None):
        yield bubblewrap.SharedBubblewrap(program, folder, nsenter), bubblewrap_program.remedy(program)
    yield bubblewrap.PerCallBubblewrap(program, folder), bubblewrap_program.remedy(program)


def _landlock(folder: str) -> Candidate:
    from forge.sandbox.engines import landlock

    made_names = os.path.join(os.path.dirname(folder), "made-names")
    return landlock.Landlock(folder, made_names), landlock.REMEDY


def _candidates(rulebook: Rulebook, file_access: FileAccess, folder: str) -> Iterator[Candidate]:
    """The engines to try, best first. A new engine is added here."""
    chosen = os.environ.get(ENGINE_VARIABLE)
    if chosen and chosen not in ("bubblewrap", "landlock", "srt"):
        raise WrongSetting(ENGINE_VARIABLE, chosen, "bubblewrap, landlock or srt")
    # A mistake is told at once, and not only on the day that bubblewrap fails.
    abi_limit()
    if uses_srt():
        yield from _srt(rulebook, file_access, folder)
    elif sys.platform == "linux":
        if chosen != "landlock":
            yield from _bubblewrap(rulebook, file_access, folder)
        if chosen != "bubblewrap":
            yield _landlock(folder)


def _try(engine: Engine, folder: str, lifeline: int, place: str) -> faults.Fault | None:
    """Start an engine and test it. One that fails is stopped."""
    fault: faults.Fault | None
    try:
        engine.start(lifeline)
        fault = self_test(engine, folder, place)
    except (SandboxError, OSError, ValueError, subprocess.SubprocessError) as problem:
        fault = problem
    if fault is not None:
        engine.stop()
    return fault


def select_engine(rulebook: Rulebook, file_access: FileAccess, folder: str, lifeline: int, place: str) -> Engine:
    """Start and return the first engine that passes the self-test in `place`. Else raise `Unavailable` with each cause.

    A passing fault ends the search. A lesser engine must not be chosen for it, and one more wait could outlast Pi's.
    """
    # Two ways to start one engine have one remedy, and the later cause takes the place of the earlier.
    causes_by_remedy: dict[str, str] = {}
    for candidate in _candidates(rulebook, file_access, folder):
        if isinstance(candidate, Unavailable):
            causes_by_remedy[candidate.remedy] = str(candidate)
            continue
        engine, remedy = candidate
        fault: faults.Fault | None
        # A required sandbox promises that every program is held to the rules, which a lesser engine cannot keep.
        if rulebook.sandbox_settings.mode == "required" and not engine.enforces.contains_programs:
            fault = f"{engine.name} cannot hold writes, hidden files and the network"
        elif (fault := _try(engine, folder, lifeline, place)) is None:
            return engine
        if faults.is_passing(fault):
            raise Unavailable(faults.describe(fault), remedy, is_passing=True)
        follows_another = causes_by_remedy.keys() - {remedy}
        lead = f"{short_name(engine)} failed too: " if follows_another else ""
        causes_by_remedy[remedy] = lead + faults.describe(fault)
    if not causes_by_remedy:
        raise Unavailable("this system has no engine", "Use Linux or macOS, or WSL on Windows.")
    remedies = list(causes_by_remedy)
    if sys.platform == "linux" and (chosen := os.environ.get(ENGINE_VARIABLE)):
        remedies.append(f"{ENGINE_VARIABLE} allows only {chosen}. Unset it to let Forge try another engine.")
    raise Unavailable("; ".join(causes_by_remedy.values()), " ".join(remedies))
