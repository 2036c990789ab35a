"""Finds the existing paths that a rule's glob may match, since a mount needs a concrete path.

The scan only narrows the search. `FileAccess.level` decides what may be done with each path that it finds.
"""

import os
import re
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from forge.base.errors import ForgeError
from forge.base.fs import tick_of
from forge.base.globs import alternatives, escape, name_regex, only_match, required_text, segments
from forge.base.paths import inside
from forge.policy.decision import Opening
from forge.policy.file_access import FileAccess, matches_any_name
from forge.policy.private_tmp import TMP
from forge.sandbox.plan.tool_folders import ToolFolders

if TYPE_CHECKING:
    from forge.base.linux.inotify import FolderWatcher

MAX_SECONDS = 12

_MAX_PATH = 3500
_REGEX_FLAGS = re.IGNORECASE if sys.platform == "darwin" else re.NOFLAG
_NEVER_SEARCHED = ("/proc", "/sys", "/dev")

Kind = Literal["file", "folder", "link", "unreadable"]


class Found(NamedTuple):
    path: str
    """The path as a confined command sees it."""
    kind: Kind


class _Rest(NamedTuple):
    """The segments of one glob that are still to be matched below some folder."""

    segments: tuple[str, ...]
    floats: bool = False
    """Whether the glob has passed a `**`. If so, it is followed only inside the searched folders."""


@lru_cache(maxsize=4096)
def _any_of(globs: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(name_regex, sorted(globs))) or "(?!)", _REGEX_FLAGS)


def _compared_name(segment: str) -> str | None:
    """The one name that a segment matches, if comparing texts will do. That spares compiling a regex."""
    return None if _REGEX_FLAGS else only_match(segment)


def _matches(name: str, segment: str) -> bool:
    if (only := _compared_name(segment)) is not None:
        return name == only
    may_match = _REGEX_FLAGS or required_text(segment) in name
    return bool(may_match and _any_of(frozenset([segment])).match(name))


def _unfolded(rests: Iterable[_Rest]) -> Iterator[_Rest]:
    """Expand each leading `**` into its two readings, more folders or none, and drop the globs that are used up."""
    for rest in rests:
        if rest.segments[:1] != ("**",):
            if rest.segments:
                yield rest
        elif len(rest.segments) > 1:
            yield _Rest(rest.segments, True)
            yield from _unfolded([_Rest(rest.segments[1:], True)])


class _PendingGlobs:
    """The globs that can still match below one folder. Equal sets share one object, as most folders have the same."""

    def __init__(self, rests: frozenset[_Rest], known: dict[frozenset[_Rest], "_PendingGlobs"]) -> None:
        self._rests, self._known = rests, known
        self._deep = [rest for rest in rests if rest.segments[0] == "**"]
        self._named = [rest for rest in rests if rest.segments[0] != "**"]
        self.is_deep, self.is_empty = bool(self._deep), not rests
        fixed = [only_match(rest.segments[0]) for rest in self._named if not rest.floats]
        self.fixed_names = None if None in fixed else set(filter(None, fixed))
        """The only names to look for outside the searched folders, or None if a wildcard requires a listing."""

    @classmethod
    def of(cls, rests: Iterable[_Rest], known: dict[frozenset[_Rest], "_PendingGlobs"]) -> "_PendingGlobs":
        return cls._shared(frozenset(_unfolded(rests)), known)

    @classmethod
    def _shared(cls, rests: frozenset[_Rest], known: dict[frozenset[_Rest], "_PendingGlobs"]) -> "_PendingGlobs":
        if rests not in known:
            known[rests] = cls(rests, known)
        return known[rests]

    @cached_property
    def _next_segments(self) -> tuple[set[str | None], re.Pattern[str]]:
        """The plain names, and one pattern for the rest. Folders differ in the former, and mostly share the latter."""
        names = {rest.segments[0]: _compared_name(rest.segments[0]) for rest in self._named}
        pattern = _any_of(frozenset(segment for segment, name in names.items() if name is None))
        return set(names.values()), re.compile("") if matches_any_name(pattern) else pattern

    def is_notable(self, name: str) -> bool:
        """Whether the next segment of some glob matches an entry's name."""
        names, pattern = self._next_segments
        return name in names or pattern.match(name) is not None

    @cached_property
    def unnamed(self) -> "_PendingGlobs":
        """The globs for a subfolder whose name is not notable. Only those that start with `**` go on there."""
        return self.of(self._deep, self._known)

    def only_floats_to(self, name: str) -> bool:
        """Whether no glob matches a file of this name but those that match at any depth."""
        ending_here = (rest for rest in self._named if set(rest.segments[1:]) <= {"**"})
        return not any(_matches(name, rest.segments[0]) for rest in ending_here if not rest.floats)

    def below(self, name: str) -> "_PendingGlobs":
        matching = {each for each in {rest.segments[0] for rest in self._named} if _matches(name, each)}
        going_on = (rest for rest in self._named if rest.segments[0] in matching)
        shortened = _unfolded(_Rest(rest.segments[1:], rest.floats) for rest in going_on)
        return self._shared(self.unnamed._rests.union(shortened), self._known)


