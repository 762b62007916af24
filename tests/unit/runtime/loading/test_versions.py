"""Numbered versions: which load, and what serves while they change."""

import asyncio
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from modelet.errors import (
    InvalidSpec,
    ModelLoadFailed,
    ModelNotFound,
    NotFound,
    RequestError,
)
from modelet.loading.versions import manager as manager_module
from modelet.loading.versions.loader import Retries
from modelet.loading.versions.manager import ModelManager
from modelet.protocols.routes import lease
from modelet.storage import versions as stored_versions
from tests.support.in_process import manage, serve_in_process, sources_at
from tests.support.models import constant, write_model
from tests.support.waiting import eventually

POLLED = {"pollSeconds": 1e-9}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(stored_versions, "_QUIET_SECONDS", 0)


@pytest.fixture
def base(tmp_path):
    return tmp_path / "m"


def publish(base, *versions):
    """Each version answers with its own number."""
    for version in versions:
        write_model(base / str(version), constant(int(version)))
    return base


def publish_broken(base, version):
    path = write_model(base / str(version), constant(version))
    path.write_bytes(path.read_bytes()[:40])


def states(manager, name="m"):
    return {status.version: status.state for status in manager.catalog.statuses(name)}


def answer(manager, name="m", **selector):
    runner = manager.catalog.find(name, **selector).positional.batcher.runner
    return asyncio.run(runner.run([np.zeros(1, np.float32)], 0))[0].item()


@pytest.mark.parametrize(
    ("versions", "loaded"),
    [
        ({}, {10}),
        ({"latest": 2}, {10, 9}),
        ({"all": True}, {10, 9, 2}),
        ({"specific": [2, 9]}, {9, 2}),
        ({"labels": {"stable": 2}}, {10, 2}),
    ],
)
def test_the_policy_picks_by_number(base, versions, loaded):
    publish(base, "0002", 9, 10)
    write_model(base / "11.partial", constant(11))
    manager = manage(base, versions=versions)
    assert states(manager) == dict.fromkeys(loaded, "AVAILABLE")
    assert answer(manager) == max(loaded)


def test_callers_pick_a_version_or_label_and_are_told_which_answered(base):
    client = serve_in_process(publish(base, 1, 2, 3), versions={"labels": {"stable": 1}})

    def call(selector):
        return client.post(f"/v1/models/m{selector}:predict", json={"instances": [0]})

    for selector, version in [("", 3), ("/versions/1", 1), ("/labels/stable", 1)]:
        assert call(selector).json() == {"predictions": [version]}
        assert call(selector).headers["modelet-model-version"] == str(version)
    assert call("/versions/2").status_code == 404


def test_a_new_version_is_warm_before_it_answers_and_the_old_one_then_ends(base):
    manager = manage(publish(base, 1), versions=POLLED)
    during = []
    manager.before_serving.append(lambda _: during.append((states(manager), answer(manager))))
    publish(base, 2)
    manager.poll()
    assert during == [({2: "LOADING", 1: "AVAILABLE"}, 1)]
    assert (states(manager), answer(manager)) == ({2: "AVAILABLE", 1: "END"}, 2)


def test_without_polling_nothing_changes(base):
    manager = manage(publish(base, 1))
    publish(base, 2)
    manager.poll()
    assert answer(manager) == 1


def test_unloading_waits_for_a_request_that_holds_the_version(base):
    manager = manage(publish(base, 1), versions=POLLED)
    held = manager.catalog.find("m")
    assert held.leases.acquire()
    publish(base, 2)
    manager.poll()
    assert states(manager)[1] == "UNLOADING"
    assert (
        asyncio.run(held.positional.batcher.runner.run([np.zeros(1, np.float32)], 0))[0].item() == 1
    )
    with pytest.raises(NotFound):
        manager.catalog.find("m", 1)
    held.leases.release()
    manager.poll()
    assert states(manager)[1] == "END"
    with pytest.raises(RequestError):
        asyncio.run(held.positional.batcher.runner.run([np.zeros(1, np.float32)], 0))


