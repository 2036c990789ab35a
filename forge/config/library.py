"""Finds presets, capabilities, profiles and policies across the scopes, and follows a policy's `extends`."""

import copy
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from forge.base.bundled import DATA
from forge.base.errors import ConfigError, Origin, error, suggestion
from forge.base.folder_names import FORGE_FOLDER, LEGACY_PRESETS
from forge.config.cache import cached
from forge.config.document import Document
from forge.config.inheritance import taken_over
from forge.config.layout import Layout, Package
from forge.config.models import Capability, Policy, Preset, Profile
from forge.config.node import Node
from forge.config.snapshot import SUFFIXES, Snapshot

# The scopes run from the innermost outward. A reference may look outward, never inward.
SCOPES = ("project", "global", "package", "builtin")

_PACKAGE = "package:"
_MAX_CHAIN = 32


class Kind(NamedTuple):
    noun: str
    model: type[Node]
    folders: tuple[str, ...]


PRESETS = Kind("preset", Preset, ("presets", "prompt-stacks"))
CAPABILITIES = Kind("capability", Capability, ("capabilities",))
PROFILES = Kind("profile", Profile, ("agent-profiles",))
KINDS = (PRESETS, CAPABILITIES, PROFILES)
POLICIES = Kind("policy", Policy, ())


def is_path(selector: str) -> bool:
    return os.sep in selector or selector.lower().endswith(SUFFIXES)


def is_policy(path: Path) -> bool:
    return path.stem.lower() == "policy"


def _with_duplicates_refused(documents: list[Document]) -> list[Document]:
    counts = Counter(document.id for document in documents)

    def refused(document: Document) -> Document:
        others = ", ".join(other.path for other in documents if other.id == document.id and other != document)
        clash = error(Origin(document.path, 1), f"the id '{document.id}' is also used by {others}. Rename one.")
        return document._replace(model=None, diagnostics=(*document.diagnostics, clash))

    return [refused(document) if counts[document.id] > 1 else document for document in documents]


def _for_bare_ids(scopes: tuple[str, ...]) -> tuple[str, ...]:
    """The scopes in which an id without a scope is looked up. Installing a package must not change what it means."""
    return tuple(scope for scope in scopes if scope != "package")


