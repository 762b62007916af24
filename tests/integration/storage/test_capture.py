"""A real pod that captures to a real bucket."""

import io
import json
import subprocess
import sys

from modelet.protocols.captures import read_file
from modelet.spec import pod_api
from tests.support.models import constant
from tests.support.pods import INFER, STABLE, free_ports, infer_request, pod

ADAPTER = """
import os

def read(request, context):
    return [[request]]

def write(outputs, context):
    return [name for name in os.environ if "ACCESS_KEY" in name]
"""

# Root may read any process, and a pod's server is never root.
SERVER_AND_ITS_CHILD = """
import ctypes, os, subprocess
from modelet.cli.capture import capture_in_pod
from modelet.spec.capture import Capture
from modelet.workers.environment import Environment

def can_read(name):
    command = ["cat", f"/proc/{os.getpid()}/{name}"]
    return not subprocess.run(command, capture_output=True).returncode

capture = Capture.parse({"uri": "gs://logs"})
if not os.getuid():
    os.setgid(65532), os.setuid(65532), ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)
assert can_read("environ")
capture_in_pod(capture)
key = os.environ["GOOGLE_APPLICATION_CREDENTIALS"]
assert open(key).read() == "the-key"
assert os.listdir("/proc/self/fd")  # Which /metrics counts.
assert not can_read("environ") and not can_read(key.removeprefix("/proc/self/"))
given = Environment().variables()
assert "the-key" not in given.values() and key not in given.values()
"""


def test_a_pod_that_stops_leaves_its_requests_in_the_bucket(seaweed, setenv, tmp_path):
    setenv(AWS_ENDPOINT_URL=None)
    setenv(**{pod_api.PRIVATE_PREFIX + name: each for name, each in seaweed.environment.items()})
    (code := tmp_path / "source/pvc/models/code.py").parent.mkdir(parents=True)
    code.write_text(ADAPTER)
    sides = {"input": "code:read", "output": "code:write"}
    adapter = {side: {"python": {"entrypoint": name}} for side, name in sides.items()}
    model = {"uri": "pvc://models", "adapter": adapter}
    constants = free_ports() | {"DRAIN_SECONDS": 0}

    with pod(
        tmp_path,
        "127.0.0.1",
        constants,
        constant(1),
        model=model,
        capture={"uri": "s3://models/c/"},
    ) as started:
        reply = started.http.post("/v1/serving", json=5)
        answer = started.channel.unary_unary(INFER)(infer_request(2))
        started.channel.close()
        started.server.process.terminate()
        assert started.server.process.wait(60) == 0

    assert reply.json() == []
    records = [
        record
        for each in seaweed.bucket().list("c").collect()
        for record in read_file(io.BytesIO(seaweed.bucket().get(each["path"]).bytes()), "it")
    ]
    assert [each.response for each in records] == [reply.content, answer]
    assert (records[0].request_id, records[0].revision) == (reply.headers["x-request-id"], STABLE)
    assert json.loads(records[0].request) == 5


def test_no_other_process_of_the_container_can_read_the_servers_login(setenv):
    setenv(**{f"{pod_api.PRIVATE_PREFIX}gcloud-application-credentials.json": "the-key"})

    subprocess.run([sys.executable, "-c", SERVER_AND_ITS_CHILD], check=True)