def test_a_version_that_is_replaced_as_it_is_looked_up_gives_way_to_its_successor(base):
    manager = manage(publish(base, 1), versions=POLLED)
    found = [manager.catalog.find("m")]
    publish(base, 2)
    manager.poll()
    call = SimpleNamespace(leases=())

    model = lease(call, lambda: found.pop() if found else manager.catalog.find("m"))

    assert (model.version, model.leases.count) == (2, 1)


INFER = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/models/m:predict", {"instances": [0]}),
        ("/v1/models/m/versions/1:predict", {"instances": [0]}),
        ("/v1/models/m:regress", {"examples": [{"x": 0}]}),
        ("/v2/models/m/infer", INFER),
        ("/v1/serving", {"inputs": [[0]]}),
        ("/serving_default/predict", {"instances": [0]}),
    ],
)
def test_a_request_holds_a_lease_until_it_is_answered_or_refused(base, monkeypatch, path, body):
    client = serve_in_process(publish(base, 1))
    model, counts = client.manager.catalog.first, []
    run = model.scheduler.run

    def counting(*arguments):
        counts.append(model.leases.count)
        return run(*arguments)

    monkeypatch.setattr(model.scheduler, "run", counting)

    assert client.post(path, json=body).status_code == 200
    assert client.post(path, content=b"{").status_code >= 400
    assert (counts, model.leases.count) == ([1], 0)


def test_a_half_copied_version_shows_in_status_and_serves_once_whole(base):
    client = serve_in_process(publish(base, 1), versions=POLLED)
    publish_broken(base, 2)
    client.manager.poll()
    failed, serving = client.get("/status").json()["models"][0]["versions"]
    assert (failed["state"], failed["reason"], serving["state"]) == (
        "END",
        "ModelLoadFailed",
        "AVAILABLE",
    )
    assert "cut short" in failed["message"]
    assert client.answer("predict", instances=[0]) == [1]

    publish(base, 2)
    client.manager.poll()
    assert client.answer("predict", instances=[0]) == [2]


def test_a_version_that_changes_while_it_loads_is_not_served(base):
    manager = manage(publish(base, 1), versions=POLLED)
    publish(base, 2)
    manager.before_serving.append(lambda _: (base / "2/more.data").touch())
    manager.poll()
    assert answer(manager) == 1
    manager.before_serving.clear()
    manager.poll()
    assert answer(manager) == 2


@pytest.mark.parametrize(("retries", "tries"), [(Retries(), 1), (Retries(2, 0), 3)])
def test_an_unchanged_failure_is_tried_again_only_so_often(base, retries, tries):
    manager = ModelManager(gpu=None, retries=retries)
    manager.apply(sources_at(publish(base, 1), versions=POLLED))
    tried = []

    def refuse(model):
        tried.append(model.version)
        raise ModelLoadFailed("It failed its warm-up.")

    manager.before_serving.append(refuse)
    publish(base, 2)
    for _ in range(6):
        manager.poll()
    assert (tried, answer(manager)) == ([2] * tries, 1)


def test_a_server_that_starts_beside_a_broken_version_takes_the_newest_that_works(base, caplog):
    publish_broken(publish(base, 1, 2), 3)
    (base / "4").mkdir()
    assert states(manage(base)) == {4: "END", 3: "END", 2: "AVAILABLE"}
    assert "Cannot load 'm' version 3" in caplog.text


def test_removing_the_newest_version_rolls_back(base):
    manager = manage(publish(base, 1, 2), versions=POLLED)
    shutil.rmtree(base / "2")
    manager.poll()
    assert (states(manager), answer(manager)) == ({2: "END", 1: "AVAILABLE"}, 1)


@pytest.mark.parametrize("mishap", ["emptied", "gone", "only broken", "twins"])
def test_the_last_good_version_outlives_its_folder(base, mishap):
    manager = manage(publish(base, 1), versions=POLLED)
    shutil.rmtree(base if mishap == "gone" else base / "1")
    if mishap == "only broken":
        publish_broken(base, 2)
    if mishap == "twins":
        publish(base, 2, "02")
    manager.poll()
    assert answer(manager) == 1