class Library:
    """Finds files by id, `scope:id` or path, and reads each into a `Document`.

    Files are read through one `Snapshot` and parsed once, so later edits do not change a library's answers. A broken
    file is still listed, as a document with no model. A project's file never silently takes the place of an outer one:
    `select` refuses a bare id that could mean either.

    A new library has only the real files. Pass it through `remembered.recall` to see what Pi would.
    """

    def __init__(self, layout: Layout, snapshot: Snapshot | None = None) -> None:
        self.layout = layout
        self.snapshot = snapshot or Snapshot()
        self._homes = {"project": layout.project, "global": layout.user, "builtin": DATA}
        self._documents: dict[tuple[type[Node], Path], Document] = {}

    def with_copies(self, copies: Mapping[Path, str], failure: ConfigError | None = None) -> Self:
        """A library in which these texts stand in for files that are gone. `failure` is why some may be lacking."""
        other = copy.copy(self)
        other.snapshot = self.snapshot.with_copies(copies, failure)
        other._documents = {}
        return other

    def all(self, kind: Kind, scopes: tuple[str, ...] = SCOPES) -> list[Document]:
        return [document for scope in scopes for document in self._in_scope(kind, scope)]

    def around(self, kind: Kind, place: Path) -> list[Document]:
        """The files in one of the layout's places. Unless that place is the project, only a path can select them."""
        if self.layout.is_users(place / FORGE_FOLDER):
            return []
        return self._in(kind, "project" if place == self.layout.source else "file", place / FORGE_FOLDER)

    def policies(self) -> list[Document]:
        """The policies that apply here, each followed by the ones that it extends."""
        if self.snapshot.failure:
            raise self.snapshot.failure
        found: dict[object, Document] = {}
        for folder in self.layout.policy_folders():
            for path in self.policy_files(folder):
                policy, *ancestors = lineage(self, self.policy_at(path))
                # A policy that git tracks is in every checkout, and its identical copies should count once.
                meaning = policy.model and (self.layout.here(folder), self.snapshot.text(policy.path))
                found.setdefault(meaning or path, policy)
                for ancestor in ancestors:
                    found.setdefault((self.layout.here(folder), Path(ancestor.path)), ancestor)
        return list(found.values())

    def policy_files(self, folder: Path) -> list[Path]:
        return list(filter(is_policy, self.snapshot.files_in(folder)))

    def policy_at(self, path: Path) -> Document:
        return self._read(Policy, path)._replace(scope="file")

    def select(self, kind: Kind, selector: str) -> Document:
        """The file that a person means by an id, `scope:id` or a path."""
        if is_path(selector):
            return self._at(kind, self.layout.cwd / os.path.expanduser(selector))
        scopes, identity = self._scopes_named(selector, SCOPES, None)
        found = [document for scope in scopes if (document := self._find(kind, scope, identity))]
        if not found:
            for document in self.all(kind, scopes):
                if Path(document.path).stem == identity:
                    document.valid()
            raise self._unknown(kind, selector, SCOPES, None)
        if len(found) > 1 and found[0].scope == "project":
            choices = " or ".join(document.key for document in found)
            message = f"this project has its own {kind.noun} '{identity}'. Say which one you mean: {choices}."
            raise ConfigError(error(Origin(found[0].path, 1), message))
        return found[0]

    def follow(self, kind: Kind, reference: str, source: Document, origin: Origin | None) -> Document:
        """The file that a reference in the file `source` means."""
        if is_path(reference):
            return self._at(kind, Path(source.path).parent / os.path.expanduser(reference))
        outward = SCOPES[SCOPES.index(source.scope) :] if source.scope in SCOPES else SCOPES
        scopes, identity = self._scopes_named(reference, outward, origin)
        nearest: list[Document] = []
        # For a file outside every scope, the folders beside it serve as its project.
        if source.scope == "file" and "project" in scopes:
            nearest = self._beside(kind, Path(source.path))
        elif source.scope == "package" and ":" not in reference:
            nearest = self._shipped_with(kind, Path(source.path))
        if found := next((document for document in nearest if document.id == identity), None):
            return found
        if len(scopes) > 1 and source.scope == "file" and not self._is_projects(Path(source.path)):
            # Skip the project, or a cloned repository could supply the parent of a file that is not its own.
            scopes = _for_bare_ids(SCOPES[1:])
        for scope in scopes:
            if found := self._find(kind, scope, identity):
                return found
        raise self._unknown(kind, reference, outward, origin)

    def _is_projects(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (self.layout.root, self.layout.source)))

    def _beside(self, kind: Kind, path: Path) -> list[Document]:
        if path.parent.match(LEGACY_PRESETS) and (place := self.layout.place_of(str(path))):
            return self.around(kind, place)
        if any(path.parent.name in known.folders for known in KINDS):
            return self._in(kind, "file", path.parent.parent)
        return []

    @staticmethod
    def _scopes_named(selector: str, reachable: tuple[str, ...], origin: Origin | None) -> tuple[tuple[str, ...], str]:
        scope, _, identity = selector.strip().rpartition(":")
        scope = "global" if scope == "user" else scope
        if scope and scope not in reachable:
            raise ConfigError(error(origin, f"'{scope}:' cannot be named here. {suggestion(scope, reachable)}"))
        return (scope,) if scope else _for_bare_ids(reachable), identity

    def _unknown(self, kind: Kind, selector: str, scopes: tuple[str, ...], origin: Origin | None) -> ConfigError:
        known = [each.key if ":" in selector or each.scope == "package" else each.id for each in self.all(kind, scopes)]
        meant = f"package:{selector}" if f"package:{selector}" in known else selector
        return ConfigError(error(origin, f"there is no {kind.noun} '{selector}'. {suggestion(meant, known)}"))

    def _paths(self, kind: Kind, scope: str, home: Path | None) -> list[Path]:
        if home is None:
            return []
        paths = [path for folder in kind.folders for path in self.snapshot.files_in(home / folder)]
        if kind is PRESETS and scope in ("project", "file") and home.match(FORGE_FOLDER):
            taken = {path.name for path in paths}
            legacy = self.snapshot.files_in(home.parent.parent / LEGACY_PRESETS)
            paths += [path for path in legacy if path.name not in taken]
        return paths

    def _in(self, kind: Kind, scope: str, home: Path | None) -> list[Document]:
        paths = self._paths(kind, scope, home)
        return _with_duplicates_refused([self._read(kind.model, path)._replace(scope=scope) for path in paths])

    def _in_scope(self, kind: Kind, scope: str) -> list[Document]:
        if scope == "package":
            return self._shipped(kind, self.layout.packages)
        return self._in(kind, scope, self._homes[scope])

    def _shipped(self, kind: Kind, packages: Iterable[Package]) -> list[Document]:
        folders = dict.fromkeys(package.folder for package in packages)
        paths = (path for folder in folders for path in self._paths(kind, "package", folder))
        return _with_duplicates_refused([self._read(kind.model, path)._replace(scope="package") for path in paths])

    def _shipped_with(self, kind: Kind, path: Path) -> list[Document]:
        owners = {package.owner for package in self.layout.packages if package.folder == path.parent.parent}
        return self._shipped(kind, (package for package in self.layout.packages if package.owner in owners))

    def _find(self, kind: Kind, scope: str, identity: str) -> Document | None:
        if scope == "builtin":
            # A built-in's id is its file's stem, so the other built-ins need not be read.
            paths = (path for path in self._paths(kind, scope, DATA) if path.stem == identity)
            return next((self._read(kind.model, path)._replace(scope=scope) for path in paths), None)
        return next((document for document in self.all(kind, (scope,)) if document.id == identity), None)

    def _at(self, kind: Kind, path: Path) -> Document:
        path = Path(os.path.normpath(path))
        for scope, home in self._homes.items():
            for known in self._paths(kind, scope, home):
                if known.name == path.name and known.resolve() == path.resolve():
                    return next(found for found in self._in(kind, scope, home) if found.path == str(known))
        if any(package.folder == path.parent.parent for package in self.layout.packages):
            # Where two packages share an id, only the path tells their files apart.
            shipped = (found for found in self._in_scope(kind, "package") if found.path == str(path))
            if (found := next(shipped, None)) and (found.model or not self._read(kind.model, path).model):
                return found
        return self._read(kind.model, path)._replace(scope="file")

    def _read(self, model: type[Node], path: Path) -> Document:
        if (model, path) not in self._documents:
            try:
                document = self._parse(model, str(path), self.snapshot.text(str(path)))
            except ConfigError as problem:
                document = Document(str(path), path.stem, None, problem.diagnostics)
            self._documents[model, path] = document
        return self._documents[model, path]

    def _parse(self, model: type[Node], path: str, text: str) -> Document:
        def read() -> Document:
            from forge.config.parse.reader import read_document

            return read_document(model, path, text)

        return cached(self.layout.cache, f"{model.__name__} {path}", text, read)


