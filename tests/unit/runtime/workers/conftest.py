from dataclasses import replace

import pytest

from modelet.formats import FORMATS
from modelet.serving.crashes import OFFENDERS
from tests.support.paths import ROOT
from tests.support.workers import own_workers


@pytest.fixture
def workers(tmp_path_factory):
    with own_workers(tmp_path_factory.mktemp("workers") / "log") as pool:
        yield pool
    OFFENDERS.recent.clear()


@pytest.fixture
def fragile(workers, monkeypatch):
    backend = "tests.support.fragile_backend:open_model"
    monkeypatch.setitem(FORMATS, "ONNX", replace(FORMATS["ONNX"], backend=backend))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
