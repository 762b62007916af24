"""A copy of the working tree, for tests that build from it or change it."""

import shutil
from pathlib import Path

from tests.support.paths import ROOT


def copy_of_checkout(folder: Path) -> Path:
    leftovers = (".git", ".venv", ".hypothesis", ".*cache", "__pycache__", "build")
    return shutil.copytree(ROOT, folder / "checkout", ignore=shutil.ignore_patterns(*leftovers))
