"""Has git pass over the files that it cannot open or remove, and keeps it from staging a stand-in.

A stand-in is what a command is shown in the place of a file's real content. A masked file has one in every call. A
tracked file that is hidden, or whose edits git must not clear away, has one in a line that names git.

A copy of `info/exclude` keeps git from adding these files. A copy of `info/attributes` gives each stand-in a filter
that answers with the version in the index, so that git finds the file unchanged, and that fails if there is none.
All of this is mounted for one call, so the person's own git sees none of it.
"""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from forge.base.fs import Disk, stamp_of
from forge.base.git import Repository
from forge.base.paths import inside, lineage
from forge.sandbox.git.contents import ids_of
from forge.sandbox.git.plumbing import Git, GitError, IndexEntry

_HIDDEN_TEXT = "# FAKE, not the real content. Forge's sandbox hides this file."
# `git apply` deletes all its files before it writes any, so failing at a mounted one would lose the others. It reads
# each file through its filter first, and stops with nothing changed if that fails. With the options that are let
# through, git reads a file only to compare it with the index.
_STOP_A_PATCH = (
    'case "$(xargs -0 echo 2>/dev/null </proc/$PPID/cmdline) " in '
    '*" stash "*|*" --index "*|*" --cached "*|*" -3 "*|*" --3way "*) ;; '
    '*" apply "*) echo Forge: %f is protected. Save the patch to a file, and apply that in a call of its own. >&2; '
    "exit 1 ;; esac; "
)
# A file that the person saves under a new inode loses its stand-in. If the filter answered for that one too, git would
# record it as unchanged, and the person's own git would no longer see the edit. So the filter fails instead. It knows
# a stand-in by its id, which an attribute holds.
_CLEAN = (
    "seen=$(git hash-object --stdin --no-filters) || exit 1; staged=$(git rev-parse -q --verify :0:%f) || "
    "{ echo Forge: %f is a stand-in with fake values, so only the user can stage it. >&2; exit 1; }; "
    'case "$staged $(git check-attr forge-stand-in -- %f)" in *"$seen"*) git cat-file blob "$staged" ;; '
    "*) echo Forge: %f was saved while this command ran, so run the command again. >&2; exit 1 ;; esac"
)
FILTER_SETTINGS = {
    "filter.forge-stand-in.clean": _STOP_A_PATCH + _CLEAN,
    "filter.forge-stand-in.smudge": "cat",
    "filter.forge-stand-in.required": "true",
    "filter.forge-read-only.clean": _STOP_A_PATCH + "cat",
    "filter.forge-read-only.smudge": "cat",
    "filter.forge-read-only.required": "true",
}
_ATTRIBUTES = "filter=forge-stand-in -text -ident -working-tree-encoding"
_COMPRESSED_INDEX = b"DIRC\0\0\0\4"
_DISK = Disk()


class StandIn(NamedTuple):
    data: bytes
    is_executable: bool


class PassedOver(NamedTuple):
    """What git must leave alone in one working tree."""

    repository: Repository
    paths: list[str]
    stand_ins: dict[str, StandIn]
    """By path, for those among them that have one."""
    unpatchable: Sequence[str] = ()
    """Read-only files at which `git apply` must stop before it has changed anything."""
    tracked: Mapping[str, IndexEntry] | None = None
    """The index's entries at and below `paths`, if git was asked and could answer."""


def pass_over(
    git: Git,
    masked: Mapping[str, StandIn],
    hidden: Sequence[str],
    read_only: Sequence[str],
    must_see: Callable[[str], bool],
) -> PassedOver:
    """Git will read no `masked` or `hidden` path, nor clear away edits to a `read_only` one unless it `must_see`."""
    paths = [*masked, *hidden, *read_only]
    stand_ins = dict(masked)
    try:
        tracked = tracked_at(git, paths)
        for path, entry in tracked.items():
            if entry.is_conflicted or not _is_plain_file(path):
                continue
            if path in masked:
                stand_ins[path] = StandIn(masked[path].data, entry.blob.is_executable)
            elif path in hidden:
                stand_ins[path] = _blank(entry)
            elif any(inside(path, each) for each in hidden):
                # A hidden folder is empty, and a file cannot be shown in it without showing the folder.
                continue
            elif _is_edited(path, entry) and not must_see(path):
                data = git.content(entry.blob)
                stand_ins[path] = StandIn(data, entry.blob.is_executable) if len(data) == entry.size else _blank(entry)
    except GitError:
        # Git then meets the closed files as any program does, and the model is told why it failed.
        return PassedOver(git.repository, paths, dict(masked))
    return PassedOver(git.repository, paths, stand_ins, tracked=tracked)


def refresh_command(program: str, tree: str) -> str:
    """A shell command that has git note the times and inodes of unchanged files, as `git status` does.

    A forced checkout rewrites each file whose inode is not the one in the index, without a look at its content, and it
    cannot rewrite a mounted one. The person's own git later finds the real inode again, and so compares the content.
    """
    settings = ["-c", f"core.hooksPath={os.devnull}"]
    words = [program, "-C", tree, *settings, "update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"]
    return f"{shlex.join(words)} >/dev/null 2>&1 </dev/null"


