"""Works out the change that creates, copies, imports, renames or deletes a whole file, and exports one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import ConfigError, ForgeError
from forge.base.journal import FileStep
from forge.config.auto_activate import automatic_files, candidate_in
from forge.config.document import Document
from forge.config.layout import Layout
from forge.config.library import (
    CAPABILITIES,
    KINDS,
    POLICIES,
    PRESETS,
    PROFILES,
    AssumedLibrary,
    Kind,
    Library,
    is_path,
    is_policy,
    lineage,
)
from forge.config.models import ID_PATTERN, PRESET_VERSION
from forge.config.parse.checks import RESERVED_IDS
from forge.config.parse.syntax import Location
from forge.config.snapshot import SUFFIXES
from forge.editing import storage
from forge.editing.change import ChangeSet
from forge.editing.draft import Draft, as_bytes, as_text
from forge.editing.splice import Source

_OWN_SCOPES = ("project", "global")
_POLICY_KEYS = {"schemaVersion", "extends", "tools", "rules", "wrappers", "toolArguments", "sandbox", "tests"}


class Reference(NamedTuple):
    source: Document
    location: Location | None
    """None if the file holds the name somewhere, but is too broken to tell where."""
    text: str


def _library(layout: Layout) -> Library:
    return AssumedLibrary(layout, {})


def _require_free(layout: Layout, kind: Kind, scope: str, identity: str) -> None:
    if not ID_PATTERN.fullmatch(identity) or identity in RESERVED_IDS:
        raise ForgeError(f"'{identity}' cannot be an id. Use letters, digits, '.', '_' and '-', but not none or off.")
    if is_path(identity):
        raise ForgeError(f"'{identity}' cannot be an id, as it would be taken for a file's name. Leave out the ending.")
    if any(found.id == identity for found in _library(layout).all(kind, (scope,))):
        raise ForgeError(f"{scope}:{identity} exists already. Choose another id.")


def free_id(layout: Layout, kind: Kind, wanted: str) -> str:
    """Returns an id like `wanted` that no scope has, since a shared id cannot be selected without its scope."""
    wanted = re.sub(r"[^A-Za-z0-9._]+", "-", wanted).strip("._-") or kind.noun
    if is_path(wanted):
        wanted = wanted.replace(".", "-")
    taken = {name for found in _library(layout).all(kind) for name in (found.id, Path(found.path).stem)}
    taken.update(RESERVED_IDS)
    return next(name for number in count(1) if (name := f"{wanted}-{number}" if number > 1 else wanted) not in taken)


def _new_path(layout: Layout, kind: Kind, scope: str, identity: str, suffix: str) -> Path:
    home = layout.project if scope == "project" else layout.user
    if home is None:
        raise ForgeError("This folder is no project. Choose your own scope.")
    if kind is not POLICIES:
        _require_free(layout, kind, scope, identity)
        return home / kind.folders[0] / f"{identity}{suffix}"
    if any(map(is_policy, _library(layout).snapshot.files_in(home))):
        raise ForgeError(f"{home} has a policy already. Edit that one.")
    return home / f"policy{suffix}"


def _creating(path: Path, content: bytes) -> ChangeSet:
    if os.path.lexists(path):
        raise ForgeError(f"{path} exists already. Choose another id.")
    return ChangeSet((FileStep(path, None, content),))


def new(layout: Layout, kind: Kind, scope: str, identity: str, text: str) -> ChangeSet:
    return _creating(_new_path(layout, kind, scope, identity, ".yaml"), text.encode())


def create(layout: Layout, kind: Kind, scope: str, identity: str, text: str) -> Path:
    """Writes a new file at once. It is for the command line, which has no review."""
    change = new(layout, kind, scope, identity, text)
    storage.write(layout, *change.steps)
    return change.path


def extend(layout: Layout, parent: Document, scope: str, identity: str) -> ChangeSet:
    if scope != "project" and parent.scope == "project":
        raise ForgeError("A preset of your own cannot extend a project's.")
    return new(layout, PRESETS, scope, identity, f"description: Builds on {parent.id}\nextends: {parent.key}\n")


def _named(source: Source, identity: str) -> Source:
    return source if source.get(("id",)) is None else source.put(("id",), identity)


def _mentions(source: Source) -> Iterator[tuple[Kind, Location, str]]:
    """Yields the files that a text names. It reads the plain data, so that an error elsewhere hides none of them."""
    bindings = source.get(("capabilities",))
    places: list[tuple[Kind, Location]] = [(PRESETS, ("extends",)), (PRESETS, ("promptStack",))]
    if isinstance(bindings, list):
        places += [(CAPABILITIES, ("capabilities", index, "ref")) for index in range(len(bindings))]
    for kind, location in places:
        if isinstance(text := source.get(location), str) and text:
            yield kind, location, text


def _follow(library: Library, kind: Kind, text: str, source: Document) -> Document | None:
    with suppress(ConfigError):
        return library.follow(kind, text, source, None)
    return None


def _repointed(source: Source, location: Location, new_text: str) -> Source:
    *holder, name = location
    old_id, new_id = (text.rpartition(":")[2] for text in (source.get(location), new_text))
    if name == "ref" and old_id != new_id and not source.get((*holder, "id")):
        # Tests and sessions know a binding by the id that it took from its capability.
        source = source.put((*holder, "id"), old_id)
    return source.put(location, new_text)


def _still_naming_the_same(layout: Layout, source: Source, original: Document, copy: Document) -> Source:
    """Rewrites each reference that would mean another file, or none, from the copy's place."""
    library = _library(layout)
    for kind, location, text in _mentions(source):
        meant, found = (_follow(library, kind, text, each) for each in (original, copy))
        if meant and meant.scope == "project" and copy.scope != "project":
            raise ForgeError(
                f"It needs {meant.key}, and a file of your own cannot use a project's. Copy it within the project, or "
                f"first copy {meant.id} and name that copy instead."
            )
        if meant and not (found and found.path == meant.path):
            source = _repointed(source, location, meant.key)
    return source


