"""Gives the tokens of a model's input their offsets, through a prompt, a pair and a cut."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import tokenizers

from modelet.adapters.offsets import Aligner, NotAligned, Span
from modelet.adapters.python_api import Tokens
from modelet.budget import scratch, take

_Item = TypeVar("_Item")

_PLAIN_TEMPLATES = {"single": [{"seq": "A"}], "pair": [{"seq": "A"}, {"seq": "B"}]}
# Only a part of a long text is read, at first this many characters for each token that was kept.
_CHARACTERS_A_TOKEN = 8
_MARGIN = 256  # In tokens. Near its edge, a part may have other tokens than the whole.
_CHARACTER_BYTES, _ENTRY_BYTES = 160, 512  # An entry is a token, or a character's normal form.
# Only a huge run of spaces, or one huge word, has so few tokens. Tracing it would hold the GIL.
_MOST_CHARACTERS = 2**18


class Tracer:
    def __init__(
        self,
        stored: tokenizers.Tokenizer,
        compiled: tokenizers.CompiledTokenizer,
        *,
        splits_special_tokens: bool,
    ) -> None:
        self.aligner = Aligner(stored, compiled)
        self._compiled = compiled
        self._splits_special_tokens = splits_special_tokens
        processor = stored.post_processor
        self._templates: dict[str, Any] = _PLAIN_TEMPLATES | (
            json.loads(processor.__getstate__()) if processor else {}
        )

    def trace(
        self, tokens: Tokens, texts: Sequence[str], *, prompt: str, cuts_left: bool
    ) -> Tokens:
        """`texts` are as they were tokenised, with the prompt. A failure leaves `tokens` as is."""
        template = self._templates["pair" if len(texts) == 2 else "single"]
        total = len(tokens.ids) - sum(len(each.get("ids", ())) for each in template)
        with scratch():
            try:
                spans = [self._spans(*self._part(text, total, cuts_left)) for text in texts]
            except (NotAligned, ValueError):  # A part may end in a word that has no token.
                return tokens
            for counts in _shares(total, [len(each) for each in spans]):
                kept = [_cut(each, n, cuts_left) for each, n in zip(spans, counts, strict=True)]
                laid_out = list(_lay_out(template, kept, len(prompt)))
                if [token for token, _, _ in laid_out] == list(tokens.ids):
                    _, offsets, sequence_ids = map(list, zip(*laid_out, strict=True))
                    return replace(tokens, offsets=offsets, sequence_ids=sequence_ids)
        return tokens

    def _ids(self, text: str) -> list[int]:
        return self._compiled.encode(
            text,
            add_special_tokens=False,
            encode_special_tokens=self._splits_special_tokens,
            padding=None,
            truncation=None,
        ).ids

    def _part(self, text: str, count: int, cuts_left: bool) -> tuple[str, list[int], int]:
        """Enough of the text for `count` tokens, with its ids and where it starts."""
        size = _CHARACTERS_A_TOKEN * (count + _MARGIN)
        while True:
            start = max(0, len(text) - size) if cuts_left else 0
            part = text[start : start + size]
            ids = self._ids(part)
            if size >= len(text) or len(ids) > count + _MARGIN:
                take(_CHARACTER_BYTES * len(part) + _ENTRY_BYTES * (len(ids) + len(set(part))))
                return part, ids, start
            if size >= max(_MOST_CHARACTERS, 4 * _CHARACTERS_A_TOKEN * count):
                raise NotAligned
            size *= 2

    def _spans(self, part: str, ids: list[int], shift: int) -> list[tuple[int, Span]]:
        spans = self.aligner.spans(part, ids)
        return [
            (token, (start + shift, end + shift))
            for token, (start, end) in zip(ids, spans, strict=True)
        ]


def _cut(items: list[_Item], count: int, cuts_left: bool) -> list[_Item]:
    return items[max(0, len(items) - count) :] if cuts_left else items[:count]


def _shares(total: int, lengths: Sequence[int]) -> list[tuple[int, ...]]:
    """How many tokens each text may have kept. A pair keeps one whole, or half for each."""
    if len(lengths) == 1:
        return [(total,)]
    firsts = (lengths[0], total - lengths[1], total // 2, total - total // 2)
    return [(first, total - first) for first in firsts if 0 <= first <= total]


def _lay_out(
    template: Sequence[dict[str, Any]], texts: Sequence[list[tuple[int, Span]]], prompt: int
) -> Iterator[tuple[int, Span | None, int | None]]:
    for entry in template:
        if "seq" not in entry:
            yield from ((token, None, None) for token in entry["ids"])
            continue
        index = "AB".index(entry["seq"])
        skipped = 0 if index else prompt
        for token, (start, end) in texts[index]:
            if start < skipped and end <= skipped:
                yield token, None, None
            else:
                yield token, (max(0, start - skipped), end - skipped), index
