import hashlib
import re

import pytest

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.revision import canary_revision_of, revision_of
from tests.support.resources import a_service
from tests.support.scaling_resources import ACCEPTED, NEXT, REFUSED, a_canary

CHECK = {"name": "c", "request": {"instances": [1]}, "expect": {"response": {"predictions": [2]}}}


def parsed(**changes):
    return InferenceService.parse(a_service(**changes))


def canary_revision(**changes):
    service = parsed(**{"canary": a_canary()} | changes)
    return canary_revision_of(service.as_canary(), stable=revision_of(service))


@pytest.mark.parametrize(("document", "words"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_its_cause(document, words):
    with pytest.raises(InvalidSpec, match=re.escape(words)):
        InferenceService.parse(document)


@pytest.mark.parametrize("document", ACCEPTED.values(), ids=ACCEPTED)
def test_what_is_just_inside_the_rules_is_kept_as_written(document):
    assert InferenceService.parse(document).spec.as_written() == document["spec"]


def test_a_service_with_no_canary_has_none_to_run():
    assert parsed().as_canary() is None


def test_a_canary_takes_the_name_the_checks_and_the_pods_but_nothing_else_of_the_model():
    taken = {"name": "flowers", "checks": [CHECK], "checksFile": "checks.yaml"}
    own = {"digest": "sha256:" + "0" * 64, "file": "a.onnx", "inference": {"maxBatchSize": 2}}
    pods = {"gpu": {}, "resources": {"limits": {"cpu": 2}}, "pod": {"labels": {"a": "b"}}}

    canary = parsed(model=taken | own, canary=a_canary(), **pods).as_canary()

    assert canary.spec.as_written() == {"model": {"uri": NEXT, **taken}, **pods}


@pytest.mark.parametrize("own", [{"checks": [CHECK | {"name": "d"}]}, {"checksFile": "own.yaml"}])
def test_a_canary_with_checks_of_either_kind_takes_none(own):
    stable = {"checks": [CHECK], "checksFile": "checks.yaml"}

    canary = parsed(model=stable, canary=a_canary(**own)).as_canary()

    assert canary.spec.model.as_written() == {"uri": NEXT, **own}


@pytest.mark.parametrize(
    "changes",
    [
        {"autoscaling": {"minReplicas": 0, "maxReplicas": 3, "targetConcurrency": 4}},
        {"canary": a_canary(50)},
        {"expose": {"host": "iris.example.com", "ingress": {}}},
    ],
    ids=["autoscaling", "canary", "expose"],
)
def test_scaling_a_share_and_exposure_restart_no_pod(changes):
    assert revision_of(parsed(**changes)) == revision_of(parsed())
    assert canary_revision(**changes) == canary_revision()


def test_a_canarys_hash_never_changes_as_an_upgrade_would_restart_it():
    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    own = digest('{"model":{"uri":"https://models.invalid/next.onnx"}}')

    assert canary_revision() == digest(f'{{"canary":"{own}","of":"c8f00800"}}') == "d06b6704"


def test_a_canary_passes_the_gate_anew_if_either_model_changes():
    changes = [{}, {"canary": a_canary(uri="pvc://other")}, {"uri": "pvc://other"}]

    assert len({canary_revision(**each) for each in changes}) == 3


def test_a_canary_of_the_stable_model_is_still_another_revision():
    assert canary_revision(uri=NEXT) != revision_of(parsed(uri=NEXT))
