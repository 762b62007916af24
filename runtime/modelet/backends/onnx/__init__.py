"""ONNX models, on onnxruntime."""

from pathlib import Path

from modelet.model import Backend
from modelet.spec.inference import Inference


def open_model(path: Path, inference: Inference) -> Backend:
    try:
        from modelet.backends.onnx.backend import OnnxBackend
    except ImportError as error:
        from modelet.backends.onnx.driver import explain_failed_import

        raise explain_failed_import(error) from error
    return OnnxBackend(path, allow_tf32=inference.allow_tf32)
