"""Follows docs/getting-started.md as its reader would, with real Pi in a real terminal and the scripted model.

`python tests/tutorial.py` makes the page's picture again from Pi's screen.
Only the scratch home folder's path is replaced.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from manual import blocks
from rich.console import Console
from rich.text import Text
from sandboxed import ELSEWHERE
from support import NEWEST, ROOT, eventually, processes_in, user_env
from terminal import Terminal

from forge.hosts.installer import cache_folder, install_pi
from forge.testing.model import ScriptedModel
from forge.testing.reply import Reply, call
from forge.testing.scratch import Scratch

PAGE = ROOT / "docs/getting-started.md"
PICTURE = ROOT / "docs/question.svg"
COLUMNS = 100
SUMMARY = "A Python script that greets the world.\n"


class Reader(Scratch):
    """Somebody who has Pi and a clone with Forge's environment, and takes the page's blocks in order."""

    def __init__(self, folder, model):
        super().__init__(folder, install_pi(NEWEST), model)
        self.configure(quietStartup=True)
        (self.project / ".venv").symlink_to(sys.prefix)
        self.env = user_env(self) | {"COLORTERM": "truecolor"}
        self.socket = folder / "tmux"
        # The first two blocks download Pi and Forge, which the tests already have.
        self.commands = blocks(PAGE, "sh")[2:]
        self.prompts = blocks(PAGE, "prompt")

    def runs_next_block(self):
        """Returns what the block printed. As in a shell, its folder and its PATH hold for the next."""
        script = f'{self.commands.pop(0)}printf "\\0%s" "$PWD" "$PATH"'
        done = subprocess.run(
            ["bash", "-ec", script], cwd=self.project, env=self.env, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        printed, folder, self.env["PATH"] = done.stdout.split("\0")
        self.project = Path(folder)
        return printed

    @contextmanager
    def in_pi(self):
        self.screen = Terminal(self, self.socket, self.commands.pop(0).split(), COLUMNS, lines=29)
        try:
            self.screen.shows("sandbox")
            yield self.screen
        finally:
            self.screen.tmux("kill-server")
            eventually(lambda: not processes_in(self))

    def types_next_prompt(self, *replies):
        self.model.script.extend(replies)
        prompt = self.prompts.pop(0).strip()
        self.screen.press("-l", prompt)
        self.screen.shows(prompt)
        self.screen.press("Enter")

    def asks_for_the_greeting(self):
        edit = call("edit", path="hello.py", edits=[{"oldText": "Hello", "newText": "Hello, world"}])
        self.types_next_prompt(edit, call("bash", command="python3 hello.py"), Reply("It now greets the world."))
        return self.screen.shows("1 file changed")

    def asks_for_the_summary(self):
        self.types_next_prompt(call("write", path="../notes/app.md", content=SUMMARY), Reply("The summary is saved."))
        return self.screen.shows("> Allow once")


def as_svg(screen):
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.from_ansi(screen.rstrip()))
    # Rich's template would fetch a font from the web.
    return re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title="pi", unique_id="pi"), flags=re.DOTALL)


def make_picture():
    os.environ["FORGE_CACHE"] = str(cache_folder())
    with tempfile.TemporaryDirectory(dir=ELSEWHERE) as folder, ScriptedModel() as model:
        reader = Reader(Path(folder), model)
        while reader.commands[0] != "pi\n":
            reader.runs_next_block()
        with reader.in_pi() as screen:
            reader.asks_for_the_greeting()
            reader.asks_for_the_summary()
            shown = screen.tmux("capture-pane", "-p", "-e").replace(str(reader.home), "/home/you")
    assert Path(folder).name not in shown
    PICTURE.write_text(as_svg(shown), encoding="utf-8")


if __name__ == "__main__":
    make_picture()
