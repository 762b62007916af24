"""ONNX models, on onnxruntime."""

from pathlib import Path

from modelet.model import Backend


def open_model(path: Path, *, may_change: bool = True) -> Backend:
    try:
        from modelet.backends.onnx.backend import OnnxBackend
    except ImportError as error:
        from modelet.backends.onnx.driver import explain_failed_import

        raise explain_failed_import(error) from error
    return OnnxBackend(path, may_change=may_change)


def open_build(path: Path) -> Backend:
    """A graph that a translator wrote. Nobody else writes to it, so its weights are not copied."""
    return open_model(path, may_change=False)
