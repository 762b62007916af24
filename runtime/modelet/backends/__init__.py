"""A model's files become something that runs named tensors."""

from importlib.util import find_spec
from pathlib import Path

from modelet.errors import ModelLoadFailed
from modelet.model import Backend
from modelet.spec.inference import Inference
from modelet.spec.model import Format


def open_backend(found: Format, path: Path, inference: Inference) -> Backend:
    """Each backend is imported only when a model needs it, as both are slow to import."""
    if found == "ONNX":
        try:
            from modelet.backends.onnx.backend import OnnxBackend
        except ImportError as error:
            from modelet.backends.onnx.driver import explain_failed_import

            raise explain_failed_import(error) from error
        return OnnxBackend(path, allow_tf32=inference.allow_tf32)
    if find_spec("tensorflow") is None:
        raise ModelLoadFailed(
            "The model is a SavedModel, and TensorFlow is not installed. In a cluster, set "
            "spec.model.format to SavedModel. Off it, run `pip install '.[tensorflow]'` in a "
            "checkout of Modelet."
        )
    from modelet.backends.savedmodel.backend import SavedModelBackend

    return SavedModelBackend(path)
