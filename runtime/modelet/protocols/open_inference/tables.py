"""A request to a model that has columns, as the clients of MLServer and KServe write it."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson

from modelet.budget import take
from modelet.errors import BadRow, InvalidRequest, quoted
from modelet.lists import LISTS, as_list
from modelet.offload import PIECE_VALUES, leave_loop, values_in
from modelet.protocols.open_inference.inference import Inference, Parameters, signature_name
from modelet.protocols.open_inference.lookup import find_signature, method_signatures
from modelet.protocols.open_inference.raw import from_flat
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Input, Signature
from modelet.serving.triton.datatypes import DATATYPES
from modelet.serving.triton.shapes import served_config
from modelet.tensors import MISSING_TEXT, STRING, STRING_BYTES, Tensor, TensorSpec
from modelet.values import describe

_DTYPES = {name: dtype for dtype, name in DATATYPES.items()}
# MLServer's names for how a tensor is decoded. With `pd_json`, each element is a JSON text.
_CONTENT_TYPES = ("np", "str", "pd", "pd_json")
_JSON_TYPES = {np.dtype(np.float64): (float, int), np.dtype(np.int64): (int,), STRING: (str,)}
_ONE_CELL = ((1,), (1, 1))


def start_inference(
    model: ServedModel, parameters: Parameters, announced: Iterable[tuple[Any, Any]]
) -> Inference:
    """`announced` has the name and the datatype of each input, which are yet to be checked."""
    signature = find_signature(model, signature_name(parameters))
    if signature.by_column and _is_table(signature, list(announced)):
        return TableInference(model, signature, parameters)
    return Inference(model, signature)


def _is_table(signature: Signature, announced: Sequence[tuple[Any, Any]]) -> bool:
    """A graph's own inputs, with their own datatypes, go to it as they are."""
    assert signature.table
    if signature.table.hides_inputs:
        return True
    own = [(entry.name, DATATYPES[entry.spec.dtype]) for entry in signature.inputs]
    if served_config(signature) or all(each in own for each in announced):
        return False
    return len(announced) == 1 or any(name in signature.table.names for name, _ in announced)


