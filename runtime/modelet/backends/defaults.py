"""What a backend adds if its format can store a default for an input."""

from collections.abc import Collection
from typing import Protocol, runtime_checkable

from modelet.model import Cut
from modelet.tensors import Tensor, TensorSpec


@runtime_checkable
class StoresDefaults(Protocol):
    @property
    def defaulted(self) -> Collection[str]:
        """The inputs that have a stored value, weights included. They are not in `whole`."""

    def can_be_optional(self, name: str) -> bool:
        """Whether the node may be in `Cut.optional`."""

    def worth_offering(self, cut: Cut) -> tuple[str, ...]:
        """Those that the cut reads, and that look like settings rather than weights."""

    def stored_default(self, name: str) -> tuple[TensorSpec, Tensor]:
        """For a node that can be optional."""
