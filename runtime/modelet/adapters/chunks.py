"""A query and a long document become several pairs, each of which fits the model."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from modelet.adapters.python_api import Context, Tokens
from modelet.budget import take
from modelet.errors import InvalidRequest, Unsupported
from modelet.tensors import Tensor

if TYPE_CHECKING:
    from modelet.adapters.text import TextReader

_CHUNK_BYTES = 512  # The objects alone, as its tensors are views.
_ID_BYTES = 40  # As the context keeps it.


class Chunk(NamedTuple):
    """The ids of each side, with no special tokens."""

    query: Tensor
    document: Tensor

    def length(self) -> int:
        return len(self.query) + len(self.document)


class ChunkReader:
    """For one request. The objects that it reads are the chunks that `split` gives."""

    def __init__(self, text: "TextReader", query: str, *, max_tokens: int, max_chunks: int) -> None:
        """Both limits are for each document."""
        assert text.settings.max_tokens
        self._text, self._query = text, query
        self._max_tokens, self._max_chunks = max_tokens, max_chunks
        self._template = _PairTemplate(text)
        self._room = text.settings.max_tokens - self._template.specials

    def split(self, document: str) -> list[Chunk]:
        """Where the two do not fit, the query keeps at least half of the room."""
        room = self._room
        ids = self._text.bare_ids(document, min(self._max_tokens, self._max_chunks * room))
        query = self._query_ids[: max(room // 2, room - len(ids))]
        step = room - len(query) or 1
        starts = range(0, len(ids) or 1, step)[: self._max_chunks]
        take(_CHUNK_BYTES * len(starts))
        return [Chunk(query, ids[start : start + step]) for start in starts]

    def read(self, context: Context) -> Sequence[Tensor]:
        chunk: Chunk = context.request
        take(_ID_BYTES * chunk.length())
        ids, types = self._template.join(chunk.query.tolist(), chunk.document.tolist())
        if not ids:
            raise InvalidRequest("The text has no tokens. Send one that is not blank.")
        context.tokens = Tokens(ids=ids, pieces=(), truncated=False)
        return self._text.as_tensors(ids, types)

    @cached_property
    def _query_ids(self) -> Tensor:
        return self._text.bare_ids(self._text.prompt + self._query, self._room)


class _PairTemplate:
    """Where a tokenizer puts its special tokens. The library joins only texts, and not ids."""

    def __init__(self, text: "TextReader") -> None:
        self._ids, self._types = text.encode_pair("", "")
        self.specials = len(self._ids)
        self._first, self._first_type = self._find(*text.encode_pair("a", ""))
        self._second, self._second_type = self._find(*text.encode_pair("", "a"))
        first, second = (text.bare_ids(each, 8).tolist() for each in ("it", "is a"))
        if self.join(first, second) != text.encode_pair("it", "is a"):
            raise Unsupported(
                "This model's tokenizer joins a pair in a way that allows no chunks. Use "
                "/v1/rerank with no max_chunks_per_doc, or /rerank."
            )

    def join(self, first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
        """The ids and the types."""
        types = [self._first_type] * len(first), [self._second_type] * len(second)
        return self._fill(self._ids, first, second), self._fill(self._types, *types)

    def _fill(self, specials: list[int], first: list[int], second: list[int]) -> list[int]:
        between = specials[self._first : self._second]
        return [*specials[: self._first], *first, *between, *second, *specials[self._second :]]

    def _find(self, ids: list[int], types: list[int]) -> tuple[int, int]:
        """Where the one text of a pair begins, and its type."""
        pairs = zip(count(), ids, self._ids)
        at = next((index for index, one, other in pairs if one != other), self.specials)
        return at, next(iter(types[at:]), 0)
