"""The fields of a request's body. One that is null counts as left out."""

import re
from collections.abc import Sequence
from typing import Any

from modelet.errors import InvalidRequest, listed, quoted, suggestion
from modelet.lists import LISTS, as_list
from modelet.offload import PIECE_BYTES, joined
from modelet.protocols.items import as_json_strings
from modelet.protocols.json.codec import keep_parsed, parse_object
from modelet.values import describe

MAX_TEXTS = 2048
"""In one request, as OpenAI has it."""

_LONGEST_NAME = 1024
_SURROGATE = re.compile("[\ud800-\udfff]")


class EmptyInput(InvalidRequest):
    pass


class Fields:
    """Make it, and read its lists, in a step of `offload`."""

    def __init__(self, body: bytes | memoryview, known: Sequence[str]) -> None:
        keep_parsed(body)
        self._given = {key: each for key, each in parse_object(body).items() if each is not None}
        if unknown := [key for key in self._given if key not in known]:
            raise InvalidRequest(
                f"The body has {listed(unknown)}, but this route reads only {listed(known)}."
                + suggestion(unknown[0], known)
            )

    def get(self, name: str) -> Any:
        return self._given.get(name)

    def required(self, name: str) -> Any:
        if name not in self._given:
            raise InvalidRequest(f"{name!r} is missing from the body.")
        return self._given[name]

    def name(self, name: str) -> str | None:
        value = self._given.get(name)
        if type(value) is str and len(value) > _LONGEST_NAME:
            raise _wrong(repr(name), f"at most {_LONGEST_NAME} characters long", value)
        return None if value is None else as_text(value, repr(name))

    def flag(self, name: str, default: bool) -> bool:
        if type(value := self._given.get(name, default)) is not bool:
            raise _wrong(repr(name), "true or false", value)
        return value

    def count(self, name: str) -> int | None:
        value = self._given.get(name)
        if type(value) is float and value.is_integer():
            value = int(value)
        if value is not None and (type(value) is not int or value < 1):
            raise _wrong(repr(name), "a whole number above 0", value)
        return value

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first is the default."""
        value = self._given.get(name, choices[0])
        if type(value) is not str or value not in choices:
            raise _wrong(repr(name), f"one of {listed(choices)}", value)
        return value

    def items(self, name: str, most: int = MAX_TEXTS) -> list[Any]:
        if not isinstance(given := self.required(name), LISTS):
            raise _wrong(repr(name), "a list", given)
        if not given:
            raise EmptyInput(f"{name!r} is an empty list. Send at least one.")
        if len(given) > most:
            raise InvalidRequest(f"{name!r} has {len(given)} items. Send at most {most} at a time.")
        return as_list(given)

    def texts(self, name: str) -> list[str]:
        return [as_text(each, f"{name}[{at}]") for at, each in enumerate(self.items(name))]

    def text_or_texts(self, name: str) -> list[str]:
        given = self.required(name)
        if not isinstance(given, LISTS):
            return [as_text(given, repr(name))]
        first = next(iter(given), None)
        if type(next(iter(first), None) if isinstance(first, LISTS) else first) is int:
            raise InvalidRequest(
                f"{name!r} holds token ids, which mean other words to each model. Send the texts. "
                "In LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False."
            )
        return self.texts(name)


def as_text(value: object, where: str) -> str:
    if type(value) is not str:
        raise _wrong(where, "a string", value)
    starts = () if value.isascii() else range(0, len(value), PIECE_BYTES)
    if any(_SURROGATE.search(value, at, at + PIECE_BYTES) for at in starts):
        raise InvalidRequest(f"{where} holds half of a surrogate pair, so it is no text.")
    return value


def field_of(document: object, name: str, where: str) -> str:
    """A document is a string, which is its field `text`, or an object."""
    fields = {"text": document} if type(document) is str else document
    if type(fields) is not dict:
        raise _wrong(where, "a string or an object", document)
    if name not in fields:
        raise InvalidRequest(f"{where} has no field {quoted(name)}, but only {listed(fields)}.")
    return as_text(fields[name], f"{quoted(name)} of {where}")


def with_field(result: bytes, name: bytes, given: object, *, is_long: bool) -> bytes:
    """A JSON object, with something added that came in the body. A step for `offload`."""
    (value,) = as_json_strings([given], is_long)
    return joined([result[:-1], b',"%b":' % name, value, b"}"])


def _wrong(where: str, wanted: str, value: object) -> InvalidRequest:
    return InvalidRequest(f"{where} must be {wanted}, but is {describe(value)}.")
