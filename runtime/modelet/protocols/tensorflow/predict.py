"""The row and columnar forms of `:predict`."""

import re
from typing import Any

from modelet.errors import InvalidRequest, Unsupported, listed
from modelet.lists import LISTS, LongList, Packed, pieces
from modelet.offload import PIECE_VALUES, leave_loop, values_in
from modelet.protocols.json.codec import (
    b64,
    jsonable,
    jsonable_rows,
    long_list,
    map_rows,
    map_strings,
)
from modelet.protocols.json.templates import NUMBERS, ListReader, can_key, cut_out
from modelet.protocols.tensorflow import DIALECT
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Positions, Signature
from modelet.serving.table import Table
from modelet.tensors import STRING, Tensor, format_shape
from modelet.values import Dialect, Stack, describe, is_b64

_ONLY_ROW = re.compile(rb'("instances"\s*:\s*\[\s*)(%b)' % NUMBERS)


def read_repeat(model: ServedModel, body: bytes | memoryview) -> tuple[Signature, Tensors] | None:
    """For one row of numbers, in a body that is otherwise the same as one given to `remember`."""
    rest, rows = cut_out(_ONLY_ROW, body)
    if known := model.cache.get(rest):
        signature, reader = known
        if (tensor := reader.read(rows[0])) is not None:
            return signature, [tensor]
    return None


def remember(
    model: ServedModel, body: bytes | memoryview, signature: Signature, tensors: Tensors
) -> None:
    """`body` has `instances`, and gave `tensors`."""
    if len(tensors) != 1 or tensors[0].shape[:1] != (1,) or signature.by_column:
        return
    rest, rows = cut_out(_ONLY_ROW, body)
    is_only_one = b"".join(rest).count(b'"instances"') == 1
    if is_only_one and can_key(rest) and (reader := ListReader.of(rows[0], tensors[0])):
        model.cache.keep(rest, (signature, reader))


def read(signature: Signature, document: dict[str, Any], dialect: Dialect) -> Tensors:
    if not signature.inputs:
        raise InvalidRequest(
            f"Signature {signature.name!r} has no inputs, so REST cannot call it. Use gRPC."
        )
    by_row = "instances" in document
    if by_row == ("inputs" in document):
        raise InvalidRequest(
            "The body must have exactly one of 'instances' (rows) and 'inputs' (columns), "
            f"but has {listed(document)}."
        )
    if signature.by_column and (table := _table_for(signature, document)):
        return table.read(document["instances" if by_row else "inputs"])
    if not by_row:
        return _read_columns(signature, document["inputs"], dialect)
    try:
        return _read_rows(signature, document["instances"], dialect)
    except Unsupported as error:  # TensorFlow Serving says 501 only in the columnar form.
        raise InvalidRequest(str(error)) from error


def is_by_row(signature: Signature, document: dict[str, Any]) -> bool:
    """Whether the reply has `predictions`, as KServe's has for a list in `inputs` too."""
    if "instances" in document:
        return True
    given, table = document["inputs"], signature.by_column
    if not table or type(given) is dict:
        return False
    return table.hides_inputs or _holds_records(given)


def _table_for(signature: Signature, document: dict[str, Any]) -> Table | None:
    """A graph's inputs take no object in `instances`, and no list of objects in `inputs`."""
    if "instances" in document:
        given = document["instances"]
        return signature.by_column if type(given) is dict else signature.table_for(given)
    given = document["inputs"]
    return signature.by_column if _holds_records(given) else signature.table_for(given)


def _holds_records(given: object) -> bool:
    return isinstance(given, list | LongList) and _is_named(next(iter(given), None))


def write(signature: Signature, results: Tensors, by_row: bool) -> object:
    key = "predictions" if by_row else "outputs"
    if len(results) == 1 and (results[0].ndim or not by_row):
        (name,) = signature.outputs
        return {key: _write_column(name, results[0])}
    outputs = dict(zip(signature.outputs, results, strict=True))
    if by_row:
        return {key: _write_rows(outputs)}
    return {key: {name: _write_column(name, tensor) for name, tensor in outputs.items()}}


