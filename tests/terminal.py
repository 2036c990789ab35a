"""A real terminal, whose screen a test can read and into which it can type."""

import os
import shlex
import shutil
import subprocess

import pytest
from support import eventually

from forge.hosts.installer import conda_program


class Terminal:
    def __init__(self, scratch, socket, command, columns=80, lines=24):
        self._tmux = [shutil.which("tmux") or conda_program("tmux", "tmux"), "-u", "-f", os.devnull, "-S", socket]
        self._env = scratch.env | {"LANG": "C.UTF-8"}
        size = ["-x", str(columns), "-y", str(lines)]
        self.tmux("new-session", "-d", *size, "-c", scratch.project, shlex.join(command))

    def tmux(self, *arguments):
        return subprocess.run([*self._tmux, *arguments], env=self._env, capture_output=True, text=True).stdout

    def shows(self, text):
        try:
            return eventually(lambda: text in (screen := self.tmux("capture-pane", "-p")) and screen)
        except AssertionError:
            pytest.fail(f"{text!r} is not on the screen:\n{self.tmux('capture-pane', '-p')}")

    def press(self, *keys):
        self.tmux("send-keys", *keys)
