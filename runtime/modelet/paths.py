"""Checks on paths. They are apart from the spec, which a worker process is too small to import."""

import re

LEAVES_FOLDER = "^/|(^|/)[.][.](/|$)"
# How Python holds the bytes of a path that are not UTF-8.
NOT_UTF8 = re.compile("[\ud800-\udfff]")


def leaves_folder(path: str) -> bool:
    return bool(re.search(LEAVES_FOLDER, path))
