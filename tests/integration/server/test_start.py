"""What a start imports, and what its first worker process, which is forked, has of the server."""

import json
import os
import re
import secrets
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from modelet.spec import pod_api
from tests.support.models import constant, write_model
from tests.support.server import serving
from tests.support.workers import descendants

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks a worker process")
TOKEN, VARIABLE = secrets.token_hex(), secrets.token_hex()
NEVER_AT_THE_START = {
    *("grpc", "httpx", "obstore", "opentelemetry", "PIL", "prometheus_client", "rich"),
    *("tensorflow", "tokenizers", "yaml", "modelet.cli.deploy", "modelet.forwarding"),
    "modelet.spec.resource",
}
POD_FILES = (
    "SETTINGS_FILE",
    "REVISION_CONFIG_FILE",
    "SOURCE_FOLDER",
    "STAGING_FOLDER",
    "TERMINATION_LOG",
)
FETCH = """
import pathlib, sys
from modelet.cli import main
from modelet.spec import pod_api

for name in sys.argv[1:]:
    setattr(pod_api, name, pathlib.Path(name).absolute())
sys.argv = list(pod_api.FETCH_COMMAND)
main()
"""


def imports_in(log):
    return Counter(re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    model = write_model(folder / "m", constant(1))
    (folder / "tokens").write_text(TOKEN)
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "SHARED": VARIABLE}
    with (
        (folder / "inherited").open("w") as inherited,
        serving(
            *(folder / "log", model, "--name", "m", "--tokens", folder / "tokens"),
            env=env,
            stdin=inherited,
            pass_fds=[inherited.fileno()],
        ) as started,
    ):
        reply = started.client.post(
            "/v1/models/m:predict",
            json={"instances": [1]},
            headers={"authorization": f"Bearer {TOKEN}"},
        )
        assert reply.json() == {"predictions": [2]}
        yield started


def test_a_server_answers_without_importing_what_it_was_not_asked_for(server):
    imported = imports_in(server.log.read_text())

    assert "onnxruntime" in imported
    assert not NEVER_AT_THE_START & imported.keys()


def test_an_init_container_imports_no_server_and_no_backend(tmp_path):
    write_model(tmp_path / "SOURCE_FOLDER/pvc/m", constant(1))
    (tmp_path / "STAGING_FOLDER").mkdir()
    (tmp_path / "REVISION_CONFIG_FILE").write_text("{}")
    settings = {"format": 1, "name": "m", "revision": "r", "models": [{"uri": "pvc://m"}]}
    (tmp_path / "SETTINGS_FILE").write_text(json.dumps(settings))
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", pod_api.CONTRACT_SOURCE_VARIABLE: "server"}

    log = subprocess.check_output(
        [sys.executable, "-c", FETCH, *POD_FILES],
        cwd=tmp_path,
        env=env,
        stderr=subprocess.STDOUT,
        text=True,
    )

    assert pod_api.Fetched.decode((tmp_path / "TERMINATION_LOG").read_text()).pin
    imported = imports_in(log)
    assert "modelet.gate.pin" in imported
    unwanted = {"asyncio", "google.protobuf", "modelet.protocols", "onnxruntime"}
    assert not (NEVER_AT_THE_START | unwanted) & imported.keys()


@linux
def test_the_server_and_its_first_worker_import_numpy_once_between_them(server):
    assert imports_in(server.log.read_text())["numpy.version"] == 1


@linux
def test_the_first_worker_has_none_of_the_servers_files_or_tokens(server):
    (worker,) = descendants(server.process.pid)

    def sockets(pid):
        return {each for each in files(pid) if each.startswith("socket:")}

    assert not any(each.endswith("inherited") for each in files(worker))
    assert not sockets(worker) & sockets(server.process.pid)
    assert os.getpgid(worker) == worker
    memory = written_memory(worker)
    assert (VARIABLE.encode() in memory, TOKEN.encode() in memory) == (True, False)


def test_a_python_model_gets_a_process_that_shares_nothing_with_the_server(start, tmp_path):
    (folder := tmp_path / "m").mkdir()
    (folder / "model.py").write_text(
        "import sys, modelet\n"
        "class M(modelet.Model):\n"
        "    def predict(self, items):\n"
        "        return [sys.modules['__main__'].__spec__.name for _ in items]\n"
    )
    server = start(folder, "--entrypoint", "model:M")

    reply = server.client.post("/v1/models/m:predict", json={"instances": [1]})

    assert reply.json() == {"predictions": ["modelet.workers.__main__"]}
    assert len(descendants(server.process.pid)) == 1


def test_ctrl_c_among_the_first_imports_prints_no_traceback():
    script = (
        "import signal, sys\n"
        "from modelet.cli import main\n"
        "def interrupt(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'typer':\n"
        "        signal.default_int_handler(signal.SIGINT, None)\n"
        "sys.addaudithook(interrupt)\n"
        "main()\n"
    )

    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)

    assert (ended.returncode, ended.stderr) == (130, b"")


def files(pid):
    found = []
    for each in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.append(str(each.readlink()))
    return found


def written_memory(pid):
    ranges = re.findall(r"^(\w+)-(\w+) rw-p", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    parts = []
    with Path(f"/proc/{pid}/mem").open("rb") as memory:
        for start, end in ((int(start, 16), int(end, 16)) for start, end in ranges):
            with suppress(OSError):
                parts.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(parts)
