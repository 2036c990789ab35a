"""Finds what no mount can stop: a new file that would run later, a replaced link, a protected file saved anew.

It only looks and describes. A person works in the same folder at the same time, so Forge cannot know whose change it
sees. What is done about a finding is decided in `pending`.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from forge.base.errors import one_line
from forge.base.folder_names import AGENTS_FOLDER
from forge.base.git import CONFIG_FILES, repository_at, tree_around
from forge.base.git_config import Setting, harmless_part, is_harmless, settings_in
from forge.base.paths import Target, inside, lineage
from forge.base.secrets import redact
from forge.policy.decision import Opening
from forge.policy.file_access import Level, any_file_in
from forge.policy.protected.other_folders import is_granted
from forge.sandbox.git.contents import blob_ids, read_content
from forge.sandbox.git.history import History, are_committed
from forge.sandbox.plan.mounts import MountPlanner
from forge.sandbox.plan.scan import Found
from forge.sandbox.workspace import quarantine
from forge.sandbox.workspace.folder_copy import files_below
from forge.sandbox.workspace.pending import PendingChange, Timing, diff_lines
from forge.sandbox.workspace.protections import Protections
from forge.sandbox.workspace.worktree_removal import LiftedFiles

Expected = Mapping[str, str | None]
"""The paths that a person has let change. Each has the id of the one version that they agreed to, or None for any."""

_MAX_NAMED = 5
_MAX_SHOWN_LINES = 60
_INSTALLED_PACKAGE = re.compile(r"/(node_modules|site-packages)/")
_LOADED_BY_PI = "which Pi would load at its next start"
_PI_FOLDER = "which a Pi that is started there would load"
_OBEYED_BY_GIT = "which git would obey as you"
_RUN_BY_TOOLS = "which your own tools run unprompted"
_COVERED = "which a rule covers"


def _without_secrets(line: str) -> str:
    """What looks like a secret's value may be a command that the shell runs, and the person has to see that."""
    return line if "(" in line or "`" in line else redact(line)


class PathMark(NamedTuple):
    """How a watched path looked. Two marks differ if it has changed in a way that matters."""

    kind: str
    state: str
    """A link's target, a digest of a file, a folder's inode, or digests of a git config's risky settings."""


class CheckFindings(NamedTuple):
    changes: list[PendingChange]
    notices: list[str]


