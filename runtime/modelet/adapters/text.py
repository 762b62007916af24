"""A text, or a pair of texts, becomes tokens."""

import copy
import sys
import unicodedata
from collections.abc import Sequence

import numpy as np

from modelet.adapters import transformers_config
from modelet.adapters.base import ModelView, fields_of
from modelet.adapters.python_api import Context, Tokens
from modelet.adapters.sentence_transformers import read_sentence_model
from modelet.adapters.token_inputs import Role, roles_of
from modelet.adapters.tokenizer import Side, Tokenizer
from modelet.budget import scratch, take
from modelet.errors import InvalidRequest, InvalidSignature, listed, prefixed, quoted
from modelet.lists import LISTS
from modelet.spec.adapter import TextInput
from modelet.tensors import Tensor, TensorSpec
from modelet.values import describe

_FORM = '{"text": "..."}'
_SEVERAL = ' For several, send {"items": [{"text": "..."}, ...]}.'
_HOW_TO_TRUNCATE = (
    "have it cut: set spec.model.adapter.input.text.truncate, or give --truncate to a `modelet` "
    "command that has no InferenceService file"
)
# Transformers writes 1e30 for a tokenizer with no limit.
_MAX_LIMIT = 2**20
# A tokenizer may work through the whole text before it cuts it. XLM-RoBERTa's then takes up to 67
# times the text's size, RoBERTa's 48 and BERT's 18.
_TOKENIZER_GROWTH = 72
_TOKEN_BYTES = 128  # Its id and its piece, as the context keeps them.
_PIECE = 2**10  # In characters. Normalising a run of accents takes the square of its length.


class TextReader:
    def __init__(
        self, settings: TextInput, view: ModelView, *, other_keys: bool, for_entities: bool = False
    ) -> None:
        folder = view.folder
        self._nodes = view.inputs
        self._other_keys = other_keys
        self._roles = _roles(view)
        self._length = _fixed_length(self._nodes)
        config = folder.settings(transformers_config.FILE)
        classifies = for_entities or transformers_config.is_classifier(folder, view.outputs)
        model = read_sentence_model(folder, classifies=classifies)
        self._prompts = model.prompts
        traces = for_entities or other_keys  # No other output reads the offsets.
        self._tokenizer = tokenizer = Tokenizer(settings, folder, model, traces=traces)
        self.tracer = tokenizer.tracer
        positions = transformers_config.longest_text(config)
        self._limit = _limit(settings, tokenizer, self._length, positions)
        self._truncates = settings.truncate
        self._cut_side: Side | None = None
        self._how_to_truncate = _HOW_TO_TRUNCATE
        if self._length and tokenizer.pads_left:
            raise InvalidSignature(
                "the model takes a fixed length, padded on the left, which this adapter does not "
                "do. Export it with a variable length, or write a Python adapter."
            )
        if (specials := len(tokenizer.encode(("", ""), _MAX_LIMIT))) >= self._limit:
            raise InvalidSignature(
                f"maxTokens must exceed the {specials} special tokens of a pair."
            )
        written = settings.prompt_text
        self.prompt = model.prompt(settings.prompt) if written is None else written
        self.prompt_tokens = self._count_prompt()
        self._first_position = transformers_config.first_position(config)
        pad = config.get("pad_token_id")
        self.pad_values = [
            (pad if type(pad) is int else tokenizer.pad_id) if role == "ids" else 0
            for role in self._roles
        ]
        self.takes_padding = "mask" in self._roles and self._length is None
        self.settings = TextInput.parse(
            {**settings.as_written(), "maxTokens": self._limit, "truncate": settings.truncate}
        )

    def cutting(self, side: Side) -> "TextReader":
        """For a request that wants a long text cut, whatever the settings say."""
        twin = copy.copy(self)
        twin._truncates, twin._cut_side = True, side
        return twin

    def refusing(self, how_to_truncate: str) -> "TextReader":
        """For a request that wants a long text refused."""
        twin = copy.copy(self)
        twin._truncates, twin._how_to_truncate = False, how_to_truncate
        return twin

    def with_prompt(self, name: str) -> "TextReader":
        """For a request that names one of the model's prompts."""
        if name not in self._prompts:
            remedy = (
                f"Its prompts are: {listed(self._prompts)}. Name one of those"
                if self._prompts
                else "Its files define none. Leave out the name"
            )
            raise InvalidRequest(
                f"The model has no prompt {quoted(name)}. {remedy}, or put your own before each "
                "text."
            )
        twin = copy.copy(self)
        twin.prompt = self._prompts[name]
        with prefixed(f"With {quoted(name)}, ", InvalidRequest, InvalidSignature):
            twin.prompt_tokens = twin._count_prompt()
        return twin

    def guess_length(self, request: object) -> int:
        """In characters, to sort by. What `read` will refuse counts as long, to fail early."""
        if type(request) is dict:
            text, pair = request.get("text"), request.get("textPair", "")
            if type(text) is str and type(pair) is str:
                return len(text) + len(pair)
        return sys.maxsize

    def bare_ids(self, text: str, most: int) -> Tensor:
        """Of its first tokens, with no special ones."""
        with scratch(_TOKENIZER_GROWTH * _size(text)):
            ids = self._tokenizer.encode(text, min(most, 2**31), "right", bare=True).ids
        take(4 * len(ids))
        return np.array(ids, np.int32)

    def encode_pair(self, first: str, second: str) -> tuple[list[int], list[int]]:
        """The ids and the types of two short texts, with no prompt."""
        encoding = self._tokenizer.encode((first, second), _MAX_LIMIT)
        return encoding.ids, encoding.type_ids

    def read(self, context: Context) -> Sequence[Tensor]:
        keys = ("text", "textPair")
        fields = fields_of(context.request, keys, form=_FORM, others=self._other_keys)
        texts = [_text(key, fields[key]) for key in keys if key in fields]
        with scratch(_TOKENIZER_GROWTH * sum(map(_size, texts))):
            tensors = self._tokenize(texts, context)
        take(_TOKEN_BYTES * tensors[0].size)
        return tensors

    def _tokenize(self, texts: list[str], context: Context) -> Sequence[Tensor]:
        texts[0] = self.prompt + texts[0]
        given = texts if len(texts) == 2 else texts[0]
        encoding = self._tokenizer.encode(given, self._limit + 1)
        if is_too_long := len(encoding) > self._limit:
            if not self._truncates:
                raise InvalidRequest(
                    f"The text has more than the {self._limit} tokens that this model takes. "
                    f"Shorten it, or {self._how_to_truncate}."
                )
            encoding = self._tokenizer.encode(given, self._limit, self._cut_side)
        ids = encoding.ids
        if not ids:
            raise InvalidRequest("The text has no tokens. Send one that is not blank.")
        pieces = self._tokenizer.pieces(encoding)
        context.tokens = Tokens(ids=ids, pieces=pieces, truncated=is_too_long)
        if self.tracer:
            cuts_left = (self._cut_side or self._tokenizer.cut_side) == "left"
            context.tokens = self.tracer.trace(
                context.tokens, texts, prompt=self.prompt, cuts_left=cuts_left
            )
        return self.as_tensors(ids, encoding.type_ids)

    def as_tensors(self, ids: Sequence[int], types: Sequence[int]) -> Sequence[Tensor]:
        values: dict[Role, Sequence[int]] = {
            "ids": ids,
            "mask": [1] * len(ids),
            "types": types if self._tokenizer.gives_types else [0] * len(ids),
            "positions": range(self._first_position, self._first_position + len(ids)),
        }
        missing = (self._length or len(ids)) - len(ids)
        return [
            np.array([[*values[role], *[pad] * missing]], node.dtype)
            for role, pad, node in zip(self._roles, self.pad_values, self._nodes, strict=True)
        ]

    def _count_prompt(self) -> int:
        """With the special tokens before it."""
        ids = self._tokenizer.encode(self.prompt, self._limit).ids if self.prompt else []
        if len(ids) >= self._limit:
            raise InvalidSignature(
                f"the prompt leaves none of the {self._limit} tokens for a text. Shorten it."
            )
        return len(ids) - sum(map(self._tokenizer.is_special, ids[-1:]))


