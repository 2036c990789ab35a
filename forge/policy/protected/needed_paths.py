"""What ordinary work reads outside the project, and so stays open in a closed home folder."""

import os
import sys
from collections.abc import Iterator, Sequence

from forge.base.bundled import DATA, PACKAGE
from forge.base.folder_names import AGENTS_FOLDER
from forge.base.fs import Disk
from forge.base.git import read_config, repository_at
from forge.base.paths import inside, lineage
from forge.config.known_tools import known_toolchains
from forge.config.layout import Layout, programs_folder
from forge.config.library import KINDS
from forge.policy.private_tmp import TMP
from forge.policy.protected.cache_folders import cache_folders, usual_path
from forge.policy.protected.gate_files import links_on_the_way
from forge.policy.protected.installations import Installations
from forge.policy.protected.other_folders import is_crowded, linked_dot_files
from forge.policy.protected.pi_settings import agents_folders, find_for_the_model

CONTEXT_FILES = ("AGENTS.md", "AGENTS.override.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_FOR_THE_MODEL = (*CONTEXT_FILES, "SYSTEM.md", "APPEND_SYSTEM.md", "skills", "prompts", "git")
_PI_PROGRAMS = ("bin", "npm")
_ENVIRONMENTS = (".venv", "venv")


def listed_paths(key: str, layout: Layout) -> list[str]:
    """The entries under one key of every tool in compat/toolchains.yaml, less those whose variable is not set."""
    entries = (entry for tool in known_toolchains(layout.cache).values() for entry in tool.get(key, ()))
    return list(filter(None, (usual_path(entry, str(layout.home)) for entry in entries)))


class NeededPaths:
    """Looks once for the project's git folders, toolchains, caches, git's settings, Forge's files and Pi's skills."""

    def __init__(self, layout: Layout, disk: Disk, shown_by_host: Sequence[str]) -> None:
        self._layout, self._disk = layout, disk
        self._home, self._top = disk.resolve(str(layout.home)), str(layout.top)
        self._repository = repository_at(self._top, disk)
        for_the_model, programs = [*self._for_the_model(), *shown_by_host], set(self._programs())
        self.expected = dict(self._expected())
        """The caches and their settings files, each with whether it is a folder. Forge makes one that is missing."""
        named = {*for_the_model, *programs, *self.expected, *self._of_git(), *self._of_forge(), *self._of_tools()}
        real = {path: disk.resolve(path) for path in named if "\0" not in path}
        real = {path: each for path, each in real.items() if not self._is_shared(each)}
        self.paths = {self._top, *real.values()}
        """Real paths, each with all that lies below it."""
        self.links = links_on_the_way([*real, *linked_dot_files(self._home, disk), *self._links_at_home()], disk)
        own = [*for_the_model, *(path for path in programs if os.path.dirname(path) not in programs)]
        self.handmade = [real[path] for path in own if path in real and self._is_handmade(path, for_the_model)]
        """The folders among them in which a person keeps files by hand, so that one may hold a `.env`."""

    def follow_git_settings(self) -> list[str]:
        """Take in the files that git's settings have come to name, and return them."""
        real = {path: self._disk.resolve(path) for path in self._of_git() if "\0" not in path}
        added = {path: each for path, each in real.items() if not (each in self.paths or self._is_shared(each))}
        # Other threads may be reading the sets, so each is replaced and not changed.
        self.paths = {*self.paths, *added.values()}
        self.links = self.links | links_on_the_way(list(added), self._disk)
        return list(added.values())

    def _is_shared(self, real: str) -> bool:
        return is_crowded(real, self._layout, self._disk)

    def _is_agents(self, real: str) -> bool:
        return inside(real, self._top) or (inside(real, TMP) and not inside(real, self._home))

    def _is_handmade(self, path: str, for_the_model: Sequence[str]) -> bool:
        is_own = path in for_the_model or os.path.basename(path) == "bin"
        return is_own and "/node_modules/" not in path and self._disk.is_folder(path)

    def _links_at_home(self) -> list[str]:
        return [f"{self._home}/{name}" for name, kind in self._disk.entries(self._home) if kind == "link"]

    def _for_the_model(self) -> Iterator[str]:
        layout = self._layout
        yield from (str(layout.agent / name) for name in _FOR_THE_MODEL)
        yield str(layout.home / AGENTS_FOLDER / "skills")
        above = [os.path.join(folder, name) for folder in lineage(str(layout.cwd)) for name in CONTEXT_FILES]
        above += [f"{folder}/skills" for folder in agents_folders(layout)]
        # A link in the project could be the agent's, and lead to any file.
        yield from (path for path in above if not inside(path, self._top) and self._disk.exists(path))
        yield from find_for_the_model(layout, self._disk)

    def _programs(self) -> Iterator[str]:
        layout = self._layout
        found = Installations(self._home, self._disk, is_shared=self._is_shared, is_agents=self._is_agents)
        for entry in filter(os.path.isabs, os.get_exec_path()):
            found.add_search_folder(os.path.normpath(entry))
        for program in listed_paths("programs", layout):
            found.add_program(program)
        for folder in dict.fromkeys((layout.cwd, layout.root, layout.top)):
            for name in _ENVIRONMENTS:
                found.add_environment(str(folder / name))
        yield from found.paths

    def _expected(self) -> Iterator[tuple[str, bool]]:
        for folder in cache_folders(self._layout, self._disk):
            yield folder.real, True
            for written in folder.facts.get("defaults", ()):
                if file := usual_path(written, str(self._layout.home)):
                    yield self._disk.resolve(file), False

    def _of_tools(self) -> Iterator[str]:
        layout = self._layout
        yield from (folder.path for folder in cache_folders(layout, self._disk))
        yield from listed_paths("reads", layout)
        yield from (str(layout.agent / name) for name in _PI_PROGRAMS)
        names = [name for tool in known_toolchains(layout.cache).values() for name in tool.get("readsAbove", ())]
        above = (os.path.join(folder, name) for folder in lineage(os.path.dirname(self._top)) for name in names)
        yield from filter(self._disk.exists, above)

    def _of_git(self) -> Iterator[str]:
        repository, disk = self._repository, self._disk
        config = read_config(repository, self._top, str(self._layout.home), disk)
        yield from (file for file in (*config.files, *config.named_files) if not disk.is_folder(file))
        yield from config.named_folders
        if repository:
            yield repository.common
            yield from repository.moved_hooks(config, disk)
            # The agent can write this list, so an entry counts only if it is the object store of a repository.
            borrowed = disk.text(f"{repository.common}/objects/info/alternates").replace("\0", "").splitlines()
            stores = (disk.resolve(os.path.join(repository.common, "objects", each)) for each in borrowed)
            yield from (each for each in stores if each.endswith("/objects") and disk.is_folder(f"{each}/pack"))

    def _of_forge(self) -> Iterator[str]:
        yield from map(str, (PACKAGE, programs_folder(), sys.prefix, sys.base_prefix, sys.executable))
        yield from (entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages"))
        yield from (str(DATA / name) for name in ("presets", "capabilities", "compat"))
        yield from (str(self._layout.user / name) for kind in KINDS for name in kind.folders)
