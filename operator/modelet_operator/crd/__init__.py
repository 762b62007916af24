"""The CRD and its field reference, generated from `modelet.spec`."""

from pathlib import Path
from typing import Any

from modelet.spec.files import dump_yaml
from modelet.spec.group import GROUP, KIND, PLURAL, SHORT_NAME, VERSION
from modelet_operator.crd.reference import render_reference
from modelet_operator.crd.schema import JsonSchema, structural_schema

_NOTICE = "Generated from modelet.spec by `python -m modelet_operator.crd`. Do not edit."


def generated_files() -> dict[Path, str]:
    """Their paths in the repository, and what each must hold."""
    schema = structural_schema()
    plain = build_definition(schema)
    # Deleting the CRD would delete every service, so uninstalling the chart must leave it.
    kept = build_definition(schema, annotations={"helm.sh/resource-policy": "keep"})
    return {
        Path(f"crds/{plain['metadata']['name']}.yaml"): f"# {_NOTICE}\n{dump_yaml([plain])}",
        Path("charts/modelet/templates/crd.yaml"): f"# {_NOTICE}\n{dump_yaml([kept])}",
        Path("docs/reference/resource.md"): f"<!-- {_NOTICE} -->\n\n{render_reference(schema)}",
    }


def build_definition(
    schema: JsonSchema, *, annotations: dict[str, str] | None = None
) -> dict[str, Any]:
    metadata: dict[str, Any] = {"name": f"{PLURAL}.{GROUP}"}
    if annotations:
        metadata["annotations"] = annotations
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [
            _column("Ready", _condition("Ready", "status")),
            _column("Available", _condition("Available", "status")),
            _column("Replicas", ".status.readyReplicas", type="integer"),
            _column("URL", ".status.url"),
            _column("Reason", _condition("Ready", "reason")),
            _column("Up-to-date", _condition("UpToDate", "status"), priority=1),
            _column("Serving", ".status.servingRevision", priority=1),
            _column("Wanted", ".status.wantedRevision", priority=1),
            _column("Age", ".metadata.creationTimestamp", type="date"),
        ],
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            },
        },
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": KIND,
                "plural": PLURAL,
                "singular": KIND.lower(),
                "shortNames": [SHORT_NAME],
            },
            "versions": [version],
        },
    }


def _column(name: str, path: str, **options: object) -> dict[str, object]:
    return {"name": name, "type": "string", "jsonPath": path, **options}


def _condition(kind: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{field}'
