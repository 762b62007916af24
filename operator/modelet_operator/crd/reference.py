"""The field reference, as Markdown."""

from collections.abc import Iterator

from modelet.spec.group import API_VERSION, KIND, SHORT_NAME
from modelet_operator.crd.schema import JsonSchema

_INTRODUCTION = f"""\
# The {KIND} resource

`apiVersion: {API_VERSION}`, `kind: {KIND}`, short name `{SHORT_NAME}`.
Only `spec.model.uri` is required, or a `name` and a `uri` for each of `spec.models`.
Unknown fields are refused.
`kubectl explain {SHORT_NAME}.spec` prints the same text.
[Rollouts](../changes/rollouts.md) says what happens when a field changes.
"""
_LIKE_SPEC_MODEL = {
    "spec.models": "## `spec.models[]`\n\nThe fields and checks of `spec.model`, with `name` "
    "required.\n",
    "spec.canary.model": "## `spec.canary.model`\n\nThe fields and checks of `spec.model`, "
    "without `name`.\n",
}


def render_reference(schema: JsonSchema) -> str:
    sections = [_INTRODUCTION, *_rules(schema)]
    for name in ("spec", "status"):
        sections.extend(_sections(name, schema["properties"][name]))
    return "\n".join(sections)


def _sections(path: str, node: JsonSchema) -> Iterator[str]:
    fields = node["properties"]
    rows = [
        f"| `{name}` | {_type(field)}{', required' if name in node.get('required', []) else ''} "
        f"| {field['description']} |\n"
        for name, field in fields.items()
    ]
    yield f"## `{path}`\n\n| Field | Type | Meaning |\n| --- | --- | --- |\n{''.join(rows)}"
    yield from _rules(node)
    for name, field in fields.items():
        if f"{path}.{name}" in _LIKE_SPEC_MODEL:
            yield _LIKE_SPEC_MODEL[f"{path}.{name}"]
        elif "properties" in field:
            yield from _sections(f"{path}.{name}", field)
        elif "properties" in field.get("items", {}):
            yield from _sections(f"{path}.{name}[]", field["items"])


def _rules(node: JsonSchema) -> Iterator[str]:
    if rules := node.get("x-kubernetes-validations"):
        yield "Checked on apply:\n\n" + "".join(f"- {rule['message']}.\n" for rule in rules)


def _type(node: JsonSchema) -> str:
    match node:
        case {"type": "array", "items": item}:
            return f"list of {_type(item)}"
        case {"additionalProperties": value}:
            return f"map of {_type(value)}"
        case {"x-kubernetes-int-or-string": True}:
            return "quantity"
        case {"type": "integer", "minimum": least, "maximum": most}:
            return f"integer, {least} to {most}"
        case {"type": name}:
            return str(name)
        case _:
            return "any"
