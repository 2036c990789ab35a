"""The two folders that skills are added to and removed from.

Pi passes over folders whose names begin with a dot. A skill is put together or taken apart in such a folder, and
enters or leaves by one rename, so Pi never sees half of one.
"""

import itertools
import os
import pwd
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from forge.base.errors import ForgeError, suggestion
from forge.base.folder_names import FORGE_FOLDER
from forge.config.parse.front_matter import SKILL_FILE, name_if_readable, validated_name
from forge.hosts.rpc.launch import Launch
from forge.hosts.rpc.skill_contents import checked_contents, copy_contents


class _Stored(NamedTuple):
    name: str
    path: Path
    """Its folder, or its file if it has no folder of its own."""


def _stored_in(top: Path) -> Iterator[_Stored]:
    """Yield each skill in a folder, even one that Pi does not load: it still takes its name and can be removed."""
    for file in sorted(top.glob("*.md")):
        if file.is_file() and (name := name_if_readable(file)) != top.name:
            yield _Stored(name, file)
    seen = set()
    for parent, folders, files in os.walk(top, followlinks=True):
        folder = Path(parent)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        if SKILL_FILE in files and folder != top:
            yield _Stored(name_if_readable(folder / SKILL_FILE), folder)
            folders.clear()
        elif folder.resolve() in seen:
            # A link has led back to a folder that was searched already.
            folders.clear()
        seen.add(folder.resolve())


def _copy_as_it_is(path: Path, copy: Path) -> None:
    if path.is_symlink():
        copy.symlink_to(os.path.realpath(path))
    elif path.is_dir():
        shutil.copytree(path, copy, symlinks=True)
    else:
        shutil.copy2(path, copy)


@dataclass(frozen=True)
class SkillStore:
    """Adds and removes skills in the project's and the user's folder. A copy of each removed skill is kept."""

    cwd: Path
    agent: Path
    """Pi's own configuration folder."""
    removed: Path
    """Where the copies of removed skills are kept."""

    @classmethod
    def of(cls, launch: Launch) -> Self:
        """Return the store of the Pi that `launch` starts, whose folder and environment may differ from ours."""
        cwd, environment = Path(launch.cwd).resolve(), launch.environment()
        home = environment.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir

        def absolute(path: str) -> Path:
            return cwd / (home + path[1:] if path == "~" or path.startswith("~/") else path)

        agent = environment.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
        for option, value in itertools.pairwise(launch.argv()):
            if option == "--agent-dir":
                agent = value
        forge = environment.get("PI_FORGE_GLOBAL_DIR") or f"~/{FORGE_FOLDER}"
        return cls(cwd, absolute(agent), absolute(forge) / "removed-skills")

    def folder(self, *, user: bool) -> Path:
        return self.agent / "skills" if user else self.cwd / ".pi" / "skills"

    def add(self, source: Path, *, user: bool) -> Path:
        """Check a skill and copy it in. Returns the new skill's folder."""
        source, top = Path(os.path.normpath(self.cwd / source)), self.folder(user=user)
        if not (source / SKILL_FILE).is_file():
            raise ForgeError(f"{source} is no skill's folder: it holds no {SKILL_FILE}.")
        contents = checked_contents(source.resolve())
        name = validated_name(source / SKILL_FILE)
        destination = top / name
        for stored in _stored_in(top):
            if stored.name == name:
                raise ForgeError(f"the name '{name}' is taken by the skill at {stored.path}. Remove that one first.")
        if os.path.lexists(destination):
            raise ForgeError(f"{destination} exists already. Move it away, or give the skill another name.")
        missing = [folder for folder in (top, *top.parents) if not os.path.lexists(folder)]
        try:
            top.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".adding-", dir=top) as hidden:
                copy_contents(source.resolve(), contents, Path(hidden, name))
                # A rename fails rather than replace a skill that has appeared meanwhile.
                Path(hidden, name).rename(destination)
        finally:
            # Even an empty `.pi/skills` makes Pi ask about trust, so a failure must not leave one.
            for folder in missing:
                with suppress(OSError):
                    folder.rmdir()
        return destination

    def remove(self, name: str, *, user: bool) -> Path:
        """Returns the path of the copy that is kept. Of a linked skill, that is a link to the same target."""
        top = self.folder(user=user)
        path = self._path_of(name, user=user)
        for above in path.relative_to(top).parents[:-1]:
            if (top / above).is_symlink():
                raise ForgeError(f"'{name}' lies in a folder that {top / above} only links to. Remove it there.")
        self.removed.mkdir(parents=True, exist_ok=True)
        # The home folder may be a git repository, which should not pick up the copies.
        (self.removed / ".gitignore").write_text("*\n", encoding="utf-8")
        kept = Path(tempfile.mkdtemp(prefix=f"{path.stem[:64]}-", dir=self.removed), path.name)
        with tempfile.TemporaryDirectory(prefix=".removing-", dir=top) as hidden:
            try:
                _copy_as_it_is(path, kept)
                path.rename(Path(hidden, path.name))
            except OSError:
                shutil.rmtree(kept.parent, ignore_errors=True)
                raise
        # With its last skill gone, the folder should no longer make Pi ask about trust.
        with suppress(OSError):
            top.rmdir()
        return kept

    def _path_of(self, name: str, *, user: bool) -> Path:
        top = self.folder(user=user)
        stored = list(_stored_in(top))
        paths = [each.path for each in stored if each.name == name]
        if len(paths) > 1:
            raise ForgeError(f"several skills are named '{name}': {', '.join(map(str, paths))}. Rename all but one.")
        if paths:
            return paths[0]
        if any(each.name == name for each in _stored_in(self.folder(user=not user))):
            hint = "The project has one: leave out --user." if user else "You have one of your own: add --user."
        else:
            hint = suggestion(name, (each.name for each in stored))
        raise ForgeError(f"there is no skill '{name}' in {top}. {hint}")
