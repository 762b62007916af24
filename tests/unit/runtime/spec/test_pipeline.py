import json

from modelet.spec import InferenceService
from modelet.spec.pod_api import PodSettings
from modelet.spec.pod_settings import encode_settings
from modelet.spec.revision import revision_of
from tests.support.pipelines import chain
from tests.support.resources import a_service, several


def test_each_change_of_a_pipeline_makes_a_revision():
    specs = {}, {"pipelines": [chain("a", "b")]}, {"pipelines": [chain("b", "a")]}

    revisions = {revision_of(InferenceService.parse(several("a", "b", **each))) for each in specs}

    assert len(revisions) == len(specs)


def test_pods_get_the_pipelines_and_so_do_a_canarys():
    canary = {"percent": 5, "model": {"uri": "pvc://models/next"}}
    service = InferenceService.parse(a_service(pipelines=[chain("iris")], canary=canary))

    for each in (service, service.as_canary()):
        settings = PodSettings.parse(json.loads(encode_settings(each, "7f3a9c1b")))
        assert settings.pipelines == service.spec.pipelines
    # An image that knows no pipelines refuses the key, so it must be absent unless it is used.
    assert "pipelines" not in encode_settings(InferenceService.parse(a_service()), "7f3a9c1b")
