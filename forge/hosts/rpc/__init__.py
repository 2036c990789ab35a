"""A typed client for `pi --mode rpc`."""
