"""Signatures, classify and regress, and the scheduler. Nothing here knows a wire format."""
