"""Other servers' own clients, whose pins clash with ours, in an environment of their own."""

import fcntl
import hashlib
import os
import re
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.paths import CACHE, ROOT

_PINS = ROOT / "requirements" / "clients.txt"
_TESTS = ROOT / "tests" / "clients"
_UV = Path(sys.executable).with_name("uv")
_NO_TELEMETRY = {
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


@cache
def clients_python():
    """Made on first use, and again whenever the pins or our Python change."""
    key = hashlib.sha256(_PINS.read_bytes() + sys.version.encode()).hexdigest()[:16]
    folder = CACHE / f"clients-{key}"
    python, complete = folder / "bin" / "python", folder / "complete"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "clients.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            run(_UV, "venv", "--clear", "--python", sys.executable, folder)
            run(_UV, "pip", "install", "--python", python, "--no-deps", "--requirement", _PINS)
            complete.touch()
    return python


def run_with_clients(*arguments, **variables):
    """What the clients' Python prints. If it fails, so does the test, with all that it said."""
    __tracebackhide__ = True
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    environment = {**inherited, **_NO_TELEMETRY, **variables}
    done = run(clients_python(), *arguments, env=environment, cwd=ROOT, check=False, timeout=900)
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    return done.stdout


def run_client_tests(file, server, **variables):
    """Run a file of tests/clients/ against a live server, and return how many tests passed."""
    __tracebackhide__ = True
    report = run_with_clients(
        *("-m", "pytest", _TESTS / file, f"--confcutdir={_TESTS}", "-p", "no:cacheprovider"),
        *("--quiet", "--tb=short", "--maxfail=20"),
        MODELET_HTTP=server.client.base_url.netloc.decode(),
        MODELET_GRPC=server.grpc_address,
        **variables,
    )
    return int(re.search(r"(\d+) passed", report)[1])
