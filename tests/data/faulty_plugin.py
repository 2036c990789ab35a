"""A plugin that misbehaves as told by a tool call's path, or by the file `fault` in the project."""

import os
import re
import subprocess
import sys
from pathlib import Path

import forge


def misbehave(fault):
    if fault == "raise":
        raise RuntimeError("on purpose")
    if fault == "crash":
        os._exit(9)
    if fault == "spin":
        Path("spinning").touch()
        re.match("(a+)+b", "a" * 99)
    if fault == "noise":
        print('{"result": {"run": true}}', flush=True)
        subprocess.run(["echo", "from a child"], check=True)
        sys.stderr.write("x" * 2**20)


def ordered(hook):
    order = Path("fault").read_text().split() if Path("fault").exists() else ()
    return order[1] if order and order[0] == hook else None


misbehave(ordered("import"))


@forge.hookimpl
def tool_call(call):
    misbehave(call.input.get("path"))


@forge.hookimpl
def before_agent_start():
    misbehave(ordered("before_agent_start"))


@forge.hookimpl
def context_with_system():
    misbehave(ordered("context_with_system"))
