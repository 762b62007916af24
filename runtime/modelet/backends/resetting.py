"""What a backend adds if its models can have state."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Resettable(Protocol):
    """Both are about the runners that were last loaded."""

    @property
    def can_reset(self) -> bool:
        """Whether `reset` undoes all that they do, and they may run in any order."""

    def reset(self) -> None:
        """Make them as they were when loaded, also after an abort. Blocks."""
