"""What one call may see, write and reach, as a value that any engine can apply."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from forge.base.errors import ForgeError
from forge.base.git import worktree_marker
from forge.base.globs import alternatives, only_match, segments
from forge.base.paths import Target, inside, lineage
from forge.policy.decision import Opening
from forge.policy.file_access import FileAccess, Level, any_file_in
from forge.policy.match.coding_rules import ENV_FILES_RULE
from forge.policy.match.rule import Matcher
from forge.policy.private_tmp import TMP
from forge.sandbox.plan.hard_links import HardLink, HardLinks
from forge.sandbox.plan.scan import Found, Kind

MAX_COVERED = 1500
FEWER_FILES = "Have the rules cover folders instead, or remove those files with bash_escalated."


class SandboxError(ForgeError):
    exit_status = 1


class Mount(NamedTuple):
    path: str
    """The path as the command sees it. For a folder, `level` applies to its contents."""
    level: Level
    kind: Kind | Literal["redirect", "shared"]
    """A `redirect` shows a file as a symlink to `source`, whose whole folder is writable. A program that saves the
    file by renaming then changes `source`, and the real file can be neither changed nor removed.

    A `shared` folder is one that others use too. Only the names that the session makes in it are writable."""
    source: str
    """The path on the real disk or, for a link, the link's target. It may be a stand-in or a private copy."""
    covered_as: tuple[str, ...] = ()
    """The covered paths of which this is another name, as a symlink's target or a hard link is."""


class _OtherName(NamedTuple):
    """A path that is limited because it is another name of the covered path `covered`."""

    entry: Found
    level: Level
    covered: str


class Confinement(NamedTuple):
    mounts: tuple[Mount, ...]
    """Each folder comes before what it holds, and the first is the root."""
    hosts: tuple[str, ...] = ()
    local_ports: tuple[int, ...] = ()
    has_own_ports: bool = False
    """Whether some of the ports were opened for this call alone."""
    fleeting: bool = False
    """Whether paths were opened for this call alone. If so, no process that it starts may outlive it."""
    real_lstat: bool = False
    """Whether `lstat` and a folder's listing may report what really lies behind a mount. An engine that has to answer
    such calls itself is then much faster for git, which makes one for every tracked file and every folder."""
    unedited: tuple[tuple[str, int], ...] = ()
    """With `real_lstat`, each file of a working tree that has a stand-in, and its ctime. A save closes the stand-in."""

    def mount_at(self, path: str) -> Mount:
        around = (mount for mount in reversed(self.mounts) if path.startswith(mount.path))
        return next(mount for mount in around if inside(path, mount.path))

    def finder(self) -> Callable[[str], Mount]:
        """As `mount_at`, but quick enough to ask about every masked file in each call."""
        by_path = {mount.path: mount for mount in self.mounts}
        return lambda path: by_path.get(path) or next(by_path[each] for each in lineage(path) if each in by_path)

    def with_mounts(self, more: Iterable[Mount]) -> "Confinement":
        return self._replace(mounts=tuple(sorted({each.path: each for each in (*self.mounts, *more)}.values())))

    def pins(self) -> tuple[str, ...]:
        """Return the folders that must not be renamed, as paths on the real disk, deepest first.

        These are the writable folders above a mount. Renaming one would move the covered file to a path that no rule
        covers.
        """
        # A redirect holds no other mount, and its source is new in each call.
        sources = [
            (path, source if level is Level.WRITABLE and kind != "redirect" else None)
            for path, level, kind, source, _ in self.mounts
        ]
        return _pins(tuple(sources))


@lru_cache(maxsize=8)
def _pins(mounts: tuple[tuple[str, str | None], ...]) -> tuple[str, ...]:
    """Compute `Confinement.pins` from pairs of a mount's path and its source, which is None unless it is writable."""
    sources = dict(mounts)
    pinned: set[str] = set()
    for path, _ in mounts[1:]:
        above = list(lineage(os.path.dirname(path)))
        depth, holder = next((index, each) for index, each in enumerate(above) if each in sources)
        if source := sources[holder]:
            pinned.update(os.path.join(source, os.path.relpath(each, holder)) for each in above[:depth])
    return tuple(sorted(pinned, reverse=True))


