"""The kinds of model file: how each is recognised, and which files belong to it."""
