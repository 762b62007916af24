"""Which revisions there should be, and with how many pods. Pure."""
