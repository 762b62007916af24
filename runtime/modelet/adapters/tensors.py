"""The side that an adapter leaves out: tensors by position."""

from collections.abc import Sequence
from typing import Any

from modelet.adapters.base import ModelView, fields_of
from modelet.adapters.interface import Context
from modelet.errors import InvalidRequest, listed
from modelet.tensors import Tensor
from modelet.values import STRICT, describe, to_tensor


class TensorReader:
    def __init__(self, subject: ModelView, *, other_keys: bool) -> None:
        self._nodes = subject.inputs
        self._other_keys = other_keys

    def read(self, context: Context) -> Sequence[Tensor]:
        form = '{"inputs": [TENSOR, ...]}'
        given = fields_of(context.request, ["inputs"], form=form, others=self._other_keys)["inputs"]
        if type(given) is not list or len(given) != len(self._nodes):
            raise InvalidRequest(
                f"'inputs' must be a list with a tensor for each of "
                f"{listed(node.name for node in self._nodes)}, but is {describe(given)}."
            )
        return [
            to_tensor(nested, node, STRICT, what=f"Input {node.name!r}")
            for nested, node in zip(given, self._nodes, strict=True)
        ]


class TensorWriter:
    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        return {"outputs": list(outputs)}
