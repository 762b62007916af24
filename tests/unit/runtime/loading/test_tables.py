"""Table models as they are served, from worker processes."""

import os
import signal
from pathlib import Path

import pytest

from modelet.errors import InvalidSpec
from modelet.loading import placement
from modelet.workers import pool
from tests.support import tables
from tests.support.in_process import manage, serve_in_process
from tests.support.models import DENSE, write_model
from tests.support.tables import penguins, records, save, save_mlflow
from tests.support.waiting import eventually

X = penguins()[0][:12]


def pids(model):
    return [each.supervisor.process.pid for each in model.loaded.remotes]


@pytest.fixture(scope="module")
def pickled(tmp_path_factory):
    path = save(tables.pipeline(), tmp_path_factory.mktemp("pickled") / "model.joblib")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        client = serve_in_process(path, allowPickle=True, inference={"workers": 2})
    yield client
    client.manager.catalog.first.close()


@pytest.fixture(scope="module")
def booster(tmp_path_factory):
    path = save(tables.xgboost_classifier(), tmp_path_factory.mktemp("booster") / "model.json")
    client = serve_in_process(path, format="ScikitLearn", inference={"workers": 2})
    yield client
    client.manager.catalog.first.close()


def test_each_method_is_a_signature_and_the_default_classifies(pickled):
    model, rows = tables.pipeline(), records(X)

    assert pickled.answer("predict", instances=rows) == model.predict(X).tolist()
    scores = pickled.answer("predict", instances=rows, signature_name="predict_proba")
    assert scores == model.predict_proba(X).tolist()
    assert pickled.answer("classify", examples=rows) == [
        [list(pair) for pair in zip(model.classes_, row, strict=True)] for row in scores
    ]


def test_rows_are_merged_though_random_values_would_be_refused(booster):
    model = booster.manager.catalog.first

    assert {model.why_not_merged(each) for each in model.signatures.values()} == {None}


def test_a_request_with_an_unseen_category_fails_alone(booster):
    good, bad = records(X[:1]), records(X[:1].assign(island="Anvers"))
    posts = [
        ("/v1/models/m:predict", {"instances": each}) for each in (good, good, good, bad, good)
    ]

    assert [each.status_code for each in booster.post_at_once(*posts)] == [200, 200, 200, 400, 200]


def test_only_a_model_that_holds_the_gil_has_a_process_for_each_worker(pickled, booster):
    apart, shared = (pids(each.manager.catalog.first) for each in (pickled, booster))

    assert (len(set(apart)), len(shared)) == (2, 1)
    assert shared[0] not in apart


def test_a_pickles_processes_lack_the_stores_credentials(pickled):
    for pid in pids(pickled.manager.catalog.first):
        assert b"AWS_SECRET_ACCESS_KEY" not in Path(f"/proc/{pid}/environ").read_bytes()


def test_a_copy_that_crashes_is_replaced_while_the_other_serves(pickled):
    model, rows = pickled.manager.catalog.first, records(X)
    first, second = pids(model)

    os.kill(second, signal.SIGKILL)
    eventually(lambda: pids(model)[1] != second)

    for reply in pickled.post_at_once(*[("/v1/models/m:predict", {"instances": rows})] * 4):
        assert reply.json()["predictions"] == tables.pipeline().predict(X).tolist()
    assert pids(model)[0] == first


def test_copies_take_at_most_half_of_the_memory(pickled, monkeypatch):
    monkeypatch.setattr(placement, "memory_limit", lambda: 2**30)
    monkeypatch.setattr(placement, "resident_bytes", lambda pid: 150 * 2**20)

    assert placement._copies_that_fit(pickled.manager.catalog.first.loaded, 8) == 3
    monkeypatch.setattr(pool, "memory_limit", lambda: 2**20)  # Others have taken all the rest.
    assert placement._copies_that_fit(pickled.manager.catalog.first.loaded, 8) == 1


def test_an_onnx_model_from_mlflow_also_takes_its_signatures_columns(tmp_path):
    write_model(tmp_path, DENSE, "model.onnx")
    plain = serve_in_process(tmp_path)
    (node,) = plain.manager.catalog.first.positional.input_names
    save_mlflow(None, tmp_path, "onnx", "model.onnx", columns={"a b": "float", "c": "float"})

    client = serve_in_process(tmp_path, format="MLflow")

    assert client.manager.catalog.first.files.format == "ONNX"
    for row in ({"c": 2, "a b": 1}, {node: [1, 2]}, [1, 2]):
        assert client.answer("predict", instances=[row]) == [[21]]


def test_settings_for_a_table_model_are_refused_for_another(tmp_path):
    path = write_model(tmp_path, DENSE)

    with pytest.raises(InvalidSpec, match="only for XGBoost"):
        manage(path, missingValue=0)
    with pytest.raises(InvalidSpec, match="Set it to ONNX"):
        manage(path, format="XGBoost")
