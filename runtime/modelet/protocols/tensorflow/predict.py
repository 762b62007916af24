"""The row and columnar forms of `:predict`."""

from typing import Any

from modelet.errors import InvalidRequest, Unsupported, listed
from modelet.protocols.json.codec import b64, jsonable, jsonable_rows, map_strings
from modelet.protocols.tensorflow import DIALECT
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.tensors import STRING, Tensor, format_shape
from modelet.values import Dialect, Packed, describe, is_b64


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
    if not by_row:
        return _read_columns(signature, document["inputs"], dialect)
    try:
        return _read_rows(signature, document["instances"], dialect)
    except Unsupported as error:  # TensorFlow Serving says 501 only in the columnar form.
        raise InvalidRequest(str(error)) from error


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
    if type(instances) is not list or not instances:
        raise InvalidRequest(f"'instances' must be a list of rows, but is {describe(instances)}.")
    if not _is_named(instances[0]):
        return _read_bare(signature, instances, dialect)

    for index, instance in enumerate(instances):
        if not _is_named(instance):
            raise InvalidRequest(
                f"instances[{index}] must be an object keyed by input, like instances[0], "
                f"but is {describe(instance)}."
            )
        if instance.keys() != signature.input_names:
            signature.refuse_unknown(instance, where=f"instances[{index}]")
            signature.require(instance, where=f"instances[{index}]")
    tensors = []
    for entry in signature.inputs:
        positions = [index for index, instance in enumerate(instances) if entry.name in instance]
        if positions:
            given = entry.read([instances[index][entry.name] for index in positions], dialect)
            tensors.append(entry.fill_gaps(given, positions, len(instances)))
        else:
            tensors.append(entry.default_for(len(instances)))
    return tensors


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
    columns = (
        map_strings(tensor, b64) if _is_binary(name, tensor) else jsonable_rows(tensor, DIALECT)
        for name, tensor in outputs.items()
    )
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]


def _write_column(name: str, tensor: Tensor) -> object:
    return map_strings(tensor, b64) if _is_binary(name, tensor) else jsonable(tensor, DIALECT)


def _is_binary(name: str, tensor: Tensor) -> bool:
    return name.endswith("_bytes") and tensor.dtype == STRING
