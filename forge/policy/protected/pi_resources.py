"""What Pi loads as code, skills or prompts at its next start, from outside its own folders.

Pi's own folders are closed to the agent altogether (see `gate_files.py`). These paths are different, because people
develop extensions and skills in their project. A write to one is asked about, and the sandbox keeps it read-only.
A path counts whether or not it exists, since a file that is planted there would be loaded just the same.
"""

import fnmatch
import os
import re
from functools import cached_property

from forge.base.folder_names import AGENTS_FOLDER
from forge.base.fs import Disk
from forge.base.macos import folded
from forge.base.paths import Target, descend, inside, lineage
from forge.config.layout import Layout
from forge.policy.match.paths import PathSet
from forge.policy.protected.gate_files import links_on_the_way
from forge.policy.protected.pi_settings import Loaded, find_loaded


class PiResources:
    """The paths that Pi would load. They are looked for once, when a call first needs them."""

    def __init__(self, layout: Layout, disk: Disk) -> None:
        self._layout = layout
        self._disk = disk

    @cached_property
    def _loaded(self) -> Loaded:
        return find_loaded(self._layout, self._disk)

    @cached_property
    def paths(self) -> list[str]:
        """Each loaded path, by its name and by its real path.

        Everything below one of them counts too, so a path that lies inside another is left out.
        """
        forms = {form for path in self._loaded.paths for form in (path, self._disk.resolve(path))}
        return sorted(path for path in forms if forms.isdisjoint(list(lineage(path))[1:]))

    @property
    def missing_files(self) -> set[str]:
        """Files that do not exist, and that Pi would prefer to one that it loads now."""
        return self._loaded.missing_files

    @property
    def globs(self) -> set[str]:
        """The absolute patterns by which a package's manifest names its files."""
        return self._loaded.globs

    @cached_property
    def _matching(self) -> PathSet:
        return PathSet(self.globs, self._layout, self._disk)

    @cached_property
    def links(self) -> set[str]:
        """The symlinks on the way to the paths. Replacing one would also change what is loaded."""
        return links_on_the_way(self._loaded.paths, self._disk)

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(folded(f"{path.rstrip('/')}/") for path in self.paths)

    def _is_in_agents_folder(self, path: str) -> bool:
        """Whether a path lies in an `.agents` folder of the repository, which a Pi that started beside it would load.

        Installed packages often ship such a folder, and theirs do not count.
        """
        top = str(self._layout.top)
        before, found, _ = folded(f"{path.removeprefix(top)}/").partition(f"/{AGENTS_FOLDER}/")
        return inside(path, top) and bool(found) and not re.search(r"/(node_modules|site-packages)(/|\Z)", before)

    def _holds(self, path: str) -> bool:
        if folded(f"{path}/").startswith(self._prefixes) or path in self.missing_files:
            return True
        return self._is_in_agents_folder(path) or (bool(self.globs) and path in self._matching)

    def covers(self, target: Target) -> bool:
        return target.name in self.links or any(map(self._holds, target))

    def lies_below(self, folder: str) -> bool:
        return any(inside(path, folder) for path in (*self.paths, *self.missing_files))

    def would_lie_in(self, target: Target) -> bool:
        """Whether the target is missing, so that a folder or a link put in its place could bring one of the paths."""
        return not self._disk.exists(target.real) and self.lies_below(target.real)

    def within(self, folder: Target, names: str) -> list[str]:
        """The paths that a command reaches by acting on everything below a folder whose name matches `names`."""
        reached = []
        for path in self.paths:
            if not inside(path, folder.real) or path == folder.real:
                continue
            # Nearly every project lacks `.agents`, which is no reason to ask about each command on the whole project.
            if not self._disk.exists(path) and inside(str(self._layout.cwd), folder.real):
                continue
            below = [found.name for found in descend(Target(path, path), self._disk)]
            if any(fnmatch.fnmatch(os.path.basename(each), names) for each in (path, *below)):
                reached.append(path)
        return reached
