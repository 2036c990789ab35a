"""The variables that move a tool's settings. Rules and readers know those files by their usual place at home."""

import os
from collections.abc import Iterator

from forge.base.paths import inside

# A place that ends in a slash is a folder.
_MOVED_BY = (
    (".config/", "XDG_CONFIG_HOME"),
    (".config/gh", "GH_CONFIG_DIR"),  # For a rule on the folder as a whole.
    (".config/gh/", "GH_CONFIG_DIR"),
    (".cargo/", "CARGO_HOME"),
    (".gradle/", "GRADLE_USER_HOME"),
    (".npmrc", "NPM_CONFIG_USERCONFIG"),
    (".npmrc", "npm_config_userconfig"),
    (".netrc", "NETRC"),
    (".condarc", "CONDARC"),
    (".config/go/env", "GOENV"),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/uv/uv.toml", "UV_CONFIG_FILE"),
)
_USUAL_PLACES = tuple(usual for usual, _ in _MOVED_BY)


def _moves() -> Iterator[tuple[str, str]]:
    for usual, variable in _MOVED_BY:
        value = os.environ.get(variable, "")
        # People switch a file of settings off by naming this one.
        if value.startswith("/") and value != os.devnull:
            yield usual, os.path.normpath(value)


def moved_places(path: str, home: str) -> Iterator[str]:
    """Where else the tools look for what usually lies at this path."""
    in_home = path.removeprefix(f"{home}/")
    if not in_home.startswith(_USUAL_PLACES):
        return
    for usual, moved in _moves():
        if in_home.startswith(usual) if usual.endswith("/") else in_home == usual:
            yield os.path.normpath(os.path.join(moved, in_home.removeprefix(usual)))


def moved_settings() -> list[tuple[str, str]]:
    """Each usual place with one to which it has been moved, the most exact first."""
    found = []
    for usual, moved in reversed(list(_moves())):
        # A command may be able to replace the file with a link to `.env`, which must not be read as mere settings.
        folder, name = (moved, "") if usual.endswith("/") else os.path.split(moved)
        found += [(usual, moved), (usual, os.path.normpath(os.path.join(os.path.realpath(folder), name)))]
    return found


def usual_name(path: str) -> str:
    """The name that says what format a file has, which a moved file's own name need not."""
    for usual, place in moved_settings():
        if inside(path, place):
            return os.path.normpath(f"/{usual}/{path.removeprefix(place)}")
    return path
