"""Reporting the keys of a foreign file that no reader turns into rules.

A format gains keys with every release. So a key is passed over in silence only if it is known to decide no call.
"""

from collections.abc import Collection, Mapping
from typing import Any

from forge.importers.model import UNKNOWN_KEY, Permissions


def is_empty(value: Any) -> bool:
    """Whether a value says nothing at all. `false` does say something, since it may switch a tool off."""
    return value is None or value in ([], {})


def report_unread(
    found: Permissions,
    holder: Mapping[str, Any],
    known: Collection[str],
    *keys: str,
    notes: Mapping[str, str] | None = None,
) -> None:
    """Adds a row for each key of `holder` that is not `known`. `notes` says more about some of them.

    The row names the key without its value, which may be long or secret.
    """
    for name, value in holder.items():
        if name not in known and not is_empty(value):
            found.row(": ".join((*keys, name))).lose((notes or {}).get(name, UNKNOWN_KEY), wider=True)
