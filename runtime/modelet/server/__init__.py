"""The HTTP server around the protocols: routing, metrics, probes and shutdown."""
