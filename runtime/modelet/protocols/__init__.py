"""One folder for each wire protocol: bytes to a call on `serving`, and back."""
