"""From what pods say at /status, to conditions, `status.models` and events."""

import json

from modelet.spec.status import MAX_MODELS, MAX_SIGNATURES, MAX_VERSIONS, Status
from modelet_operator.kube.kinds import Key
from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.pods.report import read_report
from modelet_operator.pods.state import ReadyPod
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.state import Size
from modelet_operator.status.compute import compute_status
from modelet_operator.status.events import transitions
from modelet_operator.status.inputs import StatusInputs
from modelet_operator.status.models import MAX_LIST_BYTES
from tests.support.operator.admin_port import a_document, failed, loaded
from tests.support.operator.status_inputs import TEMPLATE

SILENT = Unreachable("it does not answer.")


def says(**models):
    return read_report(json.dumps(a_document(**models)).encode(), "r")


def status_of(*readings, fetched=(), previous=None):
    """As the API server keeps it. A reading of None is of a pod that has not been tried."""
    digests = fetched or [()] * len(readings)
    pods = tuple(ReadyPod(f"pod-{n}", None, each) for n, each in enumerate(digests))
    record = Record(template=TEMPLATE, promotion=1, rolled_out=True)
    serving = Revision(id="r", record=record, replicas=1, ready=len(pods), ready_pods=pods)
    inputs = StatusInputs(
        key=Key("default", "iris"),
        generation=1,
        refresh=None,
        size=Size(1),
        wanted="r",
        plan=Plan({"r": serving}),
        service=None,
        readings={f"pod-{n}": each for n, each in enumerate(readings) if each} or None,
    )
    status = compute_status(inputs, previous=previous or Status(), now=0)
    return Status.parse(status.as_written())


def events(before, after):
    return [(each.reason, each.message) for each in transitions(before, after)]


def test_pods_that_agree_share_an_entry_and_the_models_keep_their_order():
    report = says(n=[loaded(1, device="cpu")], m=[loaded(1)])

    status = status_of(report, report)

    assert [(each.name, each.only_on) for each in status.models] == [("n", None), ("m", None)]
    assert status.models[0].versions[0].device == "cpu"
    assert status.condition("PodsReachable").status == "True"
    assert status.condition("VersionsCurrent").status == "True"


def test_pods_are_named_where_they_differ_and_those_entries_come_first():
    on_gpu = says(m=[loaded(1)], n=[loaded(1, device="cuda")])
    fell_back = says(m=[loaded(1)], n=[loaded(1, device="cpu")], extra=[loaded(1)])

    models = status_of(on_gpu, fell_back, on_gpu).models

    assert [(each.name, each.versions[0].device, each.only_on) for each in models] == [
        ("n", "cuda", ["pod-0", "pod-2"]),
        ("n", "cpu", ["pod-1"]),
        ("extra", None, ["pod-1"]),
        ("m", None, None),
    ]


def test_a_failed_newest_version_is_a_condition_and_one_event_and_the_service_stays_ready():
    before = status_of(says(m=[loaded(1)]))

    broken = status_of(says(m=[failed(2), loaded(1)]))

    cause = "Version 2 of model 'm' failed to load: It is cut short."
    current = broken.condition("VersionsCurrent")
    assert (current.status, current.message) == ("False", f"{cause} Version 1 goes on serving.")
    assert broken.condition("Ready").status == "True"
    assert events(before, broken) == [("VersionFailed", cause)]
    assert events(broken, status_of(says(m=[failed(2, "Still copying."), loaded(1)]))) == []


def test_a_failure_that_a_newer_version_has_overtaken_stays_listed_and_raises_no_alarm():
    status = status_of(says(m=[loaded(3), failed(2)]))

    assert status.condition("VersionsCurrent").status == "True"
    assert [each.state for each in status.models[0].versions] == ["Available", "Failed"]


def test_pods_that_cannot_be_read_still_show_what_they_fetched():
    fetched = [("a", "b"), ("a", "c")]

    status = status_of(SILENT, SILENT, fetched=fetched)

    assert [(each.name, each.digest, each.only_on) for each in status.models] == [
        ("n", "b", ["pod-0"]),
        ("n", "c", ["pod-1"]),
        ("m", "a", None),
    ]
    assert "cannot read 2 of 2 pods" in status.condition("PodsReachable").message
    assert status.condition("VersionsCurrent") is None
    assert [reason for reason, _ in events(status_of(says(m=[]), None), status)] == [
        "PodsUnreachable"
    ]


def test_a_pod_that_was_not_read_differs_only_if_it_fetched_other_bytes():
    report = says(m=[loaded(1)])

    same = status_of(SILENT, report, fetched=[("a",), ("a",)])
    other = status_of(SILENT, report, fetched=[("b",), ("a",)])

    assert [(each.digest, each.only_on) for each in same.models] == [("a", None)]
    assert [(each.digest, each.only_on) for each in other.models] == [
        ("a", ["pod-1"]),
        ("b", ["pod-0"]),
    ]


def test_what_was_last_read_stands_until_a_restarted_operator_has_tried_the_pods():
    before = status_of(says(m=[failed(2), loaded(1)]))

    assert status_of(None, previous=before).as_written() == before.as_written()


def test_among_a_thousand_models_the_broken_one_is_shown():
    models = {f"model-{n}": [loaded(1)] for n in range(999)} | {"last": [failed(2), loaded(1)]}

    status = status_of(says(**models))

    assert [each.name for each in status.models[:2]] == ["last", "model-0"]
    assert (len(status.models), status.omitted_models) == (MAX_MODELS, 1000 - MAX_MODELS)


def test_merging_on_the_users_word_is_told_from_merging_that_is_proven():
    signatures = [{"name": "s", "merging": {"enabled": True, "overruled": "CumSum mixes rows"}}]

    (model,) = status_of(says(m=[loaded(1, signatures=signatures)])).models

    (signature,) = model.versions[0].signatures
    assert (signature.why_not_merged, signature.overruled) == (None, "CumSum mixes rows")


def test_however_much_pods_say_the_status_and_the_events_stay_small():
    signatures = [{"name": f"{n}" * 500, "merging": {"reason": "x" * 999}} for n in range(20)]
    versions = [failed(99, "é" * 9999), *(loaded(n, signatures=signatures) for n in range(12))]

    status = status_of(says(**{f"model-{n}": versions for n in range(20)}))

    assert len(status.model_dump_json(exclude_none=True).encode()) < MAX_LIST_BYTES + 8192
    first = status.models[0]
    assert (len(first.versions), first.omitted_versions) == (MAX_VERSIONS, 13 - MAX_VERSIONS)
    assert len(first.versions[1].signatures) == MAX_SIGNATURES
    assert "one of 20 such models" in status.condition("VersionsCurrent").message
    all_broken = status_of(says(**{f"model-{n}": [failed(1)] for n in range(100)}))
    assert len(events(status_of(says(m=[])), all_broken)) == 5
