"""Triton's `config.pbtxt`. A key that affects answers is honoured, or refused by name."""
