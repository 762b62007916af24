"""SavedModels, on TensorFlow's graph runtime."""

import os
from importlib.util import find_spec
from pathlib import Path

from modelet.errors import ModelLoadFailed
from modelet.model import Backend

# TensorFlow reads these from the environment alone, so they are set before it is imported.
# Its failures all reach us as exceptions, and it would log each bad request again.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# It would pick these kernels on some processors only, and say so whatever the log level.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# Otherwise the first session's thread count would hold for every later one.
os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
# A user's own Keras may be set to another.
os.environ["KERAS_BACKEND"] = "tensorflow"


def require_tensorflow(kind: str, formats: str) -> None:
    if find_spec("tensorflow") is None:
        raise ModelLoadFailed(
            f"The model is {kind}, and TensorFlow is not installed. In a cluster, set "
            f"spec.model.format to {formats}. Off it, run `pip install '.[tensorflow]'` in a "
            "checkout of Modelet."
        )


def open_model(path: Path) -> Backend:
    require_tensorflow("a SavedModel", "SavedModel")
    from modelet.backends.savedmodel.backend import SavedModelBackend

    return SavedModelBackend(path)
