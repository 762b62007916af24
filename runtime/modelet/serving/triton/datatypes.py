"""The names that Triton and the Open Inference protocol have for types."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from modelet.tensors import STRING

# Each type that a backend serves, but for the complex ones, which have no name here.
DATATYPES: Mapping[np.dtype[Any], str] = {
    np.dtype(np.bool_): "BOOL",
    **{np.dtype(f"{u}int{n}"): f"{u}int{n}".upper() for u in ("", "u") for n in (8, 16, 32, 64)},
    **{np.dtype(f"float{n}"): f"FP{n}" for n in (16, 32, 64)},
    np.dtype(ml_dtypes.bfloat16): "BF16",
    STRING: "BYTES",
}


def datatype(dtype: np.dtype[Any]) -> str:
    """As requests have it."""
    return DATATYPES[dtype]


def config_type(dtype: np.dtype[Any]) -> str:
    """As a model's configuration has it."""
    return "TYPE_STRING" if dtype == STRING else f"TYPE_{datatype(dtype)}"
