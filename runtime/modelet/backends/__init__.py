"""A model's files become something that runs named tensors. Only a worker process imports these."""
