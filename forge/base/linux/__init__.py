"""What only Linux tells of its file systems: which folders have changed, and what is mounted where."""
