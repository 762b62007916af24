"""The bodies of `:classify` and `:regress`."""

from collections.abc import Sequence
from typing import Any

from modelet.errors import InvalidRequest, listed, quoted
from modelet.lists import LISTS, AnyList, LongList, mapped, unpacked
from modelet.protocols.json.codec import jsonable, jsonable_rows, long_list
from modelet.protocols.tensorflow import DIALECT
from modelet.protocols.tensorflow.context import Features, ObjectsWithContext, with_context
from modelet.serving.results import Classes
from modelet.serving.signature import Signature
from modelet.tensors import STRING, Tensor, TensorSpec
from modelet.values import MinusZero, describe, is_b64, to_tensor

# The kind of a `tf.Example`'s feature, which a value's spelling in JSON picks.
_KINDS = {
    float: "float",
    int: "int64",
    MinusZero: "int64",
    bool: "int64",
    str: "bytes",
    dict: "bytes",
}
_BYTES = TensorSpec("", STRING, None)


def read(document: dict[str, Any], signature: Signature) -> AnyList:
    """Each example with the context's features."""
    context, examples = read_apart(document, typed_by_spelling=signature.parsed is not None)
    return with_context(signature, context, examples)


def read_apart(document: dict[str, Any], *, typed_by_spelling: bool) -> tuple[Features, AnyList]:
    """The context and the examples.

    Where inputs give the features their types, and not the spelling, `[1, 2.5]` and null may do.
    """
    context = _read_features(document.get("context", {}), "'context'", typed_by_spelling)
    return context, mapped(
        lambda index, example: _read_features(example, f"examples[{index}]", typed_by_spelling),
        _examples(document),
    )


def read_objects(document: dict[str, Any]) -> Sequence[object]:
    """As `read`, for an adapter, which takes each value as it was written."""
    context = unpacked(_features(document.get("context", {}), "'context'"))
    examples = enumerate(unpacked(_examples(document)))
    return ObjectsWithContext(context, [_features(each, f"examples[{i}]") for i, each in examples])


def _examples(document: dict[str, Any]) -> AnyList:
    if "examples" not in document:
        raise InvalidRequest(f"The body must have 'examples', but has {listed(document)}.")
    examples = document["examples"]
    if not isinstance(examples, LISTS) or not examples:
        raise InvalidRequest(f"'examples' must be a list of objects, but is {describe(examples)}.")
    return examples


def _features(features: object, where: str) -> dict[str, Any]:
    if type(features) is not dict:
        raise InvalidRequest(f"{where} must be an object of features, but is {describe(features)}.")
    return features


def _read_features(features: object, where: str, typed_by_spelling: bool) -> dict[str, Any]:
    return {
        name: value
        if type(value) in (float, str)
        else _read_feature(value, f"Feature {quoted(name)} of {where}", typed_by_spelling)
        for name, value in _features(features, where).items()
    }


def _read_feature(feature: object, what: str, typed_by_spelling: bool) -> object:
    values: AnyList = feature if isinstance(feature, LISTS) else [feature]
    types = set(map(type, values))
    if list in types or LongList in types:
        raise InvalidRequest(f"{what} must be one value or a flat list, but got nested lists.")
    if dict in types:
        for value in values:
            if type(value) is dict and not is_b64(value):
                raise _not_a_feature(what, value)
        return to_tensor(feature, _BYTES, DIALECT, what=what).tolist()
    if typed_by_spelling:
        _check_kind(values, types, what)
    return feature


def _check_kind(values: AnyList, types: set[type], what: str) -> None:
    if not types <= _KINDS.keys():
        raise _not_a_feature(what, None)
    if len(kinds := sorted({_KINDS[each] for each in types})) > 1:
        raise InvalidRequest(
            f"{what} must hold one type, but mixes {' and '.join(kinds)}. "
            "A number is a float only if it has a point or an exponent."
        )
    if int in types:
        for value in (min(values), max(values)):
            if not -(2**63) <= value < 2**63:
                raise InvalidRequest(f"{what} has {describe(value)}, which is beyond int64.")


def _not_a_feature(what: str, value: object) -> InvalidRequest:
    return InvalidRequest(
        f'{what} must hold numbers, strings or {{"b64": ...}}, but got {describe(value)}.'
    )


def classified(classes: Classes) -> object:
    def write(examples: slice) -> object:
        return [
            list(zip(labels, jsonable_rows(scores, DIALECT), strict=True))
            for labels, scores in zip(
                classes.names(examples), classes.scores[examples], strict=True
            )
        ]

    return {"results": long_list(len(classes.scores), classes.values, write)}


def regressed(values: Tensor) -> object:
    return {"results": jsonable(values, DIALECT)}
