"""The folders that Forge reads from and protects."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from forge.base.folder_names import FORGE_FOLDER
from forge.base.git import git_folder, linked_to, main_checkout, tree_around
from forge.config.memory_file import MemoryFile


class Package(NamedTuple):
    """A folder that a plugin ships, laid out like `.pi/forge`."""

    folder: Path
    owner: str
    """The distribution, or the name of a plugin that a program passed."""
    names: tuple[str, ...]
    """What a policy's `package:NAME` may call it."""
    code: str | None = None
    """The file whose hook names the folder."""


class Layout(NamedTuple):
    """The folders that matter for one working folder. `find_layout` builds it.

    One project supplies the `project` scope, but restrictions come from every one of `places`. These include the
    folders above the project and, in a linked worktree, the matching folders of other checkouts. Starting in a
    subfolder or a worktree must not escape a project's restrictions.
    """

    cwd: Path
    root: Path
    """The project root."""
    top: Path
    """The git root around the project, else the project root."""
    home: Path
    user: Path
    agent: Path
    """Pi's own configuration folder."""
    cache: Path | None = None
    places: tuple[Path, ...] = ()
    """Every folder whose `.pi/forge`, if it has one, applies here. The nearest comes first."""
    checkouts: tuple[Path, ...] = ()
    """In a linked worktree, the repository's other checkouts whose files apply in it."""
    sources: tuple[Path, ...] = ()
    """The project's root in those checkouts, if it was taken over from there. The last has the presets."""
    mirrors: tuple[tuple[Path, Path], ...] = ()
    """For each linked worktree around this repository, its main checkout and itself."""
    inner: Path | None = None
    """A root nearer to the working folder, from which relative paths restrict as well."""
    packages: tuple[Package, ...] = ()
    """The folders that plugins ship. Only a `Forge` knows its plugins, so only its layout has these."""

    @property
    def source(self) -> Path:
        """The folder whose files are the `project` scope."""
        return self.sources[-1] if self.sources else self.root

    @property
    def project(self) -> Path | None:
        folder = self.source / FORGE_FOLDER
        return None if self.is_users(folder) else folder

    @property
    def for_children(self) -> str:
        """The `root` that a child process passes to `find_layout`, so that the same files restrict it."""
        return os.pathsep.join(map(str, (self.root, *self.sources)))

    def is_users(self, folder: Path) -> bool:
        """Whether a folder is the user's own Forge folder, which must not be taken for a project's."""
        return os.path.realpath(folder) in map(os.path.realpath, (self.user, self.home / FORGE_FOLDER))

    def policy_folders(self) -> list[Path]:
        folders: dict[str, Path] = {}
        for folder in (self.user, *(place / FORGE_FOLDER for place in self.places)):
            folders.setdefault(os.path.realpath(folder), folder)
        return list(folders.values())

    def here(self, folder: Path) -> Path:
        """The folder of this worktree that matches one of another checkout. Any other stands for itself."""
        tree = _innermost((self.top, *self.checkouts), folder)
        if tree:
            return self.top / folder.relative_to(tree)
        mirrored = (own / folder.relative_to(main) for main, own in self.mirrors if folder.is_relative_to(main))
        if self.top.is_relative_to(folder) and folder not in dict(self.mirrors):
            return folder
        return next(mirrored, folder)

    def place_of(self, file: str) -> Path | None:
        """The project that a file belongs to, among those that hold here."""
        folder, found, _ = file.rpartition("/.pi/")
        place = Path(folder or "/")
        return place if found and place in self.places and not self.is_users(place / FORGE_FOLDER) else None

    def seen_from(self, file: str | None) -> "Layout":
        """This layout, with the root from which a file's relative paths count."""
        place = self.place_of(file) if file else None
        if place is None or (root := self.here(place)) == self.root:
            return self
        # Within one repository, a relative path restricts from the session's root as well, so that moving the root can
        # only restrict more.
        return self._replace(root=root, inner=self.root if root.is_relative_to(self.top) else None)

    def twins(self) -> list["Layout"]:
        """This layout as it would be in each other checkout, with the matching root there."""
        if not self.root.is_relative_to(self.top):
            return []
        below = self.root.relative_to(self.top)
        return [self._replace(root=tree / below, top=tree, checkouts=(), inner=None) for tree in self.checkouts]


def _innermost(trees: Sequence[Path], folder: Path) -> Path | None:
    return max(filter(folder.is_relative_to, trees), key=lambda tree: len(tree.parts), default=None)


def _git_root(start: Path) -> Path | None:
    tree = tree_around(str(start))
    return Path(tree) if tree else None


def _is_foreign(folder: Path, layout: Layout) -> bool:
    """Whether the `.pi` in a folder above the project is not a project's, and must be ignored.

    The folder may be somebody's home, or one such as /tmp in which anybody can leave a `.pi`.
    """
    agent = folder / ".pi" / "agent"
    is_home = os.path.isdir(agent) and agent != layout.agent and not os.path.exists(folder / ".git")
    if is_home or layout.is_users(folder / FORGE_FOLDER):
        return True
    try:
        is_others = os.lstat(folder / ".pi").st_uid != os.getuid()
        return is_others and bool(os.stat(folder).st_mode & stat.S_ISVTX or _is_closed(folder / ".pi"))
    except OSError:
        return False


