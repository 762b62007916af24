"""schemathesis against a real server: no 500, no crash, and each reply as the document says."""

import os
import subprocess
import sys
from pathlib import Path

from tests.fuzz.models import write_service
from tests.support.paths import ROOT
from tests.support.server import metric, serving

_SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")
# A schema cannot say that lists are rectangular or that a shape matches its data, and the server
# takes more spellings than it advertises. So which requests are accepted is not checked.
_CHECKS = "not_a_server_error,content_type_conformance,reply_fits_the_document"
_RESTARTS = "modelet_worker_restarts_total"
_HOOKS = {"SCHEMATHESIS_HOOKS": "tests.fuzz.openapi_checks", "PYTHONPATH": str(ROOT)}


def fuzz(folder, *, seconds, examples, seed, model=""):
    """Whether it found nothing. With `examples`, each route gets that many, whatever the time."""
    with serving(folder / "log", write_service(folder), "--grpc-port", "0") as server:
        command = [
            *(
                _SCHEMATHESIS,
                "run",
                str(server.client.base_url.join(f"/openapi.json?model={model}")),
            ),
            *(f"--checks={_CHECKS}", "--request-timeout=20", "--max-redirects=0"),
            *("--generation-database=none", "--suppress-health-check=all", "--warnings=off"),
            "--phases=examples,fuzzing" if examples else "--phases=examples,coverage,fuzzing",
            f"--max-examples={examples}" if examples else f"--max-time={seconds}",
            *([f"--seed={seed}"] if seed else []),
        ]
        passed = subprocess.run(command, cwd=folder, env=os.environ | _HOOKS).returncode == 0
        # A crash that does not repeat gives no 500, as the server tries the request again.
        passed = passed and server.process.poll() is None and not metric(server.client, _RESTARTS)
        if not passed:
            print(server.log.read_text().partition("Serving at")[2][-5000:])
        return passed
