"""Modelet's own CPU kernels for transformers. Their source is in runtime/kernels."""
