"""What every backend must do in its worker process."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from modelet.formats import FORMATS
from tests.support.formats import MADE_UP, SAMPLES
from tests.support.in_process import serve_in_process
from tests.support.waiting import eventually
from tests.support.workers import is_running


def process_of(model):
    return model.loaded.remote.supervisor.process


# One format for each backend, whose every start takes seconds.
_REAL = [FORMATS[name] for name in SAMPLES if name in FORMATS]
BACKENDS = [*{f.backend: f.name for f in _REAL if not f.is_translated_file}.values(), *MADE_UP]


DOUBLE = """
from modelet import Model

class Double(Model):
    def predict(self, items):
        return [2 * item for item in items]
"""


@pytest.mark.parametrize("name", BACKENDS, indirect=True)
def test_it_answers_as_before_after_a_crash_though_its_files_have_gone(write, sample, tmp_path):
    client = serve_in_process(write(tmp_path / "iris"))

    assert_outlives_a_crash(client, tmp_path / "iris", sample.instances, sample.predictions)


def test_so_does_a_python_model(tmp_path):
    (folder := tmp_path / "double").mkdir()
    (folder / "model.py").write_text(DOUBLE)

    assert_outlives_a_crash(serve_in_process(folder, entrypoint="model:Double"), folder, [2], [4])


def assert_outlives_a_crash(client, folder, instances, predictions):
    model = client.manager.catalog.first
    model.snapshot.keep_copy()
    shutil.rmtree(folder)
    crashed = process_of(model).pid
    assert crashed != os.getpid()

    os.kill(crashed, signal.SIGSEGV)
    eventually(lambda: not is_running(crashed))

    assert client.answer("predict", instances=instances) == predictions
    model.close()


@pytest.mark.parametrize("backend", [name for name in SAMPLES if SAMPLES[name].write_endless])
def test_a_run_past_its_deadline_ends_and_the_model_serves_on(backend, tmp_path):
    path = SAMPLES[backend].write_endless(tmp_path)
    client = serve_in_process(path, inference={"timeoutSeconds": 0.5})
    model = client.manager.catalog.first
    process = process_of(model)

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(client.call, "predict", inputs={"x": [1], "steps": 2**62})
        assert reply.result(60).status_code == 504

    eventually(lambda: not (process.is_alive and process.admission.running))
    eventually(lambda: client.answer("predict", inputs={"x": [1], "steps": 2}) == [1], 120)
    model.close()
