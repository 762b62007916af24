import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from modelet.errors import InvalidSpec, ModeletError, ReplayFailed
from modelet.spec.files import dump_yaml
from tests.support.cli import modelet
from tests.support.models import constant, write_model
from tests.support.paths import IRIS
from tests.support.replay import a_record, adds, write_records
from tests.support.resources import a_service, several

SETOSA, VIRGINICA = [5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]
CALLER = """
from modelet import Model

class Caller(Model):
    def predict(self, items):
        return self.call("inner", [float(each) for each in items])
"""


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path, constant(1), "next.onnx")


def summary(*arguments, exit_code=0):
    return json.loads(modelet("replay", *arguments, "--json", exit_code=exit_code).stdout)


def flower(row, label, scores, **fields):
    return a_record([row], [{"output_label": label, "output_probability": scores}], **fields)


def test_it_shows_the_share_the_changed_labels_the_differences_and_the_failures(logs):
    write_records(
        logs,
        flower(SETOSA, "setosa", [0.6, 0.3, 0.1]),
        flower(SETOSA, "virginica", [0.0, 0.0, 1.0], request_id="far"),
        flower(SETOSA, "virginica", [0.4, 0.0, 0.6], request_id="near"),
        flower(VIRGINICA, "versicolor", [0.0, 0.6, 0.4], request_id="other"),
        flower([1.0], "setosa", [1.0, 0.0, 0.0], request_id="short"),
        flower(SETOSA, "setosa", [1.0, 0.0, 0.0], ok=False),
        flower(SETOSA, "virginica", [0.0, 0.0, 1.0], canary=True),
        flower(SETOSA, "setosa", [1.0, 0.0, 0.0], path="/v1/models/m/versions/7:predict"),
    )

    said = modelet("replay", logs, IRIS / "model.onnx", exit_code=1).stdout

    assert said.splitlines()[:7] == [
        "The answers agree on 1 of 5 recorded requests (20%). That is below 100%.",
        "Left out: 1 that had failed, 1 that a canary answered, 1 that name a version or label "
        "which the target lacks.",
        "",
        "Labels that changed",
        "  Was         Now        Rows",
        "  virginica   setosa     2",
        "  versicolor  virginica  1",
    ]
    assert re.search(r"Largest differences\n.*\n  far +1 +expected \"virginica\"", said)
    assert re.search(r"Requests that now fail\n.*\n  short +Input 'X' must be", said)
    found = summary(logs, IRIS / "model.onnx", "--min-agreement", 0.2)
    assert (found["agreement"], found["passed"], found["failed"]) == (0.2, True, 1)
    assert found["changedLabels"][0] == {"was": "virginica", "now": "setosa", "rows": 2}


def test_the_tolerance_is_that_of_checks_or_the_files_or_the_flags(logs, model, tmp_path):
    write_records(logs, adds(1.001, model="iris"), adds(1.1, model="iris"))
    assert summary(logs, model, exit_code=1)["agreed"] == 1
    assert summary(logs, model, "--relative-tolerance", 0, exit_code=1)["agreed"] == 0

    replay = {"uri": "pvc://elsewhere", "tolerance": {"absolute": 0.2}}
    (file := tmp_path / "service.yaml").write_text(
        dump_yaml([a_service(uri=model.name, model={"replay": replay})])
    )
    assert summary(logs, file)["agreed"] == 2


def test_since_requests_and_model_pick_the_records(logs, model):
    old = replace(record := adds(9), timestamp=record.timestamp - timedelta(days=2))
    write_records(logs, old)
    write_records(logs, adds(9), adds(1), adds(1), adds(9, model="other"))

    with pytest.raises(ModeletError, match=r"records are of 'm', 'other'.* Pick one with --model"):
        modelet("replay", logs, model)
    assert summary(logs, model, "--model", "m", exit_code=1)["requests"] == 4
    assert summary(logs, model, "--model", "m", "--since", "24h", exit_code=1)["requests"] == 3
    assert summary(logs, model, "--model", "m", "--requests", 2)["requests"] == 2
    assert summary(logs, model.rename(model.with_stem("other")), exit_code=1)["leftOut"] == {
        "failed": 0,
        "canary": 0,
        "otherModel": 4,
        "otherVersion": 0,
    }


def test_a_route_that_names_no_model_reaches_the_one_that_answered(logs, tmp_path):
    for name, number in (("a", 1), ("b", 2)):
        write_model(tmp_path / "models" / name / "1", constant(number))
    bodies = {"request": b'{"inputs": [[1]]}', "response": b'{"outputs": [[3.0]]}'}
    write_records(logs, adds(1, model="a"), adds(2, model="b", path="/v1/serving", **bodies))
    assert summary(logs, tmp_path / "models")["agreed"] == 2


def test_one_request_is_shown_with_both_answers_and_stays_text(logs, model):
    hostile = "\x1b[2J\u202eid"
    record = adds(2, request_id=hostile, request='{"instances": [40], "x": "\x9b\u202e"}'.encode())
    write_records(logs, record, adds(1, request_id="fine"), adds(1, ok=False, request_id="lost"))

    said = modelet("replay", logs, model, "--request-id", hostile, exit_code=1).stdout

    assert '\nRecorded answer\n  {"predictions": [42.0]}\n' in said
    assert '\nNew answer\n  {"predictions":[41.0]}\n' in said
    assert said.endswith("The answers differ: expected 42.0 at answer[0], but got 41.0.\n")
    for flags in ((), ("--json",), ("--request-id", hostile, "--json")):
        said += modelet("replay", logs, model, *flags, exit_code=1).stdout
    assert said.replace("\n", "").isprintable()
    assert summary(logs, model, "--request-id", "fine")["agrees"]
    assert summary(logs, model, "--request-id", "lost", exit_code=1)["replayed"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--request-id", "none"], "has no request with the id 'none'"),
        (["--model", "none"], "has no recorded request that succeeded to model 'none'"),
        (["--since", "1s"], "Check CAPTURE and --since"),
        (["--since", "yesterday"], "--since takes a number"),
        (["--absolute-tolerance", "nan"], "tolerance.absolute"),
        (["--grpc-url", "http://localhost"], "are for a TARGET that is a service's URL"),
    ],
)
def test_what_cannot_be_done_is_an_error_and_no_pass(logs, model, flags, message):
    write_records(logs, adds(1))
    with pytest.raises(ModeletError, match=message):
        modelet("replay", logs, model, *flags)


def test_records_that_are_all_left_out_are_no_pass(logs, model):
    write_records(logs, adds(1, path="/v1/models/m/labels/old:predict"))
    with pytest.raises(ModeletError, match=r"No request could be replayed. Left out: 1 that name"):
        modelet("replay", logs, model)
    with pytest.raises(InvalidSpec, match="must be a path"):
        modelet("replay", "hf://a/b", model)


def test_python_that_calls_another_model_is_replayed_and_its_error_stays_out_of_the_gate(
    logs, model, tmp_path
):
    (code := tmp_path / "code/model.py").parent.mkdir()
    code.write_text(CALLER)
    caller = {"name": "m", "uri": "code", "entrypoint": "model:Caller", "replay": {"uri": "logs"}}
    service = several(caller, {"name": "inner", "uri": model.name})
    (file := tmp_path / "service.yaml").write_text(dump_yaml([service]))
    write_records(logs, adds(1), a_record(["a secret"], [1.0]))

    assert summary(logs, file, exit_code=1)["agreed"] == 1
    with pytest.raises(ReplayFailed, match="agrees on 1 of 2") as refusal:
        modelet("check", file)
    assert "secret" not in str(refusal.value)
