"""What one call is shown in place of protected files.

Three things cannot simply be read-only without breaking ordinary work: git's config, a hook manager's folder, and the
protected folders that a checkout replaces. The call gets a private copy of each.
`carry_over` deals with those afterwards. A file whose content the call must not see gets a stand-in.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from forge.base.git import Repository, RepositoryFinder, read_config
from forge.base.paths import inside
from forge.masking.stand_ins import MaskedText
from forge.policy.decision import GitCommand, Placement
from forge.policy.file_access import Level, any_file_in
from forge.policy.match.coding_rules import is_forges_own
from forge.sandbox.engines.base import Engine, Job, SupervisedEngine
from forge.sandbox.git import checkouts, hidden_files, real_status
from forge.sandbox.git.config_copy import ConfigCopy, with_added
from forge.sandbox.git.contents import Content
from forge.sandbox.git.hidden_files import FILTER_SETTINGS, PassedOver, StandIn
from forge.sandbox.git.plumbing import Git, GitError, IndexEntry
from forge.sandbox.plan.mounts import Confinement, Mount
from forge.sandbox.secrets.stand_in_files import StandInFiles
from forge.sandbox.workspace.folder_copy import FolderCopy
from forge.sandbox.workspace.guard import WorkspaceGuard
from forge.sandbox.workspace.protections import Protections, Reason

_NAMES_GIT = re.compile(r"\bgit\b")
_CLEARS_THE_TREE = re.compile(r"\bgit\b.*\b(stash|clean)\b")
_SETS_AUTOSTASH = re.compile(r"\.autostash\b", re.IGNORECASE)
_CHECKS_OUT = re.compile(rf"\bgit\b.*\b({'|'.join(sorted(checkouts.COMMANDS))}|pull|read-tree|checkout-index)\b")
_MAKES_A_REPOSITORY = re.compile(r"\bgit\b.*\sinit\b")
_MAX_COPIES = 20


class Substitutes:
    """Made for one call. `confinement` and `job` are those to launch it with."""

    def __init__(
        self,
        protections: Protections,
        guard: WorkspaceGuard,
        placement: Placement,
        confinement: Confinement,
        job: Job,
        folder: str,
        files: StandInFiles,
    ) -> None:
        """`folder` is for the call's copies. It may be missing, and it holds nothing but empty folders."""
        self.confinement, self.job, self.folder = confinement, job, folder
        self.protections, self._guard, self.placement = protections, guard, placement
        self._file_access = protections.file_access
        self._incoming = dict(placement.incoming)
        self._names_git = bool(placement.git_commands or _NAMES_GIT.search(job.command))
        self._files = files
        self._masked: dict[str, MaskedText] = {}
        self.stand_ins: dict[str, StandIn] = {}
        """By the path on the real disk."""
        self._filtered: dict[str, Git] = {}
        """The working tree of each stand-in that git could otherwise stage."""
        self.masked_by_tree: dict[Git, dict[str, MaskedText]] = {}
        """The masked files among those."""
        self.configs: list[ConfigCopy] = []
        self.copies: list[FolderCopy] = []
        self.index_before: dict[str, IndexEntry] = {}
        """What git tracked in the folders that were copied for a checkout."""
        self.refs_before: set[str] = set()
        self._refreshes: list[str] = []
        self._passed_over: list[PassedOver] = []
        self._count = 0

    def mount(
        self, engine: Engine, masked: Mapping[str, MaskedText], repositories: RepositoryFinder, *, may_write: bool
    ) -> None:
        """`masked` has the stand-ins of the masked files, by the path at which the call sees each.

        Without `may_write`, the call gets no copies, since nobody would look at them when it has run.
        """
        if not engine.can_substitute:
            return
        mount_at, as_seen = self.confinement.finder(), self._file_access.as_seen
        texts = {self._file_access.on_disk(seen): text for seen, text in masked.items()}
        self._masked = {real: text for real, text in texts.items() if mount_at(as_seen(real)).level is Level.HIDDEN}
        executable = self._files.executable_among(self._masked)
        self.stand_ins = {real: StandIn(text.data, real in executable) for real, text in self._masked.items()}
        settings = self._for_a_new_repository(can_mount=engine.can_redirect)
        info_files = self._pass_over_closed_files(repositories)
        for real in self._masked.keys() & self._filtered.keys():
            self.masked_by_tree.setdefault(self._filtered[real], {})[real] = self._masked[real]
        if isinstance(engine, SupervisedEngine):
            self._allow_real_lstat()
        # A folder with a hidden file in it is not copied, so the stand-ins are mounted only after this.
        if may_write and not self.confinement.real_lstat:
            self._copy_folders()
        with_filter = {git.repository.config_files[0] for git in set(self._filtered.values())}
        if may_write and engine.can_redirect:
            self._copy_configs(with_filter)
        still_without = self._add_filter(with_filter - {copy.real for copy in self.configs})
        copied = (*(f"{copy.real}/" for copy in self.copies), *(f"{copy.real}/" for copy in self.configs))
        shown = {path: each for path, each in self.stand_ins.items() if not f"{path}/".startswith(copied)}
        shown |= {path: StandIn(text, is_executable=False) for path, text in info_files.items()}
        self._show({as_seen(path): each for path, each in shown.items()})
        if still_without or self._may_run("apply"):
            settings |= FILTER_SETTINGS
        if settings:
            self.job = self.job._replace(env=hidden_files.with_settings(self.job.env, settings))
        if self._may_run("clean"):
            self._keep_empty_folders()
        self.job = self.job._replace(command="; ".join([*self._refreshes, self.job.command]))

    def _allow_real_lstat(self) -> None:
        """Do so if it is safe. Such a line changes no working file, and so needs no copy of a folder."""
        if not self.placement.is_plain_git_work or self.job.starts_later:
            return
        unedited = real_status.unedited_files(self._passed_over, self.stand_ins)
        if unedited is not None and not any(map(self._may_run_a_hook, self.placement.git_commands)):
            seen = tuple((self._file_access.as_seen(path), changed_at) for path, changed_at in unedited.items())
            self.confinement = self.confinement._replace(real_lstat=True, unedited=seen)

    def _may_run_a_hook(self, command: GitCommand) -> bool:
        rulebook = self.protections.rulebook
        git = self.protections.git_around(self._file_access.on_disk(command.folder)) if command.folder else None
        home = str(rulebook.layout.home)
        return git is None or real_status.may_run_a_hook(git.repository, command.words, home, rulebook.disk)

    def _add_filter(self, configs: set[str]) -> set[str]:
        """Define the filter in each config that the call cannot write, and return the others."""
        closed = {path for path in configs if path in self.stand_ins or self._level(path) is Level.READ_ONLY}
        for path in closed:
            text = self.stand_ins[path].data if path in self.stand_ins else self.protections.rulebook.disk.content(path)
            self.stand_ins[path] = StandIn(with_added(text, FILTER_SETTINGS), is_executable=False)
        return configs - closed

    def _level(self, real: str) -> Level:
        return self.confinement.mount_at(self._file_access.as_seen(real)).level

    def _may_run(self, subcommand: str) -> bool:
        return any(words[:1] in ((subcommand,), (None,)) for _, words in self.placement.git_commands)

    def _keep_empty_folders(self) -> None:
        """Show each empty protected folder, such as a placeholder, as a repository. `git clean -x` skips those."""
        for mount, real in self._read_only_folders():
            if not self.protections.rulebook.disk.entries(real):
                shown = self._new_folder()
                for name in ("objects", "refs"):
                    os.makedirs(f"{shown}/.git/{name}")
                Path(shown, ".git/HEAD").write_text("ref: refs/heads/main\n")
                self.confinement = self.confinement.with_mounts([mount._replace(source=shown)])

    def _new_folder(self) -> str:
        self._count += 1
        os.makedirs(path := f"{self.folder}/{self._count}", exist_ok=True)
        return path

    def _show(self, by_seen_path: Mapping[str, StandIn]) -> None:
        sources = zip(by_seen_path, self._files.files_with(by_seen_path.values()), strict=True)
        mounts = [Mount(path, Level.READ_ONLY, "file", source) for path, source in sources]
        self.confinement = self.confinement.with_mounts(mounts)

    def _in_reach(self, mounts: Iterable[Mount]) -> list[tuple[Mount, str]]:
        """The mounts on paths that a command could otherwise write, each with that path on the real disk."""
        on_disk = ((mount, self._file_access.on_disk(mount.path)) for mount in mounts)
        return [(mount, real) for mount, real in on_disk if self._file_access.in_reach(real)]

    def _read_only_folders(self) -> list[tuple[Mount, str]]:
        """Those in reach, but for git's own."""
        folders = (each for each in self.confinement.mounts[1:] if each.kind == "folder")
        read_only = self._in_reach(each for each in folders if each.level is Level.READ_ONLY)
        return [(mount, real) for mount, real in read_only if "/.git/" not in f"{real}/"]

    def _clears_the_tree(self, git: Git) -> bool:
        """Whether the line has git take edits and untracked files away, or needs them to be gone."""
        commands = [words for _, words in self.placement.git_commands if words]
        if checkouts.holds_autostash(git.repository) or _SETS_AUTOSTASH.search(self.job.command):
            return True
        if not commands or any(words[0] is None for words in commands):
            return bool(_CLEARS_THE_TREE.search(self.job.command))
        home = str(self.protections.rulebook.layout.home)
        return any(
            words[0] in ("stash", "clean")
            or (words[0] == "rebase" and checkouts.is_later_step(words))
            or checkouts.autostashes(words, git.repository, home)
            for words in commands
        )

    def _for_a_new_repository(self, *, can_mount: bool) -> dict[str, str]:
        """The settings that keep stand-ins out of a repository that the call may make, which has no `info` yet."""
        file_access, rulebook = self._file_access, self.protections.rulebook
        makes_one = bool(_MAKES_A_REPOSITORY.search(self.job.command))
        if not makes_one and file_access.repository:
            return {}
        exposed = {
            path: each for path, each in self.stand_ins.items() if file_access.in_reach(path) and "/.git/" not in path
        }
        if makes_one and not can_mount:
            self.stand_ins = {path: each for path, each in self.stand_ins.items() if path not in exposed}
        if not (exposed and can_mount):
            return {}
        config = read_config(file_access.repository, file_access.top, str(rulebook.layout.home), rulebook.disk)
        own = map(rulebook.disk.resolve, config.users_ignore_and_attributes)
        texts = (rulebook.disk.content(path) if self._level(path) > Level.HIDDEN else b"" for path in own)
        settings = {"core.excludesFile": "/dev/.forge-ignore", "core.attributesFile": "/dev/.forge-attributes"}
        shown = zip(settings.values(), hidden_files.for_any_repository(exposed, *texts), strict=True)
        self._show({path: StandIn(text, is_executable=False) for path, text in shown})
        return settings | FILTER_SETTINGS

    def _pass_over_closed_files(self, repositories: RepositoryFinder) -> dict[str, bytes]:
        """Any program may start git, so stand-ins are passed over in every call. Git cannot stage a hidden file."""
        closed = dict.fromkeys(self.stand_ins, Level.HIDDEN)
        if self._names_git:
            mounts = (each for each in self.confinement.mounts[1:] if each.level < Level.WRITABLE)
            others = (each for each in mounts if each.kind != "link" and each.path not in closed)
            closed |= {real: mount.level for mount, real in self._in_reach(others)}
        by_tree = self._by_tree(closed, repositories)
        passed_over = [each for git, levels in by_tree.values() if (each := self._pass_over(git, levels))]
        self._passed_over = passed_over
        # A command that names one of these files means to change it.
        info_files = {
            path: text
            for path, text in hidden_files.info_files(passed_over).items()
            if f"info/{os.path.basename(path)}" not in self.job.command and self._can_mount_on(path)
        }
        for each in passed_over:
            if each.repository.attributes_file in info_files:
                self.stand_ins |= each.stand_ins
                self._filtered |= dict.fromkeys(each.stand_ins, by_tree[each.repository][0])
            else:
                # Without its filter, a stand-in would be staged as the file's new content. So it stays hidden.
                for path in each.stand_ins:
                    self.stand_ins.pop(path, None)
        return info_files

    def _by_tree(
        self, closed: Mapping[str, Level], repositories: RepositoryFinder
    ) -> dict[Repository, tuple[Git, dict[str, Level]]]:
        """Sort paths by working tree. One is left out if a command can write neither it nor its tree's index."""
        in_reach = self._file_access.in_reach
        sorted_out: dict[Repository | None, dict[str, Level]] = {}
        for real, level in closed.items():
            if "/.git/" not in f"{real}/":
                sorted_out.setdefault(repositories.holding(real), {})[real] = level
        by_tree = {}
        for repository, levels in sorted_out.items():
            if git := self.protections.git_in(repository):
                if not in_reach(git.repository.index_file):
                    levels = {real: level for real, level in levels.items() if in_reach(real)}
                if levels:
                    by_tree[git.repository] = (git, levels)
        return by_tree

    def _pass_over(self, git: Git, levels: Mapping[str, Level]) -> PassedOver | None:
        repository = git.repository
        masked = {path: self.stand_ins[path] for path in levels if path in self.stand_ins}
        if not self._names_git:
            # The filter itself looks into the index, so such a call need not.
            return PassedOver(repository, list(masked), masked)
        hidden = [path for path, level in levels.items() if level is Level.HIDDEN and path not in masked]
        read_only = [path for path, level in levels.items() if level is Level.READ_ONLY]
        left_alone = read_only if self._clears_the_tree(git) else []
        unpatchable = list(filter(os.path.isfile, read_only)) if self._may_run("apply") else []
        found = None
        if masked or hidden or left_alone or unpatchable:
            found = hidden_files.pass_over(git, masked, hidden, left_alone, self._git_must_see)
            found = found._replace(unpatchable=unpatchable)
        if _CHECKS_OUT.search(self.job.command) and hidden_files.may_track_one(repository, list(levels)):
            tree = self._file_access.as_seen(repository.tree)
            self._refreshes.append(hidden_files.refresh_command(git.program, tree))
        return found

    def _git_must_see(self, path: str) -> bool:
        """If `git stash` passed over an edit to what Pi loads, it would say nothing and Pi would go on loading it."""
        protected = self.protections.of(path)
        return path in self._incoming or (protected is not None and protected.reason is Reason.PI_RESOURCE)

    def _can_mount_on(self, path: str) -> bool:
        if os.path.realpath(path) != path:
            return False
        if self._file_access.in_reach(path):
            with suppress(OSError):
                self._guard.hold(path, "")
        return os.path.isfile(path) and self._level(path) > Level.HIDDEN

    def _copy_folders(self) -> None:
        checks_out = any(map(self._may_run, (*checkouts.COMMANDS, "apply")))
        for mount, real in self._read_only_folders():
            protected = self.protections.of(any_file_in(real))
            if protected is None or protected.reason is Reason.CLOSED:
                continue
            is_needed = any(inside(path, real) for path in self._incoming)
            if is_needed or (len(self.copies) < _MAX_COPIES and (checks_out or protected.reason is Reason.RUNS_LATER)):
                # A folder that cannot be copied, such as a very large one, stays read-only.
                with suppress(OSError, GitError):
                    self._copy_folder(mount, real, whole=protected.reason is Reason.RUNS_LATER)

    def _copy_folder(self, mount: Mount, real: str, *, whole: bool) -> None:
        left_out = [] if whole else self._untracked_subfolders(real)
        seen_left_out = [self._file_access.as_seen(folder) for folder in left_out]
        within = [
            each
            for each in self.confinement.mounts
            if inside(each.path, mount.path) and not any(inside(each.path, folder) for folder in seen_left_out)
        ]
        if any(each.level is Level.HIDDEN for each in within):
            return
        stand_ins = {
            path: Content(each.data, is_executable=each.is_executable) for path, each in self.stand_ins.items()
        }
        copy = FolderCopy(real, self._new_folder(), left_out, stand_ins)
        others = tuple(each for each in self.confinement.mounts if each not in within)
        kept = [
            Mount(seen, Level.READ_ONLY, "folder", folder) for seen, folder in zip(seen_left_out, left_out, strict=True)
        ]
        shown = self.confinement._replace(mounts=tuple(kept)).with_mounts(others)
        self.confinement = shown.with_mounts([Mount(mount.path, Level.WRITABLE, "folder", copy.path)])
        self.copies.append(copy)

    def _untracked_subfolders(self, real: str) -> list[str]:
        """A checkout has no business in these, and they can be large: Pi installs packages in `.pi`."""
        git = self.protections.git_around(os.path.dirname(real))
        if git is None:
            raise GitError("it lies in no repository")
        tracked = git.index([real])
        self.index_before |= tracked
        self.refs_before = self.refs_before or set(git.refs().values())
        subfolders = [
            f"{real}/{name}" for name, kind in self.protections.rulebook.disk.entries(real) if kind == "folder"
        ]
        return [each for each in subfolders if not any(inside(path, each) for path in (*tracked, *self._incoming))]

    def _copy_configs(self, with_filter: set[str]) -> None:
        """Any command may change the project's config, as a package's install script does. Others need git named."""
        own, program = self._file_access.repository, self.protections.git_program
        own_config = own.config_files[0] if own else None
        for mount in [each for each in self.confinement.mounts if each.path.endswith("/config")]:
            real = self._file_access.on_disk(mount.path)
            is_config = "/.git/" in real and mount.kind == "file"
            is_wanted = real == own_config or (is_config and self._names_git and len(self.configs) < _MAX_COPIES)
            if not (program and is_wanted and (mount.level is Level.READ_ONLY or real in self.stand_ins)):
                continue
            protected = self.protections.of(real)
            if protected and protected.rules and all(map(is_forges_own, protected.rules)):
                # A git that is started with no variables finds the filter here too.
                added = FILTER_SETTINGS if real in with_filter else {}
                shown = self.stand_ins[real].data if real in self.stand_ins else None
                fakes = [secret.fake for text in self._masked.values() for secret in text.secrets]
                scratch = os.path.dirname(self.folder)
                copy = ConfigCopy(program, real, self._new_folder(), added, scratch, stand_in=shown, fakes=fakes)
                self.confinement = self.confinement.with_mounts(
                    [Mount(mount.path, Level.WRITABLE, "redirect", copy.path)]
                )
                self.configs.append(copy)
