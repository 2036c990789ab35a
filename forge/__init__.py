"""Forge: one preset says what a coding agent is told and what it may do."""

__version__ = "0.1.0"