def test_a_labelled_version_stays_when_newer_ones_come_and_its_folder_goes(base):
    manager = manage(publish(base, 1), versions={**POLLED, "labels": {"stable": 1}})
    shutil.rmtree(publish(base, 2) / "1")
    manager.poll()
    assert (answer(manager), answer(manager, label="stable")) == (2, 1)


@pytest.mark.parametrize(
    ("versions", "error", "message"),
    [
        ({"specific": [1, 7]}, ModelNotFound, "no version 7.*holds: 1, 2"),
        ({"labels": {"stable": 7}}, ModelNotFound, "no version 7"),
        ({"specific": [1, 2]}, ModelLoadFailed, "version 2: .*not an ONNX model"),
        ({"labels": {"next": 2}}, ModelLoadFailed, "version 2"),
    ],
)
def test_a_version_that_is_asked_for_by_number_must_load(base, versions, error, message):
    publish_broken(publish(base, 1), 2)
    with pytest.raises(error, match=message):
        manage(base, versions=versions)


def test_a_start_with_only_broken_versions_gives_the_newest_ones_cause(base):
    publish_broken(base, 1)
    publish_broken(base, 2)
    with pytest.raises(ModelLoadFailed, match="version 2"):
        manage(base)


def test_versions_need_numbered_folders(tmp_path):
    with pytest.raises(InvalidSpec, match="no numbered folders"):
        manage(write_model(tmp_path, constant(1)), versions={"all": True})


def test_a_stray_folder_beside_the_versions_does_not_make_it_a_folder_of_models(base):
    publish(publish(base, 2) / "backup", 1)
    assert list(manage(base).catalog.entries) == ["m"]


def test_deleting_a_broken_version_clears_it_from_status(base):
    publish_broken(publish(base, 1), 2)
    manager = manage(base, versions=POLLED)
    shutil.rmtree(base / "2")
    manager.poll()
    assert states(manager) == {1: "AVAILABLE"}


def test_a_label_does_not_take_the_default_traffic(base):
    manager = manage(
        publish(base, 1, 2), versions={**POLLED, "specific": [1], "labels": {"canary": 2}}
    )
    manager.poll()
    assert (answer(manager), answer(manager, label="canary"), manager.catalog.first.version) == (
        1,
        2,
        1,
    )


def test_a_version_that_was_loaded_too_early_is_loaded_again(base):
    manager = manage(publish(base, 1), versions=POLLED)
    first = manager.catalog.first
    (base / "1/model.onnx").touch()
    manager.poll()
    assert manager.catalog.first is first

    publish_broken(base, 1)
    manager.poll()
    assert (manager.catalog.first, states(manager)) == (first, {1: "AVAILABLE"})

    write_model(base / "1", constant(100))
    manager.poll()
    assert answer(manager) == 100


def test_a_version_that_is_still_growing_is_not_loaded(base, monkeypatch):
    manager = manage(publish(base, 1), versions=POLLED)
    monkeypatch.setattr(stored_versions, "_QUIET_SECONDS", 60)
    monkeypatch.setattr(
        stored_versions.time, "sleep", lambda wait: wait and (base / "2/asset").touch()
    )
    publish(base, 2)
    manager.poll()
    assert answer(manager) == 1


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["model.onnx", "2/model.onnx"], "both a model and numbered versions"),
        (["a/1/model.onnx", "b/model.onnx"], "'b' has no numbered version"),
    ],
)
def test_a_layout_that_would_hide_a_model_is_refused(base, names, message):
    for name in names:
        write_model(base, constant(1), name)
    with pytest.raises(ModelNotFound, match=message):
        manage(base)


def test_nothing_more_is_loaded_once_the_server_stops(tmp_path):
    for name in "ab":
        publish(tmp_path / name, 1)
    manager = manage(tmp_path, versions=POLLED)
    prepared = []

    def slow_warm_up(model):
        prepared.append(model.name)
        runner = model.positional.batcher.runner
        with pytest.raises(RequestError, match=r"terminate|unloaded"):
            while True:
                asyncio.run(runner.run([np.zeros(1, np.float32)], 0))

    manager.before_serving.append(slow_warm_up)
    for name in "ab":
        publish(tmp_path / name, 2)
    with manager.polling():
        eventually(lambda: prepared)
    assert prepared == ["a"]


