"""The same requests get what MLflow 3.19's scoring server gave. `make examples` asks it again."""

import json

import pytest

from tests.support.in_process import serve_in_process
from tests.support.mlflow import RECORDED, REQUESTS, approximately, outcome, save_models

ANSWERS = json.loads(RECORDED.read_text())


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    save_models(folder := tmp_path_factory.mktemp("models"))
    return serve_in_process(folder, allowPickle=True, inference={"workers": 1})


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_gets_mlflows_answer(client, name):
    model, kind, body = REQUESTS[name]

    reply = client.post(
        f"/models/{model}/invocations", content=body, headers={"content-type": kind}
    )

    assert outcome(reply.status_code, reply.text) == approximately(ANSWERS[name]), reply.text
