"""Checks pipelines against the models that are loaded, and binds them to those."""
