"""What callers depend on. A revision's is recorded packed, so this is a stored format."""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field

from modelet.errors import InvalidSpec
from modelet.spec.base import Tolerant

# More labels than this are recorded as a fingerprint.
_LISTED_LABELS = 16


class Node(Tolerant):
    name: str
    type: str
    shape: list[int | None] | None = None
    optional: bool = False
    takes_null: bool = False
    features: list[str] | None = None
    """Where they are other than the one named like the input."""


class Labels(Tolerant):
    count: int
    names: list[str] | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        if len(names) <= _LISTED_LABELS:
            return cls(count=len(names), names=list(names))
        return cls(count=len(names), fingerprint=_fingerprint(list(names)))


class SignatureContract(Tolerant):
    inputs: list[Node]
    outputs: list[Node]
    classifies: bool = False
    regresses: bool = False
    labels: Labels | None = None
    features: list[Node] = Field(default_factory=list)
    """What a SavedModel's own signature parses from examples."""
    columns: list[Node] = Field(default_factory=list)
    """A table model has these in place of `inputs`. Their names are empty if they have none."""


class AdapterContract(Tolerant):
    input: str
    output: str
    meaning: dict[str, str | bool] = Field(default_factory=dict)
    """The settings that decide what an answer's numbers mean."""
    labels: Labels | None = None
    top_k: int | None = None
    longest_text: int | None = None
    """In tokens, where a longer one is refused."""


class ModelContract(Tolerant):
    name: str
    signatures: dict[str, SignatureContract]
    positions: SignatureContract | None = None
    adapter: AdapterContract | None = None
    version_labels: list[str] = Field(default_factory=list)


class Contract(Tolerant):
    format: Literal[1]
    models: list[ModelContract] = Field(default_factory=list)
    fingerprint: str | None = None
    """In place of `models`, where those were too large to record."""

    def pack(self, *, limit: int) -> str:
        whole = _packed(self._document())
        return whole if len(whole) <= limit else _packed(self.summary()._document())

    def summary(self) -> Self:
        return type(self)(format=1, fingerprint=_fingerprint(self._document()))

    @classmethod
    def unpack(cls, text: str) -> Self:
        try:
            return cls.parse(json.loads(zlib.decompress(base64.b85decode(text))))
        except (ValueError, zlib.error, InvalidSpec) as error:
            raise InvalidSpec(
                "This runtime image cannot read the serving revision's contract. Use a newer one, "
                "or set spec.rollout.checkContract to false."
            ) from error

    def _document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _canonical(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def _packed(document: object) -> str:
    return base64.b85encode(zlib.compress(_canonical(document), 9)).decode()


def _fingerprint(document: object) -> str:
    return hashlib.sha256(_canonical(document)).hexdigest()[:16]
