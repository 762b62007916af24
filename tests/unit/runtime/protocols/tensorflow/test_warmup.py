import asyncio
import subprocess
import sys

import pytest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from modelet.errors import ModelLoadFailed
from modelet.protocols.tensorflow.warmup import replay
from tests.support import savedmodels
from tests.support.in_process import manage
from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.tfserving import (
    classify_request,
    multi_request,
    predict_request,
    regress_request,
    tf,
)


def logged(kind, request):
    return PredictionLog(**{f"{kind}_log": {"request": request}}).SerializeToString()


GOOD = logged("predict", predict_request("another-name", {"x": [[1]]}))


def write_warmup(folder, records):
    path = folder / "assets.extra/tf_serving_warmup_requests"
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.fixture
def model(tmp_path):
    write_model(tmp_path, HALF_PLUS_TWO)
    return manage(tmp_path).catalog.first


def test_each_record_runs_once_and_the_model_then_serves(tmp_path):
    model = manage(savedmodels.counter(tmp_path)).catalog.first

    def count():
        return asyncio.run(model.predict(model.signature("get_counter"), []))[0]

    replay(model)
    assert count() == 0

    requests = (predict_request("other:incr_counter_by", {"delta": each}) for each in (1, 10, 100))
    write_warmup(tmp_path, [logged("predict", each) for each in requests])
    replay(model)
    assert count() == 111


@pytest.mark.parametrize(
    ("kind", "build"),
    [
        ("classify", lambda examples: classify_request("other:classify_x_to_y", examples)),
        ("regress", lambda examples: regress_request(":regress_x_to_y", examples)),
        ("multi_inference", lambda given: multi_request([("a:regress_x_to_y", "regress")], given)),
    ],
)
def test_every_kind_of_record_reaches_the_model(tmp_path, kind, build):
    model = manage(savedmodels.half_plus_two_v1(tmp_path / "m")).catalog.first
    write_warmup(tmp_path / "m", [logged(kind, build([{"x": each}])) for each in (1.0, b"text")])

    with pytest.raises(ModelLoadFailed, match=r"Record 2 of assets\.extra/.*float"):
        replay(model)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([GOOD, logged("predict", predict_request("m:nope"))], "Record 2 .*'nope'"),
        ([b"\xff\xff"], "Record 1 .*not a PredictionLog"),
        ([PredictionLog(session_run_log={}).SerializeToString()], "Record 1 .*predict_log"),
        ([GOOD] * 1001, "over 1000 records"),
    ],
    ids=["failing", "not a log", "other kind", "too many"],
)
def test_a_bad_record_fails_the_load(model, tmp_path, records, message):
    write_warmup(tmp_path, records)
    with pytest.raises(ModelLoadFailed, match=message):
        replay(model)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "record 2 .*cut short"),
        (lambda data: data + b"\0", "record 3 .*cut short"),
        (lambda data: data.replace(b"another", b"anuther"), "record 1 .*checksum"),
        (lambda data: GOOD, "record 1 .*TFRecord"),
    ],
)
def test_a_damaged_file_fails_the_load(model, tmp_path, damage, message):
    path = write_warmup(tmp_path, [GOOD, GOOD])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelLoadFailed, match=message):
        replay(model)


def test_replaying_needs_no_tensorflow():
    check = "import sys, modelet.protocols.tensorflow.warmup; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
