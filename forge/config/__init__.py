"""Presets, capabilities, profiles and policies: their models, and how they are found and read."""
