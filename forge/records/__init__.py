"""What past runs left on disk: Forge's audit log and Pi's session files."""
