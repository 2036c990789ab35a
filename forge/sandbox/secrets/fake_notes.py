"""Says that a command got fakes, and how to get a real value used. A program that meets a fake cannot say so itself."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from forge.base.errors import one_line
from forge.masking.stand_ins import MaskedText

_MAX_NAMED = 5
# A shorter fake could be in any output by chance.
_MIN_FAKE = 6
# In `pytest | tail`, the line's exit status is that of `tail`.
_FAILED_IN_PIPE = re.compile(r"\b[1-9]\d* (?:failed|failing)\b|^Traceback \(|^FAIL\b", re.MULTILINE)


class FakeNote(NamedTuple):
    for_model: str = ""
    for_person: str = ""


class CallsFakes(NamedTuple):
    """What one call got in the place of secrets."""

    files: Mapping[str, MaskedText]
    variables: Mapping[str, MaskedText]
    left_out: Sequence[str] = ()
    """The variables that it did not get at all."""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(one_line(name, 100) for name in names[:_MAX_NAMED]) + (" and more" if names[_MAX_NAMED:] else "")


def _how_to_use(names: Sequence[str]) -> str:
    name = json.dumps(one_line(names[0], 100)) if names else "its name"
    return (
        f"add {name} to sandbox.env in the preset, which lets commands read the real value, or to sandbox.credentials "
        "with the hosts that may get it."
    )


class FakeNotes:
    """Remembers what one session has been told. Only a failure with a fake in its output is remarked on every time."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._has_explained_a_failure = False
        self._known_as_fake: set[str] = set()

    def after(self, command: str, output: str, fakes: CallsFakes, *, failed: bool) -> FakeNote:
        files = {path.removeprefix(f"{self._root}/"): each for path, each in fakes.files.items() if each.secrets}
        shown = [
            (source, secret.name)
            for source, each in (*files.items(), *fakes.variables.items())
            for secret in each.secrets
            if len(secret.fake) >= _MIN_FAKE and secret.fake in output
        ]
        words = set(re.findall(r"[\w.~-]+", f"{command} {output if fakes.left_out else ''}"))
        if failed and (names := list(dict.fromkeys(name or source for source, name in shown))):
            return self._on_failure(f"The sandbox gave the command a fake for {_listed(names)}.", names)
        if failed and (names := [name for name in fakes.left_out if name in words]):
            fact = f"The sandbox does not pass in {_listed(names)}."
            how = f"add {json.dumps(names[0])} to sandbox.env in the preset."
            return FakeNote(f"{fact} If the task needs it, the user can {how}", f"{fact} To pass it in, {how}")
        is_first = not self._has_explained_a_failure and bool(files or fakes.variables)
        if is_first and (failed or ("|" in command and _FAILED_IN_PIPE.search(output))):
            # The project's own files are the likeliest cause, and the list is cut short.
            sources = sorted([*files, *sorted(fakes.variables)], key=os.path.isabs)
            fact = f"In the sandbox, the secrets in {_listed(sources)} are fakes."
            return self._on_failure(f"{fact} That may have nothing to do with this failure.", [])
        read = [source for source, _ in shown] + [path for path in files if path.rpartition("/")[2] in words]
        new = [source for source in dict.fromkeys(read) if source not in self._known_as_fake]
        self._known_as_fake.update(new)
        if not new:
            return FakeNote()
        return FakeNote(f"In the sandbox, the secrets in {_listed(new)} are fakes. Do not copy or correct them.")

    def _on_failure(self, fact: str, names: Sequence[str]) -> FakeNote:
        self._has_explained_a_failure = True
        how = _how_to_use([name for name in names if name.isidentifier()])
        return FakeNote(
            f"{fact} If the task needs a real value, the user can {how}", f"{fact} To have a real value used, {how}"
        )
