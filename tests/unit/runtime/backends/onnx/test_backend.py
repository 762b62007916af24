"""What the server is told of an ONNX model, and how a run of it is stopped."""

import weakref
from unittest.mock import Mock

import numpy as np
import pytest

from modelet.backends.onnx.backend import OnnxBackend
from modelet.errors import InferenceFailed, InvalidRequest
from modelet.model import DeviceLost, Hardware, Interrupt
from modelet.workers.codec import decode_reply, encode_reply
from tests.support.models import DENSE, write_model

ROW = [np.float32([[1, 2]])]


@pytest.fixture
def backend(tmp_path):
    return OnnxBackend(write_model(tmp_path, DENSE))


@pytest.fixture
def loaded(backend):
    return backend.load([backend.describe().whole], Hardware("cpu", 1, 1))


def test_a_model_describes_itself_in_data_that_can_cross_a_process(backend, loaded):
    described = backend.describe(), loaded.cuts
    assert decode_reply(list(map(memoryview, encode_reply(described)))) == described


def test_an_interrupt_stops_its_own_run_and_no_other(loaded):
    (cut,) = loaded.cuts
    interrupt = Interrupt()
    interrupt.set()
    with pytest.raises(InvalidRequest, match="terminate"):
        loaded.run(cut, ROW, 0, interrupt)
    assert loaded.run(cut, ROW, 0, Interrupt())[0].tolist() == [[21]]


def test_the_session_goes_with_the_last_reference_to_the_model(backend):
    cut = backend.describe().whole
    loaded = backend.load([cut], Hardware("cpu", 1, 1))
    loaded.run(cut, ROW, 0, interrupt := Interrupt())
    session = weakref.ref(loaded._runners[cut]._sessions[0])
    del loaded
    assert session() is None
    interrupt.set()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("CUDA failure 700: an illegal memory access was encountered ; GPU=0", DeviceLost),
        ("CUDA error cudaErrorIllegalAddress:an illegal memory access", DeviceLost),
        ("CUDA failure 710: device-side assert triggered ; GPU=0", DeviceLost),
        ("CUBLAS failure 13: CUBLAS_STATUS_EXECUTION_FAILED ; GPU=0", DeviceLost),
        ("CUDA failure 2: out of memory ; GPU=0", InferenceFailed),
        ("CUDA failure 9: invalid configuration argument ; GPU=0", InferenceFailed),
        ("CUDNN failure 3000: CUDNN_STATUS_NOT_SUPPORTED ; GPU=0", InferenceFailed),
        ("CUDNN_FE failure 11: CUDNN_BACKEND_API_FAILED ; GPU=0", InferenceFailed),
        ("Failed to initialize CUDNN Frontend with the cudnn frontend json", InferenceFailed),
        ("CUFFT failure 5: CUFFT_INTERNAL_ERROR ; GPU=0", InferenceFailed),
    ],
)
def test_only_a_cuda_error_that_lasts_asks_for_a_new_process(loaded, monkeypatch, text, error):
    (cut,) = loaded.cuts
    monkeypatch.setattr(loaded._runners[cut], "_run", Mock(side_effect=RuntimeError(text)))
    with pytest.raises(InferenceFailed) as raised:
        loaded.run(cut, ROW, 0)
    assert type(raised.value) is error
