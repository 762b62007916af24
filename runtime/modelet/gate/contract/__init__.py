"""What callers depend on: how it is derived, recorded and compared."""
