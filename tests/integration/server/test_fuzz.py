"""A short, seeded run of each fuzzer. `make fuzz` is the long one."""

import json
import platform
import re
import subprocess
import sys

import pytest

from tests.fuzz import openapi
from tests.fuzz.served import Served
from tests.fuzz.targets import TARGETS
from tests.support.models import DENSE, write_model
from tests.support.paths import ROOT
from tests.support.workers import own_workers

RUNS = 600
HAS_WHEELS = (sys.platform, platform.machine()) == ("linux", "x86_64")
CRASHES_ONCE = """
import os

def read(request, context):
    if os.path.exists(request["marker"]):
        os.remove(request["marker"])
        os._exit(3)
    return [[[1, 2]]]
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return Served(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("name", TARGETS)
def test_each_seed_is_accepted_so_that_its_changes_reach_the_model(served, name):
    target = TARGETS[name]

    assert [seed for seed in target.seeds if not target.check(served, *seed)] == []


def test_a_workers_crash_is_a_finding_even_if_the_request_is_then_answered(tmp_path, monkeypatch):
    def write_models(folder):
        write_model(folder, DENSE)
        (folder / "adapter.py").write_text(CRASHES_ONCE)
        adapter = {"input": {"python": {"entrypoint": "adapter:read"}}}
        return [{"name": "m", "uri": str(folder), "adapter": adapter}]

    monkeypatch.setattr("tests.fuzz.served.write_models", write_models)
    (marker := tmp_path / "marker").touch()
    with own_workers(tmp_path / "log"):
        served = Served(tmp_path / "m")

        with pytest.raises(AssertionError, match="A worker process exited with status 3"):
            served.post("/v1/serving", json.dumps({"marker": str(marker)}).encode())


@pytest.mark.skipif(not HAS_WHEELS, reason="atheris is built only for Linux on x86-64.")
def test_no_parser_fails_on_changed_seeds(tmp_path):
    options = [f"--runs={RUNS}", "--seed=1", f"--findings={tmp_path}"]
    command = [sys.executable, "-m", "tests.fuzz", *options, *TARGETS]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")

    assert ran.returncode == 0, ran.stdout + ran.stderr
    # libFuzzer runs a few inputs again, and counts those too.
    executed = re.findall(r"executed_units: (\d+)", ran.stderr)
    assert [int(count) >= RUNS for count in executed] == [True] * len(TARGETS)


def test_the_server_keeps_to_its_openapi_document(tmp_path):
    assert openapi.fuzz(tmp_path, seconds=0, examples=10, seed=1, model="table")
