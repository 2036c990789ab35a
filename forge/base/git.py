"""Git's layout: where a repository keeps its hooks and settings, and which folders are checkouts of one repository.

It is all read from files, because the judge asks on every call, and because running git in a folder that the model can
write could run the model's code. Anyone can write a `.git` file, so one opens the folder that it names to commands only
if that folder points back at it.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from forge.base.fs import Disk

if TYPE_CHECKING:
    from forge.base.git_config import GitConfig

CONFIG_FILES = ("config", "config.worktree")
AS_SETTINGS = "/.gitconfig"
"""A name under which a file is read as git's settings. One that those include may have any name."""

_OWN = "{hooks/**,config,config.worktree,commondir,gitdir}"
CONTROL_FILES = (_OWN, f"worktrees/*/{_OWN}", f"**/modules/**/{_OWN}")
"""Globs below a git folder: whatever runs a command, or says where such files are."""

_MAX_POINTER_BYTES = 8192
_DISK = Disk()


class Repository(NamedTuple):
    tree: str
    """The top of the working tree."""
    folder: str
    """This working tree's own git folder."""
    common: str
    """The git folder that holds the objects, the hooks and the config. Linked worktrees share it."""

    @property
    def config_files(self) -> tuple[str, str]:
        return f"{self.common}/config", f"{self.folder}/config.worktree"

    @property
    def pointer_files(self) -> list[str]:
        """The files that tell git where its folders are."""
        marker = f"{self.tree}/.git"
        if marker == self.folder:
            return [f"{self.folder}/commondir"]
        return [f"{self.folder}/commondir", marker]

    @property
    def index_file(self) -> str:
        return f"{self.folder}/index"

    @property
    def exclude_file(self) -> str:
        return f"{self.common}/info/exclude"

    @property
    def attributes_file(self) -> str:
        return f"{self.common}/info/attributes"

    def hook_folders(self, config: "GitConfig") -> list[str]:
        """Every folder from which git may run hooks. The usual one comes first."""
        return [f"{self.common}/hooks", *config.hooks_paths]

    def moved_hooks(self, config: "GitConfig", disk: Disk) -> list[str]:
        """The hooks that are not in the usual folder: those of `core.hooksPath`, and what links lead to."""
        folders = self.hook_folders(config)
        links = [f"{folder}/{name}" for folder in folders for name, kind in disk.entries(folder) if kind == "link"]
        return [real for real in map(disk.resolve, [*folders, *links]) if real != folders[0]]


def read_config(repository: Repository | None, folder: str, home: str, disk: Disk) -> "GitConfig":
    """The settings of a git that runs in a repository, or else in `folder`."""
    # Finding a project needs this module at every start, and seldom needs the settings.
    from forge.base.git_config import GitConfig

    if repository is None:
        return GitConfig(folder, (), home, disk)
    return GitConfig(repository.tree, repository.config_files, home, disk)


def _named_in(file: str, disk: Disk, prefix: str = "") -> str | None:
    """Where a file that holds one path leads."""
    content = disk.content(file).rstrip(b"\r\n")
    if not content or len(content) > _MAX_POINTER_BYTES or b"\0" in content:
        return None
    text = os.fsdecode(content)
    if not text.startswith(prefix):
        return None
    return disk.resolve(os.path.join(os.path.dirname(file), text.removeprefix(prefix)))


def _claimed_folder(tree: str, disk: Disk) -> str | None:
    """The git folder that a tree's `.git` file names, which need not point back."""
    return _named_in(os.path.join(tree, ".git"), disk, "gitdir: ")


def shared_folder(folder: str) -> str | None:
    """For the git folder of a linked worktree, the one that it shares with the other checkouts."""
    parent = os.path.dirname(folder)
    return os.path.dirname(parent) if os.path.basename(parent) == "worktrees" else None


def _configured_trees(folder: str, disk: Disk) -> Iterator[str]:
    """The working trees that a git folder names in `core.worktree`, as a submodule's does."""
    from forge.base.git_config import settings_in

    for name in CONFIG_FILES:
        for setting in settings_in(f"{folder}/{name}", disk):
            if (setting.section, setting.subsection, setting.name) == ("core", "", "worktree"):
                yield disk.resolve(os.path.join(folder, setting.value))


def _upward(path: str) -> Iterator[str]:
    yield path
    while (parent := os.path.dirname(path)) != path:
        path = parent
        yield path


