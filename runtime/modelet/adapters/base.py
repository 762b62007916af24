"""What the two sides of an adapter are to the server, and what the built-in ones share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from modelet.adapters.folder import ModelFolder
from modelet.adapters.python_api import Context
from modelet.errors import InvalidRequest, InvalidSignature, listed, suggestion
from modelet.model import Classifier
from modelet.tensors import Tensor, TensorSpec, format_shape
from modelet.values import describe


@dataclass(frozen=True)
class ModelView:
    """The model that an adapter is bound to."""

    inputs: Sequence[TensorSpec]
    outputs: Mapping[str, TensorSpec]
    """Both are the ordered nodes."""
    order_is_declared: bool
    classifier: Classifier | None
    folder: ModelFolder


class Reader(Protocol):
    def read(self, context: Context) -> Sequence[Tensor]:
        """Blocks, and may be called on several threads at once."""


class Writer(Protocol):
    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        """Blocks, and may be called on several threads at once."""


def fields_of(
    request: object, known: Sequence[str], *, form: str, others: bool
) -> Mapping[str, Any]:
    """The first of `known` is required. `others` admits keys that the output side may read."""
    if type(request) is not dict:
        given = "bytes" if type(request) is bytes else describe(request)
        raise InvalidRequest(f"This model takes the JSON object {form}, but got {given}.")
    if known[0] not in request:
        raise InvalidRequest(
            f"This model takes {form}, but the object has {listed(request)}. "
            "Tensors go to :predict or /v2."
        )
    if not others and (unknown := [key for key in request if key not in known]):
        raise InvalidRequest(
            f"The object has {listed(unknown)}, but this model reads only {listed(known)}."
            + suggestion(unknown[0], known)
        )
    return request


def cannot_follow(what: str) -> InvalidSignature:
    return InvalidSignature(
        f"{what}, which this adapter cannot follow. Write a Python adapter for it."
    )


def choose_output(view: ModelView, node: str | None, likely: Collection[str]) -> int:
    """The position of `node`, or else of the only output, or else of the only likely one."""
    names = list(view.outputs)
    if node is None and len(candidates := names if len(names) == 1 else list(likely)) == 1:
        node = candidates[0]
    if node not in names:
        raise InvalidSignature(f"set node to one of the ordered output nodes: {listed(names)}.")
    return names.index(node)


def only_row(output: Tensor, *, ranks: Collection[int], reader: str) -> Tensor:
    if output.ndim not in ranks or len(output) != 1 or not output.size:
        raise InvalidRequest(
            f"The {reader} adapter needs one row for each object, but the model gave shape "
            f"{format_shape(output.shape)}. Send several rows as several items."
        )
    row: Tensor = output[0, ...]
    return row
