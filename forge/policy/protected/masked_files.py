"""The stand-in that a file gets under a rule with `mask`."""

import os
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from forge.base.fs import Disk
from forge.config.models import Names
from forge.policy.match.moved_settings import usual_name
from forge.policy.sandbox_settings import SandboxSettings, is_in_all

if TYPE_CHECKING:
    from forge.masking.stand_ins import MaskedText, Secret

_EXAMPLE_ENDINGS = ("example", "sample", "template", "dist", "defaults")
_DISK = Disk()


def example_paths(name: str) -> list[str]:
    """Where example files may lie beside a file, as `.env.example` does."""
    stems = dict.fromkeys([name, os.path.join(os.path.dirname(name), ".env")])
    return [f"{stem}.{ending}" for stem in stems for ending in _EXAMPLE_ENDINGS]


def _examples_of(name: str) -> tuple[bytes, ...]:
    # An example that is a link could lead to the secret file itself, and make every value harmless.
    return tuple(_DISK.content(path) for path in example_paths(name) if _is_file_of_its_own(path))


def _is_file_of_its_own(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path) and os.stat(path).st_nlink == 1


@lru_cache(maxsize=2048)
def _masked(
    name: str,
    data: bytes,
    examples: tuple[bytes, ...],
    kept: tuple[Names, ...],
    listed: tuple[Names, ...],
    *,
    is_in_git: bool,
) -> "MaskedText | None":
    from forge.masking.stand_ins import masked_file

    # An entry of `env` that waits for a yes already holds for what it names in full and is no secret, such as a title.
    waiting = set(listed[0]) - set(kept[0])
    return masked_file(
        name,
        data,
        examples=examples,
        keeps=partial(is_in_all, kept),
        keeps_if_plain=lambda key: key in waiting and is_in_all(listed, key),
        is_in_git=is_in_git,
    )


def stand_in_for(name: str, data: bytes, settings: SandboxSettings, *, is_in_git: bool = False) -> "MaskedText | None":
    """Return the stand-in for this content of the file at `name`, or None if the file must stay hidden."""
    examples = _examples_of(name)
    return _masked(usual_name(name), data, examples, settings.kept_names, settings.listed_names, is_in_git=is_in_git)


def secrets_in(name: str, data: bytes) -> "tuple[Secret, ...] | None":
    """Return this content's secrets, with those that `sandbox.env` keeps real, or None if its format is unknown."""
    from forge.masking.stand_ins import masked_file

    masked = masked_file(usual_name(name), data, examples=_examples_of(name))
    return masked.secrets if masked else None
