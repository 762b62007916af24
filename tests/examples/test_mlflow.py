"""MLflow's own scoring server and client. RECORD=1 rewrites the answers that CI compares with."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.mlflow import (
    COLUMNS,
    PENGUINS,
    RECORDED,
    REQUESTS,
    approximately,
    outcome,
    save_models,
)
from tests.support.paths import ROOT
from tests.support.server import serving

PACKAGES = ("mlflow-skinny==3.19.0", "onnx", "onnxruntime", "pandas", "scikit-learn")
EXAMPLE = {"columns": COLUMNS, "data": PENGUINS}
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}


@pytest.fixture(scope="module")
def ask_mlflow(tmp_path_factory):
    environment = tmp_path_factory.mktemp("environment")
    uv, python = Path(sys.executable).with_name("uv"), environment / "bin/python"
    run(uv, "venv", "--python", sys.executable, environment)
    pins = (ROOT / "requirements/dev.txt").read_text().splitlines()
    same = [each for each in pins if each.partition("==")[0] in PACKAGES]
    run(uv, "pip", "install", "--python", python, *PACKAGES, *same)

    def ask(*call):
        done = subprocess.run(
            [python, Path(__file__).with_name("mlflow_peer.py")],
            input=json.dumps(call, default=str),
            text=True,
            capture_output=True,
            env=os.environ | NO_TELEMETRY,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return ask


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture(scope="module")
def theirs(ask_mlflow, folders, tmp_path_factory):
    files = save_models(tmp_path_factory.mktemp("files"))
    replies = ask_mlflow("answers", files, folders, EXAMPLE, REQUESTS)
    return {key: outcome(*reply) for key, reply in replies.items()}


def test_the_recorded_answers_are_mlflows(theirs):
    if os.environ.get("RECORD"):
        lines = (f"  {json.dumps(k)}: {json.dumps(v, sort_keys=True)}" for k, v in theirs.items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    assert theirs == approximately(json.loads(RECORDED.read_text()))


def test_mlflows_client_gets_its_answers_from_a_folder_that_mlflow_saved(
    theirs, ask_mlflow, folders, tmp_path
):
    with serving(tmp_path / "log", folders / "penguins/1", "--allow-pickle") as server:
        answers, error_code = ask_mlflow("client", server.client.base_url.port, EXAMPLE)

    assert answers == [theirs["penguins: split"]["predictions"]] * 3
    assert error_code == theirs["penguins: inputs by column, lacking a column"]["error_code"]
