"""The rules of the preset `coding` that mean more to Forge than their keys say."""

import copy
from collections.abc import Sequence

from forge.base.bundled import DATA
from forge.config.models import Rule

RUNS_LATER_RULE = "runs-later"
"""The id of the rule that lists what a person's own tools run unprompted. A preset may replace the list."""

OTHER_FOLDERS_RULE = "other-folders"
"""The id of the rule that asks about writing in another folder. A yes opens that folder, and may be stored."""

PRIVATE_FOLDERS_RULE = "private-folders"
"""The id of the rule on reading the home folder. It spares what work needs, and covers the checkouts next door."""

OUTSIDE_PROJECT_RULE = "outside-project"
"""The id of the rule that denies writing in system folders and to dot files."""

ENV_FILES_RULE = "env-files"
TOOL_SETTINGS_RULE = "tool-settings"
GIT_SETTINGS_RULE = "git-settings"
PRIVATE_KEYS_RULE = "private-keys"
"""The ids of the rules that leave a file alone if it holds no secret. See `harmless_files`."""

_RUN_THE_PROJECT = ("tests-and-builds", "build-targets")
_ALLOW_RULES = ("remote-reads", "readers", "file-changes", "local-git", "git-listings", "versions", *_RUN_THE_PROJECT)

_CODING = str(DATA / "presets" / "coding.yaml")


def is_forges_own(rule: Rule) -> bool:
    """Whether a rule is one of `coding`'s. Forge may make careful exceptions to those, and never to a user's rule."""
    return rule.origin is not None and rule.origin.path == _CODING


def written_for_a_sandbox(in_force: Sequence[Rule]) -> list[Rule]:
    """Return `coding`'s rules among a preset's. A copy of the file is known by its ids, so that it is no wider."""
    if own := list(filter(is_forges_own, in_force)):
        return own
    is_copy = {rule.id for rule in in_force}.issuperset(_RUN_THE_PROJECT)
    return [rule for rule in in_force if is_copy and rule.id in _ALLOW_RULES]


def allows_project_code(rule: Rule) -> bool:
    """Whether all the commands of one of `coding`'s rules run the project's files."""
    return rule.id in _RUN_THE_PROJECT


def masks_git_settings(rule: Rule) -> bool:
    return rule.id == GIT_SETTINGS_RULE and is_forges_own(rule)


def with_shared_exceptions(rules: Sequence[Rule]) -> list[Rule]:
    """Return a preset's rules, where `other-folders` leaves alone all that `outside-project` does.

    So a preset that replaces `outside-project` to make a folder writable is not asked about that folder.
    """
    replaced = next((rule for rule in rules if rule.id == OUTSIDE_PROJECT_RULE and not is_forges_own(rule)), None)
    shared = list(rules)
    for index, rule in enumerate(rules):
        if replaced and replaced.paths and rule.id == OTHER_FOLDERS_RULE and is_forges_own(rule):
            shared[index] = copy.copy(rule)
            shared[index].except_ = (*rule.except_, *replaced.except_)
    return shared
