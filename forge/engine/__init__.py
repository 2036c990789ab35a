"""The `Forge` object, its questions to a person, and its slash commands."""

from forge.engine.answers import FOR_SESSION, NO, NO_BECAUSE, ONCE
from forge.engine.core import UNOPPOSED, Forge

__all__ = ["FOR_SESSION", "NO", "NO_BECAUSE", "ONCE", "UNOPPOSED", "Forge"]
