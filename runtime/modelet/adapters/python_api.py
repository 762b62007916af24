"""What a Python adapter is written against."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from modelet.python_api import call_model
from modelet.tensors import Tensor

_Coordinate = TypeVar("_Coordinate", float, Tensor)


@dataclass(frozen=True, kw_only=True)
class ImageGeometry:
    """How the image adapter moved the caller's picture: x became `x * scale_x + pad_left`."""

    width: int
    height: int
    """Both of the caller's picture, after its EXIF rotation."""
    scale_x: float
    scale_y: float
    pad_left: int
    pad_top: int
    """Both are negative after a crop."""

    def to_original(self, x: _Coordinate, y: _Coordinate) -> tuple[_Coordinate, _Coordinate]:
        """From pixels of the model's input to pixels of the caller's picture."""
        return (x - self.pad_left) / self.scale_x, (y - self.pad_top) / self.scale_y


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """What the text adapter gave the model, without padding."""

    ids: Sequence[int]
    pieces: Sequence[str]
    """Each token as the vocabulary spells it."""
    truncated: bool
    offsets: Sequence[tuple[int, int] | None] | None = None
    """Each token's start and end in the caller's text, in characters, without spaces around it.

    A token that was put around the text, or belongs to the prompt, has None. The whole is None if
    the tokens cannot be traced back to the text.
    """
    sequence_ids: Sequence[int | None] | None = None
    """Which text each offset refers to: 0 for `text` and 1 for `textPair`."""


@dataclass(kw_only=True)
class Context:
    """Shared by both directions, for one object of one request."""

    request: Any
    """The caller's object: parsed JSON, or bytes."""
    query: Mapping[str, str] = field(default_factory=dict)
    """The parameters in the URL."""
    folder: Path = Path()
    """The model's."""
    state: dict[str, Any] = field(default_factory=dict)
    """For what the input side wants to tell the output side."""
    image: ImageGeometry | None = None
    tokens: Tokens | None = None

    def call(self, name: str, items: Iterable[Any]) -> list[Any]:
        """The result of another model of the service for each item. Raises CallFailed."""
        return call_model(name, items)


class Adapter(ABC):
    """Both directions in one class.

    One instance serves all requests to a version, on several threads at once, so what belongs to
    a request goes in its context. Raise `InvalidRequest` to refuse one: its caller gets the text.
    The text of any other exception goes only to the log.
    """

    example_request: Any = None
    """A request that works, as JSON values. The pages offer it to whoever tries the model."""

    def __init__(self, folder: Path) -> None:
        """Called once, before the version takes requests. `folder` is the model's."""
        self.folder = folder

    @abstractmethod
    def to_tensors(self, request: Any, context: Context) -> Sequence[Any]:
        """An array or nested lists for each ordered input node, with the dimension of the rows."""

    @abstractmethod
    def from_tensors(self, outputs: Sequence[Tensor], context: Context) -> Any:
        """The answer: bytes, or anything that JSON can hold, arrays included."""
