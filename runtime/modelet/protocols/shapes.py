"""The shapes in requests. One that is declared is checked before anything is allocated for it."""

import json
import math
from collections.abc import Sequence
from typing import Any

from modelet.errors import InvalidRequest
from modelet.tensors import TensorSpec
from modelet.values import INTEGERS, MAX_RANK, describe

# No bytes limit the other sizes of an empty tensor, yet defaults and outputs grow with them.
_MAX_EMPTY_EXTENT = 2**20


def count_elements(shape: Sequence[Any], *, where: str) -> int:
    if len(shape) > MAX_RANK:
        raise InvalidRequest(f"{where} has a shape of over {MAX_RANK} dimensions.")
    for size in shape:
        if type(size) not in INTEGERS or not 0 <= size < 2**63:
            raise InvalidRequest(
                f"{where} has {describe(size)} in its shape {_shown(shape)}, which is no size. "
                "Give whole numbers, with none negative."
            )
    if 0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:
        raise InvalidRequest(
            f"{where} is empty, but the rest of its shape {_shown(shape)} is huge. Its other sizes "
            f"may multiply to at most {_MAX_EMPTY_EXTENT}."
        )
    return int(math.prod(shape))


def takes_a_row(spec: TensorSpec) -> bool:
    """Unlike `has_rows`, false for an unknown rank: tfdeploy feeds that as it comes."""
    return spec.shape is not None and spec.has_rows


def _shown(shape: Sequence[Any]) -> str:
    return json.dumps(list(shape))[:200]
