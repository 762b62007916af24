"""Sockets, TLS, framing and draining. Nothing here knows a model."""
