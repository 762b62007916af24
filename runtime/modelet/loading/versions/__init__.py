"""Keeps the loaded versions of each model in step with its folder and its policy."""
