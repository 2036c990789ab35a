"""Searches the toolchains and caches that are open in a closed home folder for the files that other rules hide.

They are too large to watch as the project is. So they are searched once, less their trees of packages, and the scan
before each call then looks only at the paths that were found.
"""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator

from forge.base.errors import one_line
from forge.base.globs import alternatives, name_regex, segments
from forge.base.paths import Target
from forge.policy.file_access import FileAccess, any_file_in

MAX_NAMES = 300_000
MAX_SECONDS = 3
MAX_FOUND = 200
"""Each needs a mount, and the project must not run short of those."""


class ToolFolders:
    def __init__(self, file_access: FileAccess, give_way: Callable[[], None]) -> None:
        self._file_access = file_access
        matchers = file_access.rulebook.for_tool("bash").on_paths
        self._hiding = [each for each in matchers if each.floats and each.rule.access != "write"]
        self._left_out = {*file_access.searched, file_access.layers, file_access.sessions, file_access.rulebook.stores}
        self._left_out.add(os.path.dirname(file_access.caches))
        self.found: list[str] = []
        self._unfinished: str | None = None
        if self._hiding and file_access.private_folders:
            self._search(give_way)

    @classmethod
    def of(cls, file_access: FileAccess, give_way: Callable[[], None] = lambda: None) -> "ToolFolders":
        """If `give_way` raises, nothing of the search is kept."""
        return file_access.rulebook.derive(("tool folders", file_access), lambda: cls(file_access, give_way))

    def take_notices(self) -> list[str]:
        """Tell the person, once, if the search had to stop early."""
        folder, self._unfinished = self._unfinished, None
        if folder is None:
            return []
        return [
            f"Your toolchains and caches hold too much to search to the end. Forge stopped at {one_line(folder, 200)}. "
            "A program can read a file such as .env at that depth or below. To close a folder, name it in a deny rule."
        ]

    def _notable(self) -> re.Pattern[str]:
        """Matches the last name of each pattern, which spares nearly every file a look at the rules."""
        globs = {each for matcher in self._hiding for each in matcher.paths.selecting_globs}
        named = ([name for name in segments(each) if name != "**"] for whole in globs for each in alternatives(whole))
        last_names = sorted({names[-1] if names else "*" for names in named})
        return re.compile("|".join(map(name_regex, last_names)), re.IGNORECASE if sys.platform == "darwin" else 0)

    def _is_hidden(self, path: str) -> bool:
        return any(self._file_access.covers(each, Target(path, path)) for each in self._hiding)

    def _is_left_out(self, path: str) -> bool:
        return path in self._left_out or any(each.needs_no_search(path) for each in self._file_access.private_folders)

    def _is_closed_by_name(self, folder: str) -> bool:
        """A folder that a deny rule names needs no search, which is how a person takes a large one out of it."""
        inner, matchers = any_file_in(folder), self._file_access.rulebook.for_tool("bash").on_paths
        rules = (each for each in matchers if each.rule.verdict == "deny" and each.rule.access != "write")
        always = (each for each in rules if not (each.rule.when or each.rule.unless or each.rule.except_))
        return any(each.fixed_paths.selects(Target(f"{inner}/.env", f"{inner}/.env")) for each in always)

    def _search(self, give_way: Callable[[], None]) -> None:
        """Go level by level, so that a search that must stop has seen what lies nearest the top of every folder."""
        tops = [folder for each in self._file_access.private_folders for folder in each.tool_folders]
        pending = deque(folder for folder in tops if not self._is_left_out(folder))
        self._left_out.update(tops)
        notable, deadline, names = self._notable(), time.monotonic() + MAX_SECONDS, 0
        while pending:
            give_way()
            folder = pending.popleft()
            for entry in () if self._is_closed_by_name(folder) else _entries(folder):
                names += 1
                if names > MAX_NAMES or len(self.found) >= MAX_FOUND or time.monotonic() > deadline:
                    self._unfinished = folder
                    return
                is_folder, is_notable = entry.is_dir(follow_symlinks=False), notable.match(entry.name)
                if not (is_folder or is_notable) or self._is_left_out(entry.path):
                    continue
                if is_notable and self._is_hidden(any_file_in(entry.path) if is_folder else entry.path):
                    self.found.append(entry.path)
                elif is_folder:
                    pending.append(entry.path)


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            yield from listing
    except OSError:
        return
