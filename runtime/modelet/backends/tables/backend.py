"""Serves any library's `Predictor`: its columns as a few tensors, and each method as an output."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from modelet.backends.tables.mlflow_signature import apply_signature
from modelet.backends.tables.predictor import Node, Predictor, Rows
from modelet.errors import (
    InferenceFailed,
    InvalidRequest,
    InvalidSignature,
    InvalidSpec,
    ModeletError,
    ModelLoadFailed,
    listed,
)
from modelet.model import (
    Classifier,
    Column,
    Cut,
    CutInfo,
    Hardware,
    Interrupt,
    ModelInfo,
    TableFile,
)
from modelet.tensors import MISSING_TEXT, STRING, Tensor, TensorSpec

_TYPES: dict[Node, np.dtype[Any]] = {
    "input": np.dtype(np.float64),
    "text": STRING,
    "integers": np.dtype(np.int64),
    "booleans": np.dtype(np.bool_),
}
_BLANKS: dict[Node, object] = {"input": np.nan, "text": MISSING_TEXT}
# Beyond this, the library is left to refuse a missing value, as finding out takes a run a column.
_MAX_TRIED_COLUMNS = 256
# A wider result is a vectorizer's, whose names would be its whole vocabulary.
_MAX_NAMED_OUTPUTS = 4096
_LONGEST_CAUSE = 300
# Nobody picks from a longer list.
_MAX_LISTED_CATEGORIES = 1000


class TableBackend:
    """Also the `LoadedModel`, as a table model is on its device once it has been read."""

    can_reset = False

    def __init__(self, predictor: Predictor, file: TableFile) -> None:
        if file.missing_value is not None and not predictor.takes_missing_value:
            raise InvalidSpec(
                "spec.model.missingValue is only for XGBoost's boosters, as any other model "
                "records what is missing. Remove it."
            )
        self._predictor, self._order = apply_signature(predictor, file)
        self._features = features = self._predictor.features
        self._places = {
            node: places
            for node in _TYPES
            if (places := [at for at, each in enumerate(features) if each.node == node])
        }
        self._example = {
            node: np.array([[_on_wire(features[at].example, node) for at in places]], _TYPES[node])
            for node, places in self._places.items()
        }
        self._outputs = self._find_outputs()
        self.cuts: dict[Cut, CutInfo] = {}

    def describe(self) -> ModelInfo:
        refused = self._refusing_missing()
        index_of = {at: i for places in self._places.values() for i, at in enumerate(places)}
        columns = [
            Column(
                each.name,
                each.node,
                index_of[at],
                takes_missing=each.node in _BLANKS and at not in refused,
                is_unused=each.is_unused,
                spaces_as_underscores=each.spaces_as_underscores,
                takes_integers=each.takes_integers,
                categories=_as_cells(each.categories or each.encoded, each.node),
                example=next(iter(_as_cells([each.example], each.node)), None),
            )
            for at, each in enumerate(self._features)
        ]
        return ModelInfo(
            whole=Cut(tuple(self._places), (next(iter(self._outputs)),)),
            uses_threads=False,
            holds_gil=self._predictor.holds_gil,
            classifier=self._classifier(),
            columns=[columns[at] for at in self._order],
            methods=tuple(self._outputs),
            examples={node: self._varied(node) for node in self._places},
        )

    def check(self, cut: Cut) -> frozenset[str]:
        if sorted(cut.inputs) != sorted(self._places):
            raise InvalidSignature(
                f"the model's inputs are {listed(self._places)}, not {listed(cut.inputs)}."
            )
        if unknown := [name for name in cut.outputs if name not in self._outputs]:
            raise InvalidSignature(
                f"the model has no output {listed(unknown)}. It has {listed(self._outputs)}."
            )
        return frozenset()

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> "TableBackend":
        self._predictor.use_threads(hardware.threads_per_worker)
        inputs: dict[str, TensorSpec] = {
            node: TensorSpec(node, _TYPES[node], (None, len(places)))
            for node, places in self._places.items()
        }
        for cut in cuts:
            self.cuts[cut] = CutInfo(
                inputs=[inputs[name] for name in cut.inputs],
                outputs=[self._outputs[name] for name in cut.outputs],
                row_dependence=self._predictor.row_dependence,
            )
        return self

    def run(
        self, cut: Cut, tensors: Sequence[Tensor], worker: int, interrupt: Interrupt | None = None
    ) -> list[Tensor]:
        specs = [self._outputs[name] for name in cut.outputs]
        if len({len(each) for each in tensors}) > 1:
            raise InvalidRequest(f"The inputs {listed(cut.inputs)} must have as many rows each.")
        if not len(tensors[0]):  # The libraries refuse an empty table.
            return [np.empty([n or 0 for n in spec.shape or ()], spec.dtype) for spec in specs]
        try:
            given = dict(zip(cut.inputs, tensors, strict=True))
            results = [self._call(name, given) for name in cut.outputs]
        except ModeletError:
            raise
        except Exception as error:
            if isinstance(error, ValueError | TypeError) or "CatBoostError" in repr(type(error)):
                raise InvalidRequest(f"The model refuses these rows. {_cause(error)}") from error
            raise InferenceFailed(f"The model failed. {_cause(error)}") from error
        return list(map(_fitted, results, specs))

    def reset(self) -> None:
        """It has no state."""

    def _call(self, method: str, given: dict[Any, Tensor]) -> Tensor:
        # Prepared for each method, as a step with `copy=False` changes what it is given.
        tensors = {
            node: _decoded(given[node]) if node == "text" else given[node].copy()
            for node in self._places
        }
        rows = Rows(self._features, tensors, self._places)
        return _as_tensor(self._predictor.methods[method](self._predictor.prepare(rows)))

    def _find_outputs(self) -> dict[str, TensorSpec]:
        """By running each method, which also shows that the model works in this environment."""
        outputs: dict[str, TensorSpec] = {}
        two_rows = {node: row.repeat(2, axis=0) for node, row in self._example.items()}
        for name in self._predictor.methods:
            try:
                result = self._call(name, two_rows)
                if result.shape[:1] != (2,):
                    raise ValueError("its result does not have a row for each row")
            except Exception as error:
                if outputs:
                    continue  # Such as predict_proba for several targets, which gives a list.
                raise ModelLoadFailed(
                    f"The model's `{name}` fails on a made-up row. {_cause(error)} If a column "
                    "needs values that the model does not record, log it with an MLflow signature, "
                    "or serve it as a class of the format Python."
                ) from error
            is_float = name == "transform" and result.dtype != STRING
            dtype = np.dtype(np.float64) if is_float else result.dtype
            names = self._transformed_names(result) if name == "transform" else ()
            outputs[name] = TensorSpec(name, dtype, (None, *result.shape[1:]), columns=names)
        return outputs

    def _transformed_names(self, result: Tensor) -> tuple[str, ...]:
        find = self._predictor.transformed_names
        if find and result[0].size <= _MAX_NAMED_OUTPUTS:
            with suppress(Exception):  # Any one of its steps may not know them.
                return tuple(map(str, find()))
        return ()

    def _classifier(self) -> Classifier | None:
        classes = self._predictor.classes
        if classes is None:
            return None
        scores = "predict_proba" if "predict_proba" in self._outputs else None
        return Classifier(None if scores else "predict", scores, tuple(map(str, classes)))

    def _refusing_missing(self) -> set[int]:
        features = self._features
        refused = {at for at, each in enumerate(features) if each.takes_missing is False}
        unknown = [at for at, each in enumerate(features) if each.takes_missing is None]
        groups = [unknown] if 0 < len(unknown) <= _MAX_TRIED_COLUMNS else []
        while groups:
            group = groups.pop()
            if self._runs_without(group):
                continue
            if len(group) == 1:
                refused.update(group)
            else:
                groups += [group[::2], group[1::2]]
        return refused

    def _runs_without(self, missing: list[int]) -> bool:
        row = {node: tensor.copy() for node, tensor in self._example.items()}
        for at in missing:
            if (node := self._features[at].node) in _BLANKS:
                row[node][0, self._places[node].index(at)] = _BLANKS[node]
        with suppress(Exception):
            self._call(next(iter(self._outputs)), row)
            return True
        return False

    def _varied(self, node: Node) -> Tensor:
        """Three rows that the model should take, and that differ where any number will do."""
        rows = self._example[node].repeat(3, axis=0)
        for index, at in enumerate(self._places[node]):
            if node == "input" and self._features[at].example is None:
                rows[:, index] *= (1, 2, 10)
        return rows


def _on_wire(value: object, node: Node) -> object:
    value = 1 if value is None else value
    return str(value).encode() if node == "text" else value


def _as_cells(values: Sequence[object], node: Node) -> tuple[Any, ...]:
    """Those that a caller can send in such a column."""
    if len(values) > _MAX_LISTED_CATEGORIES:
        return ()
    kinds = (str,) if node == "text" else (bool, int, float)
    plain = (each.item() if isinstance(each, np.generic) else each for each in values)
    return tuple(each for each in plain if type(each) in kinds)


def _decoded(text: Tensor) -> Tensor:
    try:
        values = [np.nan if each == MISSING_TEXT else each.decode() for each in text.flat]
    except UnicodeDecodeError as error:
        raise InvalidRequest("A column of text has bytes that are not UTF-8.") from error
    return np.array(values, object).reshape(text.shape)


def _as_tensor(result: Any) -> Tensor:
    """With one of the types in `_TYPES`."""
    if isinstance(result, list) and result and isinstance(result[0], np.ndarray):
        raise TypeError("it gives a list of arrays")
    tensor = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    if tensor.dtype.kind in "OUS":
        values = tensor.ravel().tolist()
        if all(isinstance(each, str | bytes) for each in values):
            encoded = [each.encode() if isinstance(each, str) else each for each in values]
            return np.array(encoded, STRING).reshape(tensor.shape)
        tensor = np.array(values).reshape(tensor.shape)
    if tensor.dtype.kind not in "biuf":
        raise TypeError("it gives a mix of text and numbers")
    wide = {"b": np.bool_, "f": np.float64}.get(tensor.dtype.kind, np.int64)
    return np.ascontiguousarray(tensor, wide)


def _fitted(result: Tensor, spec: TensorSpec) -> Tensor:
    if result.dtype.kind in "bi" and spec.dtype.kind == "f":
        result = result.astype(spec.dtype)
    if result.dtype != spec.dtype or not spec.declares(result.shape):
        found = TensorSpec(spec.name, result.dtype, result.shape)
        raise InferenceFailed(f"The model's `{spec.name}` gave {found}, and at first {spec}.")
    return result


def _cause(error: Exception) -> str:
    """Its first line, as libraries go on with advice on training, or with a stack."""
    line = next(iter(str(error).strip().splitlines()), "")[:_LONGEST_CAUSE]
    return f"{type(error).__name__}: {line.rstrip('.')}."
