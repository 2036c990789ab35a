"""Shows a stand-in in the place of each file that only rules with `mask` hide."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from forge.base.fs import Disk, stamp_of
from forge.base.git import Repository, RepositoryFinder
from forge.base.paths import Target, inside
from forge.masking.formats.detect import reader_for
from forge.masking.formats.dotenv import read_dotenv
from forge.masking.stand_ins import MaskedText
from forge.policy.decision import Opening
from forge.policy.file_access import FileAccess, Level
from forge.policy.match.harmless_files import is_in_index
from forge.policy.match.moved_settings import moved_settings
from forge.policy.match.rule import Matcher
from forge.policy.protected.masked_files import example_paths, stand_in_for
from forge.sandbox.plan.hard_links import HardLink
from forge.sandbox.plan.mounts import Confinement, MountPlanner
from forge.sandbox.plan.scan import Found

MAX_IN_FOLDER = 200


def _hides_all_of(stand_in: MaskedText, other: MaskedText, real: bytes) -> bool:
    """Whether each character that `other` has replaced is replaced in `stand_in` too. Fakes keep their length."""
    if stand_in.text == other.text:
        return True
    text = real.decode(errors="surrogateescape")
    if not len(text) == len(stand_in.text) == len(other.text):
        return False
    return all(ours != was or theirs == was for was, ours, theirs in zip(text, stand_in.text, other.text, strict=True))


@lru_cache(maxsize=4096)
def _file_name(data: bytes, is_executable: bool) -> str:
    return hashlib.sha256(data).hexdigest() + "x" * is_executable


class _Masked(NamedTuple):
    """A path that only rules with `mask` hide."""

    path: str
    real: str
    names: tuple[str, ...]
    """The names under which rules cover it."""
    is_in_project: bool


class _Made(NamedTuple):
    """A file's stand-in, which holds for as long as all that it was made from stays the same."""

    stand_in: MaskedText | None
    sources: list[str]
    """The file, its examples, and the folders in which an example or a `.git` could appear."""
    stamps: list[object]
    git_index: object
    """The stamp of the index that may hold the file."""
    lies_beside_git: bool
    is_executable: bool


