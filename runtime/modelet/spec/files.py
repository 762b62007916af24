"""YAML and JSON files, read and written the way kubectl understands them."""

import codecs
import json
import math
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import yaml

from modelet.errors import InvalidSpec, listed, prefixed, repeated
from modelet.paths import NOT_UTF8
from modelet.spec.base import finite_float
from modelet.spec.group import API_VERSION, KIND
from modelet.spec.resource import InferenceService

_YAML = "tag:yaml.org,2002:"

# Unlike PyYAML, kubectl reads y and n as booleans and 1e-5 as a number, and leaves dates and
# 1:30 as text. One file must mean the same on a laptop and in a cluster.
_KUBECTL_SCALARS = {
    "bool": "[yYnN]|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "null": "~|null|Null|NULL|",
    "int": "[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}
# What editors and pasting leave in a line, and a parser's message does not name.
_SLIPS = {
    rb"(\s*-?|[^#]*?:)\xc2\xa0": "has a no-break space. Type a plain one.",
    rb"\s*```": "is a Markdown fence. Remove it.",
    rb"\s*//": "is a // comment, which kubectl does not read. Remove it.",
}
_YAML_SLIPS = {rb" *\t": "is indented with a tab. YAML allows only spaces there.", **_SLIPS}
_NOT_BLANK = re.compile(r"[^ \t\r\n]")


class _Loader(yaml.CSafeLoader):
    """kubectl's parser is a port of this one. Its errors quote no line, which may be a secret."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    bool_values: ClassVar = {**yaml.SafeLoader.bool_values, "y": True, "n": False}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _fault(key, f"{key.value!r} is set twice")
                if key.value.startswith("\N{NO-BREAK SPACE}"):
                    raise _fault(key, "this line is indented with no-break spaces. Use plain ones")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_finite(self, node: yaml.ScalarNode) -> float:
        if math.isinf(value := self.construct_yaml_float(node)):
            raise _fault(node, f"the number {node.value[:40]} is too large")
        return value

    def refuse_tag(self, node: yaml.Node) -> NoReturn:
        raise _fault(node, "a value that starts with '!' must be quoted")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes have escapes. Elsewhere, U+0085 would be read back as a space.
        style = None if data.replace("\n", "").isprintable() else '"'
        return self.represent_scalar(_YAML + "str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
for _kind, _pattern in _KUBECTL_SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_YAML + _kind, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(_YAML + "float", _Loader.construct_finite)
_Loader.add_multi_constructor("", lambda loader, _, node: loader.refuse_tag(node))


def services_among(objects: Iterable[dict[str, Any]], path: Path) -> list[InferenceService]:
    found = [entry for entry in objects if entry.get("kind") == KIND]
    if not found:
        raise InvalidSpec(
            f"{path} holds no {KIND}. One starts with 'apiVersion: {API_VERSION}' "
            f"and 'kind: {KIND}'."
        )
    if any(str(entry.get("apiVersion")).startswith("serving.kserve.io/") for entry in found):
        raise InvalidSpec(f"{path} is KServe's {KIND}. `modelet import {path}` translates it.")
    with prefixed(f"{path} is not a valid {KIND}:\n", InvalidSpec):
        return [InferenceService.parse(document) for document in found]


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidSpec(f"Cannot read {path}: {error.strerror}.") from error


def parse_documents(content: bytes, origin: str) -> list[Any]:
    """YAML or JSON. `origin` names it in messages."""
    # Files that were joined with `cat` each keep their byte-order mark.
    content = content.replace(b"\n" + codecs.BOM_UTF8, b"\n")
    # JSON is not quite YAML, which has no surrogate pairs and takes U+0085 for a line break.
    try:
        return _parse_json(content, origin)
    except ValueError as error:
        as_json = error
    try:
        return list(yaml.load_all(content, _Loader))
    except yaml.reader.ReaderError as error:
        raise InvalidSpec(
            f"{origin} is not valid YAML: {error.reason} at byte {error.position}. "
            "Save the file as UTF-8."
        ) from error
    except yaml.MarkedYAMLError as error:
        if isinstance(as_json, json.JSONDecodeError) and origin.lower().endswith(".json"):
            cause = _explain_json(as_json, content)
            raise InvalidSpec(f"{origin} is not valid JSON: {cause}") from error
        raise InvalidSpec(f"{origin} is not valid YAML: {_explain(error, content)}") from error


def parse_objects(content: bytes, origin: str) -> list[dict[str, Any]]:
    objects = []
    for document in parse_documents(content, origin):
        match document:
            case {"items": list(items)}:  # `kubectl get -o yaml` wraps what it prints in a List.
                objects += [item for item in items if isinstance(item, dict)]
            case dict():
                objects.append(document)
    return objects


def dump_yaml(documents: Iterable[object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def _parse_json(content: bytes, origin: str) -> list[Any]:
    """Any number of values, as `jq` prints them. Raises ValueError if it is not JSON."""

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := repeated(key for key, _ in pairs):
            raise InvalidSpec(f"{origin} is not valid JSON: {listed(twice)} is set twice.")
        return dict(pairs)

    # To kubectl, a bare NaN is text.
    decoder = json.JSONDecoder(
        object_pairs_hook=mapping, parse_constant=str, parse_float=finite_float
    )
    text, documents, end = content.decode(json.detect_encoding(content)), [], 0
    while start := _NOT_BLANK.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        documents.append(document)
    if NOT_UTF8.search(json.dumps(documents, ensure_ascii=False)):
        raise InvalidSpec(f"{origin} holds half of a surrogate pair. Write both escapes.")
    return documents


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    context = error.context_mark
    began = f", {error.context} that starts on line {context.line + 1}" if context else ""
    return _slip(content, line, _YAML_SLIPS) or f"line {line + 1}: {error.problem}{began}."


def _explain_json(error: json.JSONDecodeError, content: bytes) -> str:
    before = error.doc[: error.pos].rstrip()
    if before.endswith(",") and error.doc.startswith(("}", "]"), error.pos):
        line = before.count("\n") + 1
        return f"line {line} has a comma after the last entry. Remove it."
    return _slip(content, error.lineno - 1, _SLIPS) or f"line {error.lineno}: {error.msg}."


def _slip(content: bytes, line: int, slips: dict[bytes, str]) -> str | None:
    # The parser may stumble only on the line after the cause.
    for number, text in list(enumerate(content.splitlines(), 1))[max(0, line - 1) : line + 1]:
        for sign, cause in slips.items():
            if re.match(sign, text):
                return f"line {number} {cause}"
    return None