def _is_tree(folder: str, disk: Disk) -> bool:
    """Like git, it passes over a link that leads nowhere."""
    marker = f"{folder.rstrip('/')}/.git" if folder else ".git"
    if not disk.exists(marker):
        return False
    real = disk.resolve(marker)
    return disk.exists(real) and disk.link(real) is None


def tree_around(path: str, disk: Disk = _DISK) -> str | None:
    """The nearest folder with a `.git`, from `path` upward."""
    return next((folder for folder in _upward(path) if _is_tree(folder, disk)), None)


def repository_at(tree: str, disk: Disk) -> Repository | None:
    """The repository whose working tree starts at `tree`. None if there is none, or its git folder is not its own."""
    marker = os.path.join(tree, ".git")
    if disk.is_folder(marker):
        return Repository(tree, marker, marker)
    folder = _claimed_folder(tree, disk)
    if folder is None:
        return None
    shared = shared_folder(folder)
    if shared and _named_in(f"{folder}/gitdir", disk) == marker:
        return Repository(tree, folder, shared)
    if tree in _configured_trees(folder, disk):
        return Repository(tree, folder, folder)
    return None


def repository_around(path: str, disk: Disk) -> Repository | None:
    tree = tree_around(path, disk)
    return repository_at(tree, disk) if tree else None


class RepositoryFinder:
    """As `repository_around`, for many files at one moment. It looks at each folder once, so it must not be kept."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._known: dict[str, Repository | None] = {}

    def holding(self, path: str, *, may_be_at_top: bool = True) -> Repository | None:
        """The repository around an absolute path. A caller that knows of no `.git` beside it can spare that look."""
        passed, folder = list[str](), path.rpartition("/")[0] or "/"
        while folder not in self._known:
            if (passed or may_be_at_top) and _is_tree(folder, self._disk):
                self._known[folder] = repository_at(folder, self._disk)
            elif folder == "/":
                self._known[folder] = None
            else:
                passed.append(folder)
                folder = folder.rpartition("/")[0] or "/"
        for each in passed:
            self._known[each] = self._known[folder]
        return self._known[folder]


def worktree_marker(folder: str, disk: Disk) -> str | None:
    """The `.git` file that a linked worktree's git folder has on record."""
    return _named_in(f"{folder}/gitdir", disk)


def linked_worktrees(repository: Repository, disk: Disk) -> Iterator[Repository]:
    """The worktrees that git has on record, whether or not each is still there."""
    for name, _ in disk.entries(f"{repository.common}/worktrees"):
        folder = f"{repository.common}/worktrees/{name}"
        if marker := worktree_marker(folder, disk):
            yield Repository(os.path.dirname(marker), folder, repository.common)


def may_find_another(path: str, repository: Repository | None, disk: Disk) -> bool:
    """Whether a git that is started in `path` could take a repository other than this one for its own."""
    for folder in _upward(disk.resolve(path)):
        # Git may take any folder with a HEAD for a bare repository, whose config lies beside it.
        if disk.exists(f"{folder}/HEAD"):
            return True
        if disk.exists(f"{folder}/.git"):
            return repository is None or folder != repository.tree
    return False


def idle_controls(folder: str) -> dict[str, str | None]:
    """The names that git would heed if they appeared in a git folder, each with a content that changes nothing.

    None stands for an empty folder.
    """
    if shared_folder(folder):
        return {"config.worktree": ""}
    # An empty `commondir` would break git, and libgit2 takes only `./` or `../` for the start of a relative path.
    return {"hooks": None, "commondir": "./", "config": "", "config.worktree": ""}


def linked_to(tree: Path) -> Path | None:
    """The git folder that a linked worktree shares. None for any other folder."""
    repository = repository_at(str(tree), _DISK)
    return Path(repository.common) if repository and repository.common != repository.folder else None


def git_folder(tree: Path) -> Path:
    """The git folder that identifies a repository. It is the same for every checkout."""
    return linked_to(tree) or Path(_claimed_folder(str(tree), _DISK) or os.path.realpath(tree / ".git"))


def main_checkout(tree: Path) -> Path | None:
    """The main checkout of a linked worktree. None for any other folder, or if the repository has none.

    The worktree may have been moved, so its git folder need not point back at it.
    """
    folder = _claimed_folder(str(tree), _DISK)
    shared = shared_folder(folder) if folder else None
    if shared is None:
        return None
    if os.path.basename(shared) == ".git":
        return Path(shared).parent
    return next(map(Path, _configured_trees(shared, _DISK)), None)
