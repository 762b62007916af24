"""The CRD and its field reference, generated from `modelet.spec`."""

from pathlib import Path

from modelet.spec.files import dump_yaml
from modelet_operator.crd.definition import build_definition
from modelet_operator.crd.reference import render_reference
from modelet_operator.crd.schema import structural_schema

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
