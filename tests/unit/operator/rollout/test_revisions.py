import json

import pytest

from modelet_operator.pods.state import ReadyPod
from modelet_operator.rollout.record import Record, UnreadableRecord
from modelet_operator.rollout.revisions import observe_revisions
from tests.support.operator import pod_states

LABELS = {"serving.modelet.dev/revision": "r"}


def observe(*statuses, replicas=2, observed_generation=5, counted=2):
    deployment = {
        "metadata": {"labels": LABELS, "generation": 5},
        "spec": {"replicas": replicas},
        "status": {"observedGeneration": observed_generation, "availableReplicas": counted},
    }
    pods = [
        {
            "metadata": {"name": str(number), "labels": LABELS},
            "spec": {"containers": []},
            "status": status,
        }
        for number, status in enumerate(statuses)
    ]
    records = {"r": Record(template={})}
    (revision,) = observe_revisions(records, [deployment], pods, missing_config_maps=(), now=0)
    return revision


@pytest.mark.parametrize(
    ("deployment", "confirmed"),
    [({}, 2), ({"replicas": 1}, 1), ({"counted": 1}, 1), ({"observed_generation": 4}, 0)],
    ids=["at rest", "scaled down", "not yet counted", "controller behind"],
)
def test_ready_pods_are_relied_on_only_as_far_as_their_deployment_agrees(deployment, confirmed):
    revision = observe(pod_states.ready(), pod_states.ready(), **deployment)

    assert (revision.ready, revision.confirmed) == (2, confirmed)


def test_a_deployment_that_still_counts_a_lost_pod_is_not_believed():
    assert observe(pod_states.ready(), counted=2).confirmed == 1


def test_only_ready_pods_are_listed_with_what_they_fetched_and_where_they_are():
    reachable = pod_states.ready("sha256:b") | {"podIP": "127.0.0.2"}

    revision = observe(reachable, pod_states.loading(), pod_states.ready("sha256:a"))

    assert revision.ready_pods == (
        ReadyPod("0", "127.0.0.2", ("sha256:b",)),
        ReadyPod("2", None, ("sha256:a",)),
    )


def test_a_record_keeps_its_released_form_and_the_fields_of_a_newer_operator():
    refusal = {"attempts": 2, "message": "m", "reason": "R", "retryAt": 9}
    pin = {"digest": "d", "locators": [{"commit": "c"}], "newest": {"m": 2}}
    keep = {"contract": "k", "revision": "r"}
    fields = {
        **{"contract": "c", "epoch": 1, "keep": keep, "lost": True, "novel": "n", "origin": "o"},
        **{"pin": pin, "promotion": 1, "refusal": refusal, "replaces": False, "rolledOut": True},
        "template": {},
    }

    record = Record.decode({"format": "1", "revision.json": json.dumps(fields)})

    assert (record.rolled_out, record.refusal.retry_at) == (True, 9)
    encoded = record.changed(promotion=2).encode()
    assert json.loads(encoded.pop("guidance.json")) == {"format": 1, "pin": pin, "keep": keep}
    assert encoded == {"format": "1", "revision.json": json.dumps(fields | {"promotion": 2})}


@pytest.mark.parametrize("text", ["", "{", "{}", '{"template": 1}'])
def test_a_damaged_record_is_not_guessed_at(text):
    with pytest.raises(UnreadableRecord, match="damaged"):
        Record.decode({"format": "1", "revision.json": text})
