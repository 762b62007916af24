"""A short, seeded run of each fuzzer. `make fuzz` is the long one."""

import platform
import re
import subprocess
import sys

import pytest

from tests.fuzz import openapi
from tests.fuzz.served import Served
from tests.fuzz.targets import TARGETS
from tests.support.paths import ROOT

RUNS = 600
HAS_WHEELS = (sys.platform, platform.machine()) == ("linux", "x86_64")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return Served(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("name", TARGETS)
def test_each_seed_is_accepted_so_that_its_changes_reach_the_model(served, name):
    target = TARGETS[name]

    assert [seed for seed in target.seeds if not target.check(served, *seed)] == []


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