class TestSeveralModels:
    @pytest.fixture
    def folder(self, tmp_path):
        publish(tmp_path / "b", 2)
        publish(tmp_path / "a", 1)
        publish(tmp_path / "17", 3)
        (tmp_path / "README").touch()
        return tmp_path

    def test_each_is_named_after_its_folder(self, folder):
        manager = manage(folder)
        assert {name: answer(manager, name) for name in manager.catalog.entries} == {
            "17": 3,
            "a": 1,
            "b": 2,
        }

    def test_they_share_out_the_cores(self, folder, monkeypatch):
        monkeypatch.setattr(manager_module, "usable_cpus", lambda: 7)
        models = manage(folder).catalog.versions()
        assert [each.hardware.workers * each.hardware.threads_per_worker for each in models] == [
            2
        ] * 3

    def test_one_that_cannot_load_stops_the_start(self, folder):
        publish_broken(folder / "c", 1)
        with pytest.raises(ModelLoadFailed, match="Model 'c'"):
            manage(folder)

    def test_settings_for_one_model_are_refused(self, folder):
        with pytest.raises(InvalidSpec, match="'orderedOutputNodes' cannot apply"):
            manage(folder, orderedOutputNodes=["y"])

    def test_two_cannot_have_one_name(self, folder):
        with pytest.raises(InvalidSpec, match="two models named 'a'"):
            ModelManager(gpu=None).apply(sources_at(folder) + sources_at(folder / "b", name="a"))

    def test_a_new_list_adds_keeps_and_removes(self, folder):
        a, b, c = (sources_at(folder / each, name=each) for each in ("a", "b", "17"))
        manager = ModelManager(gpu=None)
        manager.apply(a + b)
        kept = manager.catalog.find("b")
        manager.apply(sources_at(folder / "b", name="b", versions={"labels": {"x": 2}}) + c)
        manager.poll()
        assert manager.catalog.find("b", label="x") is kept
        assert (states(manager, "a"), answer(manager, "17")) == ({1: "END"}, 3)

    def test_a_new_list_that_fails_takes_nothing_away(self, folder):
        manager = manage(folder)
        publish_broken(publish(folder / "a", 5), 6)
        with pytest.raises(ModelLoadFailed):
            manager.apply(sources_at(folder / "a", name="a", versions={"specific": [5, 6]}))
        assert (answer(manager, "a"), answer(manager, "b")) == (1, 2)

    def test_a_refused_list_takes_no_request_and_is_not_loaded_over_and_over(self, folder):
        manager = manage(folder)
        publish_broken(publish(folder / "a", 6), 5)
        during = []
        manager.before_serving.append(lambda _: during.append(answer(manager, "a")))
        published, real = [], manager._publish
        manager._trackers["a"]._publish = lambda entries: (published.extend(entries), real(entries))
        for _ in range(3):
            with pytest.raises(ModelLoadFailed, match="version 5"):
                manager.apply(sources_at(folder / "a", name="a", versions={"specific": [5, 6]}))
        assert during == [1]
        assert {tuple(entry.loaded) for entry in published} == {(1,)}
        assert states(manager, "a") == {6: "END", 5: "END", 1: "AVAILABLE"}

    def test_a_bad_model_holds_up_none_after_it_and_all_faults_are_told(self, folder):
        publish_broken(folder / "0", 1)
        publish_broken(folder / "z", 1)
        manager = ModelManager(gpu=None)
        with pytest.raises(ModelLoadFailed, match=r"(?s)2 models.*'0'.*'z'"):
            manager.apply(sources_at(folder))
        assert answer(manager, "b") == 2

    def test_the_first_of_a_new_list_answers_routes_that_name_no_model(self, folder):
        a, b = (sources_at(folder / each, name=each) for each in "ab")
        manager = ModelManager(gpu=None)
        manager.apply(a)
        manager.apply(b + a)
        assert manager.catalog.first.name == "b"