def _size(text: str) -> int:
    """In bytes, as it is or as a tokenizer normalises it. One ligature can become 18 letters."""
    if text.isascii():
        return len(text)
    pieces = (text[at : at + _PIECE] for at in range(0, len(text), _PIECE))
    return sum(
        max(len(each.encode()), len(unicodedata.normalize("NFKC", each).encode()))
        for each in pieces
    )


def _text(key: str, value: object) -> str:
    if type(value) is not str:
        several = _SEVERAL if isinstance(value, LISTS) else ""
        raise InvalidRequest(f"{key!r} must be a string, but is {describe(value)}.{several}")
    try:
        value.encode()
    except UnicodeError as error:
        raise InvalidRequest(
            f"{key!r} holds half of a surrogate pair, so it is no text."
        ) from error
    return value


def _roles(view: ModelView) -> list[Role]:
    roles = roles_of(view.inputs, order_is_declared=view.order_is_declared)
    if roles is None:
        raise InvalidSignature(
            f"cannot tell what the inputs {listed(node.name for node in view.inputs)} take. "
            "List the token ids, the attention mask and the token types, in that order, in "
            "orderedInputNodes. For other inputs, write a Python adapter."
        )
    for role, node in zip(roles, view.inputs, strict=True):
        wide_enough = node.dtype.kind in "iuf" and node.dtype.itemsize >= 4
        holds_values = wide_enough or (role in ("mask", "types") and node.dtype.kind in "biuf")
        shape = node.shape or (None, None)
        if not holds_values or len(shape) != 2 or shape[0] not in (None, 1):
            raise InvalidSignature(
                f"the input {node.name!r} must be integers of shape [rows, tokens], but is {node}."
            )
    return roles


def _fixed_length(nodes: Sequence[TensorSpec]) -> int | None:
    return next((node.shape[1] for node in nodes if node.shape and node.shape[1]), None)


def _limit(
    settings: TextInput, tokenizer: Tokenizer, length: int | None, positions: int | None
) -> int:
    if settings.max_tokens:
        if length and settings.max_tokens > length:
            raise InvalidSignature(f"the model takes {length} tokens, so maxTokens cannot be more.")
        return settings.max_tokens
    stated = next((each for each in tokenizer.stated_limits if each is not None), None)
    if stated is not None and not isinstance(stated, int | float):
        raise InvalidSignature(
            f"max_seq_length or model_max_length is {stated!r}, which is no number of tokens. "
            "Correct it, or set maxTokens."
        )
    limits = [int(each) for each in (length, positions, stated) if each and 0 < each <= _MAX_LIMIT]
    limit = min(limits, default=tokenizer.saved_limit)
    if limit is None:
        raise InvalidSignature(
            "the model's folder does not say how long a text may be. Set maxTokens."
        )
    return limit
