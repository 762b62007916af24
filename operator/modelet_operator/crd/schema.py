"""Turns pydantic's JSON Schema into the structural dialect that the API server accepts."""

from typing import Any

from modelet.spec import InferenceService

JsonSchema = dict[str, Any]

_RULES = "x-kubernetes-validations"


def structural_schema() -> JsonSchema:
    source = InferenceService.model_json_schema()
    definitions = source.pop("$defs")
    schema = _convert(source, definitions)
    schema["required"] = ["spec"]
    fields = schema["properties"]
    fields["metadata"] = {"type": "object"}
    # Other defaults stay in code: a new one here would change stored objects, and so their
    # revisions. The scale subresource needs the first of these. Without the second, kstatus takes
    # a resource that the operator has not seen for one that is rolled out.
    fields["spec"]["properties"]["replicas"]["default"] = 1
    fields["status"]["default"] = {"observedGeneration": -1}
    return schema


def _convert(source: JsonSchema, definitions: dict[str, JsonSchema]) -> JsonSchema:
    node = _inline(source, definitions)
    schema: JsonSchema = {key: node[key] for key in ("description", "type") if key in node}
    for key, value in node.items():
        match key:
            case "title" | "default":
                pass
            case "description":
                schema[key] = " ".join(value.split())
            case "const":
                schema["enum"] = [value]
            case "exclusiveMinimum":
                schema |= {"minimum": value, "exclusiveMinimum": True}
            case "properties":
                schema[key] = {name: _convert(field, definitions) for name, field in value.items()}
            case "items" | "additionalProperties":
                if isinstance(value, dict):
                    schema[key] = _convert(value, definitions)
            case _:
                schema[key] = value
    return schema


def _inline(node: JsonSchema, definitions: dict[str, JsonSchema]) -> JsonSchema:
    """Resolves references, and `X | None` to X: the API server drops a null before it validates."""
    outer = dict(node)
    if "$ref" in outer:
        inner = definitions[outer.pop("$ref").rpartition("/")[2]]
    elif "anyOf" in outer:
        (inner,) = (choice for choice in outer.pop("anyOf") if choice != {"type": "null"})
    else:
        return node
    inner = _inline(inner, definitions)
    if rules := [*inner.get(_RULES, []), *outer.get(_RULES, [])]:
        outer[_RULES] = rules
    return inner | outer
