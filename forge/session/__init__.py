"""The state of one conversation, and every transition of it."""