class TableInference(Inference):
    """One tensor has all columns, or each has one. Their datatypes are the caller's choice."""

    def __init__(self, model: ServedModel, signature: Signature, parameters: Parameters) -> None:
        super().__init__(model, signature)
        assert signature.table
        self._table = signature.table
        self._is_frame = parameters.get("content_type") == "pd"
        self._entries: dict[str, Input] = {}
        self._holds_json: set[str] = set()
        self._sources |= method_signatures(model, signature)

    def admit(self, entry: Input) -> None:
        if self._entries.setdefault(entry.name, entry) is not entry:
            raise InvalidRequest(f"{entry.title} is given twice.")

    def whole_input(self) -> Input | None:
        return self.signature.as_matrix.bare_input

    def _find_input(self, name: str, given_type: str, parameters: Parameters) -> Input:
        if given_type not in _DTYPES:
            raise InvalidRequest(
                f"Input {quoted(name)} has the datatype {describe(given_type)}. Use one of "
                f"{', '.join(_DTYPES)}."
            )
        content_type = parameters.get("content_type") or "np"
        if content_type not in _CONTENT_TYPES:
            raise InvalidRequest(
                f"Input {quoted(name)} has the content_type {describe(content_type)}, which is not "
                "decoded. Send its values as plain numbers or text."
            )
        if content_type == "pd_json":
            self._holds_json.add(name)
        dtype = _DTYPES[given_type]
        null_as = math.nan if dtype.kind == "f" else MISSING_TEXT if dtype == STRING else None
        null_as = null_as if self._table.hides_inputs else None
        self.admit(entry := Input(name, TensorSpec(name, dtype, None), (), null_as=null_as))
        return entry

    def read_cells(
        self, shapes: Sequence[tuple[int, ...]], values: Sequence[Any]
    ) -> Tensors | None:
        """One row by column, whose tensors would take most of its time."""
        table = self._table
        if len(values) < 2 or not (table.is_named and table.hides_inputs) or self._holds_json:
            return None
        record = {}
        for entry, shape, data in zip(self._entries.values(), shapes, values, strict=True):
            if shape not in _ONE_CELL or type(data) is not list or len(data) != 1:
                return None
            cell = record[entry.name] = data[0]
            if type(cell) not in _JSON_TYPES.get(entry.spec.dtype, ()):
                return None
            if type(cell) is int and abs(cell) > 2**53:  # A float might round it.
                return None
        return table.read_records([record])

    def read_json(self, entry: Input, data: object, shape: Sequence[int]) -> Tensor:
        try:
            return super().read_json(entry, data, shape)
        except InvalidRequest:
            # BYTES stands for any objects in pandas, and a column of any type may have nulls.
            cells = as_list(data) if isinstance(data, LISTS) else []
            if len(shape) == 2 and all(isinstance(c, LISTS) and len(c) == shape[1] for c in cells):
                cells = list(chain.from_iterable(map(as_list, cells)))
            if not cells or not (entry.spec.dtype == STRING or None in cells):
                raise
        take(16 * len(cells))
        return from_flat(np.fromiter(cells, STRING, len(cells)), entry, shape)

    def arrange(self, tensors: Tensors) -> Tensors:
        given = dict(zip(self._entries, tensors, strict=True))
        for name in self._holds_json:
            given[name] = _decoded(name, given[name])
        if self._table.is_named and self._is_frame:
            return self._table.read_tensors(given, by_name=True)
        if not self._table.is_named and len(given) > 1:
            places, sent = self._table.locate(list(given)), list(given.values())
            given = {
                name: sent[at or 0] for name, at in zip(self._table.names, places, strict=True)
            }
        return self._table.read_tensors(given)

    async def run(self, model: ServedModel, tensors: Tensors) -> Tensors:
        """Gives the outputs that were asked for, each from the signature that has it."""
        if not self._wanted:
            return await model.predict(self.signature, tensors)
        outputs: dict[str, Tensor] = {}
        for name in self._wanted:
            if name not in outputs:
                results = await self._run_one(model, source := self._sources[name], tensors)
                outputs |= zip(source.outputs, results, strict=True)
        return [outputs[name] for name in self._wanted]

    def present(self, model: ServedModel, results: Tensors) -> list[tuple[str, str, Tensor]]:
        presented = []
        for name, tensor in zip(self._wanted or self.signature.outputs, results, strict=True):
            # As MLServer gives it.
            table = tensor[:, None] if tensor.ndim == 1 and self._table.hides_inputs else tensor
            presented.append(self._presented(model, name, table))
        return presented

    def sources(self) -> list[int] | None:
        count = len(self._wanted or self.signature.outputs)
        return None if any(self._wanted.values()) else list(range(count))

    def content_type(self, datatype: str) -> str | None:
        if not self._table.hides_inputs:
            return None
        return "str" if datatype == "BYTES" else "np"


def _decoded(name: str, texts: Tensor) -> Tensor:
    if texts.dtype != STRING or not all(type(each) is bytes for each in texts.flat):
        raise InvalidRequest(f"Input {quoted(name)} is pd_json, so it must hold BYTES of JSON.")
    if values_in(texts) > PIECE_VALUES:
        leave_loop()
    cells = np.empty(texts.size, STRING)
    for row, text in enumerate(texts.flat):
        take(STRING_BYTES + 4 * len(text))
        try:
            if text.lstrip()[:1] in (b"[", b"{"):  # Which could take thirty times its text.
                raise ValueError
            cells[row] = None if text in (MISSING_TEXT, b"NaN") else orjson.loads(text)
        except ValueError as error:
            raise BadRow(row, name, "must be one value in JSON, as it is pd_json.") from error
    return cells.reshape(texts.shape)
