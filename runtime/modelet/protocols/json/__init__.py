"""JSON with tensors in it, for every protocol that carries it."""