def fullest_folder(mounts: Sequence[Mount]) -> str:
    """Return the deepest folder that holds more than half of these mounts."""
    counts = Counter(folder for mount in mounts for folder in lineage(os.path.dirname(mount.path)))
    return max((folder for folder, count in counts.items() if count > len(mounts) / 2), key=len)


def named_path(pattern: str) -> str | None:
    """Return the one file or whole folder that a pattern names, or None if it may match several."""
    names = [only_match(segment) for segment in segments(pattern.removesuffix("/**"))]
    return None if None in names else "/" + "/".join(filter(None, names))


class MountPlanner:
    """Turns what the scan found into the fewest mounts that give every path its level.

    A path needs a mount only where its level differs from that of the mount around it. Unix sockets and folders that
    could not be listed are always hidden.
    """

    def __init__(self, file_access: FileAccess, matchers: Sequence[Matcher], opened: Sequence[Opening] = ()) -> None:
        self._file_access, self._matchers, self._opened = file_access, matchers, opened
        self._levels: dict[tuple[str, str], Level] = {}
        self._by_content: dict[Target, list[tuple[Matcher, bool]]] = {}
        """For the paths whose level depends on what they hold, whether each such rule spared them."""
        self._latest: tuple[object, tuple[Mount, ...]] | None = None

    def _target(self, path: str, kind: str, real: str | None = None) -> Target:
        name, real = path.rstrip("/"), (real or self._file_access.on_disk(path)).rstrip("/")
        return Target(any_file_in(name), any_file_in(real)) if kind == "folder" else Target(name, real)

    def is_for(self, matchers: Sequence[Matcher], opened: Sequence[Opening]) -> bool:
        return (list(matchers), set(opened)) == (list(self._matchers), set(self._opened))

    def open(self, opened: Sequence[Opening]) -> None:
        self._opened = opened
        self.forget()

    def forget(self) -> None:
        """Drop what is cached, since `FileAccess` now answers differently."""
        self._levels, self._by_content, self._latest = {}, {}, None

    def level(self, path: str, kind: Kind = "file", real: str | None = None) -> Level:
        target = self._target(path, kind, real)
        if (shared := self._file_access.shared) and shared.may_change_hands(target.real):
            self._levels.pop(target, None)
        if target not in self._levels:
            looking = (each for each in self._matchers if each.is_harmless)
            if naming := [each for each in looking if self._file_access.is_named_by(each, target)]:
                self._by_content[target] = [(each, each.spares(target)) for each in naming]
            self._levels[target] = self._file_access.level(target, self._matchers, self._opened)
        return self._levels[target]

    def mounts(
        self, found: Sequence[Found], sockets: Collection[str] = (), hard_links: Sequence[HardLink] | None = None
    ) -> tuple[Mount, ...]:
        """A caller that plans twice for one call looks the `hard_links` up once, and gives them to both planners."""
        if self._has_content_changed(found):
            self.forget()
        if hard_links is None:
            hard_links = HardLinks.of(self._file_access).to(found)
        inputs = (found, sockets, self._linked(found, hard_links))
        if self._latest is None or self._latest[0] != inputs:
            self._latest = (inputs, self._place(*inputs))
        return self._latest[1]

    def _has_content_changed(self, found: Sequence[Found]) -> bool:
        """The rule on env files spares only folders. So it need not look at what the scan has just found as a file."""
        files = {path for path, kind in found if kind == "file"}
        return any(
            each.spares(target) != was
            for target, known in self._by_content.items()
            for each, was in known
            if was or each.rule.id != ENV_FILES_RULE or target.name not in files
        )

    def _place(
        self, found: Sequence[Found], sockets: Collection[str], linked: Sequence[_OtherName]
    ) -> tuple[Mount, ...]:
        file_access = self._file_access
        opened = map(self._entry, (each.path for each in self._opened))
        kinds = dict(
            [*self._expected_in_closed_folders(), *self._worktree_markers(found), *opened, *found, Found("/", "folder")]
        )
        if file_access.shared:
            # A mount keeps commands from making a reserved name, and shows the rest of Forge that it is read-only.
            kinds = dict(map(self._reserved_entry, file_access.shared.reserved)) | kinds
        limits = dict.fromkeys((*sockets, *(each.path for each in found if each.kind == "unreadable")), Level.HIDDEN)
        covered_as: dict[str, tuple[str, ...]] = {}
        for target, limit, name in linked:
            covered_as[target.path] = (*covered_as.get(target.path, ()), name)
            limits[target.path] = min(limit, limits.get(target.path, limit))
            kinds.setdefault(*target)
        placed: dict[str, Mount] = {}
        for path in sorted({*kinds, *limits}):
            kind = "folder" if kinds.get(path) == "unreadable" else kinds.get(path, "file")
            above = list(lineage(path))
            level = min(self.level(path, kind), *(limits.get(each, Level.WRITABLE) for each in above))
            holder = next((placed[each] for each in above if each in placed), None)
            around = holder.level if holder else None
            if kind == "link":
                if level is Level.HIDDEN and self._is_shown_in_closed_folder(path):
                    level = Level.READ_ONLY
                if around is Level.HIDDEN and level is not Level.HIDDEN:
                    placed[path] = Mount(path, level, kind, file_access.disk.link(path) or "")
            elif file_access.shared and path == TMP and level is Level.WRITABLE:
                placed[path] = Mount(path, level, "shared", path)
            elif level != around or self._needs_own_mount(path, holder):
                placed[path] = Mount(path, level, kind, file_access.on_disk(path), covered_as.get(path, ()))
        if len(placed) > MAX_COVERED:
            self._check_count([mount for mount in placed.values() if mount.path not in sockets])
        return tuple(placed.values())

    def _reserved_entry(self, path: str) -> Found:
        return Found(path, "file" if os.path.isfile(path) else "folder")

    def _needs_own_mount(self, path: str, holder: Mount | None) -> bool:
        """Whether a path needs a mount although its level is that of the mount around it."""
        file_access = self._file_access
        if holder and holder.kind == "shared":
            is_opened = any(each.access == "write" and inside(path, each.path) for each in self._opened)
            return (is_opened and not file_access.is_temporary(path)) or file_access.is_in_writable_area(path)
        return file_access.view is not None and path in (TMP, *file_access.view.carried)

    def _expected_in_closed_folders(self) -> list[Found]:
        """A cache that is still to be made must count as readable, or it would get no layer.

        In an opened folder it gets no mount here, which tells the caches' provider to keep commands from making it.
        """
        return [
            Found(path, "folder" if is_folder else "file")
            for private in self._file_access.private_folders
            for path, is_folder in private.needed.expected.items()
            if self._file_access.on_disk(path) == path and self.level(os.path.dirname(path), "folder") is Level.HIDDEN
        ]

    def _worktree_markers(self, found: Sequence[Found]) -> list[Found]:
        """The `.git` files of linked worktrees, which show in a closed folder too."""
        file_access = self._file_access
        if not file_access.private_folders:
            return []
        disk = file_access.rulebook.disk
        folders = (os.path.dirname(each.path) for each in found if each.path.endswith("/gitdir"))
        markers = filter(None, (worktree_marker(file_access.on_disk(folder), disk) for folder in folders))
        return [Found(each, "file") for each in markers if file_access.on_disk(each) == each and os.path.isfile(each)]

    def _is_shown_in_closed_folder(self, link: str) -> bool:
        if not any(link in private.links for private in self._file_access.private_folders):
            return False
        others = [each for each in self._matchers if not (each.closes_home or each.rule.mask)]
        return self._file_access.level(Target(link, link), others, self._opened) is not Level.HIDDEN

    def _check_count(self, mounts: Sequence[Mount]) -> None:
        """Refuse more than `MAX_COVERED` covered paths.

        The mounts that any project has do not count: the writable folders, the paths that a pattern names in full,
        and what is covered in the repository's own git folder.
        """
        file_access = self._file_access
        named = {named_path(each) for pattern in file_access.globs() for each in alternatives(pattern)}
        if file_access.shared:
            named |= file_access.shared.reserved
        covered = [
            mount
            for mount in mounts
            if mount.level is not Level.WRITABLE
            and mount.path not in named
            and os.path.dirname(mount.path) != f"{file_access.top}/.git"
        ]
        if len(covered) <= MAX_COVERED:
            return
        blame = f"Most are in {fullest_folder(covered)}."
        for matcher in self._matchers:
            count = sum(file_access.covers(matcher, self._target(mount.path, mount.kind)) for mount in covered)
            if count > len(covered) / 2:
                blame += f" The rule at {matcher.rule.origin} covers {count:,}."
                break
        raise SandboxError(
            f"The sandbox can cover {MAX_COVERED:,} separate files or folders, and here it would have to cover "
            f"{len(covered):,}. {blame} {FEWER_FILES}"
        )

    def _entry(self, real: str) -> Found:
        return Found(self._file_access.as_seen(real), "folder" if self._file_access.disk.is_folder(real) else "file")

    def _is_limited(self, link: str) -> bool:
        level = min(self.level(link), self.level(link, "folder"))
        is_read_only = level is Level.READ_ONLY
        return level is Level.HIDDEN or (is_read_only and self._file_access.in_reach(self._file_access.on_disk(link)))

    @cached_property
    def _names_below(self) -> dict[str, set[str]]:
        """By a folder's name, what the rules spell out below it: `settings.json` and more for `.vscode`."""
        below: dict[str, set[str]] = {}
        for pattern in {
            each for matcher in self._matchers for whole in matcher.paths.globs for each in alternatives(whole)
        }:
            names = [only_match(segment) for segment in segments(pattern)]
            for index, name in enumerate(names):
                rest = "/".join(filter(None, itertools.takewhile(bool, names[index + 1 :])))
                if name and rest:
                    below.setdefault(name, set()).add(rest)
        return below

    def covered_below(self, link: str) -> list[str]:
        """Return the paths through a link that a rule names, whether or not they exist. The scan follows no link."""
        names = self._names_below.get(os.path.basename(link))
        if not (names and self._file_access.in_reach(self._file_access.on_disk(link))):
            return []
        return list(filter(self._is_limited, (f"{link}/{rest}" for rest in sorted(names))))

    def _linked(self, found: Sequence[Found], hard_links: Sequence[HardLink]) -> list[_OtherName]:
        names = self._link_targets(found)
        for path, file in hard_links:
            if (level := self.level(file.name, "file", file.real)) < self.level(path):
                names.append(_OtherName(Found(path, "file"), level, file.name))
        return names

    def _link_targets(self, found: Sequence[Found]) -> list[_OtherName]:
        """Return the limit that each covered symlink puts on its target, since nothing can be mounted on a link."""
        disk, limits = self._file_access.disk, []
        links = [each.path for each in found if each.kind == "link"]
        through_links = [path for link in links for path in self.covered_below(link)]
        for path in (*filter(self._is_limited, links), *through_links):
            real = disk.resolve(path)
            target = self._entry(real)
            if disk.exists(real) and not (disk.link(real) or real == "/" or real.startswith(("/proc/", "/dev/"))):
                by_name = self.level(path, target.kind, real)
                if by_name < self.level(*target):
                    limits.append(_OtherName(target, by_name, path))
        return limits