class _Folder:
    """What the last scan found in one folder.

    `stamp` is the folder's inode and ctime at that time, or None if it must be listed again. `watched` means that
    inotify reports on both the folder and its parent, so that it need not be polled.
    """

    __slots__ = (
        "children",
        "found",
        "inode",
        "on_disk",
        "parent_reports",
        "path",
        "pending_globs",
        "searched",
        "stamp",
        "watched",
    )

    def __init__(self, path: str, on_disk: str, pending_globs: _PendingGlobs, searched: bool) -> None:
        self.path, self.on_disk, self.pending_globs, self.searched = path, on_disk, pending_globs, searched
        self.stamp: tuple[int, int] | None = None
        self.inode = 0
        self.watched = self.parent_reports = False
        self.found: list[Found] = []
        self.children: dict[str, _Folder] = {}

    @property
    def has_nothing_to_find(self) -> bool:
        """Whether no name is looked for here, as in a hidden `~/.ssh`. No change in such a folder alters the scan."""
        return not self.searched and self.pending_globs.fixed_names == set() and self.path != TMP


def _stamp_of(folder: _Folder) -> tuple[int, int]:
    try:
        status = os.stat(folder.on_disk)
    except OSError:
        return 0, 0
    return status.st_ino, status.st_ctime_ns


def _kind(mode: int) -> Kind:
    if stat.S_ISLNK(mode):
        return "link"
    return "folder" if stat.S_ISDIR(mode) else "file"


def _entry_kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_dir(follow_symlinks=False):
        return "folder"
    return "link" if entry.is_symlink() else "file"


