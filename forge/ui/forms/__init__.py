"""The open text as forms. Each control reads one place in it, and splices that place."""
