"""What a sandbox lets a program do with each path. The judge and the kernel's mounts both come from here."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from forge.base.folder_names import AGENTS_FOLDER
from forge.base.fs import Disk
from forge.base.git import AS_SETTINGS, CONTROL_FILES, read_config, repository_around, repository_at
from forge.base.globs import alternatives, escape, is_anchored
from forge.base.paths import Target, inside
from forge.config.layout import layers_folder, package_caches, sessions_folder
from forge.policy.decision import Opening
from forge.policy.match.coding_rules import OUTSIDE_PROJECT_RULE, is_forges_own, masks_git_settings
from forge.policy.match.paths import PathSelector, PathSet, split_pattern
from forge.policy.match.rule import Matcher
from forge.policy.private_tmp import TMP, PrivateTmp
from forge.policy.protected.cache_folders import cache_folders
from forge.policy.protected.other_folders import GrantedPaths, is_granted
from forge.policy.protected.shared_tmp import SharedTmp
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import SandboxStatus

_UNLISTED_NAME = "\x7f\x7f"
"""A file name that no pattern spells out, so that only a wildcard matches it."""

# /run is where the machine's sockets are, but some systems keep programs and disks there too.
_CLOSED = ("/run/**", "/proc/{self,thread-self,[0-9]*}/**")
_NOT_CLOSED = ("/run/{current-system,booted-system,opengl-driver,opengl-driver-32,wrappers,media}/**",)


class Level(IntEnum):
    HIDDEN = 0
    READ_ONLY = 1
    WRITABLE = 2


def any_file_in(folder: str) -> str:
    """A path that stands for every file in the folder that no rule names. It is for asking about, never for opening."""
    return f"{folder}/{_UNLISTED_NAME}"


def matches_any_name(pattern: re.Pattern[str]) -> bool:
    """Whether a pattern for one file name also matches the names that `any_file_in` stands for, as `*` does."""
    return pattern.match(_UNLISTED_NAME) is not None


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns


def _tool_folders() -> Iterator[str]:
    """The folders that a command needs to find its programs. Those in /tmp must show in a private /tmp too."""
    yield from (sys.prefix, sys.base_prefix, os.environ.get("TMPDIR", ""))
    for entry in os.get_exec_path():
        folder, name = os.path.split(entry.rstrip("/"))
        yield folder if name == "bin" and folder != TMP else entry


def _repositories_beside(top: str, disk: Disk) -> list[str]:
    """In /tmp these must show too. A write to one would otherwise seem to work, and land in the private /tmp."""
    beside = (os.path.join(os.path.dirname(top), name) for name, _ in disk.entries(os.path.dirname(top)))
    return [folder for folder in beside if disk.exists(f"{folder}/.git")]


class FileAccess:
    """Says whether a confined command finds a path hidden, read-only or writable.

    The writable areas are the project, the session's temporary folder, the package caches, the repository's git folder,
    and what the preset's write rules list under `except`. Rules and protected files then lower a path's level. Beyond
    those areas, only a person's yes opens anything: to a folder, or to one of the preset's own ask rules.

    The judge and the mounts must agree, so both ask `level`. The sandbox's scan looks only where `globs` points, so
    whatever makes `level` change at a path needs a pattern there too.
    """

    def __init__(self, rulebook: Rulebook, sandbox: SandboxStatus) -> None:
        layout, disk = rulebook.layout, rulebook.disk
        self._book, self.shows_stand_ins, tmp = rulebook, sandbox.enforces.stand_ins, sandbox.tmp
        self.tmp, self.root, self.top = tmp, str(layout.root), str(layout.top)
        self.caches = disk.resolve(str(package_caches(layout.root)))
        self.repository = repository_at(self.top, disk)
        self._git = (
            self.repository.common if self.repository and not inside(self.repository.common, self.root) else None
        )
        private = sandbox.enforces.private_tmp and not inside(TMP, self.top)
        shared = sandbox.enforces.shared_tmp and not inside(TMP, self.top)
        self.closes_tmp = sandbox.enforces.closes_tmp and not inside(TMP, self.top)
        grants_tmp = not (private or shared or self.closes_tmp)
        granted = [each for each in self._exceptions() if grants_tmp or self._base(each) != TMP]
        self._granted = PathSet(granted, layout, disk, exempts=True)
        self.granted_folders = [disk.resolve(self._base(each)) for each in granted if each.endswith(("/**", "/"))]
        self._presets_folders = [folder for folder in self.granted_folders if folder != disk.resolve(TMP)]
        self.searched = [self.top, self.root, TMP if private else tmp, *map(self._base, granted), *self.granted_folders]
        """The folders in which the sandbox's scan looks at every file before a call."""
        if self._git:
            self.searched.append(self._git)
        self.private_folders = [each.paths for each in rulebook.private_matchers]
        self.searched += [folder for each in self.private_folders for folder in each.searched]
        self.cache_folders = cache_folders(layout, disk)
        self.layers = disk.resolve(str(layers_folder()))
        wanted = [*self.searched, self.caches, str(layout.home), *rulebook.protection.paths, *_tool_folders()]
        wanted += [folder.real for folder in self.cache_folders]
        if (private or shared) and inside(self.top, TMP):
            wanted += _repositories_beside(self.top, disk)
        real = [disk.resolve(path) for path in wanted if path.startswith("/")]
        present = [path for path in real if disk.exists(path) or path in (self.caches, *self.granted_folders)]
        self.view = PrivateTmp(disk, tmp, present) if private else None
        self.disk = self.view or disk
        self._closed = PathSelector(_CLOSED, _NOT_CLOSED, layout, disk)
        self.sessions = disk.resolve(str(sessions_folder()))
        """Holds other sessions' temporary files, and those from which sandboxes are set up. Only `tmp` shows of it."""
        kept = [self.top, tmp, self.sessions, str(layout.home), *rulebook.protection.paths, *rulebook.resources.paths]
        self.shared = SharedTmp(disk, sandbox.own_names, kept, present) if shared else None
        controls = [f"{escape(self._git)}/{name}" for name in CONTROL_FILES] if self._git else []
        self._git_controls = PathSet(controls, layout, disk)
        self.granted_paths = GrantedPaths(layout, disk, self.is_in_cache)
        self._config_stamps: dict[str, tuple[int, int] | None] = {}
        self.git_settings: set[str] = set()
        """Every file from which git may read settings in the project, on the real disk."""
        self._nested_trees: set[str] = set()
        self._stand_ins = self._git_stand_ins()
        self._selectors: dict[tuple[Matcher, str], PathSelector] = {}

    @classmethod
    def of(cls, rulebook: Rulebook, sandbox: SandboxStatus) -> "FileAccess":
        """The instance that the judge and the mounts share, so that both see the disk as it was at one moment."""
        key = ("file access", sandbox.tmp, sandbox.enforces, sandbox.own_names)
        return rulebook.derive(key, lambda: cls(rulebook, sandbox))

    @property
    def rulebook(self) -> Rulebook:
        return self._book

    def _exceptions(self) -> list[str]:
        """The patterns outside the project that the preset's write rules list under `except`, and so make writable."""
        found = []
        for matcher in filter(self._belongs_to_preset, self._book.for_tool("bash").on_paths):
            rule, own = matcher.rule, str(matcher.layout.root)
            if rule.access != "write" or rule.when or rule.unless:
                continue
            for pattern in filter(is_anchored, (each for whole in rule.except_ for each in alternatives(whole))):
                anchor, base, _ = split_pattern(pattern, matcher.layout, exempts=True)
                is_outer = anchor == own != self.root and not pattern.startswith(("/", "~"))
                # An outer project's `./**` does not make all of it writable.
                if not (inside(base, self.root) or (is_outer and inside(base, own))):
                    found.append(f"{os.path.relpath(own, self.root)}/{pattern}" if is_outer else pattern)
        return found

    def _belongs_to_preset(self, matcher: Matcher) -> bool:
        return self._book.owners[matcher] is self._book.preset_set

    def _base(self, pattern: str) -> str:
        return split_pattern(pattern, self._book.layout, exempts=True)[1]

    def _git_stand_ins(self) -> dict[str, str]:
        """Maps each place to which git's hooks or settings were moved to their usual place.

        Git can be told to keep them elsewhere, and a rule on the usual place must then cover the new one.
        """
        repository, disk, usual = self.repository, self._book.disk, f"{self.top}/.git"
        config = read_config(repository, self.top, str(self._book.layout.home), disk)
        self._config_stamps = {file: _stamp(file) for file in config.files}
        self.git_settings |= set(map(disk.resolve, config.files))
        hooks = [*repository.moved_hooks(config, disk)] if repository else []
        own_files = repository.config_files if repository else ()
        included = [file for file in config.files if file not in own_files]
        for other in {repository_around(folder, disk) for folder in (*self._presets_folders, *self._nested_trees)}:
            if other and other != repository:
                theirs = read_config(other, other.tree, str(self._book.layout.home), disk)
                self._config_stamps |= {file: _stamp(file) for file in theirs.files}
                hooks += [path for path in other.moved_hooks(theirs, disk) if not inside(other.tree, path)]
                included += [file for file in theirs.files if file not in other.config_files]
        moved = dict.fromkeys(hooks, any_file_in(f"{usual}/hooks"))
        moved |= {disk.resolve(file): f"{usual}/config" for file in included}
        return {
            path: like for path, like in moved.items() if self.is_usually_writable(path) and not inside(self.root, path)
        }

    def note_repositories(self, paths: Iterable[str]) -> None:
        """Take in what a scan has found, so that `follow_git_settings` covers the repositories among it too."""
        trees = {os.path.dirname(path) for path in paths if path.endswith("/.git")} - {self.top}
        nested = {tree for tree in trees if any(inside(tree, each) for each in (self.root, *self._presets_folders))}
        if nested - self._nested_trees:
            self._config_stamps = {}
        self._nested_trees = nested

    def follow_git_settings(self) -> list[str]:
        """Read git's settings again if one of their files has changed. Returns the places whose level changes.

        A place stays covered for the rest of the session, since a running command may still be relying on that.
        """
        if self._config_stamps and all(_stamp(file) == stamp for file, stamp in self._config_stamps.items()):
            return []
        known = set(self.git_settings)
        added = {path: like for path, like in self._git_stand_ins().items() if path not in self._stand_ins}
        self._stand_ins |= added
        opened = [path for each in self.private_folders for path in each.follow_git_settings()]
        elsewhere = (path for path in opened if not self.is_usually_writable(path))
        return list(dict.fromkeys([*added, *(self.git_settings - known), *elsewhere]))

    def read_as(self, real: str) -> str:
        """The name that says what format a masked file has."""
        return AS_SETTINGS if real in self.git_settings else real

    def is_moved_git_path(self, real: str) -> bool:
        """Whether git takes hooks or settings from this path or a folder above it, and not from their usual place."""
        return any(inside(real, path) for path in self._stand_ins)

    def on_disk(self, path: str) -> str:
        return self.view.on_disk(path) if self.view else path

    def as_seen(self, path: str) -> str:
        return self.view.as_seen(path) if self.view else path

    def is_in_cache(self, real: str) -> bool:
        """Whether a path lies in a package cache of the person's that the preset has not made writable."""
        return any(inside(real, each.real) for each in self.cache_folders) and not self.is_usually_writable(real)

    def _is_opened(self, real: str, opened: Sequence[Opening]) -> bool:
        """A folder that a person opens may hold a package cache, which stays closed."""
        return is_granted(real, opened) and not self.is_in_cache(real)

    def is_in_opened_folder(self, real: str) -> bool:
        """Whether a path lies outside the project, in a folder where a person or the preset has let commands write."""
        if not inside(real, self.root) and any(inside(real, folder) for folder in self._presets_folders):
            return True
        return self._is_opened(real, self.granted_paths.ever_writable) and not self.is_usually_writable(real)

    def may_have_been_written(self, target: Target) -> bool:
        """Whether some confined command could have written a path, so that what runs outside must not rely on it."""
        matchers = self._book.for_tool("bash").on_paths
        return self.level(target, matchers, self.granted_paths.ever_writable) is Level.WRITABLE

    def in_reach(self, real: str) -> bool:
        """Whether some command could write a path of the real disk if no rule covered it."""
        return self.is_usually_writable(real) or self._is_opened(real, self.granted_paths.ever_writable)

    def is_usually_writable(self, real: str) -> bool:
        """As `in_reach`, but without the folders that a person has opened."""
        return self.is_in_writable_area(real) or self.is_temporary(real)

    def is_temporary(self, real: str) -> bool:
        """Whether a path lies in the session's temporary folder, or in its part of a shared /tmp."""
        return inside(real, self.tmp) or (self.shared is not None and self.shared.is_own(real))

    def is_in_writable_area(self, real: str) -> bool:
        """As `is_usually_writable`, but without the names in a shared /tmp, which may be the person's at any moment."""
        if inside(real, self.root) or inside(real, self.tmp) or inside(real, self.caches) or real in self._granted:
            return True
        return self._git is not None and inside(real, self._git) and real not in self._git_controls

    def is_closed(self, target: Target) -> bool:
        """Whether the sandbox hides a path whatever the rules say, as it does the machine's sockets in /run."""
        is_ours = self.is_usually_writable(target.real) or inside(target.real, self.top)
        if inside(target.real, self._book.stores) or inside(target.real, self.layers):
            return True
        if inside(target.real, self.sessions):
            return not inside(target.real, self.tmp)
        return self._closed.selects(target) and not is_ours

    def within(self, matcher: Matcher, area: str) -> PathSelector:
        """A rule's paths as they apply inside an area that Forge opens: /tmp, the git folder or a cache.

        A pattern such as `/**`, which reaches the area only because it covers a whole folder above it, is left out.
        """
        if (matcher, area) not in self._selectors:
            layout, rule = matcher.layout, matcher.rule
            # The private /tmp is the session's own, so only a rule that names a place there limits writing.
            is_temporary = area == TMP and rule.access == "write"
            kept = []
            # The area may lie in a system folder or a dot folder, and `coding` does not mean to close it there.
            is_about_elsewhere = is_forges_own(rule) and rule.id == OUTSIDE_PROJECT_RULE
            for pattern in rule.paths:
                _, base, rest = split_pattern(pattern, layout)
                covers_folder_above = is_about_elsewhere or (rest == ["**"] and inside(area, base))
                if inside(base, area) or not (is_temporary or covers_folder_above):
                    kept.append(pattern)
            self._selectors[matcher, area] = PathSelector(kept, rule.except_, layout, self._book.disk)
        return self._selectors[matcher, area]

    @property
    def renamed(self) -> list[str]:
        """The places whose contents `covers` and `as_seen` take for other paths."""
        places = [self.tmp]
        if self._git:
            places.append(self._git)
        return [*places, *self._stand_ins, *sorted(self.git_settings)]

    def covers(self, matcher: Matcher, target: Target) -> bool:
        """Whether a rule holds for a target. For a few of `coding`'s rules that depends on what the file holds."""
        return self.is_named_by(matcher, target) and not matcher.spares(target)

    def is_named_by(self, matcher: Matcher, target: Target) -> bool:
        """Whether a rule's paths hold a target, allowing for /tmp, the caches and a git folder outside the project."""
        real = target.real
        if matcher.closes_home:
            return not (self.is_temporary(real) or inside(real, self.caches)) and matcher.paths.selects(target)
        if real in self.git_settings and masks_git_settings(matcher.rule):
            return True
        if self.shared and inside(real, TMP) and self.is_temporary(real):
            return self.within(matcher, TMP).selects(target)
        if inside(real, self.tmp):
            seen = Target(self.as_seen(target.name), self.as_seen(real))
            return self.within(matcher, self.as_seen(self.tmp)).selects(seen)
        if inside(real, self.caches):
            return False
        if self._git and inside(real, self._git):
            usual = f"{self.root}/.git{real.removeprefix(self._git)}"
            return self.within(matcher, self._git).selects(target) or matcher.paths.selects(Target(usual, usual))
        # The rule's exception for /tmp means the session's files, and not a folder of the person's that lies there.
        if matcher.asks_for_folders and self._only_lies_in_tmp(real) and not self.is_usually_writable(real):
            return True
        like = next((like for path, like in self._stand_ins.items() if inside(real, path)), None)
        return matcher.paths.selects(target) or (like is not None and matcher.paths.selects(Target(like, like)))

    def _only_lies_in_tmp(self, real: str) -> bool:
        if self.shared:
            return self.shared.is_wanted(real)
        return self.view is not None and inside(real, TMP)

    def level(self, target: Target, matchers: Sequence[Matcher], opened: Sequence[Opening] = ()) -> Level:
        """What a command may do with a path under these rules. `opened` is what a person approved for this call."""
        if self.is_closed(target):
            return Level.HIDDEN
        is_open = self._is_opened(target.real, opened)
        limits, writable = [Level.WRITABLE], is_open or self.is_usually_writable(target.real)
        if is_open and self.is_protected_elsewhere(target.real, opened):
            limits.append(Level.READ_ONLY)
        for matcher in matchers:
            if (is_open and matcher.asks_for_folders) or not self.covers(matcher, target):
                continue
            if matcher.asks_to_read and any(each.holds(target.real) for each in opened):
                continue
            rule = matcher.rule
            # An engine that shows no stand-ins would hide git's settings, and git would not run at all.
            if masks_git_settings(rule) and not self.shows_stand_ins:
                continue
            asked = (each for each in opened if each.rule == rule.origin and inside(target.real, each.path))
            approved = {each.access for each in asked} if rule.verdict == "ask" else set()
            if "write" in approved or rule.access in approved:
                writable = writable or ("write" in approved and self.may_open(matcher))
            else:
                limits.append(Level.READ_ONLY if rule.access == "write" or approved else Level.HIDDEN)
        may_change_resource = any(each.rule is None and inside(target.real, each.path) for each in opened)
        if self._book.resources.covers(target) and not may_change_resource:
            limits.append(Level.READ_ONLY)
        if not writable or self._book.protection.covers(target):
            limits.append(Level.READ_ONLY)
        return min(limits)

    def is_protected_elsewhere(self, real: str, opened: Sequence[Opening]) -> bool:
        """Whether a path is one that stays read-only in a folder that a person has opened."""
        return not self.is_usually_writable(real) and self.granted_paths.protects(real, opened)

    def may_open(self, matcher: Matcher) -> bool:
        """Whether a yes to this rule reaches beyond the writable folders."""
        return matcher.rule.verdict == "ask" and matcher.rule.access != "read" and self._belongs_to_preset(matcher)

    def globs(self) -> list[str]:
        """Every pattern at which a path's level can change."""
        folders = [
            *self.searched,
            self.caches,
            self.sessions,
            self.layers,
            self._book.stores,
            *self._book.protection.paths,
            *self._stand_ins,
        ]
        folders += self._book.resources.paths
        if self.view:
            folders += self.view.carried
        if self.shared:
            folders.append(TMP)
        rules = [each for matcher in self._book.for_tool("bash").on_paths for each in matcher.paths.globs]
        usual = escape(f"{self.root}/.git/")
        return [
            *(f"{escape(folder)}/**" for folder in folders),
            f"{escape(self.top)}/**/.pi/**",
            f"{escape(self.top)}/**/{AGENTS_FOLDER}/**",
            *self._book.resources.globs,
            # One pattern for each stem keeps the scan small. It does no harm that it finds more than is covered.
            *{f"{escape(os.path.splitext(path)[0])}*" for path in self._book.resources.missing_files},
            *map(escape, sorted(self._book.protection.links | self._book.resources.links)),
            *(each for each in self._closed.globs if not each.startswith("/proc")),
            *self._granted.globs,
            *self._git_controls.globs,
            *map(escape, sorted(self.git_settings)),
            *rules,
            *(f"{escape(self._git)}/{each[len(usual) :]}" for each in rules if self._git and each.startswith(usual)),
        ]
