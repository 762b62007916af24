"""Holds each reply to its schema.

schemathesis 4.32's own check takes `prefixItems` in a reply for an invalid schema. Nor could it
know how we spell the floats that JSON has no number for.
"""

import json

import schemathesis
from jsonschema import Draft202012Validator, validators

from modelet.values import NON_FINITE_WORDS

_TYPES = Draft202012Validator.TYPE_CHECKER


def _is_number(checker, value):
    return _TYPES.is_type(value, "number") or (type(value) is str and value in NON_FINITE_WORDS)


_Validator = validators.extend(
    Draft202012Validator, type_checker=_TYPES.redefine("number", _is_number)
)


@schemathesis.check
def reply_fits_the_document(context, response, case):
    operation = case.operation
    is_json = response.headers["content-type"][0].startswith("application/json")
    if not is_json or case.method.lower() != operation.method.lower():
        return
    error = operation.schema.raw_schema["components"]["responses"]["Error"]
    responses = operation.definition.raw["responses"]
    own = responses["default"] if "content" in responses["default"] else error
    described = responses.get(str(response.status_code), own)
    validator = _Validator(described["content"]["application/json"]["schema"])
    for fault in validator.iter_errors(json.loads(response.content)):
        raise AssertionError(f"At {fault.json_path}: {fault.message[:500]}")
