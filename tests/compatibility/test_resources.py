"""A resource keeps its revision, so an upgrade restarts no model."""

import json

import pytest

from modelet.spec import pod_api, read_services
from modelet.spec.pod_settings import encode_settings
from modelet.spec.revision import canary_revision_of, revision_of
from tests.support.release import RELEASE, recorded

SERVICES = {each.metadata.name: each for each in read_services(RELEASE / "resources.yaml")}
REVISIONS = recorded("revisions.json")


@pytest.mark.parametrize("name", REVISIONS)
def test_a_resource_has_the_same_revisions_and_pod_settings(name):
    service = SERVICES[name]
    stable = revision_of(service)
    settings = {stable: encode_settings(service, stable)}
    if canary := service.as_canary():
        revision = canary_revision_of(canary, stable=stable)
        settings[revision] = encode_settings(canary, revision, canary_of=stable)

    assert settings == REVISIONS[name]


@pytest.mark.parametrize("name", REVISIONS)
def test_a_pod_reads_all_of_its_settings(name):
    for document in map(json.loads, REVISIONS[name].values()):
        assert pod_api.PodSettings.parse(document).as_written() == document
