"""Finds the real values that a session must keep out of tool results. It needs no running sandbox."""

import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from forge.base.fs import stamp_of
from forge.base.git import Repository, read_config, repository_at
from forge.base.paths import Target
from forge.masking import values
from forge.masking.fakes import fake, utf8
from forge.masking.known import KnownValue
from forge.masking.spellings import known_values
from forge.masking.stand_ins import MAX_BYTES, Secret, masked_variable
from forge.policy.file_access import FileAccess
from forge.policy.match.moved_settings import moved_places
from forge.policy.protected.masked_files import secrets_in
from forge.policy.rulebook import Rulebook
from forge.sandbox.engines.base import on_path
from forge.sandbox.git.plumbing import Git
from forge.sandbox.known.committed import CommittedVersions
from forge.sandbox.plan.scan import Found, Scanner

HISTORY_SECONDS = 5
MAX_REPOSITORIES = 20
MAX_IN_A_FOLDER = 500

_AS_GIT_SETTINGS = "/.gitconfig"
# Git and `gh` run outside the sandbox, where they read these and can print a token, as `gh auth status -t` does.
_LOGINS = (".config/gh/hosts.yml", ".git-credentials", ".config/git/credentials")
_Versions = list[tuple[str, bytes]]


class _Holder(NamedTuple):
    """A variable, or one version of a file."""

    file: str
    text: str
    secrets: Sequence[Secret]


def _source(path: str, data: bytes, read_as: str | None = None) -> _Holder:
    if len(data) > MAX_BYTES or b"\0" in data:
        return _Holder(path, "", ())
    text, secrets = data.decode(errors="surrogateescape"), secrets_in(read_as or path, data)
    if secrets is None:
        secrets = tuple(Secret("", text[start:end], "") for start, end in values.in_free_text(text))
    return _Holder(path, text, secrets)


def _label(name: str, file: str) -> str:
    if not file or name.isupper():
        return name
    folder, base = os.path.split(file)
    shown = f"{os.path.basename(folder)}/{base}" if base == "config" else base
    return f"{name.rpartition(':')[2]} in {shown}".lstrip()


def _pathspec(glob: str) -> str:
    """A pattern for git that matches at least what the glob does, in any folder."""
    *folders, name = glob.split("/")
    return f":(glob)**/{folders[-1]}/**" if name == "**" and folders[-1] else f":(glob)**/{name}"


class _Stamps:
    """Says which paths have changed since it was last asked, at one `stat` each."""

    def __init__(self) -> None:
        self._seen: dict[str, object] = {}

    def changed(self, paths: Iterable[str]) -> list[str]:
        now = {path: stamp_of(path) for path in paths}
        changed = [path for path, stamp in now.items() if path not in self._seen or self._seen[path] != stamp]
        self._seen |= now
        return changed


