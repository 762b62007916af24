"""All that the JSON of an inference request says, apart from its id and its inputs' values.

A client sends the same envelope again and again, so each is checked once and then remembered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import orjson

from modelet.errors import InvalidRequest
from modelet.lists import LongList, Packed, as_list
from modelet.protocols.open_inference.inference import MAX_REMEMBERED_BYTES, Inference, Parameters
from modelet.protocols.open_inference.tables import start_inference
from modelet.serving.model import ServedModel
from modelet.serving.signature import Input
from modelet.values import INTEGERS, MINUS_ZERO, describe

T = TypeVar("T")

_KINDS: dict[type, str] = {
    str: "a string",
    list: "a list",
    dict: "an object",
    bool: "a boolean",
    int: "a whole number",
}


class Announced(NamedTuple):
    entry: Input
    shape: tuple[int, ...]
    binary_size: int | None


@dataclass(frozen=True, slots=True)
class Envelope:
    inference: Inference
    inputs: list[Announced]
    binary: dict[str, bool]
    """For each output that was asked for by name, whether it is wanted in binary."""
    all_binary: bool
    shapes: Sequence[tuple[int, ...]] = ()


def open_envelope(model: ServedModel, document: dict[str, Any]) -> tuple[Envelope, list[object]]:
    """The envelope, and each input's `data`, which is taken out of `document`."""
    document.pop("id", None)
    values = []
    document["inputs"] = inputs = _objects(document, "inputs")
    for given in inputs:
        data = given.get("data")
        given["data"] = data is not None
        values.append(data)
    try:
        spelling = orjson.dumps(document)
    except TypeError:
        return _check(model, document), values
    if (envelope := model.cache.get(spelling)) is None:
        envelope = _check(model, document)
        # orjson spells NaN as null, and the two must not share a result.
        if len(spelling) <= MAX_REMEMBERED_BYTES and b"null" not in spelling:
            model.cache.keep(spelling, envelope)
    return envelope, values


def field(holder: Parameters, key: str, kind: type[T], where: str, default: T | None = None) -> T:
    """null counts as absent. With no default, the field is required."""
    value = holder.get(key)
    if type(value) is Packed or type(value) is LongList:
        value = as_list(value)
    elif value is MINUS_ZERO:
        value = 0
    if type(value) is kind:
        return value
    if value is None and default is not None:
        return default
    found = describe(value) if key in holder else "missing"
    raise InvalidRequest(f"{key!r} in {where} must be {_KINDS[kind]}, but is {found}.")


def _check(model: ServedModel, document: dict[str, Any]) -> Envelope:
    parameters = field(document, "parameters", dict, "the request", {})
    announced = ((given.get("name"), given.get("datatype")) for given in document["inputs"])
    inference = start_inference(model, parameters, announced)
    inputs = [_check_input(inference, given) for given in document["inputs"]]
    all_binary = field(parameters, "binary_data_output", bool, "the parameters", False)
    binary = {}
    for output in _objects(document, "outputs", []):
        name = field(output, "name", str, "an output")
        options = field(output, "parameters", dict, "an output", {})
        inference.ask_for(name, options)
        binary[name] = field(options, "binary_data", bool, "an output's parameters", all_binary)
    return Envelope(inference, inputs, binary, all_binary, [each.shape for each in inputs])


def _check_input(inference: Inference, given: dict[str, Any]) -> Announced:
    name = field(given, "name", str, "an input")
    where = f"input {name[:120]!r}"
    shape = field(given, "shape", list, where)
    if not set(map(type, shape)) <= INTEGERS:
        raise InvalidRequest(f"'shape' in {where} must hold only whole numbers.")
    parameters = field(given, "parameters", dict, where, {})
    entry = inference.expect(name, field(given, "datatype", str, where), shape, parameters)
    if given["data"] == ("binary_data_size" in parameters):
        raise InvalidRequest(
            f"{entry.title} needs exactly one of 'data' and the parameter binary_data_size."
        )
    size = None if given["data"] else field(parameters, "binary_data_size", int, where)
    return Announced(entry, tuple(shape), size)


def _objects(
    document: Parameters, key: str, default: list[Any] | None = None
) -> list[dict[str, Any]]:
    items = field(document, key, list, "the request", default)
    for item in items:
        if type(item) is not dict:
            raise InvalidRequest(f"{key!r} must hold objects, but has {describe(item)}.")
    return items
