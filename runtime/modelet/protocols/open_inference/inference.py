"""One inference request, whichever transport it came by."""

import math
from collections.abc import Awaitable, Collection, Mapping, Sequence
from operator import is_
from typing import Any

import numpy as np

from modelet.budget import take
from modelet.errors import InferenceFailed, InvalidRequest, Unsupported, listed, quoted
from modelet.offload import PIECE_VALUES, leave_loop, slices
from modelet.protocols.open_inference.raw import from_flat
from modelet.protocols.shapes import count_elements
from modelet.serving.model import ServedModel
from modelet.serving.row_axes import not_by_row
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Input, Signature
from modelet.serving.triton.datatypes import DATATYPES, datatype
from modelet.serving.triton.shapes import served_config, why_labels_misfit
from modelet.tensors import Tensor
from modelet.values import INTEGERS, STRICT, describe, strings, to_tensor

Parameters = Mapping[str, object]

_SEQUENCE_PARAMETERS = ("sequence_id", "sequence_start", "sequence_end")
# A request's description is remembered only if it is short.
MAX_REMEMBERED_BYTES = 4096
# For each score: its negative, its rank, and room to sort.
_RANKING_BYTES = 32


class Inference:
    """What a request asks for, apart from its values. It serves any that asks the same.

    A transport announces each input and asks for each output. For each request it then has the
    tensors arranged, runs them, and has the results presented.
    """

    def __init__(self, model: ServedModel, signature: Signature) -> None:
        self.signature = signature
        config = served_config(signature)
        limit = model.source.spec.inference.max_batch_size
        self._max_rows = limit if config and config.max_batch_size else None
        self._given: list[Input] = []
        self._is_in_order = not signature.inputs
        self._positions = {name: position for position, name in enumerate(signature.outputs)}
        self._sources = dict.fromkeys(signature.outputs, signature)
        self._wanted: dict[str, int] = {}

    def expect(
        self, name: str, given_type: str, shape: Sequence[int], parameters: Parameters
    ) -> Input:
        """Check what a request says of an input, before its data is read."""
        entry = self._find_input(name, given_type, parameters)
        if parameters:
            _refuse_shared_memory(entry.title, parameters)
        count_elements(shape, where=entry.title)
        return entry

    def _find_input(self, name: str, given_type: str, parameters: Parameters) -> Input:
        for entry in self.signature.inputs:
            if entry.name == name:
                break
        else:
            self.signature.refuse_unknown([name], where="The request")
        self.admit(entry)
        wanted = datatype(entry.spec.dtype)
        if given_type != wanted:
            raise InvalidRequest(
                f"{entry.title} must have the datatype {wanted}, but has {describe(given_type)}. "
                "Convert it before you send it."
            )
        return entry

    def whole_input(self) -> Input | None:
        """The one that a body with no JSON fills."""
        return self.signature.bare_input

    def admit(self, entry: Input) -> None:
        """`expect` does this too."""
        if any(entry is each for each in self._given):
            raise InvalidRequest(f"{entry.title} is given twice.")
        self._given.append(entry)
        inputs = self.signature.inputs
        self._is_in_order = len(self._given) == len(inputs) and all(map(is_, self._given, inputs))

    def ask_for(self, name: str, parameters: Parameters) -> None:
        """If no output is asked for, all are given."""
        if name not in self._sources:
            raise InvalidRequest(
                f"The request asks for the output {quoted(name)}, but those of signature "
                f"{self.signature.name!r} are {listed(self._sources)}."
            )
        spec, title = self._sources[name].outputs[name], f"Output {name!r}"
        if name in self._wanted:
            raise InvalidRequest(f"{title} is asked for twice.")
        _refuse_shared_memory(title, parameters)
        classes: Any = parameters.get("classification", 0)
        if type(classes) not in INTEGERS or classes < 0:
            raise InvalidRequest(
                f"{title}: classification must be a number of classes, but is {describe(classes)}."
            )
        if classes and spec.dtype.kind in "Ob":
            raise InvalidRequest(f"{title} is {spec.type_name}, but classification needs numbers.")
        self._wanted[name] = classes

    def read_cells(
        self, shapes: Sequence[tuple[int, ...]], values: Sequence[Any]
    ) -> Tensors | None:
        """All inputs' JSON at once and arranged, or None if each must become a tensor first."""
        return None

    def read_json(self, entry: Input, data: object, shape: Sequence[int]) -> Tensor:
        flat = to_tensor(data, entry.spec, STRICT, what=entry.title, null_as=entry.null_as)
        return from_flat(flat, entry, shape)

    def arrange(self, tensors: Tensors) -> Tensors:
        """From the order in which the inputs were announced to the signature's."""
        fitted = list(map(Input.fit, self._given, tensors))
        if self._is_in_order and not self._max_rows:
            return fitted
        given = {entry.name: each for entry, each in zip(self._given, fitted, strict=True)}
        if self._max_rows:
            _check_batch_size(given, self._max_rows)
        return self.signature.complete(self.signature.stored_defaults() | given)

    def is_arranged(self, tensors: Tensors) -> bool:
        """Whether `arrange` has nothing to do for tensors of these shapes."""
        if not self._is_in_order or self._max_rows:
            return False
        return all(map(is_, map(Input.fit, self._given, tensors), tensors))

    def run(self, model: ServedModel, tensors: Tensors) -> Awaitable[Tensors]:
        """`tensors` are arranged."""
        if self.signature.batcher.rows_come_first or not any(self._wanted.values()):
            return model.predict(self.signature, tensors)
        return self._run_one(model, self.signature, tensors)

    async def _run_one(self, model: ServedModel, signature: Signature, tensors: Tensors) -> Tensors:
        results = await model.predict(signature, tensors)
        ranked = [name for name, classes in self._wanted.items() if classes]
        if ranked and not signature.batcher.rows_come_first:
            await require_rankable(model, signature, ranked, (tensors, results))
        return results

    def present(self, model: ServedModel, results: Tensors) -> list[tuple[str, str, Tensor]]:
        """The name, datatype and value of each output, in the order that they were asked for."""
        names = self._wanted or self._positions
        return [self._presented(model, name, results[self._positions[name]]) for name in names]

    def sources(self) -> list[int] | None:
        """The place among the results of all that `present` gives, if it only reshapes them."""
        if any(self._wanted.values()):
            return None
        return [self._positions[name] for name in self._wanted or self._positions]

    def _presented(self, model: ServedModel, name: str, tensor: Tensor) -> tuple[str, str, Tensor]:
        if classes := self._wanted.get(name):
            tensor = top_classes(model, self._sources[name], name, tensor, classes)
        return name, DATATYPES[tensor.dtype], tensor

    def content_type(self, datatype: str) -> str | None:
        """What tells MLServer's clients how to decode an output."""
        return None


