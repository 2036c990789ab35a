"""The parts of one confined call: its plan, its launch, and what is kept of it until it ends."""
