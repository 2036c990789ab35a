"""What a start loads, and what is done between the first request and the first call."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from extension_double import Extension

from forge.sandbox.plan import scan
from forge.sandbox.runner import SandboxRunner

PROGRAM = """
import json, sys
from extension_double import Extension

pi, loaded = Extension(sys.argv[1], can_ask=False, confines_shell=True), {}
pi.send("prepare")
pi.send("before_agent_start", prompt="Go on.")
assert "error" not in pi.send("context", kept=0, added=[], said=[])
loaded["start"] = list(sys.modules)
pi.bridge.get_ready(lambda: False)
ready = set(sys.modules)
assert pi.runs("read", path="a") and pi.runs("bash", command="git status")
loaded["call"] = sorted(set(sys.modules) - ready)
pi.send("shutdown", reason="quit")
print(json.dumps(loaded))
"""
NOT_AT_THE_START = (
    *("forge.analysis", "forge.editing", "forge.ui", "forge.config.parse", "forge.policy.judge.rules"),
    *("forge.policy.file_access", "forge.shell.line", "forge.masking.values", "forge.checkpoints.store"),
    *("forge.shell.programs", "forge.policy.approvals", "forge.policy.protected.pi_settings"),
    *("forge.checkpoints.recording", "forge.sandbox.engines", "forge.sandbox.net", "forge.sandbox.plan"),
    *("forge.sandbox.git", "ruamel", "pydantic", "jsonschema", "jinja2", "wcmatch", "tree_sitter", "rich", "typer"),
    *("importlib.metadata", "subprocess", "socket", "sqlite3", "logging", "tempfile", "shutil"),
)


def modules_loaded(preset):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, preset], env=env))


@pytest.mark.slow
def test_a_start_loads_nothing_that_can_wait_and_getting_ready_loads_the_rest(work):
    # The first start fills the cache, for which it needs the parser.
    modules_loaded("coding")
    loaded = modules_loaded("coding")
    assert "forge.hosts.pi.bridge" in loaded["start"]
    assert [name for name in loaded["start"] if name.startswith(NOT_AT_THE_START)] == []
    assert loaded["call"] == []


@pytest.mark.slow
def test_getting_ready_starts_one_sandbox_and_leaves_the_project_as_it_was(work, monkeypatch):
    work.write(".env", "API_KEY=a-dummy-secret\n")
    started, start = [], SandboxRunner.start
    monkeypatch.setattr(SandboxRunner, "start", lambda self: started.append(self) or start(self))
    pi, before = Extension("coding", can_ask=False, confines_shell=True), sorted(work.project.rglob("*"))
    try:
        pi.bridge.get_ready(lambda: True)
        assert not started
        pi.bridge.get_ready(lambda: False)
        assert started[0].engine and sorted(work.project.rglob("*")) == before
        assert pi.call("bash", command="true")["placed"] == "confined" and len(started) == 1
    finally:
        pi.send("shutdown", reason="quit")


@pytest.mark.slow
@pytest.mark.parametrize("checks", [0, 60, 100_000])
def test_a_secret_is_found_wherever_getting_ready_stopped_and_whenever_it_was_saved(work, checks):
    for number in range(20):
        work.write(f"{number}/.env", f"API_KEY=q8Zr4Tn1Vb7Kx2Lm{number:04}\n")
    pi, left = Extension("coding", can_ask=False, confines_shell=True), iter(range(checks))
    try:
        pi.bridge.get_ready(lambda: next(left, None) is None)
        work.write("0/later/.env", "API_KEY=q8Zr4Tn1Vb7Kx2Lm0020\n")
        assert pi.runs("read", path="a")
        handed_over = json.dumps(pi.said("hide_secrets"))
        assert [number for number in range(21) if f"q8Zr4Tn1Vb7Kx2Lm{number:04}" not in handed_over] == []
    finally:
        pi.send("shutdown", reason="quit")


@pytest.mark.slow
def test_a_sandbox_that_cannot_start_is_reported_only_when_a_call_comes(work, monkeypatch):
    def fail(self):
        raise PermissionError("no folder")

    monkeypatch.setattr(SandboxRunner, "_start_engine", fail)
    pi = Extension("coding", can_ask=False, confines_shell=True)
    try:
        pi.bridge.get_ready(lambda: False)
        pi.send("settled")
        assert "no sandbox" not in str(pi.said("notify"))
        assert pi.call("bash", command="true").get("placed") != "confined"
        assert "no sandbox" in str(pi.said("notify"))
    finally:
        pi.send("shutdown", reason="quit")


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["read", "write"])
def test_a_first_call_in_a_tree_too_large_to_search_says_to_try_again_and_then_runs(work, monkeypatch, tool):
    pi, arguments = Extension("coding", can_ask=False, confines_shell=True), {"path": "a", "content": ""}
    try:
        with monkeypatch.context() as patch:
            patch.setattr(scan, "MAX_SECONDS", -1)
            verdict = pi.call(tool, **arguments)
        assert not verdict["run"] and "too large a tree" in verdict["reason"] and "Try again" in verdict["reason"]
        assert "uninstall" not in verdict["reason"]
        assert pi.runs(tool, **arguments)
    finally:
        pi.send("shutdown", reason="quit")