def _blank(entry: IndexEntry) -> StandIn:
    """The stand-in that shows nothing of its file. It has the size that the index has noted."""
    return StandIn(_HIDDEN_TEXT.encode()[: entry.size].ljust(entry.size, b"\n"), entry.blob.is_executable)


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.realpath(path) == path


def _is_edited(path: str, entry: IndexEntry) -> bool:
    status = os.lstat(path)
    return (status.st_size, status.st_mtime_ns) != (entry.size, entry.mtime_ns)


def _is_split(repository: Repository) -> bool:
    return any(name.startswith("sharedindex.") for name, _ in _DISK.entries(repository.folder))


def may_track_one(repository: Repository, paths: Sequence[str]) -> bool:
    """Searching the index's bytes spares most calls the cost of asking git."""
    index = _DISK.content(repository.index_file)
    if index.startswith(_COMPRESSED_INDEX) or _is_split(repository):
        return True
    names = (os.fsencode(os.path.relpath(path, repository.tree)) for path in paths)
    return any(name + b"\0" in index or name + b"/" in index for name in names)


def tracked_at(git: Git, paths: Sequence[str]) -> Mapping[str, IndexEntry]:
    """As `Git.index`, but git is asked again only once the index has changed, or if it keeps a part in another file."""
    if _is_split(git.repository):
        return git.index(paths)
    return _tracked_at(git.program, git.repository, tuple(paths), stamp_of(git.repository.index_file))


@lru_cache(maxsize=32)
def _tracked_at(program: str, repository: Repository, paths: tuple[str, ...], stamp: object) -> dict[str, IndexEntry]:
    return Git(program, repository).index(paths) if may_track_one(repository, paths) else {}


def info_files(passed_over: Sequence[PassedOver]) -> dict[str, bytes]:
    """The text that a call must see in each repository's `info/exclude` and `info/attributes`."""
    trees = (
        (each.repository, tuple(each.paths), tuple(each.stand_ins.items()), tuple(each.unpatchable))
        for each in passed_over
    )
    return {file: _DISK.content(file) + lines for file, lines in _info_lines(tuple(trees)).items()}


@lru_cache(maxsize=4)
def _info_lines(
    trees: tuple[tuple[Repository, tuple[str, ...], tuple[tuple[str, StandIn], ...], tuple[str, ...]], ...],
) -> dict[str, bytes]:
    """What `info_files` adds to each file. It follows from the arguments alone, which most calls repeat."""
    added: dict[str, list[str]] = {}
    shown: dict[str, list[tuple[str, StandIn]]] = {}
    for repository, paths, stand_ins, unpatchable in trees:
        added.setdefault(repository.exclude_file, []).extend(_pattern(path, repository) for path in paths)
        for path in unpatchable:
            line = f"{_quoted(_pattern(path, repository))} filter=forge-read-only"
            added.setdefault(repository.attributes_file, []).append(line)
        for path, stand_in in stand_ins:
            shown.setdefault(repository.attributes_file, []).append((_pattern(path, repository), stand_in))
    for file, pairs in shown.items():
        added.setdefault(file, []).extend(_attribute_lines(pairs))
    return {file: _with_lines(b"", lines) for file, lines in added.items()}


def for_any_repository(stand_ins: Mapping[str, StandIn], ignored: bytes, attributes: bytes) -> tuple[bytes, bytes]:
    """The user's own ignore file and attributes, with lines for a repository that is yet to be made.

    Its top is not known, so each folder above a file is taken for it in turn, but for a tool's such as `.cargo`.
    """
    pairs = [
        (f"/{_escaped(os.path.relpath(path, top))}", stand_in)
        for path, stand_in in stand_ins.items()
        for top in lineage(os.path.dirname(path))
        if not os.path.basename(top).startswith(".")
    ]
    return _with_lines(ignored, [pattern for pattern, _ in pairs]), _with_lines(attributes, _attribute_lines(pairs))


def _with_lines(text: bytes, lines: Sequence[str]) -> bytes:
    return text + os.fsencode("\n".join(["", *lines, ""]))


def _attribute_lines(pairs: Sequence[tuple[str, StandIn]]) -> list[str]:
    """Linked worktrees share their attributes, so one pattern may stand for several files."""
    ids: dict[str, list[str]] = {}
    for pattern, stand_in in pairs:
        ids.setdefault(pattern, []).extend(ids_of(stand_in.data))
    # Git passes over a line of 2,048 bytes or more, so the filter has a line of its own.
    return [
        f"{_quoted(pattern)} {text}"
        for pattern, each in ids.items()
        for text in (_ATTRIBUTES, f"forge-stand-in={','.join(dict.fromkeys(each))}")
    ]


def _pattern(path: str, repository: Repository) -> str:
    return "/" + _escaped(os.path.relpath(path, repository.tree))


def _escaped(name: str) -> str:
    """An ignore file cannot hold a newline in a pattern, so a wildcard takes its place."""
    return re.sub(r"([\\*?[ ])", r"\\\1", name).replace("\n", "?")


def _quoted(text: str) -> str:
    """In `info/attributes`, a pattern with a blank must be written as a C string."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The variables with these settings, after any that they already give to git."""
    count = env.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    added = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {**env, **added}
