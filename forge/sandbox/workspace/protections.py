"""Why a path of the project is protected, which decides whether a person can be asked to let it change."""

import os
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from forge.base.folder_names import FORGE_FOLDER
from forge.base.git import Repository, repository_around
from forge.base.paths import Target, inside
from forge.config.models import Rule
from forge.policy.decision import Opening
from forge.policy.file_access import FileAccess
from forge.policy.judge.prefilter import prefilter_for
from forge.policy.match.coding_rules import RUNS_LATER_RULE
from forge.policy.match.rule import Matcher
from forge.policy.rulebook import Rulebook
from forge.sandbox.git.plumbing import Git, GitError


class Reason(Enum):
    CLOSED = auto()
    """A rule denies or hides it, or it is Forge's own program. No answer changes it."""
    FORGE_FILE = auto()
    """A preset, policy, capability or profile, in `.pi/forge`."""
    PI_FILE = auto()
    """Any other file in a `.pi` folder."""
    PI_RESOURCE = auto()
    """Pi loads it from outside `.pi`."""
    RUNS_LATER = auto()
    ASK_RULE = auto()


class Protected(NamedTuple):
    reason: Reason
    rules: tuple[Rule, ...]
    """The rules that name the path."""

    @property
    def is_in_pi_folder(self) -> bool:
        return self.reason in (Reason.FORGE_FILE, Reason.PI_FILE)

    @property
    def runs_later(self) -> bool:
        """Whether the person's tools would run it. That holds for an `.envrc` even if it is masked too."""
        return self.reason is Reason.RUNS_LATER or any(rule.id == RUNS_LATER_RULE for rule in self.rules)

    @property
    def why(self) -> str:
        """A clause to follow the path's name."""
        return {
            Reason.CLOSED: "which is closed to commands",
            Reason.FORGE_FILE: "which is one of Forge's own files",
            Reason.PI_FILE: "which Pi or its extensions load",
            Reason.PI_RESOURCE: "which Pi loads when it next starts",
            Reason.RUNS_LATER: "which your own tools run unprompted",
            Reason.ASK_RULE: "which a rule asks about",
        }[self.reason]


class Protections:
    """The protected paths of one project, under the path rules that hold for a call."""

    def __init__(
        self,
        rulebook: Rulebook,
        file_access: FileAccess,
        matchers: Sequence[Matcher],
        git_program: str | None,
        grants: Sequence[Opening] = (),
    ) -> None:
        self.rulebook, self.file_access = rulebook, file_access
        # In a folder that a person has opened, the rule that asked about it protects nothing.
        self.matchers = [each for each in matchers if not (each.asks_for_folders or each.closes_home)]
        self.git_program = git_program
        self.grants = [*file_access.granted_paths.standing, *grants]
        """The other folders that are open to the call."""

    def of(self, real: str) -> Protected | None:
        """None for a path that is free. `real` is on the real disk, and no link in it is followed."""
        target, book = Target(real, real), self.rulebook
        candidates = prefilter_for(tuple(self.matchers), tuple(self.file_access.renamed)).candidates(target)
        covering = [each for each in candidates if self.file_access.covers(each, target)]
        # A rule on `.git/hooks` also covers the folder that git was told to use instead, such as `.husky/_`. That one
        # is part of the project, so a person may let it change.
        is_moved = self.file_access.is_moved_git_path(real)
        rules = tuple(each.rule for each in covering if not is_moved or each.paths.selects(target))
        if any(rule.verdict == "deny" or rule.access != "write" for rule in rules):
            return Protected(Reason.CLOSED, rules)
        if book.protection.covers(target):
            return Protected(self._in_pi_folder(real), rules)
        if book.resources.covers(target):
            return Protected(Reason.PI_RESOURCE, rules)
        if len(rules) < len(covering) or any(rule.id == RUNS_LATER_RULE for rule in rules):
            return Protected(Reason.RUNS_LATER, rules)
        if self.file_access.is_protected_elsewhere(real, self.grants):
            return Protected(Reason.CLOSED, rules)
        return Protected(Reason.ASK_RULE, rules) if rules else None

    def but_for_masks(self, real: str) -> Protected | None:
        """As `of`, if there were no rule with `mask`."""
        return self._under([each for each in self.matchers if not each.rule.mask]).of(real)

    def if_readable(self, real: str) -> Protected | None:
        """As `of`, if no rule masked or hid anything."""
        return self._under([each for each in self.matchers if each.rule.access == "write"]).of(real)

    def _under(self, matchers: Sequence[Matcher]) -> "Protections":
        return Protections(self.rulebook, self.file_access, matchers, self.git_program, self.grants)

    def is_only_masked(self, real: str) -> bool:
        """Whether a path is masked, and would otherwise be free or need only a yes."""
        protected = self.of(real)
        if protected is None or not any(rule.mask for rule in protected.rules):
            return False
        rest = self.but_for_masks(real)
        return rest is None or rest.reason in (Reason.RUNS_LATER, Reason.ASK_RULE)

    def _in_pi_folder(self, real: str) -> Reason:
        layout = self.rulebook.layout
        # A repository may be the home folder, whose `.pi` holds approvals and logins.
        users_own = (layout.user, layout.agent, layout.home / ".pi")
        if any(inside(real, os.path.realpath(folder)) for folder in users_own):
            return Reason.CLOSED
        below_root = real.removeprefix(self.file_access.root)
        if f"/{FORGE_FOLDER}/" in below_root:
            return Reason.FORGE_FILE
        return Reason.PI_FILE if "/.pi/" in below_root else Reason.CLOSED

    def git_around(self, real: str) -> Git | None:
        """The working tree that a path lies in, if it lies in one and git is installed."""
        return self.git_in(repository_around(real, self.rulebook.disk))

    def git_in(self, repository: Repository | None) -> Git | None:
        return Git(self.git_program, repository) if self.git_program and repository else None

    def is_separate_checkout(self, tree: str) -> bool:
        """Whether a folder with a `.git` is no part of the tree around it. A command can put a `.git` file in `src`."""
        if inside(self.file_access.top, tree):
            return False
        around = self.git_around(os.path.dirname(tree))
        try:
            return around is None or not around.index([tree])
        except GitError:
            return False

    def shown(self, real: str) -> str:
        return real.removeprefix(f"{self.file_access.root}/")
