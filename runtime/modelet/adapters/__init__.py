"""Callers' own objects become a model's ordered tensors, and back.

The names here are public, for the Python adapters that users write. The modules are internal.
"""

from modelet.adapters.python_api import Adapter, Context, ImageGeometry, Tokens
from modelet.errors import CallFailed, InvalidRequest
from modelet.tensors import Tensor

__all__ = [
    "Adapter",
    "CallFailed",
    "Context",
    "ImageGeometry",
    "InvalidRequest",
    "Tensor",
    "Tokens",
]
