"""The folders that Forge reads from and protects."""

import os
from pathlib import Path
from typing import NamedTuple

FORGE_FOLDER = ".pi/forge"


class Layout(NamedTuple):
    cwd: Path
    root: Path
    """The project root."""
    top: Path
    """The git root around the project, else the project root."""
    home: Path
    user: Path
    agent: Path
    """Pi's own configuration folder."""
    cache: Path | None = None

    @property
    def project(self) -> Path | None:
        folder = self.root / FORGE_FOLDER
        return None if _is_users(folder, self.home, self.user) else folder

    def policy_folders(self) -> list[Path]:
        places = [*_up_to_git_root(self.cwd), *_up_to_git_root(self.root)]
        folders = [self.user, *(place / FORGE_FOLDER for place in places)]
        return list({folder.resolve(): folder for folder in folders}.values())


def _is_users(folder: Path, home: Path, user: Path) -> bool:
    return folder.resolve() in (user.resolve(), (home / FORGE_FOLDER).resolve())


def _up_to_git_root(start: Path) -> list[Path]:
    chain = [start, *start.parents]
    top = next((index for index, folder in enumerate(chain) if os.path.exists(folder / ".git")), 0)
    return chain[: top + 1]


def _moved(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def user_folder() -> Path:
    return _moved("PI_FORGE_GLOBAL_DIR", Path.home() / FORGE_FOLDER)


def programs_folder() -> Path:
    """Where Forge keeps the Node, Pi and bubblewrap that it fetches."""
    import platformdirs

    return Path(os.environ.get("FORGE_CACHE") or platformdirs.user_cache_dir("forge-gate")).absolute()


def package_caches(root: Path) -> Path:
    """A project's own, so that what one project's commands leave there reaches no other."""
    import hashlib

    import platformdirs

    return platformdirs.user_cache_path("forge-gate-projects") / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def find_layout(cwd: str | os.PathLike[str] = ".", root: str | None = None, cache: Path | None = None) -> Layout:
    start, home = Path(cwd).resolve(), Path.home()
    user = user_folder()
    chain = _up_to_git_root(start)
    projects = (
        folder
        for folder in chain
        if os.path.isdir(folder / FORGE_FOLDER) and not _is_users(folder / FORGE_FOLDER, home, user)
    )
    found = Path(root).resolve() if root else next(projects, chain[-1])
    agent = _moved("PI_CODING_AGENT_DIR", home / ".pi" / "agent")
    return Layout(start, found, _up_to_git_root(found)[-1], home, user, agent, cache)
