"""A real server under a long mix of good, bad and abandoned requests, while its versions change."""
