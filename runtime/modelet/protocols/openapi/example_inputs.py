"""Inputs for the examples. They are made up, and written out only if they are asked for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import orjson

from modelet.protocols.json.codec import b64
from modelet.serving.cells import TableColumn
from modelet.serving.examples import encode_examples
from modelet.serving.model import ServedModel
from modelet.serving.signature import Input, Signature
from modelet.tensors import TensorSpec

# No zero, which breaks divisions and logarithms. The float has a fraction because a browser writes
# 1.0 as 1, which is an integer to a SavedModel's example parser.
_VALUES: dict[str, object] = {"f": 0.5, "i": 1, "u": 1, "b": True, "O": "ABC"}
# For variable dimensions. A picture has to survive being halved five times.
_FREE_SIZE = 8
_PICTURE_SIZE = 32


@dataclass(frozen=True)
class ExampleTensor:
    """A tensor that holds one value throughout, or, for a list, that row throughout."""

    value: object
    shape: tuple[int, ...]

    @property
    def row(self) -> "ExampleTensor":
        return ExampleTensor(self.value, self.shape[1:])

    @property
    def flat(self) -> "ExampleTensor":
        return ExampleTensor(self.value, (math.prod(self.shape),))

    def nested(self) -> object:
        nested = self.value
        for size in reversed(self.shape[:-1] if type(nested) is list else self.shape):
            nested = [nested] * size
        return nested


def dump_examples(document: object) -> bytes:
    return orjson.dumps(
        document, default=ExampleTensor.nested, option=orjson.OPT_PASSTHROUGH_DATACLASS
    )


def count_values(body: object) -> int:
    match body:
        case ExampleTensor():
            return math.prod(body.shape)
        case dict():
            return sum(map(count_values, body.values()))
        case list():
            return sum(map(count_values, body))
        case _:
            return 0


def cell(column: TableColumn) -> object:
    return _VALUES[column.dtype.kind] if column.example is None else column.example


def required(signature: Signature) -> list[Input]:
    """Examples leave the others out, as a default is likelier to suit the model."""
    return [entry for entry in signature.inputs if entry.default is None]


def tensors(
    model: ServedModel, signature: Signature, entries: Iterable[Input]
) -> dict[str, ExampleTensor]:
    """One row for each input, by name."""
    # For an input of unknown rank, the outputs are the only hint.
    scalar = all(spec.shape == () for spec in signature.outputs.values())
    made = {each.name: _tensor(model, each.spec, () if scalar else (1, 1)) for each in entries}
    return _with_known_cells(made, signature)


def features(model: ServedModel, signature: Signature) -> list[TensorSpec] | None:
    """Those of an example to classify or regress. None if no example could fill the inputs."""
    if signature.parsed is not None:
        return _parsed_features(model, signature.inputs[0].spec)
    specs = []
    for entry in required(signature):
        count = _values_in_an_example(entry)
        if count is None:
            return None
        # Nothing says how long each feature is, but only their total is checked.
        share, rest = divmod(count, len(entry.features))
        for index, name in enumerate(entry.features):
            specs.append(TensorSpec(name, entry.spec.dtype, (share + (index < rest),)))
    return specs


def example(features: Iterable[TensorSpec], signature: Signature) -> dict[str, ExampleTensor]:
    return _with_known_cells(_made_up(features), signature)


def _with_known_cells(
    made: dict[str, ExampleTensor], signature: Signature
) -> dict[str, ExampleTensor]:
    """A table model may refuse a category that it does not know."""
    table = signature.table
    if not table or all(each.example is None for each in table.columns):
        return made
    cells = list(map(cell, table.columns))
    known = dict(zip(table.names, cells, strict=True))
    if table.whole_name:
        known[table.whole_name] = cells if len(cells) > 1 else cells[0]
    return {name: ExampleTensor(known.get(name, e.value), e.shape) for name, e in made.items()}


def _made_up(features: Iterable[TensorSpec]) -> dict[str, ExampleTensor]:
    return {
        each.name: ExampleTensor(
            _VALUES[each.dtype.kind], () if each.shape == (1,) else _shape(each)
        )
        for each in features
    }


def _parsed_features(model: ServedModel, node: TensorSpec) -> list[TensorSpec]:
    """All that the stored signatures parse from `node`, which a declared one may feed too."""
    found = {
        feature.name: feature
        for each in model.signatures.values()
        if each.inputs and each.inputs[0].spec.name == node.name
        for feature in each.parsed or ()
    }
    return list(found.values())


def _tensor(model: ServedModel, spec: TensorSpec, guess: tuple[int, ...]) -> ExampleTensor:
    parsed = _parsed_features(model, spec)
    if not parsed:
        return ExampleTensor(_VALUES[spec.dtype.kind], _shape(spec, guess))
    values = {name: each.nested() for name, each in _made_up(parsed).items()}
    return ExampleTensor(b64(encode_examples([values])[0]), _shape(spec, (1,)))


def _shape(spec: TensorSpec, guess: tuple[int, ...] = ()) -> tuple[int, ...]:
    declared = guess if spec.shape is None else spec.shape
    free = _PICTURE_SIZE if len(declared) >= 4 else _FREE_SIZE
    return tuple(
        size if size is not None else free if axis else 1 for axis, size in enumerate(declared)
    )


def _values_in_an_example(entry: Input) -> int | None:
    spec, features = entry.spec, len(entry.features)
    if spec.shape is None:
        return features
    row = spec.shape[1:] if spec.has_rows else spec.shape
    fixed = math.prod(size for size in row if size is not None)
    if None not in row:
        return fixed if fixed >= features else None
    if spec.has_rows and row.count(None) == 1:
        return fixed * (features if features > 1 else _FREE_SIZE) or None
    return None
