"""One module or folder for each kind of remote URI, and what they share."""
