"""Which file the `path` argument of a file tool means.

Pi reads that argument loosely, and its versions differ: `@x` is the file `x` to one and the file `@x` to the next.
Forge therefore never trusts Pi to read a path as it did. It picks one file with `chosen_path`, judges that file, and
gives Pi the `exact_spelling` of it. What this module knows of Pi only decides which file is picked, so a Pi that
changes again can make Forge pick a less useful file, but never makes it judge the wrong one.

Where Forge cannot replace the argument, it judges all of `possible_paths` instead.
"""

import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import unquote

from forge.base.fs import Disk
from forge.config.layout import Layout

PathStyle = Literal["as-written", "stripped"]
"""`stripped` drops a leading `@` and makes unusual spaces plain, as Pi did before it had `paths_as_written`."""

_UNUSUAL_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_ONLY_PLAIN_CHARACTERS = re.compile(r"[A-Za-z0-9/._ -]*[A-Za-z0-9/._-]")
_FILE_URL = "file://"


def style_of(has_feature: Callable[[str], bool]) -> PathStyle:
    return "as-written" if has_feature("paths_as_written") else "stripped"


def _with_plain_spaces(text: str) -> str:
    return _UNUSUAL_SPACES.sub(" ", text)


def _macos_variants(text: str) -> list[str]:
    """The text itself, and then the ways in which macOS spells a name that a model would type like this."""
    screenshot = re.sub(r" (AM|PM)\.", "\u202f\\1.", text, flags=re.IGNORECASE)
    decomposed = unicodedata.normalize("NFD", text)
    return [text, screenshot, decomposed, text.replace("'", "\u2019"), decomposed.replace("'", "\u2019")]


def _without_url(text: str) -> str:
    if not text.startswith(_FILE_URL):
        return text

    # This follows the URL standard: tabs, line breaks and trailing blanks are dropped, and a backslash is a slash.
    url = re.sub(r"[\t\n\r]|[\0- ]+\Z", "", text).replace("\\", "/")
    host_and_path = re.split(r"[?#]", url.removeprefix(_FILE_URL))[0]
    return "/" + unquote(host_and_path.partition("/")[2])


def absolute_path(text: str, folder: str, home: str) -> str:
    """Where a path, a `~/` path or a `file:` URL leads from a folder, by its text alone."""
    text = _without_url(text)
    if text == "~" or text.startswith("~/"):
        text = f"{home}{text[1:]}"
    # normpath keeps two leading slashes, which Node does not.
    return "/" + os.path.normpath(os.path.join(folder, text)).lstrip("/")


def _candidates(tool: str, text: str, style: PathStyle, layout: Layout) -> list[str]:
    """The absolute paths that a Pi of this style tries, in order."""
    cwd, home = str(layout.cwd), str(layout.home)
    if style == "stripped":
        path = absolute_path(_with_plain_spaces(text).removeprefix("@"), cwd, home)
        return _macos_variants(path) if tool == "read" else [path]
    text = _without_url(text)
    if tool == "write":
        return [absolute_path(text, cwd, home)]
    spellings = [*_macos_variants(text), *_macos_variants(_with_plain_spaces(text))]
    return [absolute_path(spelling, cwd, home) for spelling in spellings]


def chosen_path(tool: str, text: str, style: PathStyle, layout: Layout, disk: Disk) -> str:
    """The one absolute path that the argument means: the first candidate that exists, or else the first."""
    candidates = list(dict.fromkeys(_candidates(tool, text, style, layout)))
    if len(candidates) > 1 and "\0" not in candidates[0]:
        for path in candidates:
            # The older Pi passes over a dangling link, and the newer one stops at it.
            if disk.exists(disk.resolve(path) if style == "stripped" else path):
                return path
    return candidates[0]


def possible_paths(tool: str, text: str, layout: Layout, disk: Disk) -> list[str]:
    """Every absolute path that any known Pi may open for the argument. The path as written comes first."""
    paths = []
    for style in ("as-written", "stripped"):
        first, *fallbacks = _candidates(tool, text, style, layout)
        paths.append(first)
        paths += [path for path in fallbacks if path != first and "\0" not in path and disk.exists(path)]
    return list(dict.fromkeys(paths))


def exact_spelling(path: str) -> str:
    """An absolute path, spelt so that it holds no character that Pi could take for something else.

    A plain path stays one where it can, because other extensions read the argument too and few expect a URL.
    """
    return path if _ONLY_PLAIN_CHARACTERS.fullmatch(path) else PurePosixPath(path).as_uri()
