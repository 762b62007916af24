"""Writes docs/reference/chart.md from values.yaml's comments and defaults, and its schema."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT / "docs/reference/chart.md"

_INTRODUCTION = """\
<!-- Generated from charts/modelet/values.yaml by `make generate`. Do not edit. -->

# The chart's values

Helm refuses unknown keys, except under `global`, which a parent chart shares.
[Install](../operations/install.md) says how to set them. In a released chart, each image's
`repository` starts with the registry that it was published to.
"""
_HEAD = "| Value | Type | Default | Meaning |\n| --- | --- | --- | --- |\n"

Schema = dict[str, Any]


class Undocumented(Exception):
    pass


@dataclass(frozen=True)
class Value:
    path: tuple[str, ...]
    default: Any
    comment: str
    schema: Schema

    @property
    def name(self) -> str:
        return ".".join(self.path)


def render_reference(text: str, schema: Schema) -> str:
    """Raises Undocumented for a value with no comment, or one that only the schema has."""
    root, lines = yaml.compose(text), text.splitlines()
    assert root
    rows = list(_values(root, (), schema, lines, schema["definitions"]))
    comments = {key.value: _comment_above(key, lines) for key, _ in root.value}
    sections = [_INTRODUCTION, _HEAD + "".join(_row(each) for each in rows if not each.path[1:])]
    for name, values in groupby((each for each in rows if each.path[1:]), lambda v: v.path[0]):
        sections += filter(None, [f"## `{name}`\n", comments[name] and f"{comments[name]}\n"])
        sections.append(_HEAD + "".join(map(_row, values)))
    return "\n".join(sections)


def _values(
    node: yaml.Node, path: tuple[str, ...], schema: Schema, lines: list[str], shared: Schema
) -> Iterator[Value]:
    if missing := schema["properties"].keys() - {key.value for key, _ in node.value}:
        names = ", ".join(".".join((*path, name)) for name in sorted(missing))
        raise Undocumented(f"Only the schema has {names}. Give each a default in values.yaml.")
    for key, child in node.value:
        here, own = (*path, key.value), schema["properties"][key.value]
        # An image, or an empty mapping that the user fills, reads better as one row.
        if "properties" in own and child.value:
            yield from _values(child, here, own, lines, shared)
        elif comment := _comment_above(key, lines):
            default = yaml.safe_load(yaml.serialize(child))
            yield Value(here, default, comment, _resolved(own, shared))
        else:
            raise Undocumented(f"Put a comment above {'.'.join(here)} in values.yaml.")


def _comment_above(key: yaml.Node, lines: list[str]) -> str:
    above = (line.strip() for line in reversed(lines[: key.start_mark.line]))
    comment = [line.lstrip("# ") for line in takewhile(lambda line: line.startswith("#"), above)]
    return re.sub(r"docs/(\w+/(\w+)\.md(#[\w-]+)?)", r"[\2](../\1)", " ".join(reversed(comment)))


def _resolved(schema: Schema, shared: Schema) -> Schema:
    match schema:
        case {"$ref": reference}:
            return _resolved(shared[reference.rpartition("/")[2]], shared)
        case {"allOf": [first, *_]}:
            return _resolved(first, shared)
        case _:
            return schema


def _row(value: Value) -> str:
    default = json.dumps(value.default)
    return f"| `{value.name}` | {_type(value.schema)} | `{default}` | {value.comment} |\n"


def _type(schema: Schema) -> str:
    match schema:
        case {"enum": choices}:
            return ", ".join(f"`{choice}`" for choice in choices)
        case {"minimum": least, "maximum": most}:
            return f"{schema['type']}, {least} to {most}"
        case {"minimum": least}:
            return f"{schema['type']}, {least} or more"
        case {"type": "array"}:
            return "list"
        case _:
            return str(schema["type"])


def current_reference() -> str:
    chart = ROOT / "charts/modelet"
    schema = json.loads((chart / "values.schema.json").read_text())
    return render_reference((chart / "values.yaml").read_text(), schema)


if __name__ == "__main__":
    REFERENCE.write_text(current_reference())
    print(f"Wrote {REFERENCE.relative_to(ROOT)}")
