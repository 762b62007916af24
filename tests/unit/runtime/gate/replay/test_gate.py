import shutil

import pytest

from modelet.errors import InvalidSpec, RecordsUnreadable, ReplayFailed
from modelet.loading.versions.loader import Retries
from modelet.server.status import status_document
from modelet.serving.model import ServedModel
from modelet.spec.pipeline import Pipeline
from modelet.spec.replay import Verdict, merge_verdicts
from tests.support.models import constant, write_model
from tests.support.replay import a_record, adds, gated, publish, write_records

POLLED = {"pollSeconds": 1e-6}
TWICE = Pipeline.parse(
    {
        "name": "twice",
        "steps": [
            {"name": "a", "model": "m", "inputs": [{"name": "x", "from": "request.x"}]},
            {"name": "b", "model": "m", "inputs": [{"name": "x", "from": "a.y"}]},
        ],
        "outputs": [{"name": "y", "from": "b.y"}],
    }
)


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def start(tmp_path, logs):
    def start(graphs, *, versions=None, pipelines=(), retries=None, **replay):
        """`graphs` is one model, or what each numbered version adds."""
        shutil.rmtree(folder := tmp_path / "m", ignore_errors=True)
        if isinstance(graphs, str):
            write_model(folder, graphs)
        for version, number in () if isinstance(graphs, str) else graphs.items():
            write_model(folder / str(version), constant(number))
        fields = {"replay": {"uri": str(logs), **replay}, "versions": versions}
        return gated(folder, pipelines=pipelines, retries=retries, **fields)

    return start


def figures(manager):
    verdicts = status_document(manager.catalog, None)["replay"]
    return {name: [(e["agreed"], e["requests"]) for e in own] for name, own in verdicts.items()}


def test_a_refusal_has_the_figure_and_some_ids_and_nothing_that_callers_sent(start, logs):
    differing = [adds(1.5, x=4711.0, request_id=f"odd-{each}") for each in range(5)]
    failing = a_record(["4711-secret"], [1.0], request_id="bad\x1b[2J")
    write_records(logs, *(adds(1) for _ in range(4)), *differing, failing)

    with pytest.raises(ReplayFailed) as refusal:
        start(constant(1), minAgreement=0.5)

    assert str(refusal.value) == (
        "Model 'm' agrees on 4 of 10 recorded requests (40%), but spec.model.replay.minAgreement "
        "is 0.5. 5 got another answer, such as 'odd-4', 'odd-3', 'odd-2'. 1 failed, such as "
        "'bad\\x1b[2J'. `modelet replay` shows how. If the new answers are right, lower "
        "minAgreement."
    )
    assert figures(start(constant(1), minAgreement=0.4)) == {"m": [(4, 10)]}
    assert figures(start(constant(1), minAgreement=0.9, tolerance={"absolute": 0.5}))["m"] == [
        (9, 10)
    ]


def test_only_the_newest_records_that_the_version_would_have_got_count(start, logs):
    write_records(
        logs,
        adds(9),
        adds(1),
        adds(1, path="/v1/models/m/versions/1:predict"),
        adds(9, path="/v1/models/m/versions/7:predict"),
        adds(9, path="/v1/models/m/labels/old:predict"),
        adds(9, path="/v1/serving/m/versions/7"),
        adds(9, model="other"),
        adds(9, canary=True),
        adds(9, ok=False),
    )
    assert figures(start(constant(1), requests=5)) == {"m": [(2, 2)]}


def test_no_records_is_a_pass_and_records_that_cannot_be_read_are_none(start, logs):
    assert figures(start(constant(1))) == {"m": [(0, 0)]}
    write_records(logs, adds(1)).write_bytes(b"cut short")
    with pytest.raises(RecordsUnreadable):
        start(constant(1), minAgreement=0)


def test_records_under_another_name_or_one_folder_down_do_not_pass_for_none(start, logs):
    write_records(logs / "m", adds(1))
    with pytest.raises(RecordsUnreadable, match=f"but there are in {logs}/m. Name"):
        start(constant(9))
    write_records(logs, adds(1, model="old"))
    with pytest.raises(RecordsUnreadable, match="are all to 'old', but this service has 'm'"):
        start(constant(9))


