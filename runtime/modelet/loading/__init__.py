"""Load time: from a URI's files to versions that are ready for requests."""
