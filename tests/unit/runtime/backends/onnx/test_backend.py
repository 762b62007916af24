"""What the server is told of an ONNX model, and that closing one frees it."""

import pickle
import weakref

import numpy as np
import pytest

from modelet.backends.onnx.backend import OnnxBackend
from modelet.errors import InferenceFailed, InvalidRequest
from modelet.model import Hardware
from tests.support.models import DENSE, write_model

ROW = [np.float32([[1, 2]])]


@pytest.fixture
def backend(tmp_path):
    return OnnxBackend(write_model(tmp_path, DENSE), allow_tf32=False)


@pytest.fixture
def loaded(backend):
    return backend.load([backend.describe().whole], Hardware("cpu", 1, 1))


def test_a_model_describes_itself_in_data_that_could_cross_a_process(backend, loaded):
    described = backend.describe(), loaded.cuts
    assert pickle.loads(pickle.dumps(described)) == described


def test_an_aborted_model_runs_again_only_once_it_is_reset(loaded):
    (cut,) = loaded.cuts
    loaded.abort()
    loaded.interrupt(0, on=False)
    with pytest.raises(InvalidRequest, match="terminate"):
        loaded.run(cut, ROW, 0)
    loaded.reset()
    assert loaded.run(cut, ROW, 0)[0].tolist() == [[21]]


def test_closing_frees_the_session_though_the_model_is_still_held(loaded):
    (cut,) = loaded.cuts
    session = weakref.ref(loaded._runners[cut]._sessions[0])
    loaded.close()
    assert session() is None
    with pytest.raises(InferenceFailed, match="unloaded"):
        loaded.run(cut, ROW, 0)
