"""The features that a request gives once for all of its examples.

Repeating them costs the product of two lengths, so they are repeated only as far as they are read.
"""

import marshal
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from modelet.protocols.tensorflow import check_context
from modelet.serving.signature import Signature

Features = dict[str, Any]

# What a feature, and each value in a list, takes on its way into a tensor.
_FEATURE_BYTES, _VALUE_BYTES = 48, 16
# As many as a message lists.
_UNREAD_KEPT = 20


def with_context(
    signature: Signature, context: Features, examples: list[Features]
) -> list[Features]:
    """An example's own features take precedence."""
    if not context:
        return examples
    if len(context) > _UNREAD_KEPT and not signature.stored:
        context = _mostly_read(signature, context)
    values = sum(len(value) for value in context.values() if type(value) is list)
    check_context(len(context) * _FEATURE_BYTES + values * _VALUE_BYTES, len(examples))
    return [context | example for example in examples]


def _mostly_read(signature: Signature, context: Features) -> Features:
    """A few of the others stay, as one may be the misspelling that explains an absent feature."""
    names = signature.fixed_inputs.union(*(entry.features for entry in signature.inputs))
    names = names.union(islice((name for name in context if name not in names), _UNREAD_KEPT))
    return {name: value for name, value in context.items() if name in names}


class ObjectsWithContext(Sequence[object]):
    """An adapter may change an object, so each gets a copy of the context when its turn comes."""

    def __init__(self, context: Features, examples: Sequence[Mapping[str, Any]]) -> None:
        # Unlike `deepcopy`, this takes any depth that JSON may have.
        self._context = marshal.dumps(context)
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: Any) -> Any:
        return marshal.loads(self._context) | self._examples[index]
