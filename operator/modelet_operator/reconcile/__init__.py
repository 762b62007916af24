"""One pass over one service."""
