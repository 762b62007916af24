"""The bodies of `:classify` and `:regress`."""

from typing import Any

from modelet.backends.base import Example, Tensor
from modelet.errors import InvalidRequest, listed
from modelet.protocols.json_codec import jsonable, jsonable_rows
from modelet.protocols.tensorflow import DIALECT
from modelet.serving.results import Classes
from modelet.serving.values import describe


def read(document: dict[str, Any]) -> list[Example]:
    """Each example with the context's features, of which its own take precedence."""
    if "examples" not in document:
        raise InvalidRequest(f"The body must have 'examples', but has {listed(document)}.")
    examples, context = document["examples"], document.get("context", {})
    if type(examples) is not list or not examples:
        raise InvalidRequest(f"'examples' must be a list of objects, but is {describe(examples)}.")
    if type(context) is not dict:
        raise InvalidRequest(
            f"'context' must be an object of features, but is {describe(context)}."
        )
    for index, example in enumerate(examples):
        if type(example) is not dict:
            raise InvalidRequest(
                f"examples[{index}] must be an object of features, but is {describe(example)}."
            )
    return [context | example for example in examples] if context else examples


def classified(classes: Classes) -> object:
    return {
        "results": [
            list(zip(labels, jsonable_rows(scores, DIALECT), strict=True))
            for labels, scores in zip(classes.labels, classes.scores, strict=True)
        ]
    }


def regressed(values: Tensor) -> object:
    return {"results": jsonable(values, DIALECT)}
