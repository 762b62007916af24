"""Modelet's runtime. The names here are public, as are `modelet.adapters` and `modelet.spec`."""

import os

from modelet.errors import CallFailed, InvalidRequest
from modelet.python_api import Model

__all__ = ["CallFailed", "InvalidRequest", "Model"]

# onnxruntime starts a telemetry client on import, so this cannot wait for the backend.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
