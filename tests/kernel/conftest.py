"""Real engines, with no Pi and no rules in front of them."""

import itertools
import os
import shutil

import pytest
from machine import ON_LANDLOCK
from support import Workspace

from forge.policy.file_access import Level
from forge.sandbox.engines import bubblewrap, bubblewrap_program, landlock
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.self_test import run_quietly
from forge.sandbox.plan.mounts import Confinement, Mount

# Bubblewrap has three ways to start a call. Landlock has one, in which calls share their processes and servers.
WAYS_WITH_VIEW = ["shared"] if ON_LANDLOCK else ["shared", "per-call"]
WAYS = WAYS_WITH_VIEW if ON_LANDLOCK else [*WAYS_WITH_VIEW, "options"]


class Started:
    """The tests' engine with a writable project, and a private /tmp if it has one. `way` is one of `WAYS`."""

    def __init__(self, way, folder, project):
        self.way, self.session, self.project = way, folder / "session", project
        self.tmp = self.session / "tmp"
        self.tmp.mkdir(parents=True)
        project.mkdir(exist_ok=True)
        if project.is_relative_to("/tmp"):
            (self.tmp / project.relative_to("/tmp")).mkdir(parents=True)
        program = bubblewrap_program.fetched() or shutil.which("bwrap")
        if ON_LANDLOCK:
            assert way == "shared", "The other ways are bubblewrap's."
            self.engine = landlock.Landlock(str(self.session), str(self.session / "made-names"))
        elif way == "shared":
            self.engine = bubblewrap.SharedBubblewrap(program, str(self.session), shutil.which("nsenter"))
        else:
            self.engine = bubblewrap.PerCallBubblewrap(program, str(self.session))
        self._numbers = itertools.count()
        with open(os.devnull) as lifeline, pytest.MonkeyPatch.context() as patch:
            if way == "options":
                patch.setattr(bubblewrap, "_PRELUDE_PRIVILEGE", ("--unshare-user", "--cap-drop", "ALL"))
            self.engine.start(lifeline.fileno())

    def write(self, path, text=""):
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def launch(self, command, *mounts, starts_later=False):
        usual = [
            Mount("/", Level.READ_ONLY, "folder", "/"),
            *([Mount("/tmp", Level.WRITABLE, "folder", str(self.tmp))] if self.engine.enforces.private_tmp else []),
            Mount(str(self.project), Level.WRITABLE, "folder", str(self.project)),
        ]
        more = [Mount(str(path), level, kind, str(source)) for path, level, kind, source in mounts]
        job = Job(command, str(self.project), {"PATH": os.environ["PATH"]}, starts_later=starts_later)
        file = self.session / f"call-{next(self._numbers)}"
        return self.engine.launch(Confinement(()).with_mounts([*usual, *more]), job, str(file))

    def run(self, command, *mounts):
        """The output of a command that must succeed."""
        done = run_quietly(self.launch(command, *mounts))
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()


@pytest.fixture
def far_work(engine, far_from_tmp, monkeypatch):
    """As `work`, outside /tmp, for a real sandbox."""
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.chdir(work.project)
    return work


@pytest.fixture
def start(engine, far_from_tmp):
    started = []

    def start(way, project=far_from_tmp / "project"):
        started.append(Started(way, far_from_tmp, project))
        return started[-1]

    yield start
    for each in started:
        each.engine.stop()


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def any_way(start, way):
    return start(way)


@pytest.fixture(params=WAYS_WITH_VIEW)
def with_view(request, start):
    return start(request.param)
