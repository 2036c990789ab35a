"""The paths of the rule `private-folders`: the home folder and the checkouts beside the project, less what work needs.

Open and closed folders nest, as a project lies in the home folder and Pi's sessions may lie in a project. The innermost
decides. Only a path's real place counts, so a link in the home folder neither closes nor opens what it leads to.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from forge.base.fs import Disk
from forge.base.git import repository_at
from forge.base.globs import alternatives, escape, is_anchored, only_match
from forge.base.paths import Target, inside, lineage
from forge.config.known_tools import known_toolchains
from forge.config.layout import Layout
from forge.config.models import Rule
from forge.policy.match.paths import PathSelector, PathSet, fixed_patterns, split_pattern
from forge.policy.private_tmp import TMP
from forge.policy.protected.cache_folders import cache_folders
from forge.policy.protected.gate_files import links_on_the_way
from forge.policy.protected.needed_paths import NeededPaths, listed_paths
from forge.policy.protected.pi_settings import session_folders

_SYSTEM_FOLDERS = ("/bin", "/dev", "/etc", "/lib", "/nix", "/proc", "/run", "/sbin", "/sys", "/usr")


def _holds_always(rule: Rule) -> bool:
    return not (rule.tools or rule.commands or rule.when or rule.unless)


def _holds_system(real: str) -> bool:
    return any(inside(each, real) for each in (*_SYSTEM_FOLDERS, "/usr/bin", "/usr/sbin", TMP))


class PrivateFolders(PathSelector):
    def __init__(
        self, rule: Rule, beside: Sequence[Rule], layout: Layout, disk: Disk, shown_by_host: Sequence[str]
    ) -> None:
        """`beside` are the rules of the same preset. `shown_by_host` is what the host points the model to."""
        self._beside, self._layout, self._disk, self._shown_by_host = beside, layout, disk, shown_by_host
        self._home, self._top = disk.resolve(str(layout.home)), str(layout.top)
        # A home folder such as `/` holds the system too, so only its dot files can be closed.
        patterns = ["~/.*/**" if each == "~/**" and _holds_system(self._home) else each for each in rule.paths]
        super().__init__(patterns, [*rule.except_, "/.dockerenv"], layout, disk)
        self._closed = {real for real in map(disk.resolve, self._closed_besides()) if not _holds_system(real)}
        self._closes_in_project = any(inside(each, self._top) for each in self._closed)

    def _closed_besides(self) -> Iterator[str]:
        """What the rule closes although no pattern can name it."""
        layout, disk = self._layout, self._disk
        yield from (each for each in session_folders(layout, disk) if not inside(self._top, disk.resolve(each)))
        dot_links = (name for name, kind in disk.entries(self._home) if kind == "link" and name.startswith("."))
        moved = [disk.resolve(f"{self._home}/{name}") for name in dot_links]
        projects = os.path.dirname(self._top)
        if not inside(projects, self._home):
            beside = (os.path.join(projects, name) for name, kind in disk.entries(projects) if kind == "folder")
            moved += [folder for folder in beside if disk.exists(f"{folder}/.git")]
        for real in moved:
            is_system = any(inside(real, each) for each in _SYSTEM_FOLDERS) and not inside(real, projects)
            if not (is_system or inside(real, self._top) or inside(self._top, real)):
                yield real

    @cached_property
    def needed(self) -> NeededPaths:
        return NeededPaths(self._layout, self._disk, self._shown_by_host)

    @cached_property
    def _kept_in_tools(self) -> PathSet:
        """Tokens and browsers' files, in the folders that are open for the tools' sake."""
        return PathSet(listed_paths("private", self._layout), self._layout, self._disk)

    @cached_property
    def _masked(self) -> list[PathSelector]:
        """The files that a rule with `mask` names by their place. That rule guards them, and shows their stand-ins."""
        layout, rules = self._layout, (each for each in self._beside if each.mask and _holds_always(each))
        return [PathSelector(fixed_patterns(each.paths, layout), each.except_, layout, self._disk) for each in rules]

    @cached_property
    def _writable(self) -> PathSet:
        """What the preset's write rules list under `except`. What may be written may be read."""
        rules = (each for each in self._beside if each.access == "write" and _holds_always(each))
        patterns = {each for rule in rules for whole in rule.except_ for each in alternatives(whole)}
        bases = {each: split_pattern(each, self._layout, exempts=True)[1] for each in filter(is_anchored, patterns)}
        elsewhere = [each for each, base in bases.items() if base not in ("/", TMP, str(self._layout.root))]
        return PathSet(elsewhere, self._layout, self._disk, exempts=True)

    def _is_closed(self, real: str) -> bool:
        if inside(real, self._top):
            return self._closes_in_project and any(
                each in self._closed for each in lineage(real) if inside(each, self._top)
            )
        if real in self._kept_in_tools:
            return True
        if not (real in self._paths or not self._closed.isdisjoint(lineage(real))):
            return False
        innermost = next((each for each in lineage(real) if each in self.needed.paths or each in self._closed), None)
        return innermost not in self.needed.paths

    def selects(self, target: Target) -> bool:
        real = target.real
        if not self._is_closed(real) or real in self._exempt or real in self._writable:
            return False
        return not (self._marks_worktree(real) or any(each.selects(Target(real, real)) for each in self._masked))

    def _marks_worktree(self, real: str) -> bool:
        """Git takes a worktree whose `.git` file it cannot see for deleted, and would prune its index and HEAD."""
        tree, name = os.path.split(real)
        repository = repository_at(tree, self._disk) if name == ".git" else None
        return repository is not None and repository.folder != repository.common

    def closes_folder_of(self, path: str) -> bool:
        """Whether the files beside a path are closed, so that the sandbox has to show it by itself."""
        return self._is_closed(os.path.join(os.path.dirname(path), "\x7f"))

    @cached_property
    def searched(self) -> list[str]:
        """The open folders in which the sandbox looks for the files that other rules cover."""
        return list(filter(self.closes_folder_of, self.needed.handmade))

    @cached_property
    def tool_folders(self) -> list[str]:
        """The open folders outside the project. Most are toolchains and caches, which are too large to watch."""
        folders = (path for path in sorted(self.needed.paths) if path != self._top and self._disk.is_folder(path))
        return list(filter(self.closes_folder_of, folders))

    @cached_property
    def packages(self) -> PathSet:
        """What comes with a toolchain or a package, and so holds no secret of the person's."""
        layout = self._layout
        anywhere = (each for tool in known_toolchains(layout.cache).values() for each in tool.get("packages", ()))
        patterns = [*(each for each in anywhere if each.startswith("**/")), *listed_paths("packages", layout)]
        return PathSet(patterns, layout, self._disk)

    @cached_property
    def _stores(self) -> set[str]:
        return {each.real for each in cache_folders(self._layout, self._disk) if not each.facts.get("mixed")}

    def needs_no_search(self, real: str) -> bool:
        """Whether a path in one of `tool_folders` is closed anyway, or is only what a package manager has fetched."""
        return real in self._stores or real in self._closed or real in self.packages or real in self._kept_in_tools

    def follow_git_settings(self) -> list[str]:
        """Open what git's settings have come to name. Git would pass over a closed include without a word."""
        if added := self.needed.follow_git_settings():
            for cached in ("links", "_open_globs"):
                vars(self).pop(cached, None)
        return added

    @cached_property
    def links(self) -> set[str]:
        """The symlinks that the sandbox shows in closed folders. What one leads to has a level of its own."""
        masked = [path for selector in self._masked for path in map(only_match, selector.globs) if path]
        return set(filter(self.closes_folder_of, self.needed.links | links_on_the_way(masked, self._disk)))

    @property
    def selecting_globs(self) -> list[str]:
        closed = (f"{escape(each)}/**" for each in sorted(self._closed))
        return [*self._paths.globs, *self._kept_in_tools.globs, *map(escape, self._closed), *closed]

    @cached_property
    def _open_globs(self) -> list[str]:
        return [escape(path) for path in sorted({*filter(self.closes_folder_of, self.needed.paths), *self.links})]

    @cached_property
    def _near_the_top(self) -> list[str]:
        """Toolchains and caches are searched only once. A file that a person adds by hand lies near their top."""
        return [f"{escape(folder)}/{{.*,*/.env}}" for folder in self.tool_folders]

    @property
    def globs(self) -> list[str]:
        return [*self.selecting_globs, *self._exempt.globs, *self._open_globs, *self._near_the_top]

    @property
    def regexes(self) -> list[tuple[str, str, str, str]]:
        """A checkpoint holds only the project, of which this rule hides no work."""
        return []

    @property
    def stand_ins(self) -> list[tuple[str, str]]:
        return []
