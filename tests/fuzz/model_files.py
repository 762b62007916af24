"""Targets for the readers of model files. Any error but ModelLoadFailed is a fault."""

from pathlib import Path
from tempfile import TemporaryDirectory

from modelet.errors import ModelLoadFailed
from tests.fuzz.target import Target


def model_file_target(translate, seeds, *, store=Path.write_bytes, reshape=None, words=()):
    """`translate` takes a model's file and the graph's. `seeds` are bodies that it accepts.

    `store` makes the file of a body, which a format with checksums has to wrap.
    """

    def check(served, route, body):
        with TemporaryDirectory() as name:
            store(source := Path(name, "model"), body)
            try:
                translate(source, Path(name, "graph.onnx"))
            except ModelLoadFailed:
                return False
        return True

    return Target([("a file", seed) for seed in seeds], check, reshape, words)
