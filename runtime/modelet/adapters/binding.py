"""Fits an adapter's settings to a loaded model, or says why they do not fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from modelet.adapters.base import ModelView, Reader, Writer, fields_of
from modelet.adapters.classification import ClassificationWriter
from modelet.adapters.embedding import EmbeddingWriter
from modelet.adapters.entities import EntityWriter
from modelet.adapters.python_api import Context
from modelet.errors import InvalidRequest, InvalidSignature, listed, prefixed
from modelet.lists import LISTS
from modelet.spec.adapter import Adapter, AdapterInput, AdapterOutput
from modelet.tensors import Tensor
from modelet.values import STRICT, describe, to_tensor

if TYPE_CHECKING:
    from modelet.adapters.text import TextReader


@dataclass(frozen=True)
class BoundAdapter:
    spec: Adapter
    """With what follows from the model and its folder filled in."""
    reader: Reader | None
    writer: Writer | None
    """Each is None if it is the user's Python, which runs in a worker process."""
    pad_values: Sequence[int] | None = None
    """For each input, where the reader makes rows of tokens and a mask."""
    meaning: dict[str, str | bool] = field(default_factory=dict)
    """The settings that decide what an answer's numbers mean."""
    text: "TextReader | None" = None
    """The reader, if it takes texts."""


def bind_adapter(spec: Adapter, view: ModelView) -> BoundAdapter:
    if spec.python:
        return BoundAdapter(spec, None, None)
    filled = spec.as_written()
    other_keys = bool(spec.output and spec.output.python)
    reader: Reader | None = TensorReader(view, other_keys=other_keys)
    writer: Writer | None = TensorWriter()
    text = None
    meaning: dict[str, str | bool] = {}
    if spec.input:
        (kind,) = filled["input"]
        with prefixed(f"spec.model.adapter.input.{kind}: ", InvalidSignature):
            reader, filled["input"][kind], text = _reader(spec.input, spec.output, view)
    if spec.output:
        (kind,) = filled["output"]
        with prefixed(f"spec.model.adapter.output.{kind}: ", InvalidSignature):
            writer, filled["output"][kind], meaning = _writer(spec.output, view, text)
    pad_values = text.pad_values if text and text.takes_padding else None
    return BoundAdapter(Adapter.parse(filled), reader, writer, pad_values, meaning, text)


def _reader(
    side: AdapterInput, output: AdapterOutput | None, view: ModelView
) -> tuple[Reader | None, dict[str, Any], "TextReader | None"]:
    other_keys = bool(output and output.python)
    # The tokenizer's library and Pillow each take time and memory to import.
    if side.text:
        from modelet.adapters.text import TextReader

        for_entities = bool(output and output.token_classification)
        text = TextReader(side.text, view, other_keys=other_keys, for_entities=for_entities)
        return text, text.settings.as_written(), text
    if side.image:
        from modelet.adapters.image import ImageReader

        image = ImageReader(side.image, view, other_keys=other_keys)
        return image, image.settings.as_written(), None
    assert side.python
    return None, side.python.as_written(), None


def _writer(
    side: AdapterOutput, view: ModelView, text: "TextReader | None"
) -> tuple[Writer | None, dict[str, Any], dict[str, str | bool]]:
    if side.classification:
        classes = ClassificationWriter(side.classification, view)
        return classes, classes.settings.as_written(), classes.meaning
    if side.token_classification:
        entities = EntityWriter(side.token_classification, view, text)
        return entities, entities.settings.as_written(), entities.meaning
    if side.embedding:
        prompt, tokens = (text.prompt, text.prompt_tokens) if text else ("", 0)
        vector = EmbeddingWriter(side.embedding, view, prompt_tokens=tokens)
        return vector, vector.settings.as_written(), vector.meaning | {"prompt": repr(prompt)}
    assert side.python
    return None, side.python.as_written(), {}


class TensorReader:
    """The side that an adapter leaves out: tensors by position."""

    def __init__(self, view: ModelView, *, other_keys: bool) -> None:
        self._nodes = view.inputs
        self._other_keys = other_keys

    def read(self, context: Context) -> Sequence[Tensor]:
        form = '{"inputs": [TENSOR, ...]}'
        given = fields_of(context.request, ["inputs"], form=form, others=self._other_keys)["inputs"]
        if not isinstance(given, LISTS) or len(given) != len(self._nodes):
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
