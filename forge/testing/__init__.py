"""Real Pi against a scripted model, for the demo, the probes and the tests."""
