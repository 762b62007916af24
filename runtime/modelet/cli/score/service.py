"""What scores the rows. It is asked as any caller would ask it, whether it runs here or not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from modelet.errors import ModeletError, listed
from modelet.protocols.csv.fields import Field


class Request(NamedTuple):
    method: str
    path: str
    query: str = ""
    content_type: str = "application/json"
    body: bytes = b""
    headers: Mapping[str, bytes] = MappingProxyType({})
    """Further ones, for a running service."""


class Refused(ModeletError):
    def __init__(self, status: int, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.status, self.wait_seconds = status, wait_seconds


class Service(Protocol):
    name: str
    """The model's."""
    answered_by: set[str]
    """Each version or revision that has given answers."""

    async def send(self, request: Request) -> bytes:
        """Raises Refused, with the status of a reply that is no success."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Layout:
    """What a signature takes and gives, as its `/columns` route tells."""

    takes: str
    fields: list[Field]
    inputs: list[str]
    output_types: dict[str, str]
    labels: dict[str, list[str]]

    @classmethod
    def parse(cls, document: Any) -> "Layout":
        outputs = document["outputs"]
        return cls(
            document["takes"],
            [Field(each["name"], each["type"], each["optional"]) for each in document["columns"]],
            document["inputs"],
            {each["name"]: each["type"] for each in outputs},
            {each["name"]: each["labels"] for each in outputs if each["labels"]},
        )


def only_model(names: Collection[str]) -> str:
    if len(names) > 1:
        raise ModeletError(f"The target has the models {listed(names)}. Pick one with --model.")
    return next(iter(names))
