"""A model's files become something that runs named tensors."""
