"""Measures Modelet beside other model servers. `make bench` runs it."""