def test_a_model_with_state_is_not_replayed(start, monkeypatch):
    monkeypatch.setattr(ServedModel, "has_state", True)
    with pytest.raises(InvalidSpec, match="has state"):
        start(constant(1))


def test_a_polled_version_is_judged_by_the_records_of_its_time_and_going_back_is_not(
    start, logs, tmp_path
):
    folder = tmp_path / "m"
    manager = start({1: 0, 3: 1}, versions=POLLED, requests=2, minAgreement=0.5)
    write_records(logs, adds(1), adds(1))
    assert publish(manager, folder / "4", constant(5)) == 3
    assert manager.catalog.statuses("m", 4)[0].reason == "ReplayFailed"

    write_records(logs, adds(1), adds(2))
    assert publish(manager, folder / "5", constant(2)) == 5
    write_records(logs, adds(2), adds(2))

    shutil.rmtree(folder / "5")
    manager.poll()
    assert manager.catalog.first.version == 3  # And not 4, which was refused.
    assert publish(manager, folder / "6", constant(2)) == 6
    assert publish(manager, folder / "7", constant(1)) == 7  # The bytes of 3.

    for version in "3467":
        shutil.rmtree(folder / version)
    manager.poll()
    assert manager.catalog.first.version == 1  # It is older than any that has served.
    served = manager.catalog.first.digest
    publish(manager, folder / "1", constant(55))
    assert manager.catalog.first.digest == served


def test_a_polled_version_waits_for_a_store_that_is_down(start, logs, tmp_path):
    manager = start({1: 1}, versions=POLLED, retries=Retries(count=0, interval_seconds=0))
    good = (file := write_records(logs, adds(1))).read_bytes()
    file.write_bytes(good[:20])
    assert publish(manager, tmp_path / "m/2", constant(1.000001)) == 1
    assert manager.catalog.statuses("m", 2)[0].reason == "RecordsUnreadable"
    file.write_bytes(good)
    manager.poll()
    assert manager.catalog.first.version == 2


@pytest.mark.parametrize(
    ("versions", "default"),
    [({"latest": 2}, 2), ({"labels": {"a": 1}}, 2), ({"specific": [1], "labels": {"a": 2}}, 1)],
)
def test_a_version_beside_the_default_is_held_only_to_the_requests_that_name_it(
    start, logs, versions, default
):
    write_records(logs, adds(default))
    assert len(list(start({1: 1, 2: 2}, versions=versions).catalog.versions())) == 2
    with pytest.raises(ReplayFailed):
        start({1: 1, 2: 2} | {default: 9}, versions=versions)

    if "labels" in versions:
        write_records(logs, adds(9, path="/v1/models/m/labels/a:predict"))
        with pytest.raises(ReplayFailed):
            start({1: 1, 2: 2}, versions=versions)


def test_a_step_is_held_to_the_records_of_its_pipelines(start, logs, tmp_path):
    write_records(logs, adds(2, model="twice"))
    with pytest.raises(ReplayFailed, match="Pipeline 'twice' agrees on 0 of 1"):
        start(constant(3), pipelines=[TWICE])

    manager = start({1: 1, 2: 3}, versions=POLLED, pipelines=[TWICE], requests=1)
    assert figures(manager) == {"m": [(0, 0)], "twice": [(1, 1)]}
    assert publish(manager, tmp_path / "m/3", constant(4)) == 1
    write_records(logs, adds(10, model="twice"))
    assert publish(manager, tmp_path / "m/4", constant(5)) == 4
    shutil.rmtree(tmp_path / "m/4")
    manager.poll()
    assert manager.catalog.first.version == 1


def test_the_verdicts_of_any_number_of_versions_fit_in_a_config_map():
    own = [Verdict(version=each, digest=f"{each}", requests=1, agreed=1) for each in range(99)]
    assert merge_verdicts({"m": own}) == {"m": own[-16:]}
    assert sum(map(len, merge_verdicts({f"m{e}": own for e in range(2000)}).values())) == 1024
