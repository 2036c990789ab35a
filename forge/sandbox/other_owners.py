"""The warning and the refusals for someone who runs Pi as root, on an engine that takes root's special rights away."""

import os
import re
from contextlib import suppress

from forge.base.fs import shuts_out_root
from forge.policy.rulebook import Rulebook
from forge.sandbox.refusals import Refusal
from forge.shell.line import analyse
from forge.shell.steps import Step, TooComplex

_BELONGS_TO_ANOTHER = "belongs to another user, and root has no special rights in the sandbox"
_REMEDY = (
    "Start Pi as the owner, or run `chown -R root: FOLDER` yourself if the files should be root's. "
    "Or set FORGE_SANDBOX_ENGINE=landlock, under which root can also read other users' private files."
)
_HINT = "The user can end this by starting Pi as the owner, or with chown."
_ROOT = {"", "0", "root"}


def is_anothers(path: str) -> bool:
    with suppress(OSError):
        return os.stat(path).st_uid != 0
    return False


def warnings_on(project: str) -> list[str]:
    with suppress(OSError):
        if shuts_out_root(project, os.W_OK):
            return [f"Commands cannot change this project: it {_BELONGS_TO_ANOTHER}. {_REMEDY}"]
    return []


def refusal_to_change(path: str) -> Refusal:
    return Refusal("owner", path, _BELONGS_TO_ANOTHER, hint=_HINT, remedy=_REMEDY)


def _names_another_owner(step: Step) -> bool:
    if not step.written or os.path.basename(step.written[0].text) not in ("chown", "chgrp"):
        return False
    if any(word.text.startswith("--reference") for word in step.written):
        return False
    owner = next((word for word in step.written[1:] if not word.text.startswith("-")), None)
    return owner is not None and owner.is_known and not _ROOT.issuperset(re.split("[:.]", owner.text))


def ignored_chown(line: str, output: str, cwd: str, rulebook: Rulebook) -> list[Refusal]:
    """Return a refusal if the line runs `chown` for another user, which does nothing and prints no error."""
    has_own_error = "chown: " in output or "chgrp: " in output
    if ("chown" in line or "chgrp" in line) and not has_own_error:
        with suppress(TooComplex):
            steps = analyse(line, cwd, str(rulebook.layout.home), rulebook.disk, rulebook.wrappers)
            if any(map(_names_another_owner, steps)):
                return [Refusal("owner", "a change of owner", "has no effect, so the files keep their owner")]
    return []
