"""Follows Pi's settings, the links in its folders, packages' manifests and imports to the files that Pi would load."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from forge.base import globs
from forge.base.folder_names import AGENTS_FOLDER
from forge.base.fs import Disk
from forge.base.globs import escape
from forge.base.paths import inside, lineage
from forge.config.layout import Layout
from forge.policy.tool_paths import absolute_path

MAX_DEPTH = 6
MAX_SOURCE_FILES = 500

_KINDS = ("extensions", "skills", "prompts")
_INDEX_FILES = ("index.ts", "index.js")
_MANIFEST = "package.json"
_REMOTE_SOURCE = re.compile(r"(builtin|npm|git|github|https?|ssh):")
_SOURCE_SUFFIXES = (".ts", ".js", ".mts", ".mjs", ".cts", ".cjs", ".tsx", ".jsx")
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require)[\s(]{0,20}["'](\.\.?(?:/[^"'\n\0]{0,500})?)["']""")


@dataclass
class Loaded:
    paths: set[str] = field(default_factory=set)
    missing_files: set[str] = field(default_factory=set)
    globs: set[str] = field(default_factory=set)


def agents_folders(layout: Layout) -> list[str]:
    """The `.agents` folders that Pi may load.

    Pi looks in the working folder and each one above it, as far as the git root if there is one.
    """
    cwd, top, root, home = map(str, (layout.cwd, layout.top, layout.root, layout.home))
    is_repository = os.path.lexists(f"{top}/.git")
    above = [each for each in lineage(cwd) if inside(each, top) or not is_repository]
    return [os.path.join(each, AGENTS_FOLDER) for each in dict.fromkeys([cwd, *above, root, home])]


def session_folders(layout: Layout, disk: Disk) -> list[str]:
    """The folders in which Pi may keep the sessions of every project."""
    named = [os.environ.get("PI_CODING_AGENT_SESSION_DIR")]
    with suppress(ValueError, RecursionError, AttributeError):
        named.append(json.loads(disk.content(f"{layout.agent}/settings.json")).get("sessionDir"))
    shared = [each for each in named if isinstance(each, str) and each.startswith(("/", "~")) and "\0" not in each]
    return [f"{layout.agent}/sessions", *(absolute_path(each, "/", str(layout.home)) for each in shared)]


def _has_wildcard(entry: str) -> bool:
    return "*" in entry or "?" in entry


def _is_filter(entry: str) -> bool:
    """Whether an entry in Pi's settings only chooses among the files that other entries name."""
    return entry.startswith(("!", "+", "-")) or _has_wildcard(entry)


def _entries(settings: Any, key: str) -> list[str]:
    listed = settings.get(key) if isinstance(settings, dict) else None
    if isinstance(listed, dict):
        # Pi still reads this older form of `skills`.
        listed = listed.get("customDirectories")
    if not isinstance(listed, list):
        return []
    sources = [each.get("source") if isinstance(each, dict) else each for each in listed]
    return [each.strip() for each in sources if isinstance(each, str) and not re.search("[\0\ud800-\udfff]", each)]


