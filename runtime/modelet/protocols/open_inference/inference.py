"""One inference request, whichever transport it came by."""

from collections.abc import Awaitable, Mapping, Sequence
from operator import is_
from typing import Any

from modelet.errors import InvalidRequest, Unsupported, listed, quoted
from modelet.protocols.open_inference.classification import require_rankable, top_classes
from modelet.protocols.open_inference.lookup import find_signature
from modelet.protocols.shapes import count_elements, require_room
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Input
from modelet.serving.triton.datatypes import DATATYPES, datatype
from modelet.serving.triton.shapes import served_config
from modelet.tensors import Tensor
from modelet.values import INTEGERS, describe

Parameters = Mapping[str, object]

_SEQUENCE_PARAMETERS = ("sequence_id", "sequence_start", "sequence_end")
# A request's description is remembered only if it is short.
MAX_REMEMBERED_BYTES = 4096


class Inference:
    """What a request asks for, apart from its values. It serves any that asks the same.

    A transport announces each input and asks for each output. For each request it then has the
    tensors arranged, runs them, and has the results presented.
    """

    def __init__(self, model: ServedModel, parameters: Parameters) -> None:
        self.signature = signature = find_signature(model, _signature_name(parameters))
        config = served_config(signature)
        limit = model.source.spec.inference.max_batch_size
        self._max_rows = limit if config and config.max_batch_size else None
        self._given: list[Input] = []
        self._is_in_order = not signature.inputs
        self._positions = {name: position for position, name in enumerate(signature.outputs)}
        self._wanted: dict[str, int] = {}

    def expect(
        self, name: str, given_type: str, shape: Sequence[int], parameters: Parameters
    ) -> Input:
        """Check what a request says of an input, before its data is read."""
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
        if parameters:
            _refuse_shared_memory(entry.title, parameters)
        count = count_elements(shape, where=entry.title)
        if entry.spec.dtype.hasobject:  # Numbers are held to the bytes that came for them.
            require_room(count, entry.spec.dtype, where=entry.title)
        return entry

    def admit(self, entry: Input) -> None:
        """`expect` does this too."""
        if any(entry is each for each in self._given):
            raise InvalidRequest(f"{entry.title} is given twice.")
        self._given.append(entry)
        inputs = self.signature.inputs
        self._is_in_order = len(self._given) == len(inputs) and all(map(is_, self._given, inputs))

    def ask_for(self, name: str, parameters: Parameters) -> None:
        """If no output is asked for, all are given."""
        spec = self.signature.outputs.get(name)
        if spec is None:
            raise InvalidRequest(
                f"The request asks for the output {quoted(name)}, but those of signature "
                f"{self.signature.name!r} are {listed(self.signature.outputs)}."
            )
        title = f"Output {name!r}"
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

    def arrange(self, tensors: Tensors) -> Tensors:
        """From the order in which the inputs were announced to the signature's."""
        fitted = list(map(Input.fit, self._given, tensors))
        if self._is_in_order and not self._max_rows:
            return fitted
        given = {entry.name: each for entry, each in zip(self._given, fitted, strict=True)}
        if self._max_rows:
            _check_batch_size(given, self._max_rows)
        return self.signature.complete(self.signature.stored_defaults() | given)

    def run(self, model: ServedModel, tensors: Tensors) -> Awaitable[Tensors]:
        """`tensors` are arranged."""
        if self.signature.batcher.rows_come_first or not any(self._wanted.values()):
            return model.predict(self.signature, tensors)
        return self._run_to_rank(model, tensors)

    async def _run_to_rank(self, model: ServedModel, tensors: Tensors) -> Tensors:
        results = await model.predict(self.signature, tensors)
        ranked = [name for name, classes in self._wanted.items() if classes]
        await require_rankable(model, self.signature, ranked, (tensors, results))
        return results

    def present(self, model: ServedModel, results: Tensors) -> list[tuple[str, str, Tensor]]:
        """The name, datatype and value of each output, in the order that they were asked for."""
        outputs = []
        for name in self._wanted or self._positions:
            tensor = results[self._positions[name]]
            if classes := self._wanted.get(name):
                tensor = top_classes(model, self.signature, name, tensor, classes)
            outputs.append((name, DATATYPES[tensor.dtype], tensor))
        return outputs


def _check_batch_size(given: Mapping[str, Tensor], limit: int) -> None:
    rows = {name: len(tensor) for name, tensor in given.items() if tensor.ndim}
    if len(set(rows.values())) > 1 or max(rows.values(), default=0) > limit:
        raise InvalidRequest(
            f"All inputs need the same number of rows, at most {limit} (the model's "
            f"max_batch_size), but they have {rows}."
        )


def _signature_name(parameters: Parameters) -> str:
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
