"""One inference request, whichever transport it came by."""

from collections.abc import Mapping, Sequence

from modelet.backends.base import Tensor
from modelet.errors import InvalidRequest, Unsupported, listed, quoted
from modelet.protocols.open_inference.classification import top_classes
from modelet.protocols.open_inference.lookup import find_signature
from modelet.protocols.shapes import count_elements
from modelet.serving.model import ServedModel
from modelet.serving.signature import Input
from modelet.serving.triton.datatypes import datatype
from modelet.serving.triton.reshaping import served_config
from modelet.serving.values import describe

Parameters = Mapping[str, object]

_SEQUENCE_PARAMETERS = ("sequence_id", "sequence_start", "sequence_end")


class Inference:
    """A transport feeds it each input, asks for each output, and runs it."""

    __slots__ = ("_given", "_model", "_wanted", "signature")

    def __init__(self, model: ServedModel, parameters: Parameters) -> None:
        self._model = model
        self.signature = find_signature(model, _signature_name(parameters))
        self._given: dict[str, Tensor] = {}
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
        if name in self._given:
            raise InvalidRequest(f"{entry.title} is given twice.")
        wanted = datatype(entry.spec.dtype)
        if given_type != wanted:
            raise InvalidRequest(
                f"{entry.title} must have the datatype {wanted}, but has {describe(given_type)}. "
                "Convert it before you send it."
            )
        if parameters:
            _refuse_shared_memory(entry.title, parameters)
        count_elements(shape, where=entry.title)
        return entry

    def feed(self, entry: Input, tensor: Tensor) -> None:
        self._given[entry.name] = entry.fit(tensor)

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
        classes = parameters.get("classification", 0)
        if type(classes) is not int or classes < 0:
            raise InvalidRequest(
                f"{title}: classification must be a number of classes, but is {describe(classes)}."
            )
        if classes and spec.dtype.kind in "Ob":
            raise InvalidRequest(f"{title} is {spec.type_name}, but classification needs numbers.")
        self._wanted[name] = classes

    async def run(self) -> list[tuple[str, str, Tensor]]:
        """The name, datatype and value of each output, in the order that they were asked for."""
        model, signature = self._model, self.signature
        self._check_batch_size()
        inputs = signature.complete(signature.stored_defaults() | self._given)
        results = await model.predict(signature, inputs)
        by_name = dict(zip(signature.outputs, results, strict=True))
        outputs = []
        for name in self._wanted or by_name:
            tensor = by_name[name]
            if classes := self._wanted.get(name):
                tensor = top_classes(model, signature, name, tensor, classes)
            outputs.append((name, datatype(tensor.dtype), tensor))
        return outputs

    def _check_batch_size(self) -> None:
        config = served_config(self.signature)
        if not config or not config.max_batch_size:
            return
        limit = self._model.source.spec.inference.max_batch_size
        rows = {name: len(tensor) for name, tensor in self._given.items() if tensor.ndim}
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
