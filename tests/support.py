"""Helpers that several test files share."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from forge import Forge, ToolCall
from forge.analysis.offline import Project
from forge.hosts.installer import conda_program
from forge.hosts.rpc.events import Notice, ToolFinished
from forge.testing.apis import APIS, COMPLETIONS

DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parent.parent
OLDEST, MIDDLE, NEWEST = "0.87.0", "1.4.0", "1.11.0"
on_oldest_and_newest = pytest.mark.parametrize("version", [OLDEST, NEWEST])
ANTHROPIC, RESPONSES, GEMINI = OTHER_APIS = [api for api in APIS if api != COMPLETIONS]
on_every_api = pytest.mark.parametrize(
    ("version", "api"),
    [
        (OLDEST, COMPLETIONS),
        (NEWEST, COMPLETIONS),
        *(pytest.param(NEWEST, api, marks=pytest.mark.slow) for api in OTHER_APIS),
    ],
)

# Commands for what RPC cannot do itself, and an extension that meddles with the active tools.
CONTROLS = """
export default function (pi) {
  const command = (name, handler) => pi.registerCommand(name, { handler });
  command("do-reload", (_, ctx) => ctx.reload());
  command("do-tree", (id, ctx) => ctx.navigateTree(id));
  command("do-summarise", (id, ctx) => ctx.navigateTree(id, { summarize: true }));
  command("do-activate", async (names) => pi.setActiveTools([...pi.getActiveTools(), ...names.split(" ")]));
  command("do-wake", async () =>
    pi.sendMessage({ customType: "timer", content: "Wake up.", display: true }, { triggerTurn: true }));
}
"""


class Workspace:
    def __init__(self, folder):
        self.home = folder.resolve() / "home"
        self.project = folder.resolve() / "project"
        self.home.mkdir()
        (self.project / ".git").mkdir(parents=True)

    def write(self, path, text):
        target = self.project / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text if isinstance(text, bytes) else text.encode())
        return target

    def preset(self, text, name="p", user=False):
        return self.write((self.home if user else self.project) / f".pi/forge/presets/{name}.yaml", text)

    def open(self, text, **options):
        self.preset(text)
        return Forge.open("p", **options)

    def offline(self, text):
        """The gate that the offline commands ask, under this preset."""
        self.preset(text)
        return Project.find().open("p")


def verdict(forge, tool, **arguments):
    return forge.tool_call(ToolCall(tool, arguments)).verdict


def preset(scratch, text, name="p"):
    return scratch.write(f".pi/forge/presets/{name}.yaml", text)


def extension(scratch, source, name="controls"):
    return scratch.write(scratch.agent / f"extensions/{name}.ts", source)


def notices(events, level=None):
    return "\n".join(e.text for e in events if isinstance(e, Notice) and level in (None, e.level))


def command(scratch, client, text):
    return notices(scratch.turn(client, prompt=text))


def outputs(events):
    return [event.output for event in events if isinstance(event, ToolFinished)]


def told(scratch):
    """The latest tool result that reached the model."""
    return scratch.model.requests[-1].texts("tool")[-1]


def entry_ids(client, role):
    """The ids of a session's messages of one role, oldest first."""
    lines = Path(client.request("get_state")["sessionFile"]).read_text().splitlines()
    return [entry["id"] for entry in map(json.loads, lines) if entry.get("message", {}).get("role") == role]


def forge_cli(*arguments, stdin=None, **options):
    argv = [sys.executable, "-m", "forge", *map(str, arguments)]
    return subprocess.run(argv, input=stdin or "", capture_output=True, text=True, timeout=180, **options)


def user_env(scratch):
    """The environment of a user who has the scratch's Pi on PATH."""
    shim = scratch.write(scratch.home / "bin/pi", f'#!/bin/sh\nexec {shlex.join(scratch.pi.command)} "$@"\n')
    shim.chmod(0o755)
    return scratch.env | {
        "PATH": f"{shim.parent}:{scratch.env['PATH']}",
        "FORGE_CACHE": os.environ["FORGE_CACHE"],
    }


def with_search_programs(scratch):
    """Put on the scratch's PATH what Pi's grep and find need, since Pi cannot fetch them offline."""
    for package, program in (("ripgrep", "rg"), ("fd-find", "fd")):
        found = shutil.which(program) or conda_program(package, program)
        scratch.env["PATH"] += os.pathsep + os.path.dirname(found)


def forge_in(scratch, *arguments, **options):
    return forge_cli(*arguments, cwd=scratch.project, env=user_env(scratch), **options)


def processes_in(scratch, naming=""):
    """Living processes that have this scratch's home folder, and so were started by this test.

    `naming` is a text in their command line. It is looked for here, because a process may end at any moment.
    """
    found = []
    for process in psutil.process_iter():
        try:
            is_ours = process.environ().get("HOME") == str(scratch.home)
            if is_ours and naming in " ".join(process.cmdline()) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
        except psutil.Error:
            continue
    return found


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result
