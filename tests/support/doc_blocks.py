"""Finds the YAML in Markdown, and judges each block as what its keys show it to be."""

import json
import re
from textwrap import dedent

import yaml
from pydantic import ValidationError

from modelet.spec import InferenceService
from modelet.spec.adapter import Adapter, AdapterInput, AdapterOutput
from modelet.spec.files import parse_documents
from modelet.spec.group import GROUP
from modelet.spec.model import Model
from modelet.spec.resource import Spec
from modelet.spec.status import Status
from tests.support.chart import template
from tests.support.paths import CHART
from tests.support.resources import a_service

# Groups whose CRDs no test has, so that only an object's outline can be checked.
FOREIGN_GROUPS = {"cert-manager.io", "gateway.networking.k8s.io"}

_FENCE = re.compile(r"^ *```ya?ml\b.*\n((?:.*\n)*?) *```$", re.MULTILINE | re.IGNORECASE)
_EDITOR_HINT = re.compile(r"# yaml-language-server: \$schema=\S+\n")
_VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
# It suits every optional field that depends on the kind of store.
_URI = "s3://models/iris"

# The parts of a resource that a fragment may show, and the whole resource that it then stands for.
_PARTS = {
    InferenceService: lambda part: a_service(uri=_URI) | part,
    Spec: lambda part: a_service() | {"spec": part},
    Model: lambda part: a_service(uri=_URI, model=part),
    Adapter: lambda part: a_service(uri=_URI, model={"adapter": part}),
    AdapterInput: lambda part: a_service(uri=_URI, model={"adapter": {"input": part}}),
    AdapterOutput: lambda part: a_service(uri=_URI, model={"adapter": {"output": part}}),
    Status: lambda part: a_service(uri=_URI) | {"status": part},
}


def yaml_blocks(markdown):
    """By line number."""
    found = _FENCE.finditer(markdown)
    return {markdown.count("\n", 0, each.start()) + 1: dedent(each[1]) for each in found}


def faults_of(block, cluster):
    """`cluster` is asked only about objects of Kubernetes' own kinds, and stores none."""
    if _EDITOR_HINT.fullmatch(block):
        return []
    documents = parse_documents(block.encode(), "The block") or [None]
    return [fault for document in documents if (fault := _fault(document, cluster))]


def _fault(document, cluster):
    if not (isinstance(document, dict) and document):
        return "It is not a mapping of fields."
    if "apiVersion" in document or "kind" in document:
        return _fault_of_object(document, cluster)
    faults = [
        _fault_of_service(complete(document), f"As part of {part.__name__}")
        for part, complete in _PARTS.items()
        if document.keys() <= {field.alias for field in part.model_fields.values()}
    ]
    if document.keys() <= _VALUES.keys():
        faults.append(_refusal(template(document, check=False)))
    if not faults:
        return f"No part of an InferenceService, nor the chart's values, has {sorted(document)}."
    return "\n".join(faults) if all(faults) else None


def _fault_of_object(document, cluster):
    group = str(document.get("apiVersion")).partition("/")[0]
    if group == GROUP:
        return _fault_of_service(document, "As an InferenceService", is_whole=True)
    if group in FOREIGN_GROUPS:
        has_outline = document.get("kind") and document.get("metadata", {}).get("name")
        return None if has_outline else "It needs a kind and a name."
    # Its own namespace need not exist here.
    document = document | {"metadata": document.get("metadata", {}) | {"namespace": "default"}}
    command = ("create", "--dry-run=server", "--validate=strict", "--filename=-")
    return _refusal(cluster.kubectl(*command, stdin=json.dumps(document), check=False))


def _fault_of_service(document, role, *, is_whole=False):
    if not is_whole and isinstance(document["spec"], dict):
        document = document | {"spec": _with_a_model(document["spec"])}
    try:
        InferenceService.model_validate(document)
        # A status otherwise passes over fields that it does not know.
        Status.model_validate(document.get("status", {}), extra="forbid")
    except ValidationError as error:
        return f"{role}: {error}"
    return None


def _with_a_model(spec):
    if "models" in spec or not isinstance(model := spec.get("model", {}), dict):
        return spec
    return spec | {"model": {"uri": _URI} | model}


def _refusal(result):
    return result.stderr if result.returncode else None
