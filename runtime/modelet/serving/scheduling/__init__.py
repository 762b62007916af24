"""The queue, and how its requests are merged, split and timed."""