class RealValues:
    """Reads the variables, the masked files, git's settings and logins, and the history under one rulebook.

    Each look reads only what has changed. If a look raises, this object must not be used again.
    """

    def __init__(self, rulebook: Rulebook, file_access: FileAccess, fakes: set[str]) -> None:
        """`fakes` is the session's. A command can copy a stand-in to a masked name, and its fakes are no secrets."""
        self._rulebook, self._file_access, self._fakes = rulebook, file_access, fakes
        self._masks = [matcher.paths for matcher in rulebook.owners if matcher.rule.mask]
        self._credentials = set(rulebook.sandbox_settings.credentials)
        self._globs = [glob for mask in self._masks for glob in mask.selecting_globs]
        self._pathspecs = sorted(set(map(_pathspec, self._globs)))
        self._git_program = next(on_path("git", rulebook, file_access), None)
        self._scanner: Scanner | None = None
        self._found: Sequence[Found] | None = None
        self._unmasked: set[Found] = set()
        self._stamps, self._settings_stamps = _Stamps(), _Stamps()
        self._variables: set[tuple[str, str]] = set()
        self._files: list[str] = []
        self._folders: list[str] = []
        home = str(rulebook.layout.home)
        usual = [os.path.join(home, name) for name in _LOGINS]
        self._logins = [place for path in usual for place in (path, *moved_places(path, home))]
        self._settings: dict[Repository | None, list[str]] = {}
        self._histories: dict[Repository, CommittedVersions] = {}
        self._add_repository(file_access.repository)
        thread = ThreadPoolExecutor(1)
        self._first_versions: Future[_Versions] | None = thread.submit(self._new_versions)
        thread.shutdown(wait=False)

    @property
    def warnings(self) -> list[str]:
        return [
            f"Forge has not read every committed version of the masked files in {repository.tree}, because "
            f"{history.shortfall}. A secret that only an unread version holds can reach the model."
            for repository, history in self._histories.items()
            if history.shortfall
        ]

    def look(self, env: Mapping[str, str], scan: Callable[[], Sequence[Found]] | None) -> list[KnownValue]:
        """Return the values of whatever has changed. `scan` is the sandbox's, which spares a second one."""
        if scan and self._scanner:
            self._scanner.close()
            self._scanner = None
        found = (scan or self._own_scan)()
        versions = self._first_versions.result() if self._first_versions else []
        self._first_versions = None
        if self._stamps.changed(self._folders) or found is not self._found:
            self._take_in(found)
        disk = self._rulebook.disk
        sources = [
            *self._new_variables(env),
            *(_source(path, disk.content(path)) for path in self._stamps.changed([*self._files, *self._logins])),
            *self._new_settings(),
            *(_source(*version) for version in (*versions, *self._new_versions())),
        ]
        self._fakes.update(secret.fake for source in sources for secret in source.secrets)
        # Most versions of a file repeat most of its values.
        held = {(each.name, each.value): source for source in reversed(sources) for each in source.secrets}
        file_names = self._file_names() if held else b""
        return [
            known
            for (name, value), source in reversed(held.items())
            if value not in self._fakes
            for known in known_values(
                name,
                value,
                source.text,
                _label(name, source.file),
                is_credential=name in self._credentials,
                is_ordinary=not values.looks_random(value) and utf8(value) in file_names,
            )
        ]

    def _file_names(self) -> bytes:
        """Holds the project's path, the names at its top, and those that git tracks.

        A database for development often has the project's name as its password. If that were replaced, the model could
        name no file that has it in its path.
        """
        disk, root, repository = self._rulebook.disk, self._file_access.root, self._file_access.repository
        names = "\0".join([root, *(name for name, _ in disk.entries(root))])
        return os.fsencode(names) + (disk.content(repository.index_file) if repository else b"")

    def _own_scan(self) -> Sequence[Found]:
        if not self._masks:
            return ()
        if self._scanner is None:
            self._scanner = Scanner(self._file_access, only=[*self._globs, "/**/.git"])
            weakref.finalize(self, self._scanner.close)
        return self._scanner.run()

    def _is_masked(self, path: str, real: str | None = None) -> bool:
        return any(mask.selects(Target(path, real or path)) for mask in self._masks)

    def _take_in(self, found: Sequence[Found]) -> None:
        self._found, self._files, self._folders = found, [], []
        disk = self._rulebook.disk
        for path, kind in (each for each in found if each not in self._unmasked):
            # What lies in the private /tmp is the commands' own work.
            if self._file_access.on_disk(path) != path or self._file_access.is_temporary(path):
                continue
            if path.endswith("/.git"):
                self._add_repository(repository_at(os.path.dirname(path), disk))
            if not self._is_masked(path, disk.resolve(path) if kind == "link" else None):
                # A link can come to lead elsewhere, and a `.git` can become a repository.
                if kind != "link" and not path.endswith("/.git"):
                    self._unmasked.add(Found(path, kind))
                continue
            if disk.is_folder(path):
                self._files += filter(self._is_masked, islice(self._files_in(path), MAX_IN_A_FOLDER))
            else:
                self._files.append(path)

    def _files_in(self, top: str) -> Iterator[str]:
        """The scan stops at a folder that a rule covers whole. A virtual environment called `.env` is not one."""
        if not self._is_masked(f"{top}/file"):
            return
        for folder, _, names in islice(os.walk(top), MAX_IN_A_FOLDER):
            self._folders.append(folder)
            yield from (os.path.join(folder, name) for name in names)

    def _add_repository(self, repository: Repository | None) -> None:
        if repository in self._settings or len(self._settings) >= MAX_REPOSITORIES:
            return
        self._settings[repository] = []
        if repository and self._git_program and self._masks and os.path.exists(f"{repository.folder}/HEAD"):
            git = Git(self._git_program, repository)
            self._histories[repository] = CommittedVersions(git, self._pathspecs, self._is_masked)

    def _new_variables(self, env: Mapping[str, str]) -> list[_Holder]:
        new = sorted(env.items() - self._variables)
        self._variables.update(new)
        return [_Holder("", value, self._secrets_in_variable(name, value)) for name, value in new]

    def _secrets_in_variable(self, name: str, value: str) -> Sequence[Secret]:
        secrets = masked_variable(name, value).secrets
        return [Secret(name, value, fake(value))] if value and name in self._credentials and not secrets else secrets

    def _new_settings(self) -> Iterator[_Holder]:
        disk, home = self._rulebook.disk, str(self._rulebook.layout.home)
        changed = set(self._settings_stamps.changed({file for files in self._settings.values() for file in files}))
        for repository, files in self._settings.items():
            if not files or changed.intersection(files):
                files[:] = read_config(repository, self._file_access.top, home, disk).files
                yield from (_source(file, disk.content(file), _AS_GIT_SETTINGS) for file in files)

    def _new_versions(self) -> _Versions:
        deadline = time.monotonic() + HISTORY_SECONDS
        signs = {sign for history in self._histories.values() for sign in history.signs}
        changed = set(self._stamps.changed(signs))
        due = (history for history in self._histories.values() if changed.intersection(history.signs))
        return [version for history in due for version in history.new_versions(deadline)]
