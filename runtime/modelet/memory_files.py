"""Files that have no name, and so need no writable folder and leave nothing behind."""

import os
import tempfile


def memory_file() -> int:
    """The descriptor of a new one."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("modelet")
    with tempfile.TemporaryFile() as file:  # macOS
        return os.dup(file.fileno())
