"""Pure functions from a preset and a conversation to the request that the model sees."""