def adopt(
    layout: Layout, kind: Kind, scope: str, identity: str, name: str, content: bytes, original: Document | None = None
) -> ChangeSet:
    """Saves another file's content under a new id. The copy does not activate itself, even if the original does.

    `original` is the file that is copied, if it is one of those here.
    """
    name = storage.original_name(name)
    suffix = Path(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise ForgeError(f"{name} is not a .yaml, .yml or .json file.")
    path = _new_path(layout, kind, scope, identity, suffix)
    given = Path(os.sep, Path(name).name)
    source = Source(given.name, AssumedLibrary(layout, {given: content}).snapshot.text(str(given)))
    if not isinstance(source.data, dict):
        raise ForgeError(f"{name}:1: the file must be a mapping of keys to values.")
    source = _named(source, identity)
    if source.get(("autoActivate",)) not in (None, False):
        source = source.put(("autoActivate",), False)
    if original and kind is not POLICIES:
        source = _still_naming_the_same(layout, source, original, original._replace(path=str(path), scope=scope))
    content = as_bytes(source.text, content)
    # A broken policy would stop every session here.
    if kind is POLICIES:
        library = AssumedLibrary(layout, {path: content})
        for policy in lineage(library, library.policy_at(path)):
            policy.valid()
    return _creating(path, content)


def kind_of(name: str, content: bytes) -> Kind:
    """Guesses the kind of a file that is to be imported, from its keys and then from its name."""
    name = storage.original_name(name)
    may_be_policy = True
    with suppress(ConfigError):
        source = Source(name, as_text(content))
        if source.get(("thinkingLevel",)):
            return PROFILES
        if any(source.get(at) for at in (("content",), ("tools", "add"), ("tools", "remove"))):
            return CAPABILITIES
        may_be_policy = isinstance(source.data, dict) and source.data.keys() <= _POLICY_KEYS
        # A preset that has rules is of a later version than this.
        if may_be_policy and source.get(("schemaVersion",)) == 1 and "rules" in source.data:
            return POLICIES
    return POLICIES if is_policy(Path(name)) or (may_be_policy and "polic" in name.lower()) else PRESETS


def _references_in(library: Library, document: Document, target: Document) -> Iterator[Reference]:
    try:
        text = as_text(storage.read(Path(document.path)))
    except OSError:
        return
    try:
        mentions = list(_mentions(Source(document.path, text)))
    except ConfigError:
        names = "|".join(map(re.escape, (target.id, Path(target.path).name)))
        can_name_it = document.path != target.path and (document.scope, target.scope) != ("global", "project")
        if can_name_it and re.search(rf"(?<![\w.-])({names})(?![\w.-])", text):
            yield Reference(document, None, target.id)
        return
    for kind, location, name in mentions:
        if (found := _follow(library, kind, name, document)) and found.path == target.path:
            yield Reference(document, location, name)


def references(layout: Layout, target: Document) -> list[Reference]:
    """Returns where the project's and the user's files name `target`, in broken ones too."""
    library = _library(layout)
    documents = (document for kind in KINDS for document in library.all(kind, _OWN_SCOPES))
    return [reference for document in documents for reference in _references_in(library, document, target)]


def _new_name(reference: Reference, scope: str, path: Path) -> str:
    """Returns what a reference must say in order to name the renamed file at `path`."""
    if is_path(reference.text):
        return os.path.join(os.path.dirname(reference.text), path.name)
    # From another scope, the new id alone could mean a nearer file, so the scope is written too.
    return path.stem if scope == reference.source.scope and ":" not in reference.text else f"{scope}:{path.stem}"


def rename(layout: Layout, kind: Kind, document: Document, identity: str) -> ChangeSet:
    """Gives a file a new id, and updates the files that name it."""
    _require_free(layout, kind, document.scope, identity)
    old = Draft(layout, Path(document.path))
    if old.base is None:
        raise ForgeError(f"{old.path} is gone, or cannot be read.")
    path = old.path.with_stem(identity)
    with suppress(ConfigError):
        old.text = _named(old.source, identity).text
    drafts = {document.path: old}
    for reference in references(layout, document):
        where = reference.source.path
        if reference.location is None:
            raise ForgeError(f"{where} seems to name {document.id}, but is too broken to be updated. Fix it first.")
        draft = drafts.setdefault(where, Draft(layout, Path(where)))
        draft.text = _repointed(draft.source, reference.location, _new_name(reference, document.scope, path)).text
    if path == old.path:
        return ChangeSet.saving(*drafts.values())
    created = _creating(path, old.whole_content()).steps[0]._replace(mode=storage.mode_of(old.path))
    dependents = ChangeSet.saving(*(draft for draft in drafts.values() if draft is not old))
    return ChangeSet((created, *dependents.steps, FileStep(old.path, old.base, None)))


def delete(layout: Layout, path: Path) -> ChangeSet:
    storage.require_writable(layout, path)
    return ChangeSet((FileStep(path, storage.read(path), None),))


def as_only_automatic(layout: Layout, change: ChangeSet) -> ChangeSet | None:
    """If the change's file would be a second automatic one, returns the change with the others switched off."""
    library = AssumedLibrary(layout, change.files)
    for scope in _OWN_SCOPES:
        automatic = {Path(each.path): each for _, each in automatic_files(library, scope) if each.model}
        if automatic.pop(change.path, None) is None or not automatic:
            continue
        with suppress(ConfigError):
            candidate_in(library, scope)
            return None
        others = [Draft(layout, path) for path in automatic]
        for draft in others:
            draft.text = draft.source.put(("autoActivate",), False).text
        return change._replace(steps=change.steps + ChangeSet.saving(*others).steps)
    return None


def as_json(kind: Kind, source: Source) -> str:
    # Without a version, a JSON preset is read as version 1.
    is_yaml = not source.path.lower().endswith(".json")
    if is_yaml and source.get(("tools", "allow")) == []:
        raise ForgeError("In JSON, `allow: []` can mean no limit. Fix it first.")
    version = {"schemaVersion": PRESET_VERSION} if kind is PRESETS and is_yaml else {}
    data = version | source.data if isinstance(source.data, dict) else source.data
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"
