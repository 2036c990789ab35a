"""Loading the plugins that a program passes and those that are installed."""

from collections.abc import Iterable
from importlib.metadata import entry_points

import pluggy


def load_plugins(manager: pluggy.PluginManager, plugins: Iterable[object]) -> str | None:
    """Why nothing may run, if one of them failed."""
    try:
        for plugin in plugins:
            manager.register(plugin)
        # pluggy's own loader passes over a plugin whose name another has taken.
        for entry in entry_points(group="forge"):
            if not manager.is_registered(plugin := entry.load()):
                manager.register(plugin, f"{entry.name} ({entry.value})")
        manager.check_pending()
    except (Exception, SystemExit) as problem:
        return f"A Forge plugin failed to load: {problem!r}. Mend or uninstall it, then restart Pi."
    return None
