"""Asks the original libraries, which run in an environment of their own."""

import json
import subprocess
from pathlib import Path

from tests.support.paths import CACHE

PYTHON = CACHE / "examples/venv/bin/python"
TEXTS = ["Dull.", "A charming, often affecting journey.", "Ça n'était pas très bon… 😴 " * 9]


def original(*call):
    return originals(call)[0]


def originals(*calls):
    """In one process, as importing the libraries is slow."""
    script = Path(__file__).with_name("original.py")
    done = subprocess.run([PYTHON, script], input=json.dumps(calls), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
