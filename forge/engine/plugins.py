"""Loading the plugins that a program passes and those that are installed."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from forge.config.layout import Package
from forge.hookspecs import Hooks

_HOOKS = frozenset(name for name in vars(Hooks) if not name.startswith("_"))


class Plugins(NamedTuple):
    """Other people's plugins, registered with pluggy."""

    manager: "Manager"
    failure: str | None = None
    """Why nothing may run, if a plugin failed."""
    packages: tuple[Package, ...] = ()


class Manager(pluggy.PluginManager):
    are_own = False
    """Set while Forge's own plugins register. They misspell no hook, so pluggy need not inspect their other names."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        return None if self.are_own and name not in _HOOKS else super().parse_hookimpl_opts(plugin, name)


def _names_the_group(path: str) -> bool:
    with open(path, "rb") as file:
        return b"forge]" in file.read()


def _may_hold_one(folder: str) -> bool:
    """Whether a folder of `sys.path` may hold a package with an entry point in the group `forge`."""
    try:
        names = [name for name in os.listdir(folder or ".") if name.lower().endswith("-info")]
        files = (os.path.join(folder, name, "entry_points.txt") for name in names)
        return any(map(_names_the_group, filter(os.path.isfile, files)))
    except OSError:
        return os.path.lexists(folder)


def _installed() -> Iterable[Any]:
    """Return the installed plugins' entry points.

    Importing importlib.metadata takes a fifth of Forge's start-up time, so it is skipped where it could find nothing.
    """
    other_finders = (each for each in sys.meta_path if each is not PathFinder and hasattr(each, "find_distributions"))
    if not (any(other_finders) or any(map(_may_hold_one, sys.path))):
        return ()
    from importlib.metadata import entry_points

    return entry_points(group="forge")


def _packages(hook: pluggy.HookImpl, entries: Sequence[Any]) -> Iterator[Package]:
    """Yield the folders that one plugin offers. Each plugin is asked separately, as its folders take its names."""
    distributions = [entry.dist.name for entry in entries if entry.dist and entry.dist.name]
    names = tuple(dict.fromkeys([*distributions, *(entry.name for entry in entries)])) or (hook.plugin_name,)
    answer: Any = hook.function()
    code = getattr(sys.modules.get(hook.function.__module__), "__file__", None)
    if isinstance(answer, str | os.PathLike):
        answer = [answer]
    for given in answer or ():
        # A relative path would be resolved in the project, which could then supply the folder's contents.
        if not (os.path.isabs(given) and os.path.isdir(given)):
            raise NotADirectoryError(f"forge_folders of {names[0]} gave {given}, which is no folder's absolute path")
        yield Package(Path(given).resolve(), names[0], names, code)


def load_plugins(plugins: Iterable[object] = ()) -> Plugins:
    """Register the given plugins and the installed ones. A failure is reported in the result, and not raised."""
    manager = Manager("forge")
    manager.add_hookspecs(Hooks)
    try:
        for plugin in plugins:
            manager.register(plugin)
        installed = [(entry, entry.load()) for entry in _installed()]
        # pluggy's own loader is not used, because it silently skips a plugin whose name another has taken.
        for entry, plugin in installed:
            if not manager.is_registered(plugin):
                manager.register(plugin, f"{entry.name} ({entry.value})")
        manager.check_pending()
        packages: list[Package] = []
        for hook in manager.hook.forge_folders.get_hookimpls():
            packages += _packages(hook, [entry for entry, plugin in installed if plugin is hook.plugin])
    except (Exception, SystemExit) as problem:
        return Plugins(manager, f"A Forge plugin failed to load: {problem!r}. Fix or uninstall it, then restart Pi.")
    return Plugins(manager, None, tuple(packages))
