"""The API server: client, login, watches, cache, Lease and work queue."""
