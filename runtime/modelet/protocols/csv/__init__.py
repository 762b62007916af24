"""CSV, for the routes that take or give it, and for `modelet score`."""
