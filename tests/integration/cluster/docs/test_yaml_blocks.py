"""Every YAML block in the manual is one that Modelet, Helm or Kubernetes accepts."""

import pytest

from tests.support.doc_blocks import faults_of, yaml_blocks
from tests.support.manual import PAGES
from tests.support.paths import ROOT

BLOCKS = {
    f"{page.relative_to(ROOT)}:{line}": block
    for page in PAGES
    for line, block in yaml_blocks(page.read_text()).items()
}
SERVICE = "apiVersion: serving.modelet.dev/v1\nkind: InferenceService\nmetadata: {name: a}\n"


@pytest.mark.parametrize("place", BLOCKS)
def test_a_block_is_valid(place, control_plane):
    faults = faults_of(BLOCKS[place], control_plane)

    assert not faults, "\n".join(faults)


def test_blocks_are_found_in_lists_too():
    markdown = "```sh\nls\n```\n```yaml\na: 1\n```\n1. Then:\n   ```yml\n   b: 2\n   ```\n"

    assert yaml_blocks(markdown) == {4: "a: 1\n", 8: "b: 2\n"}


@pytest.mark.parametrize(
    ("block", "culprit"),
    [
        (f"{SERVICE}spec: {{replicas: 2}}", "exactly one of model and models"),
        ("spec: {model: {url: s3://a/b}}", "url"),
        ("replicas: 2\n---\nreplicas: two", "replicas"),
        # kubectl reads it as a boolean.
        ("orderedOutputNodes: [y]", "orderedOutputNodes"),
        ("models: [{name: a, revision: b, versions: [], onlyon: [c]}]", "onlyon"),
        ("operator: {replica: 2}", "replica"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}", "date"),
        ("{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}", "Widget"),
        ("{apiVersion: cert-manager.io/v1, kind: Certificate}", "name"),
        ("replicas: 2\nwatchNamespaces: [a]", "No part"),
        ("- uri: s3://a/b", "not a mapping"),
        ("# replicas: 2", "not a mapping"),
    ],
)
def test_a_wrong_or_unknown_block_is_not_let_through(control_plane, block, culprit):
    (fault,) = faults_of(block, control_plane)

    assert culprit in fault
