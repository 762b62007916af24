"""Each token's scores become the entities in a text, as in Transformers' pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from modelet.adapters.base import ModelView, choose_output, only_row
from modelet.adapters.labels import resolve_labels
from modelet.adapters.python_api import Context, Tokens
from modelet.adapters.transformers_config import LOGITS, class_labels
from modelet.budget import scratch
from modelet.errors import InferenceFailed, InvalidRequest, InvalidSignature
from modelet.spec.adapter import TokenClassificationOutput
from modelet.tensors import Tensor, format_shape

if TYPE_CHECKING:
    from modelet.adapters.text import TextReader

_OUTSIDE = "O"
# The schemes BIO, BIOES and BILOU: begin, inside, end or last, single or unit.
_PLACES = ("B-", "I-", "E-", "L-", "S-", "U-")
_OPENING, _CLOSING = ("B-", "S-", "U-"), ("E-", "L-", "S-", "U-")
_PROBED_TEXT = {"text": "A b"}
_UNTRACEABLE = "the tokens cannot be traced back to the text, so entities would have no places"


@dataclass
class _Piece:
    """A token, or a word."""

    label: str
    score: float
    start: int
    end: int


class EntityWriter:
    def __init__(
        self, settings: TokenClassificationOutput, view: ModelView, text: "TextReader | None"
    ) -> None:
        if text is None or text.tracer is None:
            raise InvalidSignature("entities are parts of a text, so set input to `text: {}`.")
        self._position = choose_output(view, settings.node, view.outputs.keys() & {LOGITS})
        name, node = list(view.outputs.items())[self._position]
        shape = node.shape or (None, None, None)
        if node.dtype.kind != "f" or len(shape) != 3:
            raise InvalidSignature(
                f"the output {name!r} must be floats of shape [rows, tokens, labels], but is "
                f"{node}."
            )
        self.labels = resolve_labels(settings, view.folder, class_labels(view.folder))
        if shape[2] not in (None, len(self.labels)):
            raise InvalidSignature(
                f"there are {len(self.labels)} labels, but the output {name!r} has {shape[2]} "
                "scores for each token."
            )
        if not _can_trace(text):
            raise InvalidSignature(f"with this tokenizer, {_UNTRACEABLE}. Write a Python adapter.")
        self._prefix, self._unknown = text.tracer.aligner.prefix, text.tracer.aligner.unknown
        self._aggregation = settings.aggregation or "Simple"
        self.meaning: dict[str, str | bool] = {"aggregation": self._aggregation}
        self.settings = TokenClassificationOutput.parse(settings.as_written() | self.meaning)

    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        if "textPair" in context.request:
            raise InvalidRequest(
                "Entities are found in one text at a time. Send 'textPair' as an item of its own."
            )
        text, tokens = context.request["text"], context.tokens
        assert tokens
        logits = only_row(outputs[self._position], ranks=(3,), reader="tokenClassification")
        if logits.shape != (inputs[0].shape[1], len(self.labels)):
            raise InferenceFailed(
                f"The model gave scores of shape {format_shape(logits.shape)} for "
                f"{inputs[0].shape[1]} tokens, and its adapter has {len(self.labels)} labels."
            )
        with scratch(24 * logits.size):
            pieces = self._pieces(logits[: len(tokens.ids)], tokens, text)
        if self._aggregation != "None":
            pieces = list(map(_joined, _groups(pieces)))
        entities = [
            {
                "label": each.label,
                "text": text[each.start : each.end],
                "start": each.start,
                "end": each.end,
                "score": np.float32(each.score),
            }
            for each in pieces
            if each.label != _OUTSIDE and each.start < each.end
        ]
        return {"entities": entities} | ({"truncated": True} if tokens.truncated else {})

    def _pieces(self, logits: Tensor, tokens: Tokens, text: str) -> list[_Piece]:
        if tokens.offsets is None:
            raise InvalidRequest(
                f"For this text, {_UNTRACEABLE}. Remove any very long word or run of spaces."
            )
        highest = logits.max(axis=1, keepdims=True).astype(np.float64)
        if not np.isfinite(highest).all():  # The best label might then be O, and hide an entity.
            raise InferenceFailed("The model gave scores that are not finite.")
        scores = (1 / np.exp(logits - highest).sum(axis=1)).tolist()
        pieces: list[_Piece] = []
        for best, score, token, span in zip(
            logits.argmax(axis=1), scores, tokens.pieces, tokens.offsets, strict=True
        ):
            if span is None:
                continue
            if self._aggregation == "First" and pieces and self._continues(token, text, span[0]):
                pieces[-1].end = span[1]
            else:
                pieces.append(_Piece(self.labels[best], score, *span))
        return pieces

    def _continues(self, token: str, text: str, start: int) -> bool:
        """Whether it is in the word before it. With no mark for that, only spaces end words."""
        if self._prefix:
            return token.startswith(self._prefix)
        return token != self._unknown and start > 0 and not text[start - 1].isspace()


def _can_trace(text: "TextReader") -> bool:
    context = Context(request=_PROBED_TEXT)
    try:
        text.read(context)
    except InvalidRequest:
        return True  # The limit is too low to tell.
    return bool(context.tokens and context.tokens.offsets)


def _kind(label: str) -> str:
    return label[2:] if label.startswith(_PLACES) else label


def _groups(pieces: Sequence[_Piece]) -> Iterator[list[_Piece]]:
    group: list[_Piece] = []
    for piece in pieces:
        if group and (
            piece.label.startswith(_OPENING)
            or group[-1].label.startswith(_CLOSING)
            or _kind(piece.label) != _kind(group[-1].label)
        ):
            yield group
            group = []
        group.append(piece)
    if group:
        yield group


def _joined(group: Sequence[_Piece]) -> _Piece:
    visible = [each for each in group if each.start < each.end] or group
    score = fmean(each.score for each in group)
    return _Piece(_kind(group[0].label), score, visible[0].start, visible[-1].end)