class PostCheck:
    """Compares the watched paths with how they were at the last look.

    A path is watched if it is restricted although its folder is writable, since a command could then create it. It is
    *exposed* once it has been created or replaced while confined processes ran: their mounts do not cover the new one,
    so from then on all that it holds is compared.
    """

    def __init__(self, protections: Protections, planner: MountPlanner, history: History) -> None:
        self._protections, self._planner, self._history = protections, planner, history
        self._file_access, self._resources = protections.file_access, protections.rulebook.resources
        self._disk = protections.rulebook.disk
        self._marks: dict[str, PathMark] = {}
        self._exposed: set[str] = set()
        self._known_from_start: set[str] = set()
        self._watched: tuple[Sequence[Found], dict[Found, str]] = ((), {})
        self._fixed_marks: dict[str, PathMark] = {}
        """For the watched paths of which only the kind counts. The scan tells that, so they need no other look."""
        self._links_to: dict[Found, str] = {}
        self._reasons: dict[Found, str] = {}
        """Why each path of the last look is watched, be it one of the scan's or one behind a link."""
        self._file_states: dict[str, tuple[str, str]] = {}

    def start(self, found: Sequence[Found]) -> None:
        """Take the disk as it is for the person's. Nothing confined may be running."""
        self._exposed = set()
        self._marks = self._look(found)
        self._known_from_start = set(self._marks)

    def start_in(self, opened: Sequence[Opening], already_open: Sequence[Opening], found: Sequence[Found]) -> None:
        """As `start`, for folders outside the project that have just been opened."""
        for path, mark in self._look(found).items():
            was_watched = self._file_access.is_usually_writable(path) or is_granted(path, already_open)
            if is_granted(path, opened) and not was_watched:
                self._marks[path] = mark
                self._known_from_start.add(path)

    def saved(self) -> dict[str, Any]:
        """What another process needs to finish the check. Plain covered files never lead to a question."""
        marks = {path: mark for path, mark in self._marks.items() if mark.state}
        return {"marks": marks, "exposed": sorted(self._exposed)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._marks = {path: PathMark(*mark) for path, mark in saved["marks"].items()}
        self._exposed = set(saved["exposed"])

    def expose(self, folders: Collection[str]) -> None:
        """A call is about to run with the protection below these folders lifted."""
        self._exposed.update(path for path in self._marks if any(inside(path, folder) for folder in folders))
        for folder in folders:
            self.accept(folder)

    def accept(self, changed: str) -> None:
        """Take the present state of a path for known, as when Forge has just changed it."""
        for path in [each for each in self._marks if inside(each, changed) or inside(changed, each)]:
            if os.path.lexists(path):
                self._marks[path] = self._mark(Found(path, _kind_of(path)), self._marks[path].state != "")

    def check(
        self, found: Sequence[Found], timing: Timing, expected: Expected, lifted: Sequence[LiftedFiles] = ()
    ) -> CheckFindings:
        """What has changed since the last look. `lifted` is what the running calls have had no mounts on."""
        before, now = self._marks, self._look(found)
        changed = [entry for entry in self._reasons if entry.path in now and before.get(entry.path) != now[entry.path]]
        self._marks = now
        self._exposed.update(entry.path for entry in changed)
        self._known_from_start &= now.keys()
        lifted_folders = [folder for each in lifted for folder in each.folders]
        findings, covered = CheckFindings([], []), []
        for entry in changed:
            self.accept(entry.path)
            old, why = before.get(entry.path), self._reasons[entry]
            # A new link is the finding. What it leads to may have been the person's all along.
            link = self._links_to.get(entry)
            if (link and before.get(link) != now.get(link)) or any(each.compares(entry.path) for each in lifted):
                continue
            if entry.kind == "unreadable":
                findings.notices.append(
                    f"{self._shown(entry.path)} can no longer be listed, so the sandbox now hides it."
                )
            elif why == _COVERED and not (old and old.kind == "link"):
                covered.append(entry.path)
            elif not self._is_explained(entry, expected, changed):
                # A command cannot replace a path that it has mounted, so such a change began with somebody else.
                # Nor is a folder that the person already had ever set aside as a whole.
                was_lifted = entry.kind != "folder" and any(inside(entry.path, each) for each in lifted_folders)
                was_open = old is None or old.kind == "link" or was_lifted
                findings.changes.extend(self._describe(entry, old, why, timing, was_open=was_open))
        findings.changes.extend(self._removed_links(before, timing, expected))
        if timing is Timing.DURING_CALL:
            findings.notices.extend(self._on_covered([path for path in covered if path not in before], expected))
        return findings

    def _look(self, found: Sequence[Found]) -> dict[str, PathMark]:
        # The scanner returns the very same list for as long as nothing has been added or removed.
        if self._watched[0] is not found:
            reasons = ((entry, self._why_watched(entry)) for entry in found)
            self._watched = (found, {entry: why for entry, why in reasons if why})
            covered = (entry for entry, why in self._watched[1].items() if why == _COVERED and entry.kind != "link")
            self._fixed_marks = {entry.path: self._mark(entry, runs_later=False) for entry in covered}
        self._links_to = {entry: link for entry, link in self._behind_links() if entry not in self._watched[1]}
        self._reasons = self._watched[1] | dict.fromkeys(self._links_to, _RUN_BY_TOOLS)
        marks = dict(self._fixed_marks)
        for entry, why in self._reasons.items():
            if why == _COVERED and entry.kind != "link":
                continue
            try:
                marks[entry.path] = self._mark(entry, why != _COVERED)
            except FileNotFoundError:
                continue
        return marks

    def _why_watched(self, entry: Found) -> str | None:
        path, file_access = entry.path, self._file_access
        if file_access.on_disk(path) != path or file_access.is_temporary(path) or not file_access.in_reach(path):
            return None
        if entry.kind == "unreadable":
            return _COVERED
        is_in_project = inside(path, file_access.root)
        if entry.kind == "link" and is_in_project and self._resources.lies_below(path):
            return _LOADED_BY_PI
        if not self._is_guarded(entry):
            return _RUN_BY_TOOLS if self._run_later_through(entry) else None
        is_opened = file_access.is_in_opened_folder(path)
        if os.path.basename(path) == ".pi" or (is_opened and os.path.basename(path) == AGENTS_FOLDER):
            is_installed = _INSTALLED_PACKAGE.search(path.removeprefix(file_access.root))
            return _PI_FOLDER if (is_in_project or is_opened) and not is_installed else None
        if self._resources.covers(Target(path, path)):
            return _LOADED_BY_PI if is_in_project and not self._is_agents_folder_of_a_checkout(path) else None
        if "/.git/" in f"{path}/" or file_access.is_moved_git_path(path):
            return _OBEYED_BY_GIT
        if file_access.is_protected_elsewhere(path, file_access.granted_paths.ever_writable):
            return _OBEYED_BY_GIT
        protected = self._protections.of(path) or self._protections.of(any_file_in(path))
        return _RUN_BY_TOOLS if protected and protected.runs_later else _COVERED

    def _run_later_through(self, entry: Found) -> list[str]:
        """For a link such as `.vscode`, the paths through it that a person's tools would run."""
        if entry.kind != "link":
            return []
        found = ((path, self._protections.of(path)) for path in self._planner.covered_below(entry.path))
        return [path for path, protected in found if protected and protected.runs_later]

    def _behind_links(self) -> Iterator[tuple[Found, str]]:
        """What exists of those paths where it really is, each with its link."""
        for link in (entry for entry in self._watched[1] if entry.kind == "link"):
            for real in map(self._disk.resolve, self._run_later_through(link)):
                if os.path.lexists(real) and self._file_access.in_reach(real):
                    yield Found(real, _kind_of(real)), link.path

    def _is_guarded(self, entry: Found) -> bool:
        level = self._planner.level
        if level(os.path.dirname(entry.path), "folder") is not Level.WRITABLE:
            return False
        return min(level(entry.path), level(entry.path, "file" if entry.kind == "file" else "folder")) < Level.WRITABLE

    def _is_agents_folder_of_a_checkout(self, path: str) -> bool:
        """A worktree or a clone brings its own `.agents`, which a Pi in this project does not load."""
        folders = (each for each in lineage(os.path.dirname(path)) if not inside(self._file_access.root, each))
        return os.path.basename(path) == AGENTS_FOLDER and any(os.path.lexists(f"{each}/.git") for each in folders)

    def _mark(self, entry: Found, runs_later: bool) -> PathMark:
        path, kind = entry
        if kind == "link":
            return PathMark(kind, self._disk.link(path) or "")
        if not runs_later or (kind == "folder" and os.path.basename(path) == ".git"):
            return PathMark(kind, "")
        if kind == "folder":
            inode = os.lstat(path).st_ino
            return PathMark(kind, f"{inode} {_digest_of_folder(path)}" if path in self._exposed else str(inode))
        # Reading a file again only when its stamp has changed keeps a call cheap.
        stamp = _stamp(path)
        if self._file_states.get(path, ("", ""))[0] != stamp:
            self._file_states[path] = (stamp, self._state_of_file(path, stamp))
        return PathMark(kind, self._file_states[path][1])

    def _state_of_file(self, path: str, stamp: str) -> str:
        if _is_git_config(path):
            return " ".join(["config", *sorted(self._risky_settings(path))])
        try:
            return _digest(read_content(path))
        except OSError:
            return stamp

    def _risky_settings(self, path: str) -> dict[str, Setting]:
        """By a digest, since a value may hold a token and marks are stored."""
        settings = list(settings_in(path, self._disk))
        remotes = {each.subsection for each in settings if (each.section, each.name) == ("remote", "url")}
        return {_digest(each): each for each in settings if not is_harmless(each, remotes)}

    def _is_explained(self, entry: Found, expected: Expected, changed: Sequence[Found]) -> bool:
        """Whether all that the entry holds was approved, or is a further checkout of files that the person had."""
        try:
            files = list(files_below(entry.path)) if entry.kind == "folder" else [entry.path]
            if not files:
                # An empty folder is a placeholder or harmless, but `.pi/forge` makes a project of the folder above.
                return not os.path.lexists(f"{entry.path}/forge")
            others = [file for file in files if not _is_expected(file, expected)]
        except OSError:
            return False
        tree = tree_around(os.path.dirname(entry.path), self._disk)
        if not others:
            return True
        if tree is None or "/.git/" in f"{entry.path}/" or not self._protections.is_separate_checkout(tree):
            return False
        others = [file for file in others if not self._copies_the_projects_own(file, tree, changed)]
        return not others or self._came_with_new_checkout(others, tree)

    def _came_with_new_checkout(self, files: Sequence[str], tree: str) -> bool:
        if f"{tree}/.git" in self._known_from_start:
            return False
        git = self._protections.git_in(repository_at(tree, self._disk))
        return are_committed(files, git) and self._history.holds(files, tree)

    def _copies_the_projects_own(self, file: str, tree: str, changed: Sequence[Found]) -> bool:
        own = self._file_access.top + file.removeprefix(tree)
        if any(inside(own, entry.path) for entry in changed):
            return False
        try:
            return read_content(file) == read_content(own)
        except OSError:
            return False

    def _describe(
        self, entry: Found, old: PathMark | None, why: str, timing: Timing, *, was_open: bool
    ) -> Iterator[PendingChange]:
        path = entry.path
        when = "during a command" if timing is Timing.DURING_CALL else "while a process of the agent's was running"
        if old and old.kind == "link":
            summary = f"The link {self._shown(path)}, {why}, was replaced {when}"
            details = [f"-a link to {old.state}", *self._first_lines(entry, why)]
            put_back, is_loaded = partial(self._put_back, path, old.state), self._leads_to_what_is_loaded(path)
            runs_later = is_loaded or why != _COVERED
            yield PendingChange(timing, path, summary, details, put_back, runs_later, runs_before_forge=is_loaded)
            return
        for risky, details in self._risky_parts(entry, old, why):
            summary = f"{self._shown(risky)}, {why}, {'changed' if old else 'appeared'} {when}"
            if was_open:
                set_aside = partial(self._set_aside, risky)
                yield PendingChange(timing, risky, summary, details, set_aside, runs_before_forge=why == _LOADED_BY_PI)
            else:
                yield PendingChange(Timing.MEANWHILE, risky, summary, details)

    def _risky_parts(self, entry: Found, old: PathMark | None, why: str) -> Iterator[tuple[str, list[str]]]:
        """What in an entry could run later, each with the lines to show. A plain new repository has nothing."""
        path, name, disk = entry.path, os.path.basename(entry.path), self._disk
        if "/.git/" not in f"{path}/" or entry.kind == "link":
            is_risky = True
        elif name == ".git":
            repository = repository_at(os.path.dirname(path), disk)
            is_risky = repository is None or "/.git/" not in f"{repository.folder}/"
        elif name == "hooks" and entry.kind == "folder":
            for hook in (f"{path}/{each}" for each, _ in disk.entries(path) if "." not in each):
                yield hook, self._first_lines(Found(hook, "file"), why)
            return
        elif _is_git_config(path):
            known = old.state.split() if old else ()
            added = [f"+{_written(each)}" for key, each in self._risky_settings(path).items() if key not in known]
            is_plain_and_new = old is None and harmless_part(disk.text(path)) == disk.text(path)
            if not is_plain_and_new and (added or old is None):
                yield path, added
            return
        else:
            is_risky = name == "commondir" and disk.text(path).strip() not in (".", "./", "../..")
        if is_risky:
            yield path, self._first_lines(entry, why)

    def _first_lines(self, entry: Found, why: str) -> list[str]:
        """The start of what an entry holds. The person can open it for the rest.

        A hidden file is shown only if it would run, and then without what looks like a secret.
        """
        lines: list[str] = []
        try:
            for file in files_below(entry.path) if entry.kind == "folder" else [entry.path]:
                if entry.kind == "folder":
                    lines.append(self._shown(file))
                is_hidden = not os.path.islink(file) and self._planner.level(file) is Level.HIDDEN
                if not is_hidden or (why == _RUN_BY_TOOLS and file == entry.path):
                    added = (line[:300] for line in diff_lines(None, read_content(file)) if line[0] == "+")
                    lines.extend(map(_without_secrets, added) if is_hidden else added)
                if len(lines) > _MAX_SHOWN_LINES:
                    return [*lines[:_MAX_SHOWN_LINES], "and more"]
        except OSError:
            lines.append("and more, which Forge cannot read")
        return lines

    def _removed_links(
        self, before: Mapping[str, PathMark], timing: Timing, expected: Expected
    ) -> Iterator[PendingChange]:
        for path, old in before.items():
            is_removed = old.kind == "link" and not os.path.lexists(path) and os.path.isdir(os.path.dirname(path))
            if is_removed and not _is_expected(path, expected):
                summary = (
                    f"The protected link {self._shown(path)} was removed while a process of the agent's was running"
                )
                put_back, is_loaded = partial(self._put_back, path, old.state), self._leads_to_what_is_loaded(path)
                details = [f"-a link to {old.state}"]
                yield PendingChange(
                    timing, path, summary, details, put_back, runs_later=is_loaded, runs_before_forge=is_loaded
                )

    def _leads_to_what_is_loaded(self, link: str) -> bool:
        """Whether a link decides which rules Forge reads, or what Pi loads, at the next start."""
        target = Target(link, link)
        is_gates = self._protections.rulebook.protection.covers(target)
        return is_gates or self._resources.covers(target) or self._resources.lies_below(link)

    def _on_covered(self, paths: Sequence[str], expected: Expected) -> Iterator[str]:
        named = [path for path in paths if not _is_expected(path, expected)]
        if named:
            names = ", ".join(map(self._shown, named[:_MAX_NAMED])) + (" and more" if named[_MAX_NAMED:] else "")
            yield f"{names}, {_COVERED}, appeared during the command. The rule now holds, also against changing it."

    def _set_aside(self, path: str) -> str:
        is_config = _is_git_config(path) and not os.path.islink(path)
        new = quarantine.set_config_aside(path) if is_config else quarantine.set_aside(path)
        self.accept(path)
        return f"Forge has renamed it to {self._shown(new)}."

    def _put_back(self, link: str, target: str) -> str:
        new = quarantine.put_back(link, target)
        self._marks[link] = PathMark("link", target)
        return "Forge has put it back." + (f" What was in its place is now {self._shown(new)}." if new else "")

    def _shown(self, path: str) -> str:
        return one_line(self._protections.shown(path), 200)


def _is_expected(file: str, expected: Expected) -> bool:
    version = expected.get(file)
    if version is None:
        return any(inside(file, path) for path, only in expected.items() if only is None)
    content = read_content(file)
    return content is not None and version in blob_ids(content, version)


def _is_git_config(path: str) -> bool:
    return os.path.basename(path) in CONFIG_FILES and "/.git/" in path


def _kind_of(path: str) -> Any:
    if os.path.islink(path):
        return "link"
    return "folder" if os.path.isdir(path) else "file"


def _stamp(path: str) -> str:
    status = os.lstat(path)
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _digest_of_folder(folder: str) -> str:
    try:
        return _digest(sorted((file, _stamp(file)) for file in files_below(folder)))
    except OSError:
        # What cannot be compared counts as changed each time.
        return os.urandom(8).hex()


def _written(setting: Setting) -> str:
    return f"{'.'.join(filter(None, setting[:3]))} = {setting.value}"
