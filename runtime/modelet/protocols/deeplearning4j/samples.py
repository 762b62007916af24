"""Analytics Zoo's form: for each sample, a JTensor for each input, without the batch dimension."""

from collections.abc import Sequence
from typing import Any

from modelet.errors import InvalidRequest
from modelet.protocols.deeplearning4j import one_for_each_input
from modelet.protocols.json.codec import jsonable_rows
from modelet.protocols.shapes import count_elements
from modelet.serving.signature import Input, Signature
from modelet.tensors import Tensor, format_shape
from modelet.values import STRICT, describe, to_tensor

USE_INPUTS = "Send 'inputs' in place of 'samples'."


def read(signature: Signature, samples: object) -> list[Tensor]:
    if type(samples) is not list or not samples:
        raise InvalidRequest(f"'samples' must be a list of samples, but is {describe(samples)}.")
    for index, sample in enumerate(samples):
        one_for_each_input(signature, sample, "a JTensor", where=f"samples[{index}]")
    return [
        _stack(entry, [sample[position] for sample in samples], position)
        for position, entry in enumerate(signature.inputs)
    ]


def write(signature: Signature, outputs: Sequence[Tensor], samples: int) -> object:
    columns = []
    for name, output in zip(signature.outputs, outputs, strict=True):
        if output.shape[:1] != (samples,):
            raise InvalidRequest(
                f"The output {name!r} has shape {format_shape(output.shape)}, which is not a row "
                f"for each of {samples} samples. {USE_INPUTS}"
            )
        rows = jsonable_rows(output.reshape(samples, output.size // samples), STRICT)
        columns.append([{"data": row, "shape": output.shape[1:]} for row in rows])
    return list(zip(*columns, strict=True))


def _stack(entry: Input, jtensors: Sequence[Any], position: int) -> Tensor:
    shapes = []
    for index, jtensor in enumerate(jtensors):
        where = f"samples[{index}][{position}], for input {entry.name!r},"
        shapes.append(_checked_shape(jtensor, where))
        if shapes[-1] != shapes[0]:
            raise InvalidRequest(
                f"{where} has shape {shapes[-1]}, but the first sample's is {shapes[0]}. "
                "Send samples of different shapes in separate requests."
            )
    shape = (len(jtensors), *shapes[0])
    count_elements(shape, where=f"The stack of samples for input {entry.name!r}")
    data = [jtensor["data"] for jtensor in jtensors]
    what = f"The samples' data for input {entry.name!r}"
    table = to_tensor(data, entry.spec, STRICT, what=what, null_as=entry.null_as)
    if table.ndim != 2:
        raise InvalidRequest(f"{what} must be flat lists, but is nested.")
    try:
        return entry.fit(table.reshape(shape))
    except InvalidRequest as error:
        raise InvalidRequest(
            f"{entry.title} must be {entry.spec}, but the samples stack to {format_shape(shape)}. "
            "A JTensor's shape leaves out the first dimension."
        ) from error


def _checked_shape(jtensor: Any, where: str) -> list[int]:
    if type(jtensor) is not dict or jtensor.keys() != {"data", "shape"}:
        raise InvalidRequest(
            f"{where} must be an object of 'data' and 'shape', but is {describe(jtensor)}."
        )
    for key, value in jtensor.items():
        if type(value) is not list:
            raise InvalidRequest(f"{where} must have a list in {key!r}, but has {describe(value)}.")
    shape = [int(n) if type(n) is float and n.is_integer() else n for n in jtensor["shape"]]
    count = count_elements(shape, where=where)
    if count != len(jtensor["data"]):
        raise InvalidRequest(
            f"{where} has shape {shape}, which takes a flat list of {count} values, "
            f"but its data is {describe(jtensor['data'])}."
        )
    return shape
