"""JSON Schema for tensors, in the part of it that Swagger 2.0 has too."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from modelet.tensors import Shape, TensorSpec

Schema = dict[str, Any]

_TYPES = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}
_FORMATS = {"float32": "float", "float64": "double", "int32": "int32", "int64": "int64"}
# Swagger UI makes up a sample that meets every minItems, and freezes on a large one.
_MAX_FORCED_VALUES = 1024

TEXT: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
NUMBER: Schema = {"type": "number"}
BOOLEAN: Schema = {"type": "boolean"}


def record(properties: Mapping[str, Schema], *, optional: Collection[str] = ()) -> Schema:
    required = [name for name in properties if name not in optional]
    schema: Schema = {"type": "object", "properties": dict(properties)}
    return {**schema, "required": required} if required else schema


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def element(dtype: np.dtype[Any]) -> Schema:
    if dtype.kind not in _TYPES:
        return {"description": 'A string, or {"b64": "..."} for any bytes', "example": "ABC"}
    schema = {"type": _TYPES[dtype.kind]}
    return {**schema, "format": _FORMATS[dtype.name]} if dtype.name in _FORMATS else schema


def tensor(spec: TensorSpec) -> Schema:
    return {**_nested(spec.dtype, spec.shape), "description": str(spec)}


def row(spec: TensorSpec) -> Schema:
    return {**_nested(spec.dtype, spec.shape and spec.shape[1:]), "description": f"A row of {spec}"}


def _nested(dtype: np.dtype[Any], shape: Shape | None) -> Schema:
    if shape is None:
        return {}
    small = math.prod(size or 1 for size in shape) <= _MAX_FORCED_VALUES
    schema = element(dtype)
    for size in reversed(shape):
        schema = array(schema)
        if size is not None:
            schema |= {"minItems": size, "maxItems": size} if small else {"maxItems": size}
    return schema


# The rest is beyond Swagger 2.0.


def either(*choices: Schema) -> Schema:
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def sequence(*items: Schema) -> Schema:
    schema = {"type": "array", "minItems": len(items), "maxItems": len(items)}
    # Swagger UI would show a null for each of prefixItems, but shows each choice of items.
    return {**schema, "prefixItems": items, "items": either(*items)} if items else schema