class StandInFiles:
    """Keeps one session's stand-ins in `folder`, which no command can see."""

    def __init__(self, file_access: FileAccess, folder: str) -> None:
        self._file_access, self._folder = file_access, folder
        self._without_masks: MountPlanner | None = None
        self._with_open_home: MountPlanner | None = None
        self._masked: tuple[object, list[str], list[_Masked]] = (None, [], [])
        """The latest plans, with the folders and the files that are masked in them."""
        self._made: dict[_Masked, _Made] = {}
        self._made_under: object = None

    def wanted(
        self,
        planned: Confinement,
        found: Sequence[Found],
        matchers: Sequence[Matcher],
        opened: Sequence[Opening],
        hard_links: Sequence[HardLink] | None = None,
        repositories: RepositoryFinder | None = None,
    ) -> dict[str, MaskedText]:
        """Return a call's stand-ins, by the path at which it sees each.

        The last two arguments are for a caller that needs them too, so that the disk is asked only once.
        """
        others = [matcher for matcher in matchers if not matcher.rule.mask]
        if len(others) == len(matchers):
            return {}
        if self._without_masks is None or not self._without_masks.is_for(others, opened):
            self._without_masks = MountPlanner(self._file_access, others, opened)
        unmasked, level = Confinement(self._without_masks.mounts(found, (), hard_links)), self._without_masks.level
        masked = [each for each in self._masked_in(planned, unmasked, found) if level(each.path) > Level.HIDDEN]
        stand_ins = self._stand_ins_of(masked, repositories or RepositoryFinder(Disk()))
        return self._in_closed_folders(planned, found, matchers, opened) | stand_ins

    def _masked_in(self, planned: Confinement, unmasked: Confinement, found: Sequence[Found]) -> list[_Masked]:
        """The files that the first plan hides and the second does not."""
        plans = (planned.mounts, unmasked.mounts, found)
        if self._masked[0] != plans:
            unmasked_at = unmasked.finder()
            hidden = (each.path for each in planned.mounts if each.kind == "folder" and each.level is Level.HIDDEN)
            folders = [path for path in hidden if unmasked_at(path).level > Level.HIDDEN]
            files = {each.path for each in found if each.kind == "file"}
            files |= {each.path for each in planned.mounts if each.kind == "file"}
            self._masked = (plans, folders, self._masked_among(files, planned, unmasked))
        _, folders, masked = self._masked
        if within := {path for folder in folders for path in self._files_in(folder)}:
            return sorted({*masked, *self._masked_among(within, planned, unmasked)})
        return masked

    def _masked_among(self, files: set[str], planned: Confinement, unmasked: Confinement) -> list[_Masked]:
        mount_at, unmasked_at, access = planned.finder(), unmasked.finder(), self._file_access
        return [
            _Masked(path, real := access.on_disk(path), mount_at(path).covered_as or (path,), inside(real, access.top))
            for path in sorted(files)
            if mount_at(path).level is Level.HIDDEN < unmasked_at(path).level
        ]

    def _stand_ins_of(self, masked: Sequence[_Masked], repositories: RepositoryFinder) -> dict[str, MaskedText]:
        """A project may have hundreds of masked files, so one is read again only if its stand-in could differ."""
        access, settings = self._file_access, self._file_access.rulebook.sandbox_settings
        made_under = (settings.kept_names, settings.listed_names, set(access.git_settings), moved_settings())
        earlier = self._made if made_under == self._made_under else {}
        latest, indexes = {}, dict[Repository | None, object]({None: None})
        for file in masked:
            made = earlier.get(file)
            if made and made.stamps != list(map(stamp_of, made.sources)):
                made = None
            repository = None
            # As in `_under_names`, a repository elsewhere does not count.
            if file.is_in_project or access.is_temporary(file.real):
                repository = repositories.holding(file.real, may_be_at_top=made is None or made.lies_beside_git)
            if repository and repository not in indexes:
                indexes[repository] = stamp_of(repository.index_file)
            index = indexes[repository]
            latest[file] = made if made and made.git_index == index else self._make(file, index)
        self._made, self._made_under = latest, made_under
        return {file.path: made.stand_in for file, made in latest.items() if made.stand_in}

    def _make(self, file: _Masked, index: object) -> _Made:
        """Each stamp is taken before what it stands for is read, so that a change in between shows at the next look."""
        read_as, folder = self._read_as(file.names), os.path.dirname(file.real)
        stamps = {path: stamp_of(path) for path in {file.real, folder, *map(os.path.dirname, read_as)}}
        stamps |= {path: stamp_of(path) for name in read_as for path in example_paths(name) if os.path.lexists(path)}
        stand_in = self._under_names(file.real, file.names) if os.path.isfile(file.real) else None
        lies_beside_git, is_executable = os.path.lexists(f"{folder}/.git"), os.access(file.real, os.X_OK)
        return _Made(stand_in, list(stamps), list(stamps.values()), index, lies_beside_git, is_executable)

    def executable_among(self, reals: Iterable[str]) -> set[str]:
        """For the files that `wanted` has just looked at. A new mode gives a file a new stamp."""
        known = {file.real: made.is_executable for file, made in self._made.items()}
        return {real for real in reals if (known[real] if real in known else os.access(real, os.X_OK))}

    def _read_as(self, names: Sequence[str]) -> list[str]:
        return [self._file_access.read_as(self._file_access.on_disk(name)) for name in names]

    def _under_names(self, real: str, names: Sequence[str]) -> MaskedText | None:
        """The name that a rule covers says what format a file has, and where its examples lie.

        A command can add a name by making a link. So a stand-in is shown only if it hides all that any name would.
        """
        rulebook = self._file_access.rulebook
        data = rulebook.disk.content(real)
        read_as = self._read_as(names)
        # A repository elsewhere, such as one of dot files, may be closed to commands.
        is_in_git = inside(real, self._file_access.top) or self._file_access.is_temporary(real)
        is_in_git = is_in_git and is_in_index(real)
        made = [stand_in_for(name, data, rulebook.sandbox_settings, is_in_git=is_in_git) for name in read_as]
        stand_ins = [each for each in made if each]
        if len(stand_ins) < len(made):
            return None
        return next((each for each in stand_ins if all(_hides_all_of(each, other, data) for other in stand_ins)), None)

    def _in_closed_folders(
        self, planned: Confinement, found: Sequence[Found], matchers: Sequence[Matcher], opened: Sequence[Opening]
    ) -> dict[str, MaskedText]:
        """Return stand-ins for the env files in the closed home folder to which the project's masked links lead.

        A command can make such a link too. So it gets no file of another format, in which most text would stay real.
        """
        access, names = self._file_access, dict[str, list[str]]()
        for link in (each.path for each in found if each.kind == "link" and inside(each.path, access.top)):
            target = Target(link, access.disk.resolve(link))
            is_masked = any(each.rule.mask and access.covers(each, target) for each in matchers)
            is_closed = any(each.closes_home and access.covers(each, target) for each in matchers)
            if is_masked and is_closed and planned.mount_at(target.real).level is Level.HIDDEN:
                text = access.disk.text(target.real)
                if os.path.isfile(target.real) and all(reader_for(each, text) is read_dotenv for each in target):
                    names.setdefault(target.real, []).append(link)
        if not names:
            return {}
        others = [each for each in matchers if not (each.rule.mask or each.closes_home)]
        if self._with_open_home is None or not self._with_open_home.is_for(others, opened):
            self._with_open_home = MountPlanner(access, others, opened)
        otherwise = Confinement(self._with_open_home.mounts(found))
        return {
            real: stand_in
            for real, links in names.items()
            if min(otherwise.mount_at(real).level, self._with_open_home.level(real)) > Level.HIDDEN
            and (stand_in := self._under_names(real, links))
        }

    def _files_in(self, folder: str) -> Iterator[str]:
        """The scan does not enter a folder that a rule covers as a whole. What lies past the limit stays hidden."""
        disk, pending = self._file_access.rulebook.disk, [folder]
        left = MAX_IN_FOLDER
        while pending and left > 0:
            folder = pending.pop(0)
            entries = sorted(disk.entries(self._file_access.on_disk(folder)))[:left]
            left -= len(entries)
            pending += [f"{folder}/{name}" for name, kind in entries if kind == "folder"]
            yield from (f"{folder}/{name}" for name, kind in entries if kind == "file")

    def file_with(self, data: bytes, *, is_executable: bool = False) -> str:
        """Return a file to mount that holds these bytes. It keeps its inode, so git need not read it in each call."""
        path = f"{self._folder}/{_file_name(data, is_executable)}"
        if not os.access(path, os.F_OK):
            file = Path(path)
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(data)
            # Some tools refuse a file of logins that others may read.
            file.chmod(0o700 if is_executable else 0o600)
            # Git distrusts a file that is from the same second as its index, and would run the filter at each look.
            a_second_ago = time.time_ns() - 10**9
            os.utime(path, ns=(a_second_ago, a_second_ago))
        return path

    def files_with(self, contents: Iterable[tuple[bytes, bool]]) -> list[str]:
        """As `file_with`, for pairs of its arguments. One listing spares a look at each file."""
        present = set(os.listdir(self._folder)) if os.path.isdir(self._folder) else set()
        return [
            f"{self._folder}/{name}"
            if (name := _file_name(data, is_executable)) in present
            else self.file_with(data, is_executable=is_executable)
            for data, is_executable in contents
        ]