class _Search:
    """One search for what Pi would load. It gathers what it finds in `loaded`."""

    def __init__(self, layout: Layout, disk: Disk) -> None:
        self._layout = layout
        self._disk = disk
        self.loaded = Loaded()
        self._visited: set[str] = set()
        self._sources: list[str] = []

    def run(self) -> None:
        layout = self._layout
        self._add_settings(str(layout.agent))
        for kind in _KINDS:
            self._look_into(str(layout.agent / kind))
        for place in dict.fromkeys([layout.cwd, layout.root, layout.top, *layout.places]):
            if not layout.is_users(place / ".pi" / "forge"):
                self._add_settings(str(place / ".pi"))
                self._look_into(str(place / ".pi"))
        for folder in agents_folders(layout):
            self.loaded.paths.add(folder)
            self._look_into(folder)
        self._follow_imports()

    def run_for_the_model(self) -> None:
        """Look only at the user's own skills, prompts and packages, which nothing in the project can steer."""
        layout = self._layout
        self._add_settings(str(layout.agent), ("skills", "prompts", "packages"))
        for folder in (layout.agent / "skills", layout.agent / "prompts", layout.home / AGENTS_FOLDER / "skills"):
            self._look_into(str(folder))

    def _json(self, path: str) -> Any:
        """A file's JSON value, or None if it cannot be parsed, in which case Pi loads nothing from it either."""
        try:
            return json.loads(self._disk.content(path))
        except (ValueError, RecursionError):
            return None

    def _add_settings(self, folder: str, keys: tuple[str, ...] = (*_KINDS, "packages")) -> None:
        settings = self._json(f"{folder}/settings.json")
        for key in keys:
            for entry in _entries(settings, key):
                if _REMOTE_SOURCE.match(entry) or (key != "packages" and _is_filter(entry)):
                    continue
                path = absolute_path(entry, folder, str(self._layout.home))
                if key in ("extensions", "packages"):
                    self._add_code(path)
                else:
                    self._add(path)

    def _holds_project(self, path: str) -> bool:
        return "\0" not in path and inside(str(self._layout.root), self._disk.resolve(path))

    def _add(self, path: str) -> None:
        if "\0" in path or path in self.loaded.paths:
            return
        self.loaded.paths.add(path)
        if inside(self._disk.resolve(path), str(self._layout.top)):
            self._look_into(path)

    def _add_file(self, path: str) -> None:
        """Adds a name under which only a file would be loaded. A folder of that name stays writable."""
        if not self._disk.exists(path):
            self.loaded.missing_files.add(path)
        elif not self._disk.is_folder(path):
            self._add(path)

    def _add_code(self, path: str) -> None:
        """Adds an extension or a package.

        If the project is itself a Pi package, only what Pi loads of it counts. Otherwise every write would ask.
        """
        if not self._holds_project(path):
            self._add(path)
            return
        self._add_file(f"{path}/{_MANIFEST}")
        if self._add_manifest(path):
            return
        has_folders = any(self._disk.is_folder(f"{path}/{kind}") for kind in _KINDS)
        if has_folders or any(self._disk.exists(f"{path}/{name}") for name in _INDEX_FILES):
            for name in (*_KINDS, *_INDEX_FILES):
                self._add(f"{path}/{name}")
        else:
            self._add(path)

    def _add_manifest(self, package: str) -> bool:
        """Adds what the package's manifest names, and gives whether it names anything."""
        manifest = self._json(f"{package}/{_MANIFEST}")
        declared = manifest.get("pi") if isinstance(manifest, dict) else None
        entries = [entry for kind in _KINDS for entry in _entries(declared, kind) if not entry.startswith(("!", "-"))]
        for entry in (entry.removeprefix("+") for entry in entries):
            path = os.path.normpath(os.path.join(package, entry))
            # Pi takes an entry for a glob only if it has `*` or `?`, but then its braces and brackets count too.
            fixed_part = globs.fixed_folder(os.path.normpath(entry)) if _has_wildcard(entry) else entry
            anchor = "/" if entry.startswith("/") else package
            fixed_folder = os.path.normpath(os.path.join(anchor, fixed_part))
            if not self._holds_project(fixed_folder):
                self._add(fixed_folder)
            elif _has_wildcard(entry):
                self._add_glob(fixed_folder, path.removeprefix(fixed_folder))
            elif any(self._disk.exists(f"{path}/{name}") for name in _INDEX_FILES):
                for name in _INDEX_FILES:
                    self._add_file(f"{path}/{name}")
            else:
                self._add_glob(path, "/{*.ts,*.js,SKILL.md}")
        return bool(entries)

    def _add_glob(self, folder: str, pattern: str) -> None:
        self.loaded.globs.add(escape(folder) + pattern)
        for name, _ in self._disk.entries(folder):
            from wcmatch import glob

            if glob.globmatch(name, pattern.lstrip("/"), flags=glob.GLOBSTAR | glob.BRACE):
                self._add(f"{folder}/{name}")

    def _look_into(self, path: str, depth: int = 0) -> None:
        """Finds the links and manifests at or below a path, and the source files whose imports must be followed."""
        if self._disk.link(path) is not None:
            self._add_code(self._disk.resolve(path))
        elif path.endswith(_SOURCE_SUFFIXES) and not self._disk.is_folder(path):
            self._sources.append(path)
        elif depth < MAX_DEPTH and path not in self._visited:
            self._visited.add(path)
            entries = dict(self._disk.entries(path))
            # A checkout that lies in such a folder is a worktree or an installed package, with links of its own.
            if depth and ".git" in entries:
                return
            if _MANIFEST in entries:
                self._add_manifest(path)
            # In node_modules only the packages themselves are looked at, since one may be linked from the project.
            holds_packages = re.search(r"/node_modules(/@[^/]+)?\Z", path) is not None
            for name, kind in entries.items():
                is_plain_file = kind == "file" and not name.endswith(_SOURCE_SUFFIXES)
                is_package = holds_packages and kind != "link" and not name.startswith("@")
                if not (is_plain_file or is_package):
                    self._look_into(f"{path}/{name}", depth + 1)

    def _add_import(self, base: str) -> None:
        """Adds every file that an import could mean, since a new `x.js` would take the place of `x.ts`."""
        # TypeScript lets `./x.js` stand for `./x.ts`.
        stems = {base, re.sub(r"\.[cm]?js\Z", "", base)}
        if not base.endswith(_SOURCE_SUFFIXES):
            stems.add(f"{base}/index")
        self._add_file(base)
        for stem in stems:
            for suffix in (*_SOURCE_SUFFIXES, ".json"):
                self._add_file(stem + suffix)

    def _follow_imports(self) -> None:
        read: set[str] = set()
        while self._sources and len(read) < MAX_SOURCE_FILES:
            source = self._disk.resolve(self._sources.pop())
            if source in read:
                continue
            read.add(source)
            for specifier in _RELATIVE_IMPORT.findall(self._disk.text(source)):
                self._add_import(os.path.normpath(os.path.join(os.path.dirname(source), specifier)))


def find_for_the_model(layout: Layout, disk: Disk) -> set[str]:
    """The skills, prompts and packages that the user's settings name, or that links in Pi's folders lead to."""
    search = _Search(layout._replace(top=layout.agent), disk)
    search.run_for_the_model()
    return {path for path in search.loaded.paths if not inside(path, str(layout.top))}


def find_loaded(layout: Layout, disk: Disk) -> Loaded:
    search = _Search(layout, disk)
    search.run()
    loaded = search.loaded
    # What lies in a folder that is covered whole needs no entry of its own.
    covered = (*(f"{path}/" for path in loaded.paths), f"{layout.agent}/")
    loaded.missing_files = {path for path in loaded.missing_files if not path.startswith(covered)}
    return loaded