def _check_batch_size(given: Mapping[str, Tensor], limit: int) -> None:
    rows = {name: len(tensor) for name, tensor in given.items() if tensor.ndim}
    if len(set(rows.values())) > 1 or max(rows.values(), default=0) > limit:
        raise InvalidRequest(
            f"All inputs need the same number of rows, at most {limit} (the model's "
            f"max_batch_size), but they have {rows}."
        )


def signature_name(parameters: Parameters) -> str:
    for key in _SEQUENCE_PARAMETERS:
        if parameters.get(key):
            raise Unsupported(
                f"The parameter {key} is not supported, as no state is kept between requests. "
                "Send the state as an input."
            )
    name = parameters.get("signature_name", "")
    if type(name) is not str:
        raise InvalidRequest(f"signature_name must be a string, but is {describe(name)}.")
    return name


def _refuse_shared_memory(title: str, parameters: Parameters) -> None:
    for key in parameters:
        if key.startswith("shared_memory_"):
            raise Unsupported(
                f"{title} has the parameter {quoted(key)}, but shared memory is not supported. "
                "Carry the data in the request and the reply."
            )


async def require_rankable(
    model: ServedModel, signature: Signature, names: Collection[str], run: tuple[Tensors, Tensors]
) -> None:
    """Refuses an output in which the ranking would take one row's scores for another's."""
    axes = await model.row_axes(signature.batcher, *run)
    for name, scores, axis in zip(signature.outputs, run[1], axes, strict=True):
        if axis and name in names:
            by_row = _is_by_row(model, signature, name, scores)
            # Triton ranks the whole output of a model that does not batch.
            mixes = scores.shape[axis] > 1 and (by_row or not served_config(signature))
            if mixes or (by_row and len(scores) > 1):
                raise not_by_row(name, scores, axis, "Ask for it without classification.")


def _is_by_row(model: ServedModel, signature: Signature, name: str, scores: Tensor) -> bool:
    config = served_config(signature)
    # Triton refuses dims that list the rows of an ONNX model, so it has no answer to match.
    if config and not (config.lists_rows and model.format == "ONNX"):
        return config.max_batch_size > 0 and scores.ndim > 0
    return signature.outputs[name].has_rows and scores.ndim > 1


def top_classes(
    model: ServedModel, signature: Signature, name: str, scores: Tensor, count: int
) -> Tensor:
    """The classification extension: an output's best classes in place of its values.

    Strings `value:index` or `value:index:label`, highest first. NaN ranks last.
    """
    by_row = _is_by_row(model, signature, name, scores)
    if config := served_config(signature):
        labels = config.outputs[name].labels if name in config.outputs else ()
    else:
        labels = _own_labels(signature, name)
    if labels and (fault := why_labels_misfit(len(labels), name, scores.shape, by_row=by_row)):
        if not config:
            raise InferenceFailed(f"The signature has {fault}.")
        file = config.outputs[name].label_filename
        raise InferenceFailed(f"{file!r} has {fault}, or remove label_filename.")

    table = scores.reshape((len(scores), math.prod(scores.shape[1:])) if by_row else (1, -1))
    if table.size > PIECE_VALUES:
        leave_loop()
    take(_RANKING_BYTES * table.size)
    # Both reverse the order, and `~` cannot overflow.
    descending = ~table if table.dtype.kind in "iu" else -table.astype(np.float64)
    best = np.argsort(descending, axis=1, kind="stable")[:, :count]
    values = np.take_along_axis(table, best, axis=1)
    spelled = (
        _spell(value, index, labels)
        for part in slices(best.size, best.size)
        for value, index in zip(values.flat[part].tolist(), best.flat[part].tolist(), strict=True)
    )
    classes = strings(spelled, best.size, f"The classification of output {name!r}")
    return classes.reshape(best.shape) if by_row else classes


def _own_labels(signature: Signature, name: str) -> tuple[str, ...]:
    known = signature.classification
    if (
        isinstance(known, str)
        or known.signature
        or known.scores != list(signature.outputs).index(name)
    ):
        return ()
    return known.labels or ()


def _spell(value: float, index: int, labels: Sequence[str]) -> bytes:
    number = f"{value:f}" if isinstance(value, float) else str(value)
    label = f":{labels[index]}" if index < len(labels) and labels[index] else ""
    return f"{number}:{index}{label}".encode()
