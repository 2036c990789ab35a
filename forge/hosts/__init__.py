"""The programs that drive Forge, and what is known about their versions."""
