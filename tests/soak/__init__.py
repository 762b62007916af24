"""A real server under good, bad and abandoned requests, while versions change and workers die."""
