"""Checks the paths that a call touches against path rules, protected files and the sandbox's file access."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forge.base.errors import one_line
from forge.base.fs import Disk
from forge.base.paths import PATH_MAX, Target, descend, inside, target_of
from forge.policy import causes
from forge.policy.cache_layers import CacheLayers
from forge.policy.causes import Cause, WantedPath
from forge.policy.file_access import FileAccess, any_file_in
from forge.policy.judge.prefilter import prefilter_for
from forge.policy.links.other_names import OtherNames
from forge.policy.match.rule import Matcher
from forge.policy.private_tmp import TMP
from forge.policy.protected.masked_files import stand_in_for
from forge.policy.protected.other_folders import (
    OtherFolder,
    folder_for,
    folder_to_read,
    is_crowded,
    is_granted,
    is_too_wide,
)
from forge.policy.protected.shared_tmp import NAME_IS_TAKEN
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import NOTHING, Enforces
from forge.shell.steps import STREAMS, VISIBLE_NAMES, Touch, is_known, shown_text

MAX_SEARCHED_FILES = 50_000
# The bridge allows 4 seconds for an answer, and a call is judged twice if another extension changed it.
SEARCH_SECONDS = 1.5


def _in_package_cache(written: str) -> Cause:
    remedy = "Use plain bash, where tools get caches of the sandbox's own, or tell the user."
    return Cause(causes.PACKAGE_CACHE, "deny", written, access="write", remedy=remedy)


def _is_scanned(file_access: FileAccess, real: str) -> bool:
    """Whether the sandbox looks at every file here. It does not in a folder that is only carried into its /tmp."""
    folders = [each for each in file_access.searched if not (file_access.view and each == TMP)]
    return file_access.is_temporary(real) or any(inside(real, each) for each in folders)


def _is_covered_by_a_mount(file_access: FileAccess, matcher: Matcher, target: Target) -> bool:
    """Whether the scan before a call finds the path, or the link that leads to it."""
    if matcher not in file_access.rulebook.for_tool("bash").on_paths:
        return False
    folder, name = os.path.split(target.name)
    for path in (target.real, os.path.join(file_access.disk.resolve(folder), name)):
        itself = Target(path, path)
        is_found = (
            _is_scanned(file_access, path) or matcher.fixed_paths.selects(itself) or path in file_access.git_settings
        )
        if is_found and file_access.is_named_by(matcher, itself):
            return True
    return False


def _shows_stand_in(file_access: FileAccess, matcher: Matcher, target: Target) -> bool:
    """Whether a command that reads a path under this rule gets stand-ins, or finds that nothing is there."""
    rulebook, real = file_access.rulebook, target.real
    if not (matcher.rule.mask and _is_covered_by_a_mount(file_access, matcher, target)):
        return False
    if rulebook.disk.is_folder(real):
        return file_access.covers(matcher, Target(*map(any_file_in, target)))
    if not rulebook.disk.exists(real):
        return True
    return stand_in_for(file_access.read_as(real), rulebook.disk.content(real), rulebook.sandbox_settings) is not None


def _may_be_created(file_access: FileAccess, matcher: Matcher, target: Target) -> bool:
    """Whether a masked file is missing from a folder that commands may write."""
    real = target.real
    if not matcher.rule.mask or file_access.rulebook.disk.exists(real) or not file_access.is_usually_writable(real):
        return False
    beside = any_file_in(os.path.dirname(real))
    return not file_access.covers(matcher, Target(beside, beside))


class SearchTime:
    """The seconds that are left for searching folders. All the searches of one call share them."""

    def __init__(self) -> None:
        self.left = SEARCH_SECONDS


class PathCheck(NamedTuple):
    """Finds the causes that paths give rise to in one call.

    A path that is certainly touched gets its rule's verdict. One that only may be touched, or is not known, is asked
    about unless `left_to_sandbox` covers that access. For a program that descends into a folder, the folder is searched
    for a file that a rule selects. A search that runs past its limits yields a cause too, and never counts as having
    found nothing.
    """

    rulebook: Rulebook
    matchers: Sequence[Matcher]
    disk: Disk
    search_time: SearchTime
    file_access: FileAccess | None = None
    mentions_pi_folder: bool = False
    """Whether the line names a `.pi` folder. A write to an unknown path is then in doubt even without a rule."""
    left_to_sandbox: Enforces = NOTHING
    """The kinds of access that the call's sandbox enforces. An uncertain finding about them raises no question."""
    has_cache_layers: bool = False
    """Whether the call is a confined command, whose writes to a package cache never reach the person's copy."""
    is_shell_line: bool = False
    other_names: OtherNames | None = None
    """None where only the path's own names count, as in a confined command, whose mounts cover the others."""

    def _concerned(self, access: str) -> list[Matcher]:
        # A sandbox cannot let a program write what it may not read, so there a rule on reading covers writing too.
        # The exception is the rule on the home folder, since a yes to writing there lifts it too.
        return [
            each
            for each in self.matchers
            if each.covers_access(access) or (self.file_access and each.rule.access == "read" and not each.asks_to_read)
        ]

    def selects(self, matcher: Matcher, target: Target) -> bool:
        if self._selects_name(matcher, target):
            return True
        if self.other_names is None or matcher.closes_home or not matcher.covers_access("read"):
            return False
        return any(self._selects_name(matcher, other) for other in self.other_names.of(target.real))

    def _selects_name(self, matcher: Matcher, target: Target) -> bool:
        if self.file_access is None:
            return matcher.paths.selects(target) and not matcher.spares(target)
        if self.has_cache_layers and CacheLayers.of(self.file_access).spares(matcher, target):
            return False
        # A sandbox that only a policy imposes must relax no verdict, so there the rule's plain reading counts too.
        seen = Target(*map(self.file_access.as_seen, target))
        return self.file_access.covers(matcher, target) or (
            not self.rulebook.sandbox_settings.own and matcher.paths.selects(seen) and not matcher.spares(target)
        )

    def touches(self, touches: Sequence[Touch]) -> Iterator[Cause]:
        for touch in dict.fromkeys(touches):
            check = self._replace(matchers=()) if touch.gate_only else self
            concerned = check._concerned(touch.access)
            # Making a link is harmless in a sandbox, which checks each later read or write at the link's target.
            is_moot = touch.by_link and self.left_to_sandbox.holds("perhaps write")
            is_of_interest = touch.access != "read" or concerned or self.rulebook.checkpoints.mode != "off"
            if is_of_interest and not (STREAMS.fullmatch(touch.path) or is_moot):
                for target in self.targets(touch):
                    yield from check._touch(touch, target, concerned)

    def _touch(self, touch: Touch, target: Target | None, concerned: Sequence[Matcher]) -> Iterator[Cause]:
        if target or concerned or (self.mentions_pi_folder and touch.access == "write"):
            found = self._less_masks(target, touch).path(touch.path, target, touch.access)
            is_held = self.left_to_sandbox.holds(touch.access)
            yield from (cause for cause in found if cause.type.certain or not is_held)
        if target and touch.within and self.disk.is_folder(target.real):
            yield from self._folder(touch, touch.within, target, concerned)

    def _less_masks(self, target: Target | None, touch: Touch) -> "PathCheck":
        """Leave out the rules with `mask` under which a confined command cannot meet the real file."""
        file_access = self.file_access
        if not (target and file_access and self.is_shell_line and self.left_to_sandbox.stand_ins):
            return self
        is_harmless = _shows_stand_in if touch.access == "read" or touch.in_index else _may_be_created
        masking = [each for each in self.matchers if each.rule.mask and self.selects(each, target)]
        moot = [each for each in masking if is_harmless(file_access, each, target)]
        return self._replace(matchers=[each for each in self.matchers if each not in moot])

    def _pointing_to_stand_in(self, cause: Cause, matcher: Matcher, target: Target) -> Cause:
        """Tell a model that is denied a masked file what it can have instead."""
        if not (cause.verdict == "deny" and self.file_access and self.left_to_sandbox.stand_ins):
            return cause
        if cause.access == "write" and not self.is_shell_line and _may_be_created(self.file_access, matcher, target):
            return cause._replace(remedy="A command in bash may create it, but no later call can change it.")
        if not (os.path.isfile(target.real) and _shows_stand_in(self.file_access, matcher, target)):
            return cause
        if cause.access != "read":
            return cause._replace(remedy="Commands can read a stand-in for it. Ask the user to make the change.")
        return cause._replace(remedy="In bash, `cat` and programs get a stand-in with the same keys and fake values.")

    def targets(self, touch: Touch) -> Iterator[Target | None]:
        """Yield the file that a touch names from each folder that it may count from, or None if that is not known."""
        for path in sorted({os.path.join(folder, touch.path) for folder in touch.place}):
            if not is_known(path):
                yield None
            elif 0 < len(touch.path) <= PATH_MAX:
                yield target_of(path, self.disk)

    def path(self, written: str, target: Target | None, access: str) -> Iterator[Cause]:
        """Yield the causes for one access to one path. `written` is the path as the call spells it."""
        certain, concerned = access != "perhaps write", self._concerned(access)
        if target is None:
            if concerned or access == "write":
                rule = concerned[0].rule.origin if concerned else None
                yield Cause(causes.UNKNOWN_PATH, "ask", shown_text(written), rule, access)
            return
        if access == "read" and inside(target.real, self.rulebook.stores):
            yield Cause(causes.CHECKPOINT_STORE, "deny", written, access=access)
        elif access != "read" and self.rulebook.protection.covers(target):
            type = causes.PROTECTED if certain else causes.PROTECTED_IN_OPTION
            yield Cause(type, "deny" if certain else "ask", written, access=access)
        elif access != "read" and self._is_loaded_by_pi(target):
            type = causes.PI_RESOURCE if certain else causes.PI_RESOURCE_IN_OPTION
            yield Cause(type, "ask", written, access=access, real_path=target.real)
        for matcher in concerned:
            if self.selects(matcher, target):
                cause = matcher.cause(causes.PATH if certain else causes.PATH_IN_OPTION, written, access)
                cause = self._pointing_to_stand_in(cause._replace(real_path=target.real), matcher, target)
                if matcher.asks_to_read:
                    cause = cause._replace(wanted=self._wanted_for_reading(target.real))
                yield self._in_other_folder(cause, target.real) if matcher.asks_for_folders else cause

    def _wanted_for_reading(self, real: str) -> WantedPath:
        """A yes only lists a folder such as the home folder itself, and is not kept."""
        layout, disk = self.rulebook.layout, self.rulebook.disk
        is_only_listed = is_crowded(real, layout, disk)
        scope = folder_to_read(real, layout, disk)
        return WantedPath(real, scope, is_offered=not is_only_listed, is_only_listed=is_only_listed)

    def _in_other_folder(self, cause: Cause, real: str) -> Cause:
        """Add to a question about another folder what a yes would open, or deny what no answer opens."""
        layout, disk = self.rulebook.layout, self.rulebook.disk
        wanted = WantedPath(real, folder_for(real, layout, disk))
        refusal = self.never_opened(cause.subject, wanted)
        if refusal and cause.type.certain:
            return refusal._replace(rule=cause.rule)
        return cause if refusal else cause._replace(wanted=wanted)

    def never_opened(self, written: str, wanted: WantedPath) -> Cause | None:
        """Return why no answer opens a path outside the project for writing, if that is so."""
        layout, disk = self.rulebook.layout, self.rulebook.disk
        if is_too_wide(wanted.path, layout, disk):
            return Cause(causes.TOO_WIDE, "deny", written, access="write", remedy="Name a folder inside it.")
        if self.file_access and self.file_access.is_in_cache(wanted.path):
            return _in_package_cache(written)
        if OtherFolder(wanted.scope, layout, disk).protects(wanted.path):
            return Cause(causes.PROTECTED_ELSEWHERE, "deny", written, access="write")
        return None

    def _is_loaded_by_pi(self, target: Target) -> bool:
        return self.rulebook.resources.covers(target) or self.rulebook.resources.would_lie_in(target)

    def _loaded_by_pi_in(self, folder: Target, names: str) -> Iterator[Cause]:
        for path in self.rulebook.resources.within(folder, names):
            shown = os.path.relpath(path, self.rulebook.layout.cwd)
            yield Cause(causes.PI_RESOURCE_IN_FOLDER, "ask", shown, access="write", real_path=path)

    def refused_by_sandbox(self, written: str, target: Target | None, access: str) -> Iterator[Cause]:
        """Deny an access that the sandbox would refuse to a confined program, even though no rule names the path."""
        file_access, origin = self.file_access, self.rulebook.sandbox_settings.origin
        if file_access is None:
            return
        if target is None or file_access.is_closed(target):
            yield Cause(causes.CLOSED_PATH, "deny", written, origin, access)
            return
        if access != "write" or file_access.is_usually_writable(target.real):
            return
        approved = file_access.granted_paths.standing
        if is_granted(target.real, approved):
            if file_access.is_in_cache(target.real):
                yield _in_package_cache(written)
            elif file_access.is_protected_elsewhere(target.real, approved):
                yield Cause(causes.PROTECTED_ELSEWHERE, "deny", written, origin, access)
        elif not any(file_access.may_open(matcher) and self.selects(matcher, target) for matcher in self.matchers):
            is_taken = file_access.shared and file_access.shared.is_taken(target.real)
            temporary = f"$TMPDIR, which is {file_access.tmp}" if file_access.closes_tmp else TMP
            remedy = NAME_IS_TAKEN if is_taken else f"Write in the project or in {temporary}, or tell the user."
            yield Cause(causes.OUT_OF_BOUNDS, "deny", written, origin, access, remedy=remedy)

    def _folder(self, touch: Touch, names: str, folder: Target, matchers: Sequence[Matcher]) -> Iterator[Cause]:
        """Yield the causes for the files below a folder that a program descends into."""
        if touch.access == "write" and self.rulebook.protection.lies_within(folder, names):
            yield Cause(causes.PROTECTED_IN_FOLDER, "deny", touch.path, access="write")
        elif touch.access == "write":
            yield from self._loaded_by_pi_in(folder, names)
        if self._kernel_holds(folder, touch.access, matchers):
            return
        if touch.access == "perhaps write" and self.rulebook.protection.lies_within(folder, names):
            yield Cause(causes.PROTECTED_AT_RISK, "ask", touch.path, access="write")
        if touch.access == "perhaps write":
            yield from self._loaded_by_pi_in(folder, names)
        if matchers:
            deadline = time.monotonic() + self.search_time.left
            cause = self._search(touch, names, folder, matchers, deadline)
            self.search_time.left = deadline - time.monotonic()
            if cause:
                yield cause

    def _search(
        self, touch: Touch, names: str, folder: Target, matchers: Sequence[Matcher], deadline: float
    ) -> Cause | None:
        """Return a cause for the first file below a folder that a rule selects, or for a search that hit a limit."""
        out_of_time = matchers[0].cause(causes.SLOW_FOLDER, touch.path, touch.access)
        if self.search_time.left <= 0:
            return out_of_time
        candidates = prefilter_for(
            tuple(matchers), tuple(self.file_access.renamed if self.file_access else ())
        ).candidates
        # The question about a closed folder is about all that it holds.
        asked = [each for each in matchers if each.asks_to_read and self.selects(each, folder)]
        below = descend(
            folder, self.disk, hidden=names != VISIBLE_NAMES, links=touch.access == "read", skips=touch.skips
        )
        others = self.other_names if self.other_names and self.other_names.exist() else None
        for count, found in enumerate(below):
            if count == MAX_SEARCHED_FILES:
                return matchers[0].cause(causes.LARGE_FOLDER, touch.path, touch.access, f"{MAX_SEARCHED_FILES:,}")
            if time.monotonic() > deadline:
                return out_of_time
            for matcher in matchers if others and others.of(found.real) else candidates(found):
                if matcher in asked and inside(found.real, folder.real):
                    continue
                selected = self.selects(matcher, found) and touch.reaches(os.path.basename(found.name))
                if selected and not self._kernel_holds(found, touch.access, [matcher], named=True):
                    inner = os.path.relpath(found.name, folder.name)
                    return matcher.cause(causes.PATH_IN_FOLDER, inner, touch.access, one_line(touch.path))
        return None

    def _kernel_holds(self, target: Target, access: str, matchers: Sequence[Matcher], *, named: bool = False) -> bool:
        """Whether the sandbox enforces these rules at a target, so that the judge need not.

        The sandbox scans only some folders for files to hide. Elsewhere it hides only what a pattern without `**/`
        names. `named` says that the target is one file, and not a folder that is yet to be searched.
        """
        if not (self.left_to_sandbox.holds(access) and self.file_access):
            return False
        if access != "read" or self.file_access.is_temporary(target.real):
            return True
        if any(inside(self.file_access.as_seen(target.real), each) for each in self.file_access.searched):
            return True
        return all(not matcher.floats or (named and matcher.fixed_paths.selects(target)) for matcher in matchers)
