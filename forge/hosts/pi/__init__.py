"""The bridge between Pi's extension API and Forge."""
