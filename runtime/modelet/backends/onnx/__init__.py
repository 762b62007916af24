"""ONNX models, on onnxruntime."""

from pathlib import Path

from modelet.model import Backend


def open_model(path: Path) -> Backend:
    try:
        from modelet.backends.onnx.backend import OnnxBackend
    except ImportError as error:
        from modelet.backends.onnx.driver import explain_failed_import

        raise explain_failed_import(error) from error
    return OnnxBackend(path)
