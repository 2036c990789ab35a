"""Folders outside the project that a person may open to the agent, and what stays protected in them.

Opening a folder must not hand over what runs with the person's rights: git's hooks and settings, what a Pi that is
started there would load, and the home folder's dot files. That holds under every preset, whether or not a rule names
those files.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from forge.base.folder_names import AGENTS_FOLDER
from forge.base.fs import Disk
from forge.base.git import CONTROL_FILES, Repository, read_config, repository_around, repository_at, tree_around
from forge.base.globs import escape
from forge.base.paths import inside, lineage
from forge.config.layout import Layout
from forge.policy.decision import GRANT, Opening
from forge.policy.match.paths import PathSet
from forge.policy.private_tmp import TMP
from forge.policy.protected.cache_folders import usual_path

_IN_ANY_FOLDER = (".pi/**", f"{AGENTS_FOLDER}/**", ".git", *(f".git/{name}" for name in CONTROL_FILES))
_DOT_FILES = "~/.*/**"
_HOLD_LINKED_SETTINGS = (".config", ".local/bin", ".local/share")
_SHARED_BY_PROGRAMS = ("$CONFIG", "$DATA", "~/.local/state", "~/Library/Application Support")


def is_too_wide(real: str, layout: Layout, disk: Disk) -> bool:
    """Whether a folder holds the home folder, where a command could make a dot file, or all of /tmp."""
    return any(inside(disk.resolve(each), real) for each in (str(layout.home), TMP))


def is_crowded(real: str, layout: Layout, disk: Disk) -> bool:
    """Whether a folder holds many unrelated things, as `~/.config` or the project's parent does."""
    named = (*(usual_path(each, str(layout.home)) for each in _SHARED_BY_PROGRAMS), str(layout.agent))
    holders = [*_real_paths(tuple(filter(None, named)), disk), os.path.dirname(layout.top)]
    return is_too_wide(real, layout, disk) or any(inside(each, real) for each in holders)


@lru_cache(maxsize=8)
def _real_paths(paths: tuple[str, ...], disk: Disk) -> list[str]:
    return [disk.resolve(path) for path in paths]


def repository_of(real: str, layout: Layout, disk: Disk) -> str | None:
    """The working tree that a path lies in. One that holds the home folder, as for dot files, does not count."""
    tree = tree_around(real, disk)
    return tree if tree and not is_too_wide(tree, layout, disk) else None


def folder_for(real: str, layout: Layout, disk: Disk) -> str:
    """What must be opened to work on a path: its repository, the folder beside the project, or else its own folder.

    Where that folder holds the home folder or the project, and so much else, the path stands for itself.
    """
    if tree := repository_of(real, layout, disk):
        return tree
    projects = os.path.dirname(layout.top)
    beside = next((each for each in lineage(real) if os.path.dirname(each) == projects), None)
    # Directly in the home folder or the root, a folder such as `Documents` is seldom one project.
    if beside and projects not in ("/", disk.resolve(str(layout.home))) and not is_too_wide(beside, layout, disk):
        return beside
    parent = os.path.dirname(real)
    holds_much = is_too_wide(parent, layout, disk) or inside(str(layout.root), parent)
    return real if holds_much or disk.is_folder(real) else parent


def folder_to_read(real: str, layout: Layout, disk: Disk) -> str:
    """As `folder_for`, but a file among many programs' settings stands for itself."""
    folder = folder_for(real, layout, disk)
    return real if is_crowded(folder, layout, disk) else folder


def _is_bare_repository(folder: str, disk: Disk) -> bool:
    return not folder.endswith("/.git") and disk.exists(f"{folder}/HEAD") and disk.is_folder(f"{folder}/objects")


def linked_dot_files(home: str, disk: Disk) -> list[str]:
    """The home folder's dot files that are links, as a dot file manager makes them."""
    links = [f"{home}/{name}" for name, kind in disk.entries(home) if kind == "link" and name.startswith(".")]
    for folder in _HOLD_LINKED_SETTINGS:
        links += [f"{home}/{folder}/{name}" for name, kind in disk.entries(f"{home}/{folder}") if kind == "link"]
    return links