class Scanner:
    """Scans the disk before each call, and remembers each folder so that it lists only those that have changed.

    inotify reports the changes where it can, and every other folder costs one `stat` a scan. A missed change would
    leave a file uncovered, so a folder is listed again whenever there is doubt. Any thread may use it.
    """

    def __init__(
        self, file_access: FileAccess, within: Opening | None = None, *, only: list[str] | None = None
    ) -> None:
        """With `within`, only that opened folder is scanned. All of it is searched, but for what is left alone.

        With `only`, it looks for these globs and not for those of the mounts, and leaves /tmp unsearched.
        """
        self._file_access = file_access
        self._left_alone = within.left_alone if within else frozenset()
        self._searched = set(file_access.searched)
        self._top, patterns = "/", file_access.globs() if only is None else [*only]
        self._shared = file_access.shared if within is None and only is None else None
        self._made: set[str] = set()
        """What the session has made in a shared /tmp. It is searched, and the rest of /tmp is not."""
        if only is not None:
            self._searched -= {TMP, os.path.realpath(TMP), file_access.tmp}
            patterns += [f"{escape(folder)}/**" for folder in self._searched]
        if within:
            self._top = within.path
            self._searched.add(within.path)
            # A package cache is not opened with the folder around it, and is too large to search.
            caches = (each.real for each in file_access.cache_folders if inside(each.real, within.path))
            self._left_alone |= set(filter(file_access.is_in_cache, caches))
            patterns += [*file_access.granted_paths.folder(within.path).globs, f"{escape(within.path)}/*"]
        self._patterns, self._root_globs = patterns, self._at_top(patterns)
        self._lacks_tool_folders = within is None and only is None
        self._changes: FolderWatcher[_Folder] | None = None
        self._one_thread = threading.RLock()
        self._start()

    def _at_top(self, patterns: Iterable[str]) -> _PendingGlobs:
        globs = {each for pattern in patterns for each in alternatives(pattern)}
        pending_globs = _PendingGlobs.of((_Rest(tuple(segments(each))) for each in globs), {})
        for name in filter(None, self._top.split("/")):
            pending_globs = pending_globs.below(name)
        return pending_globs

    def _add_tool_folders(self, give_way: Callable[[], None]) -> None:
        """Their search waits for the first scan, so that it does not slow the start."""
        if paths := ToolFolders.of(self._file_access, give_way).found:
            self._root_globs = self._at_top([*self._patterns, *map(escape, paths)])
            self._root.pending_globs = self._root_globs
        self._lacks_tool_folders = False

    def _start(self) -> None:
        self.close()
        self._root = _Folder(self._top, self._top, self._root_globs, self._top in self._searched)
        self._found: list[Found] | None = None
        self._polled: list[_Folder] = []
        if sys.platform == "linux":
            from forge.base.linux.inotify import FolderWatcher

            with suppress(OSError):
                self._changes = FolderWatcher()

    def close(self) -> None:
        with self._one_thread:
            if self._changes:
                self._changes.close()
            self._changes = None

    @property
    def descriptor(self) -> int | None:
        """It becomes readable when a name changes in a watched folder, and stays so until the next scan."""
        with self._one_thread:
            return self._changes.fileno() if self._changes else None

    def run(self, give_way: Callable[[], None] = lambda: None) -> list[Found]:
        """Return the paths that may need a mount, each folder before its contents.

        `give_way` is called before each folder is listed. If it raises, the next scan goes on from there.
        """
        with self._one_thread:
            if self._lacks_tool_folders:
                self._add_tool_folders(give_way)
            self._apply_changes()
            self._follow_made_names()
            if self._found is None or any(_stamp_of(folder) != folder.stamp for folder in self._polled):
                self._found = None
                self._found = self._walk(give_way)
            return self._found

    def _follow_made_names(self) -> None:
        if self._shared and (made := self._shared.made()) != self._made:
            if tmp := self._root.children.get(os.path.basename(TMP)):
                tmp.stamp = None
                for path in made ^ self._made:
                    tmp.children.pop(os.path.basename(path), None)
            self._made, self._found = made, None

    def _apply_changes(self) -> None:
        if self._changes is None:
            return
        from forge.base.linux.inotify import Overflow

        try:
            for event in self._changes.heard():
                folder, name = event.folder, event.name
                if event.is_folder or folder.pending_globs.is_notable(name):
                    self._found, folder.stamp = None, None
                    # Another folder may have taken the name, and nothing known of the old one holds for it.
                    folder.children.pop(name, None)
        except Overflow:
            self._start()

    def _walk(self, give_way: Callable[[], None]) -> list[Found]:
        deadline, found, pending = time.monotonic() + MAX_SECONDS, [], [self._root]
        self._polled = []
        while pending:
            folder = pending.pop()
            if folder.has_nothing_to_find:
                continue
            if folder.stamp is None or not folder.watched:
                give_way()
                self._refresh(folder, deadline)
                if not folder.watched:
                    self._polled.append(folder)
            found += folder.found
            pending += folder.children.values()
        return found

    def _refresh(self, folder: _Folder, deadline: float) -> None:
        try:
            status = os.stat(folder.on_disk)
            if (status.st_ino, status.st_ctime_ns) != folder.stamp:
                self._read(folder, status, deadline)
        except OSError as problem:
            # A command could hide a file from the search by taking away the right to list its folder.
            is_there = folder.searched and not isinstance(problem, FileNotFoundError | NotADirectoryError)
            folder.found = [Found(folder.path, "unreadable")] if is_there else []
            folder.children, folder.stamp, folder.watched = {}, None, False

    def _read(self, folder: _Folder, status: os.stat_result, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise ForgeError(f"{folder.path} is in too large a tree to search in {MAX_SECONDS} seconds. Try again.")
        if len(folder.on_disk) > _MAX_PATH or not os.access(folder.on_disk, os.X_OK):
            raise PermissionError(folder.path)
        # A second change within one tick of the file system's clock would not alter the ctime, so a very recent ctime
        # is not trusted.
        margin = tick_of(status.st_ctime_ns)
        settled = time.time_ns() - status.st_ctime_ns > margin
        # Only the parent's watch reports that a folder was replaced, so a folder with an unwatched parent is polled.
        reports = bool(self._changes and folder.searched and self._changes.watch(folder.on_disk, status.st_dev, folder))
        folder.watched = reports and folder.parent_reports
        entries, pending_globs = self._entries(folder), folder.pending_globs
        known = folder.children if folder.inode == status.st_ino else {}
        folder.found, folder.children, folder.inode = [], {}, status.st_ino
        for name, kind in entries:
            is_notable = pending_globs.is_notable(name)
            is_searched = folder.searched or (folder.path == TMP and f"{TMP}/{name}" in self._made)
            if not (is_notable or (kind == "folder" and is_searched and pending_globs.is_deep)):
                continue
            path = os.path.join(folder.path, name)
            if is_notable and not (kind == "file" and self._comes_with_toolchain(folder, name)):
                folder.found.append(Found(path, kind))
            is_passed_over = path in _NEVER_SEARCHED or path in self._left_alone or path.endswith("/.git/objects")
            if kind == "folder" and not is_passed_over:
                below = pending_globs.below(name) if is_notable else pending_globs.unnamed
                if not below.is_empty:
                    child = folder.children[name] = known.get(name) or self._child(folder, path, below)
                    child.parent_reports, child.watched = reports, child.watched and reports
        folder.stamp = (status.st_ino, status.st_ctime_ns) if settled or folder.watched else None

    def _comes_with_toolchain(self, folder: _Folder, name: str) -> bool:
        """The top of a toolchain is listed for its dot files. That must not get a file such as `go.env` masked."""
        if folder.searched or not folder.pending_globs.only_floats_to(name):
            return False
        return any(os.path.join(folder.path, name) in each.packages for each in self._file_access.private_folders)

    def _child(self, parent: _Folder, path: str, pending_globs: _PendingGlobs) -> _Folder:
        file_access = self._file_access
        # A folder that is carried into the private /tmp is not searched merely because /tmp is.
        inherits = parent.searched and not (file_access.view and path in file_access.view.carried)
        inherits = inherits and path != file_access.sessions
        searched = (inherits or path in self._searched or path in self._made) and not inside(path, file_access.caches)
        return _Folder(path, file_access.on_disk(path), pending_globs, searched)

    def _entries(self, folder: _Folder) -> list[tuple[str, Kind]]:
        names = folder.pending_globs.fixed_names
        if folder.searched or names is None:
            with os.scandir(folder.on_disk) as listing:
                return [(each.name, _entry_kind(each)) for each in listing]
        if folder.path == TMP:
            names = names | set(map(os.path.basename, self._made))
        paths = {name: self._file_access.on_disk(os.path.join(folder.path, name)) for name in names}
        return [(name, _kind(os.lstat(path).st_mode)) for name, path in paths.items() if os.path.lexists(path)]
