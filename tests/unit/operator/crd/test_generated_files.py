import json
import re

import pytest
import yaml

from modelet_operator.crd import generated_files
from modelet_operator.crd.schema import structural_schema
from tests.support.paths import CHART, ROOT

FILES = generated_files()


def fields(node, path=""):
    node = node.get("items", node)
    for name, field in node.get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field, f"{path}.{name}")


@pytest.mark.parametrize("path", FILES, ids=str)
def test_a_generated_file_is_up_to_date(path):
    written = (ROOT / path).read_text(encoding="utf-8")

    assert written == FILES[path], "Run `python -m modelet_operator.crd`."


def test_every_field_is_described():
    undescribed = [
        path for path, field in fields(structural_schema()) if "description" not in field
    ]

    assert undescribed == [".metadata"]  # The API server allows none there.


def test_no_default_is_stored_that_could_change_a_revision():
    defaulted = [path for path, field in fields(structural_schema()) if "default" in field]

    assert defaulted == [".spec.replicas", ".status"]


def test_the_charts_copy_outlives_the_release_and_holds_nothing_that_helm_would_expand():
    text = (CHART / "templates/crd.yaml").read_text()

    assert yaml.safe_load(text)["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert "{{" not in text


def test_a_plain_kubectl_apply_takes_the_crd_with_a_quarter_to_spare():
    """kubectl keeps it as JSON in an annotation, where Go writes <, > and & as six characters."""
    crd = yaml.load((CHART / "templates/crd.yaml").read_text(), yaml.CSafeLoader)

    stored = re.sub("[<>&]", "u" * 6, json.dumps(crd, separators=(",", ":")))

    assert len(stored) < 0.75 * 256 * 1024
