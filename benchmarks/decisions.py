"""The cost of one decision in process, and how it grows with ten times the rules or tools."""

import json
import os
import statistics
import tempfile
import timeit
from pathlib import Path

from forge import Forge, Host, ToolCall, ToolInfo

LINES = [
    "git status",
    "cd src && pytest -q 2>&1 | tail -n 20",
    'git diff --stat && git log -n 3 --format="%h %s"',
    "grep -n TODO src/app.py README.md > notes.txt",
    "ls -la src",
]
SHELL = [ToolCall("bash", {"command": line}) for line in LINES]
TOOL_ONLY = [ToolCall("mcp__server__tool_1")]


def open_forge(rules: int, tools: int) -> Forge:
    """The built-in `unattended`, with further rules: half on commands and half on paths."""
    extra = [{"verdict": "deny", "commands": [f"tool{n} run"]} for n in range(rules // 2)]
    extra += [{"verdict": "deny", "paths": [f"**/secret{n}/**"]} for n in range(rules // 2)]
    Path("bench.yaml").write_text(
        json.dumps({"extends": "unattended", "tools": {"allow": ["bash", "mcp__*"]}, "rules": extra})
    )
    names = ["bash", *(f"mcp__server__tool_{n}" for n in range(tools))]
    return Forge.open("bench.yaml", host=Host(tools={name: ToolInfo(name) for name in names}))


def microseconds(forge: Forge, calls: list[ToolCall]) -> float:
    assert all(forge.tool_call(call).verdict == "allow" for call in calls)
    runs = timeit.repeat(lambda: [forge.tool_call(call) for call in calls], number=50, repeat=15)
    return statistics.median(runs) / 50 / len(calls) * 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = f"{folder}/home"
        Path(folder, "project/src").mkdir(parents=True)
        os.chdir(f"{folder}/project")
        for label, calls in (("shell", SHELL), ("tool only", TOOL_ONLY)):
            base, rules, tools = (microseconds(open_forge(*size), calls) for size in ((20, 50), (200, 50), (20, 500)))
            print(f"{label}: {base:.0f} us; 10x rules {rules / base:.1f}x; 10x tools {tools / base:.1f}x")


if __name__ == "__main__":
    main()
