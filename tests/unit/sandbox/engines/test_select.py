"""Which engine a session gets."""

import sys

import pytest
from engine_double import EngineDouble

from forge import ToolCall
from forge.analysis.sandbox_report import tried_sandbox
from forge.base import bundled
from forge.base.paths import Target
from forge.hosts import installer
from forge.policy.judge.rules import decide
from forge.policy.sandbox_status import USUAL
from forge.sandbox.engines import bubblewrap_program, select
from forge.sandbox.runner import SandboxRunner


@pytest.mark.parametrize(("mode", "is_used"), [("auto", True), ("required", False)])
def test_an_engine_that_lets_the_network_through_cannot_be_the_required_sandbox(work, monkeypatch, mode, is_used):
    engine = EngineDouble()
    engine.enforces, engine.start = USUAL._replace(network=False), lambda lifeline: None
    monkeypatch.setattr(select, "_candidates", lambda *_: [(engine, "")])
    monkeypatch.setattr(select, "self_test", lambda *_: None)
    sandbox = SandboxRunner(work.offline(f"sandbox: {{mode: {mode}}}").rulebook)
    try:
        sandbox.start()
        assert (sandbox.engine is engine, sandbox.status.problem is None) == (is_used, is_used)
    finally:
        sandbox.close()


@pytest.mark.parametrize(
    ("name", "value"),
    [("FORGE_SANDBOX_ENGINE", "landlok"), *(("FORGE_LANDLOCK_ABI", each) for each in ("0", "-1", "new", "1.5", "256"))],
)
def test_a_value_that_means_nothing_is_named_and_stops_every_command(work, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    rulebook = work.open("sandbox: {mode: auto}\notherCommands: allow").rulebook
    with tried_sandbox(rulebook) as sandbox:
        decision = decide(rulebook, ToolCall("bash", {"command": "ls"}), sandbox.status)
    assert (decision.verdict, f"{name} cannot be '{value}'" in decision.reason) == ("deny", True)
    assert "or unset it" in decision.remedy


def test_when_every_engine_fails_each_cause_is_whole_and_has_its_remedy(work, monkeypatch):
    monkeypatch.delenv("FORGE_SANDBOX_ENGINE", raising=False)
    long = f"bwrap: {'No permissions. ' * 15}See <https://example.com/bubblewrap>"
    faults = iter(["an earlier way failed", long, "no listener"])
    engine = EngineDouble()
    engine.name, engine.start = "Second engine", lambda lifeline: None
    monkeypatch.setattr(select, "_candidates", lambda *_: [(engine, "One."), (engine, "One."), (engine, "Two.")])
    monkeypatch.setattr(select, "self_test", lambda *_: next(faults))
    with tried_sandbox(work.open("sandbox: {mode: auto}").rulebook) as sandbox:
        assert sandbox.status[:2] == (f"{long}; Second failed too: no listener", "One. Two.")


@pytest.mark.parametrize(
    ("chosen", "is_refused", "is_fetched"), [("", False, True), ("", True, False), ("landlock", False, False)]
)
def test_bubblewrap_is_fetched_only_where_it_could_be_used(work, monkeypatch, chosen, is_refused, is_fetched):
    fetched = []
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("FORGE_SANDBOX_ENGINE", chosen)
    monkeypatch.setenv("FORGE_CACHE", str(work.home / "empty"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(bubblewrap_program, "namespaces_are_refused", lambda: is_refused)
    monkeypatch.setattr(installer, "conda_program", lambda package, *_: fetched.append(package))
    assert (installer.fetch_sandbox(), fetched) == (None, ["bubblewrap"] if is_fetched else [])


@pytest.mark.parametrize("name", ["landlockpy", "seccompy"])
def test_the_supervisors_libraries_are_protected_wherever_they_are(work, monkeypatch, request, name):
    module = work.write(f"vendor/{name}/__init__.py", "")
    monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(module.parent.parent)
    bundled.supervisor_libraries.cache_clear()
    request.addfinalizer(bundled.supervisor_libraries.cache_clear)
    protection = work.open("extends: coding").rulebook.protection
    paths = (str(module), str(work.project / "vendor/other.py"))
    assert [protection.covers(Target(path, path)) for path in paths] == [True, False]
