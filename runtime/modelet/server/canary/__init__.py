"""Gives a share of a stable pod's requests to the pods of its canary."""
