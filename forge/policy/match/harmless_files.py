"""The files that `coding`'s rules on secrets leave alone, because of what they hold.

A name cannot tell a certificate from a private key, or an `.npmrc` with a token from one without. No rule of a user's
is narrowed in this way.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import lru_cache

from forge.base.fs import Disk, stamp_of
from forge.base.git import AS_SETTINGS, repository_around
from forge.base.paths import Target
from forge.config.models import Rule
from forge.policy.match.coding_rules import (
    ENV_FILES_RULE,
    GIT_SETTINGS_RULE,
    PRIVATE_KEYS_RULE,
    TOOL_SETTINGS_RULE,
    is_forges_own,
)
from forge.policy.match.moved_settings import usual_name

_DISK = Disk()
_TEST_FOLDER = re.compile(r"(?:^|[/_.-])(?:tests?|testing|testdata|specs?|fixtures?|examples?|e2e)[/_.-]", re.I)
_COMMENT = re.compile(r"(?:^|\s)(?:[#;]|<!--)")
_PEM_LABEL = re.compile(rb"-----BEGIN ([^\r\n-]*)-----")
_PUBLIC_LABEL = re.compile(rb".*(?:CERTIFICATE(?: REQUEST)?|PUBLIC KEY(?: BLOCK)?|PARAMETERS|CRL|PKCS7)")


@lru_cache(maxsize=4096)
def _holds_no_secret(target: Target, stamp: object, read_as: str | None = None) -> bool:
    from forge.masking.stand_ins import masked_file
    from forge.masking.values import looks_random

    data = _DISK.content(target.real)
    stand_in = masked_file(read_as or usual_name(target.real), data) or masked_file(target.name, data)
    if stand_in is None or stand_in.secrets:
        return False
    is_script = os.path.basename(target.name).startswith(".envrc")

    # A stand-in also masks what its reader does not understand. Of all that, only plain words are harmless, and only
    # in a comment or in a script's command that assigns nothing.
    def is_plain(line: str, masked: str) -> bool:
        is_comment = _COMMENT.split(line)[0] == _COMMENT.split(masked)[0]
        return (is_comment or (is_script and "=" not in line)) and not looks_random(line)

    lines = zip(data.decode(errors="surrogateescape").split("\n"), stand_in.text.split("\n"), strict=False)
    return all(line == masked or is_plain(line, masked) for line, masked in lines)


@lru_cache(maxsize=4096)
def _is_public(real: str, stamp: object) -> bool:
    data = _DISK.content(real)
    labels = _PEM_LABEL.findall(data)
    return bool(labels) and b"PRIVATE" not in data and all(map(_PUBLIC_LABEL.fullmatch, labels))


@lru_cache(maxsize=2)
def _index(file: str, stamp: object) -> bytes:
    return _DISK.content(file)


@lru_cache(maxsize=4096)
def _lists_its_id(real: str, index_file: str, stamps: tuple[object, object]) -> bool:
    """A command can put any name into the index, but no id that it does not know."""
    data, index = _DISK.content(real), _index(index_file, stamps[1])
    blob = b"blob %d\0%b" % (len(data), data)
    return any(hashlib.new(name, blob).digest() in index for name in ("sha1", "sha256"))


def is_in_index(real: str) -> bool:
    """Whether the index of the repository around a file has the file's present content."""
    repository = repository_around(os.path.dirname(real), _DISK)
    if repository is None:
        return False
    return _lists_its_id(real, repository.index_file, (stamp_of(real), stamp_of(repository.index_file)))


def _is_tracked_fixture(real: str) -> bool:
    repository = repository_around(os.path.dirname(real), _DISK) if _TEST_FOLDER.search(real) else None
    return bool(repository and _TEST_FOLDER.search(real.removeprefix(repository.tree))) and is_in_index(real)


def _is_no_env_file(target: Target) -> bool:
    # Some people call their virtual environment `.env`.
    return os.path.isdir(target.real)


def _is_no_file(real: str) -> bool:
    return os.path.isdir(real) or not os.path.lexists(real)


def _are_plain_settings(target: Target) -> bool:
    return _is_no_file(target.real) or _holds_no_secret(target, stamp_of(target.real))


def _are_plain_git_settings(target: Target) -> bool:
    return _is_no_file(target.real) or _holds_no_secret(target, stamp_of(target.real), AS_SETTINGS)


def _is_no_private_key(target: Target) -> bool:
    real = target.real
    return _is_no_file(real) or _is_public(real, stamp_of(real)) or _is_tracked_fixture(real)


BY_RULE: dict[str | None, Callable[[Target], bool]] = {
    ENV_FILES_RULE: _is_no_env_file,
    TOOL_SETTINGS_RULE: _are_plain_settings,
    GIT_SETTINGS_RULE: _are_plain_git_settings,
    PRIVATE_KEYS_RULE: _is_no_private_key,
}


def harmless_under(rule: Rule) -> Callable[[Target], bool] | None:
    """Return the test of whether a rule leaves alone a file that its patterns select, if it has one."""
    return BY_RULE.get(rule.id) if is_forges_own(rule) else None
