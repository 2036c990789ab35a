"""Keeps a project's automatic preset and policies in force when git takes their files away.

An older branch, a stash or a merge can remove them, and Pi would then start with no gate. So `remember` keeps copies
outside the repository, and `recall` puts a copy in the place of a file that is gone. A copy keeps its file's path, and
so its scope, its relative paths and its need for trust. A file that is there always wins, whatever it says, and so
does one that has taken over its job or its id. Only `forget` and `forget_file` end a copy in any other way.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from forge.base.errors import ConfigError
from forge.base.folder_names import FORGE_FOLDER
from forge.base.journal import undo_unfinished
from forge.config.auto_activate import automatic_files, candidate_in, profile_preset
from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import KINDS, PRESETS, PROFILES, Library, lineage
from forge.config.memory_file import Copies, MemoryFile
from forge.config.presets import load_preset

_NOT_KEPT = "Forge could not remember this project's preset and policies, so a branch without them may have no rules"


def _memory_files(layout: Layout) -> Iterator[MemoryFile]:
    for place in layout.places:
        if (memory := MemoryFile.of(place, layout.user)) and not layout.is_users(place / FORGE_FOLDER):
            yield memory


def _is_policy(path: Path, project: Path) -> bool:
    """Tells a policy from an automatic preset or profile, which lies a folder deeper."""
    return path.parent == project / FORGE_FOLDER


def _made_of(library: Library, path: Path, project: Path) -> list[Document]:
    """Returns a policy, preset or profile with every file that it needs. Raises `ConfigError` if one is broken."""
    if _is_policy(path, project):
        policies = lineage(library, library.policy_at(path))
        for policy in policies:
            policy.valid()
        return policies
    kind = PROFILES if path.parent.name in PROFILES.folders else PRESETS
    source = library.select(kind, str(path))
    preset = profile_preset(library, source) if kind is PROFILES else source
    return [source, *load_preset(library, preset).documents] if preset else [source]


def _not_replaced(real: Library, project: Path, copies: Copies) -> dict[Path, str]:
    """Returns the copies of the files that are gone, without those whose job or id another file has taken."""
    gone = {path: text for texts in copies.values() for path, text in texts.items() if real.snapshot.is_gone(str(path))}
    if not gone:
        return {}
    has_automatic = any(automatic_files(real, project))
    has_renamed_policy = any(path not in copies for path in real.policy_files(project / FORGE_FOLDER))
    for path in copies:
        is_replaced = has_renamed_policy if _is_policy(path, project) else has_automatic
        if is_replaced:
            gone.pop(path, None)
    filled = real.with_copies(gone)
    for kind in KINDS:
        taken = {document.id for document in real.around(kind, project)}
        for document in filled.around(kind, project):
            if document.id in taken:
                gone.pop(Path(document.path), None)
    return gone


def _needed(filled: Library, project: Path, copies: Copies, gone: dict[Path, str]) -> dict[Path, str]:
    """Returns those of `gone` that apply by themselves, or that a file which does so still needs."""
    automatic = (Path(document.path) for _, document in automatic_files(filled, project))
    # A copy that was only another file's preset or parent does not become automatic by outliving that file.
    sources = [path for path in automatic if path in copies or path not in gone]
    needed: set[Path] = set()
    for path in (*sources, *filled.policy_files(project / FORGE_FOLDER)):
        try:
            needed.update(Path(document.path) for document in _made_of(filled, path, project))
        except ConfigError:
            # Loading meets the same error and stops Pi. It must find the file in order to do so.
            needed.update(copies.get(path, ()))
    return {path: text for path, text in gone.items() if path in needed}


def _without(copies: Copies, paths: Collection[Path]) -> Copies:
    kept = {source: texts for source, texts in copies.items() if source not in paths}
    return {source: {path: texts[path] for path in texts if path not in paths} for source, texts in kept.items()}


def recall(library: Library, forgotten: Collection[Path] = ()) -> Library:
    """Returns the library as Pi would see it, with a remembered copy in the place of each file that is gone.

    A change to several files that was cut short is undone first. If that fails, or Forge cannot tell what is gone, the
    library's `policies` raises, which stops Pi under every preset. `forgotten` lists files whose copies count as
    dropped already.
    """
    # The search reads through its own snapshot, so that the result holds only the files that its user asks for.
    real = library.with_copies({})
    used: dict[Path, str] = {}
    try:
        undo_unfinished(library.layout.user)
        stored = {memory.project: _without(memory.read(), forgotten) for memory in _memory_files(library.layout)}
        gone = {project: _not_replaced(real, project, copies) for project, copies in stored.items()}
        every = {path: text for texts in gone.values() for path, text in texts.items()}
        if every:
            filled = real.with_copies(every)
            for project in (project for project, copies in stored.items() if copies):
                used |= _needed(filled, project, stored[project], every)
    except ConfigError as problem:
        return library.with_copies({}, failure=problem)
    return library.with_copies(used) if used else library


def _texts(library: Library, path: Path, memory: MemoryFile) -> dict[Path, str]:
    """Returns the texts of a file and of what it needs, as far as git could take them away."""
    installed = [package.folder for package in library.layout.packages]
    texts = {path: library.snapshot.text(str(path))}
    for document in _made_of(library, path, memory.project):
        file = Path(document.path)
        is_installed = document.scope not in ("project", "file") or any(map(file.is_relative_to, installed))
        if file.is_relative_to(memory.checkout) and not is_installed:
            texts[file] = library.snapshot.text(document.path)
    return texts


def _present(library: Library, memory: MemoryFile, old: Copies, may_keep: Collection[str] | None) -> Copies:
    """Returns what to remember of one project. Where a file is broken, its last sound copy stays."""
    project = memory.project
    copies: Copies = {}
    for path in library.policy_files(project / FORGE_FOLDER):
        try:
            copies[path] = _texts(library, path, memory)
        except ConfigError:
            if path in old:
                copies[path] = old[path]
    with suppress(ConfigError):
        candidate = candidate_in(library, project)
        if candidate is None:
            return copies
        if may_keep is None or (candidate.preset and candidate.preset.path in may_keep):
            path = Path(candidate.source.path)
            return copies | {path: _texts(library, path, memory)}
    return copies | {path: texts for path, texts in old.items() if not _is_policy(path, project)}


def remember(library: Library, may_keep: Collection[str] | None = None) -> str | None:
    """Keeps copies of the automatic presets and policies that apply here. Returns a warning if it could not.

    The library must come from `recall`, or what is gone would be forgotten. `may_keep` is for a project that Pi does
    not trust: it lists the presets that apply all the same, and no other is remembered.
    """
    if library.snapshot.failure:
        return f"{_NOT_KEPT}: {library.snapshot.failure}"
    warning = None
    for memory in _memory_files(library.layout):
        try:
            old = memory.read()
            if (new := _present(library, memory, old, may_keep)) != old:
                memory.write(new)
        except (ConfigError, OSError) as problem:
            warning = f"{_NOT_KEPT}: {problem}"
    return warning


def _drop(memory: MemoryFile, paths: Collection[Path]) -> None:
    old = memory.read()
    if (new := _without(old, paths)) != old:
        memory.write(new)


def forget_file(layout: Layout, path: Path) -> None:
    """Drops every copy of one file, which a person has deleted or renamed."""
    for memory in _memory_files(layout):
        _drop(memory, [path])


def forget(layout: Layout) -> list[Path]:
    """Drops the copies of all files that are gone, and any memory file that cannot be read. Returns their paths."""
    forgotten: list[Path] = []
    for memory in _memory_files(layout):
        try:
            paths = dict.fromkeys(path for texts in memory.read().values() for path in texts)
        except ConfigError:
            memory.write({})
            forgotten.append(memory.path)
        else:
            gone = [path for path in paths if not os.path.isfile(path)]
            _drop(memory, gone)
            forgotten += gone
    return forgotten


def notice(paths: Iterable[str]) -> str | None:
    """Returns what to tell a person when the copies of these files are in use."""
    names = list(dict.fromkeys(paths))
    if not names:
        return None
    verb, copies = ("is", "copy") if len(names) == 1 else ("are", "copies")
    return f"{', '.join(names)} {verb} gone, so Forge uses its remembered {copies}. To end that, run `forge forget`."
