"""Which of a text model's inputs takes what."""

from collections.abc import Sequence
from typing import Literal

from modelet.tensors import TensorSpec

Role = Literal["ids", "mask", "types", "positions"]

# As Hugging Face, TensorFlow Hub and the first BERT name them, in the order that they go by.
_NAMES: dict[Role, tuple[str, ...]] = {
    "ids": ("input_ids", "input_word_ids"),
    "mask": ("attention_mask", "input_mask"),
    "types": ("token_type_ids", "input_type_ids", "segment_ids"),
    "positions": ("position_ids",),
}


def role_by_name(node: TensorSpec) -> Role | None:
    """Exporters put prefixes and `:0` around the names."""
    name = node.name.partition(":")[0]
    return next((role for role, names in _NAMES.items() if name.endswith(names)), None)


def roles_of(nodes: Sequence[TensorSpec], *, order_is_declared: bool) -> list[Role] | None:
    """By name, and by position where the name says nothing. None if they cannot be told."""
    by_position = list(_NAMES) if order_is_declared or len(nodes) == 1 else []
    roles = []
    for index, node in enumerate(nodes):
        role = role_by_name(node) or next(iter(by_position[index:]), None)
        if role is None or role in roles:
            return None
        roles.append(role)
    return roles if "ids" in roles else None
