"""Asks MLServer and KServe themselves. With RECORD=1, it keeps their answers for the other tests.

KServe's three model servers are in no package, so KSERVE_SOURCE must name a checkout of KServe.
"""

import json
import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.paths import CACHE, ROOT
from tests.support.server import serving
from tests.support.table_servers import ANSWERS, assert_same_answer, recorded, write_models

UV = Path(sys.executable).with_name("uv")
LIBRARIES = (
    "scikit-learn",
    "scipy",
    "joblib",
    "threadpoolctl",
    "narwhals",
    "cloudpickle",
    "xgboost-cpu",
    "lightgbm",
)
EXTRAS = {
    "MLServer": [f"mlserver-{name}==1.7.1" for name in ("sklearn", "xgboost", "lightgbm")],
    "KServe": [],
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("log") / "server.log", models, "--allow-pickle") as server:
        yield server


def peer_python(peer):
    """With the libraries that trained the models."""
    folder = CACHE / "examples" / peer.lower()
    install = (UV, "pip", "install", "--python", folder / "bin/python")
    pins = ROOT / "requirements" / f"peer-{peer.lower()}.txt"
    run(UV, "venv", "--allow-existing", "--python", sys.executable, folder)
    run(*install, "--no-deps", "--requirement", pins)
    run(*install, "--no-deps", *EXTRAS[peer], *(f"{name}=={version(name)}" for name in LIBRARIES))
    run(*install, "httpx", *(["kserve-storage"] if peer == "KServe" else []))
    return folder / "bin/python"


@pytest.mark.parametrize("peer", ["MLServer", "KServe"])
def test_modelet_answers_as_the_other_server_does(peer, models, server, tmp_path):
    source = os.environ.get("KSERVE_SOURCE")
    if peer == "KServe" and not source:
        pytest.skip("KSERVE_SOURCE is not set")
    servers = (f"{source}/python/{name}server" for name in ("sklearn", "xgb", "lgb"))
    quiet = {"OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}

    run(
        *(peer_python(peer), Path(__file__).with_name("table_peer.py"), peer, models),
        *(
            result := tmp_path / "answers",
            server.client.base_url.netloc.decode(),
            server.grpc_address,
        ),
        env={**os.environ, **quiet, "PYTHONPATH": ":".join(servers) if source else ""},
        cwd=tmp_path,
    )

    answers = json.loads(result.read_text())
    assert answers
    if os.environ.get("RECORD"):
        others = [each for each in recorded() if not each["title"].startswith(peer)]
        ANSWERS.write_text("".join(json.dumps(each) + "\n" for each in [*others, *answers]))
    for each in answers:
        reply = server.client.post(each["path"], content=each["request"])
        assert_same_answer(reply.json(), each["answer"])
