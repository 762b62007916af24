"""Puts a server together: the dispatcher, tokens, pages, canary, telemetry, start and drain."""