def _is_closed(folder: Path) -> bool:
    return os.path.isdir(folder) and not os.access(folder, os.X_OK)


def _upward(start: Path, layout: Layout) -> Iterator[Path]:
    top = _git_root(start) or start
    for folder in (start, *start.parents):
        if folder.is_relative_to(top) or not _is_foreign(folder, layout):
            yield folder


def has_forge_folder(folder: Path, layout: Layout) -> bool:
    return os.path.isdir(folder / FORGE_FOLDER) and not layout.is_users(folder / FORGE_FOLDER)


def is_remembered(folder: Path, layout: Layout) -> bool:
    memory = MemoryFile.of(folder, layout.user)
    return memory is not None and os.path.lexists(memory.path)


def is_project(folder: Path, layout: Layout) -> bool:
    """Whether a folder has Forge's files, or had some that Forge still remembers."""
    return has_forge_folder(folder, layout) or is_remembered(folder, layout)


ProjectTest = Callable[[Path, Layout], bool]


def _with_found_root(layout: Layout, is_project: ProjectTest) -> Layout:
    top = _git_root(layout.cwd)
    if top is None:
        return layout
    for folder in (layout.cwd, *layout.cwd.parents):
        if folder.is_relative_to(top) and is_project(folder, layout):
            return layout._replace(root=folder)
    main = main_checkout(top)
    return layout._replace(root=top, sources=(main,) if main and is_project(main, layout) else ())


def _with_inherited_root(layout: Layout, given: str) -> Layout:
    """The layout with the root that a parent process gave.

    A child that works in a linked worktree of its parent's repository has its root there.
    """
    names = [given] if os.path.isdir(given) else re.split(f"{os.pathsep}(?=/)", given)
    root, *sources = (Path(os.path.realpath(name)) for name in names)
    if top := _git_root(root):
        shared = git_folder(top)
        tree = next((each for each in (layout.cwd, *layout.cwd.parents) if linked_to(each) == shared), top)
        if tree != top:
            root, sources = tree / root.relative_to(top), [root, *sources]
    return layout._replace(root=root, sources=tuple(sources))


def _with_surroundings(layout: Layout) -> Layout:
    """The layout with `top`, `checkouts`, `mirrors` and `places` worked out from its root."""
    top = _git_root(layout.root) or layout.root
    others = (*map(_git_root, layout.sources), main_checkout(top))
    checkouts = tuple(dict.fromkeys(tree for tree in others if tree and tree != top))
    mirrors = tuple((main, tree) for tree in top.parents if (main := main_checkout(tree)))
    layout = layout._replace(top=top, checkouts=checkouts, mirrors=mirrors)
    starts = [layout.source, layout.root, layout.cwd, *(main / top.relative_to(tree) for main, tree in mirrors)]
    starts += [twin.root for each in (layout, layout._replace(root=layout.cwd)) for twin in each.twins()]
    places = dict.fromkeys(place for start in dict.fromkeys(starts) for place in _upward(start, layout))
    return layout._replace(places=tuple(sorted(places, key=lambda place: -len(layout.here(place).parts))))


def _folder_from_variable(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def user_folder() -> Path:
    return _folder_from_variable("PI_FORGE_GLOBAL_DIR", Path.home() / FORGE_FOLDER)


def programs_folder() -> Path:
    """Where Forge keeps the Node, Pi and bubblewrap that it fetches."""
    import platformdirs

    return Path(os.environ.get("FORGE_CACHE") or platformdirs.user_cache_dir("forge-gate")).absolute()


def sessions_folder() -> Path:
    """The folder that holds each session's private /tmp, and the files from which its commands are started."""
    import platformdirs

    return platformdirs.user_cache_path("forge-gate-projects") / "sessions"


def parsed_files_folder() -> Path:
    """Where Forge keeps what it has made of presets and of its own data, so that a start need not parse them."""
    return user_folder() / "cache"


def layers_folder() -> Path:
    """The folder that holds what confined commands have written over the person's package caches."""
    return sessions_folder().with_name("layers")


def stores_folder(layout: Layout) -> Path:
    """The folder that holds every project's checkpoints."""
    return layout.user / "checkpoints"


def package_caches(root: Path) -> Path:
    """Where package caches go that get no overlay. Each project has its own, so that none can poison another's."""
    import platformdirs

    return platformdirs.user_cache_path("forge-gate-projects") / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def find_layout(
    cwd: str | os.PathLike[str] = ".",
    root: str | None = None,
    cache: Path | None = None,
    *,
    is_project: ProjectTest = is_project,
) -> Layout:
    start, home = Path(cwd).resolve(), Path.home()
    agent = _folder_from_variable("PI_CODING_AGENT_DIR", home / ".pi" / "agent")
    bare = Layout(start, start, start, home, user_folder(), agent, cache)
    return _with_surroundings(_with_inherited_root(bare, root) if root else _with_found_root(bare, is_project))
