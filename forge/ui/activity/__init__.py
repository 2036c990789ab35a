"""The screens about what has happened in this project: the agent's changes, and what the person has always allowed."""
