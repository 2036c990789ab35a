"""Changing a person's files without damaging them."""
