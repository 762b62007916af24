"""Analytics Zoo's form: for each sample, a JTensor for each input, without the batch dimension."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from modelet.errors import InvalidRequest
from modelet.lists import LISTS, pieces
from modelet.offload import values_in
from modelet.protocols.deeplearning4j import one_for_each_input
from modelet.protocols.json.codec import jsonable_rows, long_list
from modelet.protocols.shapes import count_elements
from modelet.serving.signature import Input, Signature
from modelet.tensors import Tensor, format_shape
from modelet.values import MAX_RANK, STRICT, Stack, describe

USE_INPUTS = "Send 'inputs' in place of 'samples'."


def read(signature: Signature, samples: object) -> list[Tensor]:
    if not isinstance(samples, LISTS) or not samples:
        raise InvalidRequest(f"'samples' must be a list of samples, but is {describe(samples)}.")
    stacks = [Stack(len(samples), entry.spec, _title(entry)) for entry in signature.inputs]
    shapes: dict[int, list[int]] = {}
    for start, piece in pieces(samples):
        given = [
            one_for_each_input(signature, sample, "a JTensor", where=f"samples[{index}]")
            for index, sample in enumerate(piece, start)
        ]
        for position, (entry, stack) in enumerate(zip(signature.inputs, stacks, strict=True)):
            for index, sample in enumerate(given, start):
                where = f"samples[{index}][{position}], for input {entry.name!r},"
                shape = _checked_shape(sample[position], where)
                if shape != shapes.setdefault(position, shape):
                    raise InvalidRequest(
                        f"{where} has shape {shape}, but the first sample's is {shapes[position]}. "
                        "Send samples of different shapes in separate requests."
                    )
            stack.read([sample[position]["data"] for sample in given], STRICT, entry.null_as)
    return [
        _shaped(entry, stack.tensor, (len(samples), *shapes[position]))
        for position, (entry, stack) in enumerate(zip(signature.inputs, stacks, strict=True))
    ]


def write(signature: Signature, outputs: Sequence[Tensor], samples: int) -> object:
    for name, output in zip(signature.outputs, outputs, strict=True):
        if output.shape[:1] != (samples,):
            raise InvalidRequest(
                f"The output {name!r} has shape {format_shape(output.shape)}, which is not a row "
                f"for each of {samples} samples. {USE_INPUTS}"
            )

    def write_some(part: slice) -> object:
        columns = []
        for output in outputs:
            rows = jsonable_rows(output.reshape(samples, output.size // samples)[part], STRICT)
            columns.append([{"data": row, "shape": output.shape[1:]} for row in rows])
        return list(zip(*columns, strict=True))

    return long_list(samples, sum(map(values_in, outputs)), write_some)


def _title(entry: Input) -> str:
    return f"The samples' data for input {entry.name!r}"


def _shaped(entry: Input, table: Tensor, shape: tuple[int, ...]) -> Tensor:
    count_elements(shape, where=f"The stack of samples for input {entry.name!r}")
    if table.ndim != 2:
        raise InvalidRequest(f"{_title(entry)} must be flat lists, but is nested.")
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
        if not isinstance(value, LISTS):
            raise InvalidRequest(f"{where} must have a list in {key!r}, but has {describe(value)}.")
    sizes = islice(jtensor["shape"], MAX_RANK + 1)
    shape = [int(n) if type(n) is float and n.is_integer() else n for n in sizes]
    count = count_elements(shape, where=where)
    if count != len(jtensor["data"]):
        raise InvalidRequest(
            f"{where} has shape {shape}, which takes a flat list of {count} values, "
            f"but its data is {describe(jtensor['data'])}."
        )
    return shape
