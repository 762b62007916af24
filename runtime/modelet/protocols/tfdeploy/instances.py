"""One instance becomes the tensors of one run, and that run's outputs one prediction."""

import math
from collections.abc import Sequence
from typing import Any

from modelet.errors import InvalidRequest, listed
from modelet.protocols.json.codec import jsonable
from modelet.protocols.shapes import takes_a_row
from modelet.serving.signature import Input, Signature
from modelet.tensors import Tensor, format_shape
from modelet.values import STRICT, describe, is_b64, to_tensor


def read(signature: Signature, instance: Any) -> list[Tensor]:
    if type(instance) is not dict or (is_b64(instance) and "b64" not in signature.input_names):
        if signature.bare_input is None:
            raise InvalidRequest(
                f"It must be an object keyed by input, but is {describe(instance)}. The inputs "
                f"of signature {signature.name!r} are {listed(e.name for e in signature.inputs)}."
            )
        instance = {signature.bare_input.name: instance}
    signature.check_ignoring_extras(instance, where="It")
    given = (entry for entry in signature.inputs if entry.name in instance)
    return signature.complete({each.name: _tensor(each, instance[each.name]) for each in given})


def write(signature: Signature, runs: Sequence[Sequence[Tensor]]) -> list[object]:
    by_row = any(takes_a_row(entry.spec) for entry in signature.inputs)
    return [
        {
            name: jsonable(each[0, ...] if by_row and each.shape[:1] == (1,) else each, STRICT)
            for name, each in zip(signature.outputs, outputs, strict=True)
        }
        for outputs in runs
    ]


def _tensor(entry: Input, value: object) -> Tensor:
    spec = entry.spec
    if not takes_a_row(spec) or entry.default_is_stored:
        return entry.read(value, STRICT)
    assert spec.shape
    tensor = to_tensor(value, spec, STRICT, what=entry.title, null_as=entry.null_as)
    if spec.declares((1, *tensor.shape)):
        return tensor[None]
    if spec.declares(tensor.shape) and len(tensor) == 1:
        return tensor
    shape = [1 if size is None else size for size in spec.shape]
    # Other nestings of the right size, such as a transposed one, would be silently scrambled.
    sizes = _longer_than_one(tensor.shape)
    if tensor.size == math.prod(shape) and (len(sizes) <= 1 or sizes == _longer_than_one(shape)):
        return tensor.reshape(shape)
    raise InvalidRequest(
        f"{entry.title} must be one row of {spec}, but got shape {format_shape(tensor.shape)}."
    )


def _longer_than_one(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