def _is_named(value: object) -> bool:
    """An input may be called `b64`, as long as it is not given a lone string."""
    return type(value) is dict and not (is_b64(value) and type(value["b64"]) is str)


def _read_bare(signature: Signature, nested: object, dialect: Dialect) -> list[Tensor]:
    entry = signature.bare_input
    if entry is None:
        raise InvalidRequest(
            f"Signature {signature.name!r} has the inputs "
            f"{listed(each.name for each in signature.inputs)}, but got a value with no name. "
            "Send objects keyed by input."
        )
    tensor = entry.read(nested, dialect)
    return [tensor] if len(signature.inputs) == 1 else signature.complete({entry.name: tensor})


def _read_rows(signature: Signature, instances: Any, dialect: Dialect) -> list[Tensor]:
    if type(instances) is Packed:
        return _read_bare(signature, instances, dialect)
    if not isinstance(instances, LISTS) or not instances:
        raise InvalidRequest(f"'instances' must be a list of rows, but is {describe(instances)}.")
    if not _is_named(next(iter(instances))):
        return _read_bare(signature, instances, dialect)

    rows = len(instances)
    if rows * len(signature.inputs) > PIECE_VALUES:
        leave_loop()
    columns = [(each, Stack(rows, each.spec, each.title), Positions()) for each in signature.inputs]
    for start, piece in pieces(instances):
        _check_rows(signature, piece, start)
        for entry, stack, positions in columns:
            name = entry.name
            if given := [index for index, row in enumerate(piece, start) if name in row]:
                positions.add(given)
                stack.read([piece[index - start][name] for index in given], dialect, entry.null_as)
    return [
        entry.fill_gaps(entry.fit(stack.tensor), positions.all, rows)
        if positions.all
        else entry.default_for(rows)
        for entry, stack, positions in columns
    ]


def _check_rows(signature: Signature, instances: list[Any], start: int) -> None:
    for index, instance in enumerate(instances, start):
        if not _is_named(instance):
            raise InvalidRequest(
                f"instances[{index}] must be an object keyed by input, like instances[0], "
                f"but is {describe(instance)}."
            )
        if instance.keys() != signature.input_names:
            signature.refuse_unknown(instance, where=f"instances[{index}]")
            signature.require(instance, where=f"instances[{index}]")


def _read_columns(signature: Signature, inputs: Any, dialect: Dialect) -> list[Tensor]:
    if not _is_named(inputs):
        return _read_bare(signature, inputs, dialect)
    signature.check_ignoring_extras(inputs, where="'inputs'")
    given = (entry for entry in signature.inputs if entry.name in inputs)
    return signature.complete({each.name: each.read(inputs[each.name], dialect) for each in given})


def _write_rows(outputs: dict[str, Tensor]) -> object:
    row_counts = {tensor.shape[:1] for tensor in outputs.values()}
    if len(row_counts) > 1 or () in row_counts:
        shapes = ", ".join(f"{name!r} {format_shape(each.shape)}" for name, each in outputs.items())
        raise InvalidRequest(
            f"To answer in rows, all outputs need the same first dimension, but they are {shapes}. "
            "Send 'inputs' in place of 'instances'."
        )

    def write(rows: slice) -> object:
        columns = (
            map_rows(each[rows], b64)
            if _is_binary(name, each)
            else jsonable_rows(each[rows], DIALECT)
            for name, each in outputs.items()
        )
        return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]

    (rows,) = row_counts.pop() if row_counts else (0,)
    return long_list(rows, sum(map(values_in, outputs.values())), write)


def _write_column(name: str, tensor: Tensor) -> object:
    return map_strings(tensor, b64) if _is_binary(name, tensor) else jsonable(tensor, DIALECT)


def _is_binary(name: str, tensor: Tensor) -> bool:
    return name.endswith("_bytes") and tensor.dtype == STRING
