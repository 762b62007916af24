"""A copy of the working tree or of a commit, for tests that build from it or change it."""

import shutil
from pathlib import Path

from tests.support.commands import run
from tests.support.paths import ROOT


def copy_of_checkout(folder: Path) -> Path:
    leftovers = (".git", ".venv", ".hypothesis", ".*cache", "__pycache__", "build")
    return shutil.copytree(ROOT, folder / "checkout", ignore=shutil.ignore_patterns(*leftovers))


def checkout_of(commit: str, folder: Path) -> Path:
    run(
        "git", "-C", ROOT, "archive", f"--output={folder}/commit.tar", f"--prefix={commit}/", commit
    )
    run("tar", "--extract", f"--file={folder}/commit.tar", f"--directory={folder}")
    return folder / commit
