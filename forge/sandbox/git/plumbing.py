"""Reading a repository with git's own plumbing commands, outside the sandbox.

The repository may be one that the model made, so nothing here may run a program that its config names. That rules out
every command that looks at the content of the working tree, since those run filters. It leaves refs, objects and the
list of the index, with the file system monitor and all fetching turned off. Nothing here writes or takes a lock.
"""

import os
import re
import subprocess
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from forge.base.git import Repository

_SECONDS = 5
_ABSENT_MODE = "000000"
_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",
    # Even a fetch that fails would write a partial clone's filter into the config.
    "GIT_NO_LAZY_FETCH": "1",
    # A command can write both, and so make its own commits pass for the person's history.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": "",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_NOSYSTEM": "1",
    "LC_ALL": "C",
    "PATH": os.defpath,
}
_FINDS_USER_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
_INDEX_ENTRY = re.compile(
    rb"(?P<mode>\d{6}) (?P<id>\w+) (?P<stage>\d)\t(?P<path>[^\0]+)\0"
    rb"\s*ctime: \S+\s*mtime: (?P<seconds>\d+):(?P<nanoseconds>\d+)[^\0]*?size: (?P<size>\d+)\tflags: (?P<flags>\w+)\n"
)
_CHANGE = re.compile(rb":(\d{6}) (\d{6}) (\w+) (\w+) \w+\0([^\0]+)\0")


class GitError(Exception):
    """Git could not answer. Callers go on as if they knew nothing, which always leaves a file protected."""


class Blob(NamedTuple):
    """One version of a file."""

    mode: str
    id: str

    @property
    def is_link(self) -> bool:
        return self.mode == _LINK_MODE

    @property
    def is_executable(self) -> bool:
        return self.mode == "100755"


class IndexEntry(NamedTuple):
    blob: Blob
    size: int
    """The working file's size when git last looked at it, which differs from the blob's under a filter."""
    mtime_ns: int
    is_conflicted: bool
    has_flags: bool = False
    """Whether git was told to assume it unchanged, to skip it, or that it will be added."""


Versions = dict[str, Blob | None]
"""By absolute path, a version of each file, or None where there is to be no file."""


