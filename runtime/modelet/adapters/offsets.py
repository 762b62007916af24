"""Where in a text each of its tokens came from, which the tokenizers library does not tell.

The text is normalised a character at a time, so that each byte of the result has a known origin.
The tokens must then spell that result, in order. Where they do not, there are no offsets, and never
guessed ones.
"""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import tokenizers
from tokenizers import models

from modelet.tensors import Tensor

Span = tuple[int, int]

# Byte-level vocabularies spell a printable byte as itself, and the others from U+0100 on.
_PRINTABLE = (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100))
_OTHERS = (byte for byte in range(256) if byte not in _PRINTABLE)
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + index): byte for index, byte in enumerate(_OTHERS)
}
_ONE_BYTE = re.compile("<0x([0-9A-F]{2})>")
_SPACES = re.compile(b" *")
_WORD = re.compile(r"\S+")
_WHITE_SPACE = [each for each in map(chr, range(0x3001)) if each.isspace()]


class NotAligned(Exception):
    """The tokens do not spell the text."""


class Aligner:
    def __init__(
        self, stored: tokenizers.Tokenizer, compiled: tokenizers.CompiledTokenizer
    ) -> None:
        model = _settings(stored.model)
        self._compiled = compiled
        self._added = compiled.added_tokens
        self._is_byte_level = isinstance(stored.decoder, tokenizers.decoders.ByteLevel)
        self._has_byte_tokens = bool(model.get("byte_fallback"))
        self._splits_unknown = isinstance(stored.model, models.BPE) and not model.get("fuse_unk")
        self._suffix = model.get("end_of_word_suffix") or ""
        self.prefix: str = model.get("continuing_subword_prefix") or ""
        """What starts a token that continues a word, in a vocabulary that marks those."""
        by_id = model.get("unk_id")
        self.unknown: str | None = (
            model.get("unk_token") if by_id is None else compiled.id_to_token(by_id)
        )
        """The token for what the vocabulary lacks."""

        # The library runs a step only as part of a tokenizer. These two have just that step.
        speller = tokenizers.Tokenizer(models.BPE(_BYTES, [], byte_level=True))
        speller.normalizer = stored.normalizer
        self._speller = speller.compile()
        counter = tokenizers.Tokenizer(models.WordLevel({"?": 0}, "?"))
        counter.pre_tokenizer = stored.pre_tokenizer
        loses_words = isinstance(stored.model, models.WordPiece | models.WordLevel)
        self._word_counter = counter.compile() if loses_words else None

        blanks = [each for each in _WHITE_SPACE if self._is_blank(each)]
        if isinstance(stored.piece_normalizer, tokenizers.piece_normalizers.Metaspace):
            blanks.append(stored.piece_normalizer.replacement)
        elif isinstance(stored.model, models.Unigram) or self._has_byte_tokens:
            blanks.append("▁")
        self._blanks = dict.fromkeys(map(ord, blanks), " ")

    def spans(self, text: str, ids: Sequence[int]) -> list[Span]:
        """`ids` are the text's, with no special tokens around them. Spans leave out spaces."""
        spelled, starts, ends = self._trace(text)
        pieces = self._compiled.decode_tokens(ids)
        spellings = list(map(self._spelling, ids, pieces))
        places, at = [], 0
        for index, spelling in enumerate(spellings):
            start = _after_spaces(spelled, at)
            end = _match(spelled, start, spelling)
            if end is None and pieces[index] == self.unknown and start < len(spelled):
                following = slice(index + 1, index + 2)
                end = self._unknown_end(spelled, start, ids[following], spellings[following])
            if end is None:
                raise NotAligned
            places.append((start, at := end))
        if _after_spaces(spelled, at) != len(spelled):
            raise NotAligned
        first, last = np.array(places, np.intp).reshape(-1, 2).T
        ends = np.where(last > first, ends[last - 1], starts[first])
        return list(zip(starts[first].tolist(), ends.tolist(), strict=True))

    def _is_blank(self, space: str) -> bool:
        """Whether it can be passed over, or else has tokens that stand for it."""
        if self._is_byte_level:
            return space.isascii()
        try:
            pieces = self._compiled.tokenize(space, add_special_tokens=False, padding=None)
        except ValueError:  # The vocabulary has no token for it, nor one for the unknown.
            return False
        return not any(each == self.unknown or _ONE_BYTE.fullmatch(each) for each in pieces)

    def _normalized(self, text: str) -> bytes:
        if text.isspace():  # Alone, it might be stripped.
            return self._normalized(f"a{text}a").strip(b"a")
        return bytes(self._speller.encode(text).ids).decode().translate(self._blanks).encode()

    def _trace(self, text: str) -> tuple[bytes, Tensor, Tensor]:
        """The normalised text, and for each byte and its end, the span that it was made from."""
        normalized = cache(self._normalized)
        parts = list(map(normalized, text))
        ends = np.arange(1, len(text) + 2, dtype=np.int32)
        if not text.isascii() and _dense(b"".join(parts)) != _dense(self._normalized(text)):
            for start, end in _clusters(text, normalized):
                if _dense(whole := normalized(text[start:end])) != _dense(
                    b"".join(parts[start:end])
                ):
                    parts[start:end] = [whole, *[b""] * (end - start - 1)]
                    ends[start] = end
        sizes = np.fromiter(map(len, (*parts, b" ")), np.intp)
        starts = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return b"".join(parts), starts, ends[starts]

    def _spelling(self, token: int, piece: str) -> bytes:
        if token in self._added:
            return self._normalized(self._added[token].content).strip(b" ")
        piece = piece.removeprefix(self.prefix).removesuffix(self._suffix)
        if self._is_byte_level and all(each in _BYTES for each in piece):
            raw = bytes(_BYTES[each] for each in piece).decode(errors="surrogateescape")
            return raw.translate(self._blanks).encode(errors="surrogateescape").strip(b" ")
        if self._has_byte_tokens and (byte := _ONE_BYTE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        return piece.translate(self._blanks).encode().strip(b" ")

    def _unknown_end(
        self, spelled: bytes, start: int, token: Sequence[int], spelling: Sequence[bytes]
    ) -> int:
        """`token` and `spelling` hold those of the next token, if there is one."""
        if self._word_counter:
            end = self._word_end(self._word_counter, spelled, start)
            # No token of the vocabulary starts inside an unknown word, but an added one may.
            is_sought = bool(token) and token[0] in self._added
        elif self._splits_unknown:
            return start + len(spelled[start : start + 4].decode(errors="ignore")[:1].encode())
        else:
            space = spelled.find(b" ", start)
            end = len(spelled) if space < 0 else space
            is_sought = bool(token) and spelling != [b""]
        found = spelled.find(spelling[0], start + 1, end + len(spelling[0])) if is_sought else -1
        return end if found < 0 else found

    @staticmethod
    def _word_end(counter: tokenizers.CompiledTokenizer, spelled: bytes, start: int) -> int:
        def head(size: int) -> str:
            return spelled[start : start + size].decode(errors="ignore")

        def has_two_words(size: int) -> bool:
            return len(counter.encode(head(size))) > 1

        size = 16
        while start + size < len(spelled) and not has_two_words(size):
            size *= 2
        longest = bisect_left(range(size + 1), True, key=has_two_words) - 1
        return start + len(head(longest).rstrip(" ").encode())


def _settings(component: tokenizers.Component) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads(component.__getstate__())
    return settings


def _clusters(text: str, normalized: Callable[[str], bytes]) -> Iterator[Span]:
    """Runs of characters that may be normalised as one, such as a letter and its accents."""
    for word in _WORD.finditer(text):
        if word[0].isascii():
            continue
        start = word.start()
        for at in range(start + 1, word.end()):
            if unicodedata.category(text[at])[0] == "M":
                continue
            apart = normalized(text[start:at]) + normalized(text[at])
            if _dense(apart) == _dense(normalized(text[start : at + 1])):
                yield start, at
                start = at
        yield start, word.end()


def _dense(spelled: bytes) -> bytes:
    return spelled.replace(b" ", b"")


def _after_spaces(spelled: bytes, at: int) -> int:
    spaces = _SPACES.match(spelled, at)
    return spaces.end() if spaces else at


def _match(spelled: bytes, at: int, spelling: bytes) -> int | None:
    """Where the spelling ends, if it is there. Spaces within it may differ."""
    if spelled.startswith(spelling, at):
        return at + len(spelling)
    for byte in _dense(spelling):
        at = _after_spaces(spelled, at)
        if spelled[at : at + 1] != bytes([byte]):
            return None
        at += 1
    return at
