"""The `Forge` object, its questions to a person, and its slash commands."""

from forge.engine.asking import FOR_SESSION, NO, ONCE
from forge.engine.core import UNOPPOSED, Forge

__all__ = ["FOR_SESSION", "NO", "ONCE", "UNOPPOSED", "Forge"]
