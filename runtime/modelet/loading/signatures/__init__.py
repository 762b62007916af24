"""Binds the names that callers use to the nodes of a model."""
