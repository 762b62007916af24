"""Takes a request's texts through a model's adapter, with the settings that the request brings."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from modelet.adapters.classification import ClassificationWriter
from modelet.adapters.embedding import EmbeddingWriter
from modelet.adapters.python_api import Context
from modelet.errors import InferenceFailed
from modelet.protocols.json.codec import dump
from modelet.protocols.texts.lookup import relevance_column
from modelet.serving.adapter_runner import Objects
from modelet.serving.model import ServedModel
from modelet.tensors import Tensor

if TYPE_CHECKING:
    from modelet.adapters.text import TextReader

_Result = TypeVar("_Result")
_Write = Callable[[Sequence[Tensor], Sequence[Tensor], Context], _Result]


def reader_of(model: ServedModel) -> "TextReader":
    assert model.adapter
    assert model.adapter.bound.text
    return model.adapter.bound.text


def classes_of(model: ServedModel) -> ClassificationWriter:
    writer = model.adapter.bound.writer if model.adapter else None
    assert isinstance(writer, ClassificationWriter)
    return writer


def pairs(query: str, documents: Sequence[str]) -> list[object]:
    return [{"text": query, "textPair": each} for each in documents]


def best_first(scores: Sequence[float]) -> list[int]:
    """Their indices. Those that tie keep their order."""
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)


async def embed(
    model: ServedModel,
    reader: "TextReader",
    texts: Sequence[str],
    key: str,
    *,
    normalize: bool | None,
    dimensions: int | None,
    as_base64: bool = False,
) -> tuple[list[bytes], int]:
    """Each text's vector as JSON, and the tokens of all."""
    own = model.adapter.bound.writer if model.adapter else None
    assert isinstance(own, EmbeddingWriter)
    writer = own.as_asked(
        normalize=normalize, dimensions=dimensions, prompt_tokens=reader.prompt_tokens
    )

    def write(inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> bytes:
        vector = writer.write(inputs, outputs, context)["embedding"]
        vector = _finite(vector.astype("<f4", copy=False), "vector")
        if as_base64:
            return b'"%b"' % base64.b64encode(vector.tobytes())
        return bytes(memoryview(dump(vector)))  # What orjson returns keeps spare room.

    objects = Objects([{"text": each} for each in texts], {}, key, reader=reader)
    return await _answer(model, objects, write)


async def relevance(
    model: ServedModel, objects: Objects, *, raw: bool = False
) -> tuple[list[float], int]:
    """A score for each pair, which is from 0 to 1 unless `raw`; and the tokens of all."""
    writer = classes_of(model)
    column = relevance_column(writer)

    def write(inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> float:
        score = float(_scores(writer, outputs, raw)[column])
        if not (raw or 0 <= score <= 1):
            raise InferenceFailed(
                f"The model gave the score {score:g}, which is not from 0 to 1. If that is a "
                "logit, set spec.model.adapter.output.classification.activation."
            )
        return score

    return await _answer(model, objects, write)


async def classes(model: ServedModel, objects: Objects, *, raw: bool) -> list[bytes]:
    """For each object, all labels with their scores as JSON, best first."""
    writer = classes_of(model)

    def write(inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> bytes:
        scores = _scores(writer, outputs, raw).tolist()
        ranked = [{"score": scores[at], "label": writer.labels[at]} for at in best_first(scores)]
        return bytes(memoryview(dump(ranked)))

    return (await _answer(model, objects, write))[0]


def _scores(writer: ClassificationWriter, outputs: Sequence[Tensor], raw: bool) -> Tensor:
    return _finite(writer.raw_scores(outputs) if raw else writer.probabilities(outputs), "score")


def _finite(values: Tensor, what: str) -> Tensor:
    """These clients would read NaN as null, or store it."""
    if not np.isfinite(values).all():
        raise InferenceFailed(f"The model gave a {what} that is not finite. Check its weights.")
    return values


class _CountingWriter(Generic[_Result]):
    def __init__(self, write: _Write[_Result]) -> None:
        self._write = write
        self.tokens: list[int] = []

    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        assert context.tokens
        self.tokens.append(len(context.tokens.ids))
        return self._write(inputs, outputs, context)


async def _answer(
    model: ServedModel, objects: Objects, write: _Write[_Result]
) -> tuple[list[_Result], int]:
    writer = _CountingWriter(write)
    results = await model.adapt(replace(objects, writer=writer), lambda written: written)
    return results, sum(writer.tokens)
