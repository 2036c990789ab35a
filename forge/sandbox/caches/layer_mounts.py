"""Adds to a call's mounts the private folders that are shown over the person's caches, with the rules held in them."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from forge.base.globs import alternatives
from forge.base.paths import Target, inside, lineage
from forge.policy.cache_layers import CacheLayers
from forge.policy.file_access import FileAccess, Level, any_file_in
from forge.policy.match.rule import Matcher
from forge.sandbox.plan.mounts import Confinement, Mount, named_path
from forge.sandbox.plan.scan import Found, Kind


class Cover(NamedTuple):
    """What is shown at the path of a cache."""

    source: str
    written: str
    """The folder of the real disk in which what commands write there ends up."""


class LayerMounts:
    """The planner has made its mounts for the real disk, where a cache is read-only, and all of those stay.

    What it had no need to mount there, such as Forge's own programs, must be mounted once the cache is writable.
    """

    def __init__(self, file_access: FileAccess) -> None:
        self._file_access = file_access
        self._levels: dict[tuple[str, Kind, tuple[Matcher, ...]], Level] = {}
        self._once_hidden: set[Found] = set()

    def level(self, path: str, kind: Kind, matchers: Sequence[Matcher]) -> Level:
        key = (path, kind, tuple(matchers))
        if key not in self._levels:
            asked = any_file_in(path) if kind == "folder" else path
            self._levels[key] = CacheLayers.of(self._file_access).level(Target(asked, asked), matchers)
        return self._levels[key]

    @cached_property
    def _named_in_caches(self) -> dict[str, set[str]]:
        """Each path in a cache that a pattern spells out, with the caches around it."""
        named = {named_path(each) for pattern in self._file_access.globs() for each in alternatives(pattern)}
        folders = {folder.real for folder in self._file_access.cache_folders}
        around = {path: folders.intersection(lineage(path)) for path in named if path}
        return {path: caches for path, caches in around.items() if caches}

    def _missed_by_scan(self, covers: Mapping[str, Cover]) -> dict[str, Kind]:
        """Return the paths that the real disk lacks and a command may see all the same.

        A command may have written one. And while an older call still runs, an overlay goes on showing a file that was
        hidden from that call, even after the person has removed it.
        """
        missed = dict(self._once_hidden)
        for path, caches in self._named_in_caches.items():
            for folder in caches & covers.keys():
                if os.path.exists(written := covers[folder].written + path.removeprefix(folder)):
                    missed[path] = "folder" if os.path.isdir(written) else "file"
        return {path: kind for path, kind in missed.items() if not os.path.lexists(path)}

    def _was_hidden_for_its_content(self, path: str, matchers: Sequence[Matcher]) -> bool:
        """Such a rule leaves a missing file alone, but an overlay may still show what the file held."""
        looking = (each for each in matchers if each.is_harmless and Found(path, "file") in self._once_hidden)
        return any(self._file_access.is_named_by(each, Target(path, path)) for each in looking)

    def _is_only_asked_about(self, mount: Mount, matchers: Sequence[Matcher]) -> bool:
        """Whether a mount shows a path that a yes to an ask rule opens. What is then written must go to the layer."""
        if mount.level is Level.HIDDEN or mount.source != mount.path or mount.kind not in ("file", "folder"):
            return False
        if not self._file_access.is_in_cache(mount.path):
            return False
        denying = [each for each in matchers if each.rule.verdict == "deny"]
        return self.level(mount.path, "file" if mount.kind == "file" else "folder", denying) is Level.WRITABLE

    def add(
        self, confinement: Confinement, covers: Mapping[str, Cover], found: Sequence[Found], matchers: Sequence[Matcher]
    ) -> Confinement:
        placed = {mount.path: mount for mount in confinement.mounts}
        placed |= {path: Mount(path, Level.WRITABLE, "folder", cover.source) for path, cover in covers.items()}
        below = tuple(f"{folder}/" for folder in covers)
        missed = self._missed_by_scan(covers)
        kinds = missed | {path: kind for path, kind in found if path.startswith(below)}
        # Forge's own folder holds the layers, and Linux does not let an overlay look into those.
        kinds[os.path.dirname(self._file_access.layers)] = "folder"
        for path, kind in sorted(kinds.items()):
            if path in placed or kind == "link" or not path.startswith(below):
                continue
            around = next(placed[each] for each in lineage(path) if each in placed)
            if around.path in covers and path in missed and self._was_hidden_for_its_content(path, matchers):
                placed[path] = Mount(path, Level.HIDDEN, "file", path)
            elif around.path in covers and (level := self.level(path, kind, matchers)) < Level.WRITABLE:
                # The planner has left what exists readable, perhaps because a person has opened it for this call.
                level = level if path in missed else Level.READ_ONLY
                placed[path] = Mount(path, level, "file" if kind == "file" else "folder", path)
        for path, mount in placed.items():
            if path.startswith(below) and self._is_only_asked_about(mount, matchers):
                folder = next(each for each in covers if inside(path, each))
                placed[path] = mount._replace(source=covers[folder].source + path.removeprefix(folder))
            if mount.level is Level.HIDDEN and path.startswith(below):
                self._once_hidden.add(Found(path, "folder" if mount.kind == "folder" else "file"))
        return confinement.with_mounts(placed.values())