def run_git(
    program: str, *arguments: str, folder: str = "/", stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """Git gets only the variables in `env` besides Forge's own, so by default it reads no settings of the user's."""
    try:
        done = subprocess.run(
            [program, *_SETTINGS, *arguments],
            cwd=folder,
            env={**_ENVIRONMENT, **(env or {})},
            input=stdin,
            capture_output=True,
            timeout=_SECONDS,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as problem:
        raise GitError(str(problem)) from problem
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return done.stdout


class Git:
    """One working tree of one repository."""

    def __init__(self, program: str, repository: Repository) -> None:
        self.program = program
        self.repository = repository

    def run(
        self, *arguments: str, folder: str | None = None, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        """`folder` is where relative paths count from. It is the top of the tree unless given."""
        where = (f"--git-dir={self.repository.folder}", f"--work-tree={self.repository.tree}")
        return run_git(self.program, *where, *arguments, folder=folder or self.repository.tree, stdin=stdin, env=env)

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments)).splitlines()

    def commit(self, revision: str) -> str | None:
        """The id of the commit that a name stands for, if there is one."""
        try:
            return self.lines("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")[0]
        except GitError:
            return None

    def refs(self) -> dict[str, str]:
        """The id that each ref stands for, `HEAD` among them."""
        try:
            return {name: id for id, name in (line.split(" ", 1) for line in self.lines("show-ref", "--head"))}
        except GitError:
            # A repository with no commit has no refs to show.
            return {}

    def versions_in(self, commits: Collection[str], path: str) -> set[str | None]:
        """The ids that a file has in these commits, with None if one of them lacks it."""
        name = os.path.relpath(path, self.repository.tree)
        if "\n" in name:
            return set()
        requests = "".join(f"{commit}:{name}\n" for commit in commits)
        answers = self.run("cat-file", "--batch-check=%(objectname)", stdin=os.fsencode(requests)).splitlines()
        return {None if answer.endswith(b" missing") else answer.decode() for answer in answers}

    def content(self, blob: Blob) -> bytes:
        return self.run("cat-file", "blob", blob.id)

    def index(self, paths: Sequence[str]) -> dict[str, IndexEntry]:
        """The entries at or below these absolute paths."""
        return self.index_matching([f":(literal){os.path.relpath(path, self.repository.tree)}" for path in paths])

    def index_matching(self, pathspecs: Sequence[str], folder: str | None = None) -> dict[str, IndexEntry]:
        listing = self.run("ls-files", "--stage", "--debug", "--full-name", "-z", "--", *pathspecs, folder=folder)
        entries = {}
        for found in _INDEX_ENTRY.finditer(listing):
            if blob := _blob(found["mode"], found["id"]):
                mtime_ns = int(found["seconds"]) * 10**9 + int(found["nanoseconds"])
                entry = IndexEntry(blob, int(found["size"]), mtime_ns, found["stage"] != b"0", found["flags"] != b"0")
                entries[self._absolute(found["path"])] = entry
        return entries

    def submodules(self) -> list[str]:
        """The folders of the submodules in the index, whether or not they are checked out."""
        tree = self.repository.tree
        if not os.path.exists(f"{tree}/.gitmodules"):
            return []
        entries = (entry.partition(b"\t") for entry in self.run("ls-files", "--stage", "-z").split(b"\0"))
        folders = {self._absolute(path) for about, _, path in entries if about.startswith(_SUBMODULE_MODE.encode())}
        return sorted(folder for folder in folders if folder.startswith(f"{tree}/"))

    def untracked(self, pathspecs: Sequence[str], folder: str, *, ignored_too: bool) -> list[str]:
        options = [] if ignored_too else ["--exclude-standard"]
        listing = self.run("ls-files", "--others", *options, "--full-name", "-z", "--", *pathspecs, folder=folder)
        return [self._absolute(path) for path in listing.split(b"\0") if path]

    def unignored(self) -> list[str]:
        """Every path that git tracks or would add, by the user's ignore file too. A repository within is one path."""
        env = {name: os.environ[name] for name in _FINDS_USER_SETTINGS if name in os.environ}
        listing = os.fsdecode(self.run("ls-files", "--cached", "--others", "--exclude-standard", "-z", env=env))
        names = {name.rstrip("/") for name in listing.split("\0") if name}
        return [f"{self.repository.tree}/{name}" for name in sorted(names)]

    def changes(self, old: str, new: str) -> Versions:
        """The files that differ between two commits, as the newer one has them."""
        listing = self.run("diff-tree", "-r", "-z", "--no-renames", old, new)
        return {self._absolute(path): _blob(mode, id) for _, mode, _, id, path in _CHANGE.findall(listing)}

    def changes_from_index(self, commit: str, pathspecs: Sequence[str], folder: str) -> Versions:
        """The files that differ between the index and a commit, as the commit has them."""
        options = ("--cached", "-z", "--no-renames", "--ignore-submodules")
        listing = self.run("diff-index", *options, commit, "--", *pathspecs, folder=folder)
        # The commit is the old side. With `-R`, git would leave out its version of a file that is in conflict.
        return {self._absolute(path): _blob(mode, id) for mode, _, id, _, path in _CHANGE.findall(listing)}

    def empty_tree(self) -> str:
        return self.lines("hash-object", "--no-filters", "-t", "tree", "--stdin")[0]

    def _absolute(self, path: bytes) -> str:
        return os.path.normpath(os.path.join(self.repository.tree, os.fsdecode(path)))


def _blob(mode: bytes, id: bytes) -> Blob | None:
    """None for what is no file."""
    return None if mode.decode() in (_ABSENT_MODE, _SUBMODULE_MODE) else Blob(mode.decode(), id.decode())
