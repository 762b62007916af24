"""The features that a request gives once for all of its examples.

Repeating them costs the product of two lengths, so they are repeated only as far as they are read.
"""

import pickle
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from modelet.lists import AnyList, LongList, charge_objects, pieces
from modelet.offload import PIECE_BYTES, PIECE_VALUES, slices
from modelet.serving.signature import Signature

Features = dict[str, Any]

# As many as a message lists.
_UNREAD_KEPT = 20


def with_context(signature: Signature, context: Features, examples: AnyList) -> AnyList:
    """An example's own features take precedence."""
    if not context:
        return examples
    if len(context) > _UNREAD_KEPT and signature.parsed is None:
        context = _mostly_read(signature, context)
    size = charge_objects(context) + sum(map(_length, context.values()))
    if type(examples) is list and size * len(examples) <= PIECE_VALUES:
        return [context | example for example in examples]
    return LongList(
        len(examples),
        lambda: (
            [context | example for example in piece[part]]
            for _, piece in pieces(examples)
            for part in slices(len(piece), len(piece) * size)
        ),
    )


def _length(feature: object) -> int:
    """In values, of those that `charge_objects` counts as one."""
    if type(feature) is list:
        return sum(map(_length, feature))
    if isinstance(feature, str | bytes):
        return len(feature) * PIECE_VALUES // PIECE_BYTES
    return len(feature) if type(feature) is LongList else 0


def _mostly_read(signature: Signature, context: Features) -> Features:
    """A few of the others stay, as one may be the misspelling that explains an absent feature."""
    names = signature.fixed_inputs.union(*(entry.features for entry in signature.inputs))
    if table := signature.by_column:
        columns = set(table.names)
        names = names.union(name for name in context if table.own_name(name) in columns)
    names = names.union(islice((name for name in context if name not in names), _UNREAD_KEPT))
    return {name: value for name, value in context.items() if name in names}


class ObjectsWithContext(Sequence[object]):
    """An adapter may change an object, so each gets a copy of the context when its turn comes."""

    def __init__(self, context: Features, examples: Sequence[Mapping[str, Any]]) -> None:
        # Unlike `deepcopy`, this takes any depth that JSON may have.
        self._context = pickle.dumps(context)
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: Any) -> Any:
        context = pickle.loads(self._context)
        charge_objects(context)
        return context | self._examples[index]