def _refusal(policy: Document, message: str) -> ConfigError:
    return ConfigError(error(policy.model.at("extends"), message))


def _as_pip_compares(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def _in_package(library: Library, policy: Document, name: str) -> list[Path]:
    packages = library.layout.packages
    named = [each for each in packages if _as_pip_compares(name) in map(_as_pip_compares, each.names)]
    if not named:
        hint = suggestion(name, (known for each in packages for known in each.names))
        raise _refusal(policy, f"no plugin '{name}' with forge_folders is installed beside Forge. {hint}")
    found = {path: each.owner for each in named for path in library.policy_files(each.folder)}
    if not found:
        raise _refusal(policy, f"the plugin '{name}' has no policy.yaml in {named[0].folder}.")
    if len(owners := sorted(set(found.values()))) > 1:
        raise _refusal(policy, f"'{name}' names {' and '.join(owners)}. Use a name that only one of them has.")
    return list(found)


def _on_disk(library: Library, policy: Document, reference: str) -> Path:
    layout, folder = library.layout, Path(policy.path).parent

    def seen_from(start: Path) -> Path:
        return Path(os.path.normpath(start / os.path.expanduser(reference)))

    paths = [seen_from(folder)]
    # A path that leaves the repository leads elsewhere from a linked worktree, so try the other checkouts too.
    if folder.is_relative_to(layout.top) and not paths[0].is_relative_to(layout.top):
        paths += [seen_from(tree / folder.relative_to(layout.top)) for tree in layout.checkouts]
    if found := next((path for path in paths if library.snapshot.has(str(path))), None):
        return found
    raise _refusal(policy, f"there is no file {paths[0]}. Give a path from this file's folder, or package:NAME.")


def _parents(library: Library, policy: Document) -> list[Path]:
    reference = policy.model and policy.model.extends
    if reference is None:
        return []
    if reference.startswith(_PACKAGE):
        return _in_package(library, policy, reference.removeprefix(_PACKAGE))
    return [_on_disk(library, policy, reference)]


def _inherited(parent: Document, child: str) -> Document:
    model = copy.copy(parent.model)
    if model:
        model.rules = taken_over(model.rules, child)
    return parent._replace(model=model, child=child)


def lineage(library: Library, policy: Document, below: tuple[str, ...] = ()) -> list[Document]:
    """A policy and its ancestors. One whose `extends` cannot be followed comes back broken.

    Each stays a file of its own and none is merged into another, so a child can take nothing back.
    """
    chain = (*below, policy.path)
    try:
        paths = _parents(library, policy)
        if repeated := next((path for path in map(str, paths) if path in chain), None):
            raise _refusal(policy, f"extends makes a cycle: {' -> '.join((*chain, repeated))}. Remove one link.")
        if paths and len(chain) >= _MAX_CHAIN:
            raise _refusal(policy, f"extends may link at most {_MAX_CHAIN} policies. Merge some.")
    except ConfigError as problem:
        return [policy._replace(model=None, diagnostics=(*policy.diagnostics, *problem.diagnostics))]
    parents = (_inherited(library.policy_at(path), policy.child or policy.path) for path in paths)
    return [policy, *(ancestor for parent in parents for ancestor in lineage(library, parent, chain))]


Files = Mapping[Path, str | bytes | None]


def _read(model: type[Node], path: str, text: str) -> Document:
    from forge.config.parse.reader import read_document

    return read_document(model, path, text)


# The editor builds a library at each keystroke, and only one of its texts is new each time.
_read_once: Callable[..., Document] = lru_cache(maxsize=256)(_read)


class AssumedLibrary(Library):
    """The library as it would be with some text saved. It writes nothing, not even to the cache."""

    def __init__(self, layout: Layout, files: Files | Snapshot) -> None:
        super().__init__(layout, files if isinstance(files, Snapshot) else Snapshot.assuming(files))

    def _parse(self, model: type[Node], path: str, text: str) -> Document:
        return _read_once(model, path, text)
