"""Rules for paths. They are apart from the spec, which would make a worker process larger."""

import re

LEAVES_FOLDER = "^/|(^|/)[.][.](/|$)"
# How Python holds the bytes of a path that are not UTF-8.
NOT_UTF8 = re.compile("[\ud800-\udfff]")


def leaves_folder(path: str) -> bool:
    return bool(re.search(LEAVES_FOLDER, path))


def scratch_prefix(pid: int) -> str:
    """For a worker process's temporary folders, which the server removes if it crashes."""
    return f"modelet-worker-{pid}-"
