import hashlib

import pytest

from modelet.spec import InferenceService
from modelet.spec.revision import revision_of
from tests.support.resources import a_service, several


def revision(**changes):
    return revision_of(InferenceService.parse(a_service(**changes)))


def test_the_hash_never_changes_as_an_upgrade_would_restart_every_model():
    canonical = (
        '{"gpu":{"products":["L4"]},'
        '"model":{"inference":{"timeoutSeconds":5},"name":"\\u00e9","uri":"pvc://models/iris"},'
        '"pod":{"env":[{"name":"A","value":"1"}]},"refresh":"1",'
        '"resources":{"limits":{"cpu":2}},"runtime":{"image":"ours:1"}}'
    )

    found = revision(
        uri="pvc://models/iris",
        model={"name": "é", "inference": {"timeoutSeconds": 5}},
        gpu={"products": ["L4"]},
        runtime={"image": "ours:1"},
        resources={"limits": {"cpu": 2}},
        pod={"env": [{"value": "1", "name": "A"}]},
        annotations={"serving.modelet.dev/refresh": "1"},
    )

    assert found == hashlib.sha256(canonical.encode()).hexdigest()[:8] == "25827e22"
    assert revision() == "c8f00800"


@pytest.mark.parametrize(
    "changes",
    [
        {"replicas": 5},
        {"service": {"name": "other", "httpPort": 81, "grpcPort": 82}},
        {"annotations": {"team": "vision"}},
        {"pod": {}, "storage": {}, "resources": {}, "runtime": {}, "tensorflowServing": {}},
        {"gpu": None, "limits": {}},
    ],
    ids=str,
)
def test_what_pods_do_not_read_keeps_the_revision(changes):
    assert revision(**changes) == revision()


@pytest.mark.parametrize(
    "changes",
    [
        {"uri": "pvc://other"},
        {"model": {"inference": {"maxBatchSize": 1}}},
        {"gpu": {}},
        {"auth": {"bearerTokens": {"secretName": "tokens"}}},
        {"tls": {"secretName": "tls"}},
        {"limits": {"maxBodyMiB": 1}},
        {"storage": {"caBundle": {"configMapName": "ca"}}},
        {"tensorflowServing": {"cors": True}},
        {"runtime": {"image": "ours:1"}},
        {"resources": {"limits": {"cpu": 1}}},
        {"pod": {"labels": {"team": "vision"}}},
        {"annotations": {"serving.modelet.dev/refresh": ""}},
    ],
    ids=str,
)
def test_what_pods_read_makes_a_new_revision(changes):
    assert revision(**changes) != revision()


def test_each_of_several_models_counts_and_so_does_their_order():
    documents = [
        several("a"),
        several("a", "b"),
        several("b", "a"),
        several("a", {"name": "b", "file": "f"}),
    ]

    assert len({revision_of(InferenceService.parse(each)) for each in documents}) == 4


def test_the_order_of_nodes_counts():
    forwards, backwards = ({"orderedInputNodes": list(order)} for order in ("ab", "ba"))

    assert revision(model=forwards) != revision(model=backwards)


def test_a_whole_float_equals_its_integer_but_a_boolean_does_not():
    def with_default(value):
        inputs = [{"name": "x", "default": [value]}]
        return revision(model={"signatures": [{"name": "s", "inputs": inputs}]})

    assert with_default(1.0) == with_default(1)
    assert len({with_default(1), with_default(True), with_default(1.5), with_default("1")}) == 4
    assert with_default(2**53) != with_default(2**53 + 1)