class OtherFolder:
    """One path that has been opened, or may be, and what stays protected in it.

    It knows the repository around the path by itself. Whoever searches the folder tells it of those that lie below.
    """

    def __init__(self, path: str, layout: Layout, disk: Disk) -> None:
        self.path, self._layout, self._disk = path, layout, disk
        self._repositories: set[Repository] = set()
        self.unusual_patterns = self._as_patterns(map(disk.resolve, linked_dot_files(str(layout.home), disk)))
        """What is protected here although its name does not show it, as patterns for a rule."""
        bare = next((each for each in lineage(path) if _is_bare_repository(each, disk)), None)
        self._add(Repository(bare, bare, bare) if bare else repository_around(path, disk))
        self._protected = self._compiled()

    def note_files(self, paths: Iterable[str]) -> bool:
        """Take in the repositories that these paths below the folder belong to. True if more is protected now."""
        known = len(self.unusual_patterns)
        for folder, name in map(os.path.split, paths):
            if name == ".git":
                self._add(repository_at(folder, self._disk))
            elif name == "HEAD" and "/.git/" not in f"{folder}/" and _is_bare_repository(folder, self._disk):
                self._add(Repository(folder, folder, folder))
        if len(self.unusual_patterns) == known:
            return False
        self._protected = self._compiled()
        return True

    def _add(self, repository: Repository | None) -> None:
        if repository is None or repository in self._repositories:
            return
        self._repositories.add(repository)
        config = read_config(repository, repository.tree, str(self._layout.home), self._disk)
        moved = [*repository.moved_hooks(config, self._disk), *map(self._disk.resolve, config.files)]
        patterns = self._as_patterns(path for path in moved if not (inside(repository.tree, path) or "/.git/" in path))
        # A bare repository, such as a remote beside the project, runs its hooks on a push.
        if not repository.common.endswith("/.git"):
            patterns += [f"{escape(repository.common)}/{name}" for name in CONTROL_FILES]
        self.unusual_patterns += [each for each in dict.fromkeys(patterns) if each not in self.unusual_patterns]

    def _as_patterns(self, paths: Iterable[str]) -> list[str]:
        nearby = (path for path in paths if inside(path, self.path) or inside(self.path, path))
        return [f"{escape(path)}/**" for path in nearby if not is_too_wide(path, self._layout, self._disk)]

    def _compiled(self) -> PathSet:
        anywhere = [f"**/{each}" for each in _IN_ANY_FOLDER]
        return PathSet([*anywhere, _DOT_FILES, *self.unusual_patterns], self._layout, self._disk)

    @property
    def globs(self) -> list[str]:
        """What a search of the folder must find: all that is protected, and the sign of a bare repository."""
        return [*self._protected.globs, "/**/HEAD"]

    def protects(self, real: str) -> bool:
        return real in self._protected


def is_granted(real: str, opened: Iterable[Opening]) -> bool:
    """Whether a person has opened a folder around this path for writing."""
    return any(each.rule == GRANT and each.access == "write" and each.holds(real) for each in opened)


def _by_names(folder: Opening, disk: Disk) -> Opening:
    return folder._replace(left_alone=frozenset(f"{folder.path}/{name}" for name, _ in disk.entries(folder.path)))


def with_folders_around(opened: Sequence[Opening], disk: Disk) -> list[Opening]:
    """Where a command makes, deletes or renames an opened path, open its folder in its place.

    All else that the folder holds now is left alone, so only that path and new names can change there.
    """
    result = [_by_names(each, disk) if each.is_only_listed else each for each in opened if not each.needs_its_folder]
    for folder in dict.fromkeys(os.path.dirname(each.path) for each in opened if each.needs_its_folder):
        named = {each.path for each in opened if each.rule == GRANT and each.access == "write"}
        others = {os.path.join(folder, name) for name, _ in disk.entries(folder)} - named
        result.append(Opening(folder, "write", GRANT, is_folder=True, left_alone=frozenset(others)))
    return result


class GrantedPaths:
    """What a person has opened to one session's commands. Only a live session has any.

    A folder that was once writable may hold the model's files for good. So it stays in `ever_writable` after its call
    has ended or its approval was taken back, and nothing in it is trusted to run outside the sandbox.
    """

    def __init__(self, layout: Layout, disk: Disk, is_in_cache: Callable[[str], bool]) -> None:
        self._layout, self._disk, self._is_in_cache = layout, disk, is_in_cache
        self._folders: dict[str, OtherFolder] = {}
        self.standing: Sequence[Opening] = ()
        """What stored approvals open to every call."""
        self.ever_writable: list[Opening] = []

    def folder(self, path: str) -> OtherFolder:
        if path not in self._folders:
            self._folders[path] = OtherFolder(path, self._layout, self._disk)
        return self._folders[path]

    def set_stored(self, grants: Sequence[Opening], *, are_in_force: bool) -> None:
        """Take in the stored approvals. One whose path is missing, has become a link or is in a cache opens nothing."""
        disk = self._disk
        present = [each for each in grants if disk.exists(each.path) and disk.resolve(each.path) == each.path]
        sound = [each for each in present if not is_too_wide(each.path, self._layout, disk)]
        sound = [each for each in sound if each.access != "write" or not self._is_in_cache(each.path)]
        self.standing = sound if are_in_force else ()
        self._note_writable(sound)

    def note_open(self, grants: Sequence[Opening]) -> None:
        """Take in all that is open now. A folder that is opened again later is looked at afresh."""
        self._folders = {each.path: self._folders[each.path] for each in grants if each.path in self._folders}
        self._note_writable(grants)

    def _note_writable(self, grants: Sequence[Opening]) -> None:
        self.ever_writable += [each for each in grants if each.access == "write" and each not in self.ever_writable]

    def is_standing(self, wanted: Opening) -> bool:
        """Whether a stored approval already opens this to every call."""
        covering = (each for each in self.standing if inside(wanted.path, each.path))
        return wanted.rule == GRANT and any(each.access in ("write", wanted.access) for each in covering)

    def protects(self, real: str, opened: Iterable[Opening]) -> bool:
        """Whether a path is one that stays read-only in one of these opened folders."""
        around = (self.folder(each.path) for each in opened if each.rule == GRANT and inside(real, each.path))
        return any(folder.protects(real) for folder in around)
