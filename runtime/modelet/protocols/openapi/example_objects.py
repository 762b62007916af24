"""Objects that an adapter or a Python model is known to take. They cannot be made up."""

import json
from contextlib import suppress

from modelet.serving.model import ServedModel
from modelet.serving.version import ModelVersion
from modelet.spec.checks import Check
from modelet.spec.names import DEFAULT_SIGNATURE


def known_objects(model: ServedModel, *, classified: bool = False) -> dict[str, str]:
    """JSON by title: its class's own example, and the first object of each check.

    With `classified`, only those for which the answer is known to hold classes.
    """
    found = {}
    if not classified and (own := _of_class(model)):
        found["Example"] = own
    for check in model.example_checks:
        if not classified or check.route == "Classify" or check.expect.top_labels:
            for each in _objects(model, check)[:1]:
                with suppress(ValueError):  # The OpenAPI document cannot hold a NaN.
                    found[check.name] = json.dumps(each, allow_nan=False)
    return found


def _of_class(model: ServedModel) -> str | None:
    if isinstance(model, ModelVersion) and model.takes_items:
        return next(iter(model.loaded.cuts.values())).example_request
    python = model.adapter.python if model.adapter else None
    return python.example_request if python else None


def _objects(model: ServedModel, check: Check) -> list[object]:
    body = check.body
    if check.route == "Serving":
        is_several = isinstance(body, dict) and body.keys() == {"items"}
        given = body["items"] if is_several else [body]
    elif model.takes_items:
        given = body.get("instances")
    else:
        is_default = body.get("signature_name", check.signature) in (None, "", DEFAULT_SIGNATURE)
        is_adapted = check.route == "Classify" and model.adapter and model.adapter.may_classify
        given = is_default and is_adapted and "context" not in body and body.get("examples")
    return given if isinstance(given, list) else []
