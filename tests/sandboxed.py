"""A real repository and home folder for tests of the sandbox, as root and as an ordinary user."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import own_network
import pytest
from support import ROOT, eventually, outputs, preset
from users import NOBODY, launcher, possible

from forge.hosts.installer import Pi
from forge.testing.reply import call
from forge.testing.scratch import Scratch

SECRET = "a-dummy-secret"
"""It reads as a placeholder, so Forge leaves it in tool results, and a test sees whether the sandbox let it through."""
# Not in /tmp, which the sandbox replaces.
ELSEWHERE = "/var/tmp"

GIT_CONFIG = """
[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""


class Box(Scratch):
    def __init__(self, folder, pi, model, who):
        super().__init__(folder, Pi(pi.version, (*launcher(who), *pi.command)), model)
        self.folder = folder
        self.user = NOBODY if possible(who) == "user" and os.getuid() == 0 else None
        self.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        self.env.pop("TMPDIR", None)
        self.install()
        self.write(self.home / ".gitconfig", GIT_CONFIG)
        self.write("README.md", "# Sample\n")
        self.git("init", "-q")
        self.commit()

    def hand_over(self):
        if self.user:
            # The clean-up process of a Pi that was killed may still be removing files, which fails chown.
            eventually(lambda: subprocess.call(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.folder]) == 0)

    def git(self, *arguments, cwd=None):
        self.hand_over()
        argv = [shutil.which("git"), *map(str, arguments)]
        options = {"env": self.env, "user": self.user, "group": self.user, "capture_output": True, "text": True}
        return subprocess.run(argv, cwd=cwd or self.project, check=True, **options).stdout

    def commit(self, cwd=None):
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-qm", "Start", cwd=cwd)

    def program(self, path, body):
        """A harmless stand-in, first on PATH."""
        self.write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
        self.env["PATH"] = f"{(self.project / path).parent}{os.pathsep}{self.env['PATH']}"

    def open(self, text="extends: coding", answers=(), **options):
        """Pi under this preset. Each question is kept in `questions`, and gets the next of `answers`."""
        preset(self, text)
        return self.open_plainly(answers, "--preset", "p", **options)

    def open_plainly(self, answers=(), *arguments, **options):
        """As `open`, under whatever preset the arguments or the project's files choose."""
        self.hand_over()
        self.client, self.questions, self.answers = self.start(*arguments, **options), [], list(answers)
        self.client.on_dialog = lambda dialog: self.questions.append(dialog) or (self.answers or [None]).pop(0)
        return self.client

    def run(self, *calls):
        """The outputs of shell lines and other calls, made one after another."""
        self.events = self.turn(self.client, *(call("bash", command=c) if isinstance(c, str) else c for c in calls))
        return outputs(self.events)

    def run_while(self, action, line, then="true"):
        """Runs `line` and `then` in one call, and between the two has the person do something."""
        waiting, done = self.project / ".git/waiting", self.project / ".git/done"
        pause = f"touch {waiting}; until rm {done} 2>/dev/null; do sleep 0.02; done; rm {waiting}"

        def person():
            eventually(waiting.exists)
            try:
                action()
                self.hand_over()
            finally:
                done.touch()

        with ThreadPoolExecutor(1) as thread:
            acted = thread.submit(person)
            results = self.run(f"{line} && ({pause}) && {then}")
            acted.result()
        return results


def in_own_network(test):
    """Runs the test again in a network of its own, where every host is a mock and every port is free."""

    @functools.wraps(test)
    def run(request, **fixtures):
        if own_network.MARK in os.environ:
            test(request, **fixtures)
            return
        argv = [*own_network.launcher(), sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", request.node.nodeid]
        done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=300)
        assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout + done.stderr

    return pytest.mark.needs_namespaces("its mock hosts are in a network of its own")(run)


def python(code):
    """A line whose paths the judge cannot see."""
    return f"python3 -c {shlex.quote(code)}"


def unseen(line):
    return python(f"import subprocess, sys; sys.exit(subprocess.call({line!r}, shell=True))")


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if "objects" not in path.parts)
