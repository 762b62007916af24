"""YAML files, read and written the way kubectl understands them."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import yaml

from modelet.errors import InvalidSpec
from modelet.spec.resource import API_VERSION, KIND, InferenceService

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


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    bool_values: ClassVar = {**yaml.SafeLoader.bool_values, "y": True, "n": False}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value!r} is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


for _kind, _pattern in _KUBECTL_SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_YAML + _kind, re.compile(f"(?:{_pattern})$"), None)


def read_services(path: Path) -> list[InferenceService]:
    """The file's InferenceServices, at least one. Other kinds of object are passed over."""
    try:
        with path.open("rb") as stream:
            documents = list(yaml.load_all(stream, _Loader))
    except OSError as error:
        raise InvalidSpec(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InvalidSpec(f"{path} is not valid YAML: {error}") from error

    # `kubectl get -o yaml` wraps what it prints in a List.
    for document in list(documents):
        if isinstance(document, dict) and isinstance(document.get("items"), list):
            documents += document["items"]
    found = [entry for entry in documents if isinstance(entry, dict) and entry.get("kind") == KIND]
    if not found:
        raise InvalidSpec(
            f"{path} holds no {KIND}. One starts with 'apiVersion: {API_VERSION}' "
            f"and 'kind: {KIND}'."
        )
    try:
        return [InferenceService.parse(document) for document in found]
    except InvalidSpec as error:
        raise InvalidSpec(f"{path} is not a valid {KIND}:\n{error}") from error


def dump_yaml(documents: Iterable[object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
