"""Loading the plugins that a program passes and those that are installed."""

import os
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import pluggy


def _may_hold_one(folder: str) -> bool:
    try:
        names = [name for name in os.listdir(folder or ".") if name.lower().endswith("-info")]
        files = (Path(folder, name, "entry_points.txt") for name in names)
        return any(file.is_file() and b"forge]" in file.read_bytes() for file in files)
    except OSError:
        return os.path.lexists(folder)


def _installed() -> Iterable[Any]:
    """Importing importlib.metadata is a fifth of Forge's start, so it is spared where it could find nothing."""
    other_finders = (each for each in sys.meta_path if each is not PathFinder and hasattr(each, "find_distributions"))
    if not (any(other_finders) or any(map(_may_hold_one, sys.path))):
        return ()
    from importlib.metadata import entry_points

    return entry_points(group="forge")


def load_plugins(manager: pluggy.PluginManager, plugins: Iterable[object]) -> str | None:
    """Why nothing may run, if one of them failed."""
    try:
        for plugin in plugins:
            manager.register(plugin)
        # pluggy's own loader passes over a plugin whose name another has taken.
        for entry in _installed():
            if not manager.is_registered(plugin := entry.load()):
                manager.register(plugin, f"{entry.name} ({entry.value})")
        manager.check_pending()
    except (Exception, SystemExit) as problem:
        return f"A Forge plugin failed to load: {problem!r}. Mend or uninstall it, then restart Pi."
    return None
