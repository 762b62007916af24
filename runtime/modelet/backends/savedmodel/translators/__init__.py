"""Builds SavedModels from the other files that TensorFlow can run."""
