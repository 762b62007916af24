import asyncio
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from modelet.budget import BUDGET
from modelet.shared_memory import SHARED_MEMORY
from modelet.transport.http.reader import RequestReader
from modelet.workers import process
from tests.support.in_process import run_and_settle
from tests.support.waiting import eventually
from tests.support.workers import kill_workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux seals files")
NEGATED = "(float[N, W] x) => (float[N, W] y) { y = Neg(x) }"
ROW = np.arange(2**16, dtype=np.float32)[None]


@pytest.fixture(autouse=True)
def no_buffers(monkeypatch):
    monkeypatch.setattr(SHARED_MEMORY, "buffers", ())
    monkeypatch.setattr(SHARED_MEMORY, "_readers", weakref.WeakSet())


def received(tensor):
    """As the body of a request."""
    reader = RequestReader()
    rest = b"POST /m HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (tensor.nbytes, tensor.tobytes())
    while rest:
        count = min(len(rest), len(reader.room))
        reader.room[:count], rest = rest[:count], rest[count:]
        reader.filled(count)
    body = reader.whole.pop().body
    reader.close()
    return np.frombuffer(body, tensor.dtype).reshape(tensor.shape)


def negates(model, *tensors):
    async def run():
        return await asyncio.gather(*(model.predict(model.signature(""), [x]) for x in tensors))

    answers = run_and_settle(run())
    return all(np.array_equal(y, -x) for x, (y,) in zip(tensors, answers, strict=True))


def mapped(model):
    """The permissions of each buffer in its worker process."""
    lines = Path(f"/proc/{model.loaded.remote.supervisor.process.pid}/maps").read_text()
    return [line.split()[1] for line in lines.splitlines() if "modelet-shared" in line]


def test_a_body_is_run_where_it_was_received_by_each_new_process_and_then_freed(
    workers, load, monkeypatch
):
    monkeypatch.setattr(process, "_IDLE_SECONDS", 3600)
    model = load(NEGATED)
    for step in range(3):
        assert negates(model, received(ROW + step))
        assert (mapped(model), [each.audience for each in SHARED_MEMORY.buffers]) == (
            ["r--s"],
            ["/m"],
        )
        if step == 1:
            kill_workers()
    monkeypatch.setattr(process, "_IDLE_SECONDS", 0)
    eventually(lambda: not (SHARED_MEMORY.buffers or mapped(model)))


def test_bodies_take_shared_memory_only_while_a_model_can_read_it(load):
    """The activator has no worker process, whose watch would drop an idle buffer."""
    assert SHARED_MEMORY.find(received(ROW)) is None
    model = load(NEGATED)
    assert SHARED_MEMORY.find(held := received(ROW))
    model.close()
    assert (SHARED_MEMORY.find(received(ROW)), SHARED_MEMORY.bytes) == (None, 0)
    assert np.array_equal(held, ROW)


def test_the_buffer_of_a_caller_that_leaves_halfway_is_free_at_once():
    SHARED_MEMORY.add_reader(sys)
    reader, head = RequestReader(), b"POST /m HTTP/1.1\r\ncontent-length: 600000\r\n\r\nabc"
    reader.room[: len(head)] = head
    reader.filled(len(head))
    (buffer,) = SHARED_MEMORY.buffers
    assert not buffer.is_free
    reader.close()
    assert buffer.is_free


def test_lent_and_sent_inputs_keep_their_order(load):
    model = load(
        "(float[N, W] a, float[N, 1] b, float[N, W] c) => (float[N, W] y)"
        "{ d = Sub(a, b) y = Div(d, c) }"
    )
    a, b, c = received(ROW), np.ones((1, 1), np.float32), ROW + 2
    (y,) = run_and_settle(model.predict(model.signature(""), [a, b, c]))
    assert np.allclose(y, (a - b) / c)
    assert len(SHARED_MEMORY.buffers) == 2


def test_other_tensors_are_copied_to_shared_memory_while_there_is_room(load, monkeypatch):
    model = load(NEGATED, inference={"workers": 1})
    monkeypatch.setattr(BUDGET, "limit", 16 * 4 * ROW.nbytes)
    model.signature("").batcher.seconds_per_value = 0
    assert negates(model, ROW[:, ::-1], *(ROW + n for n in range(5)))
    assert len(SHARED_MEMORY.buffers) == 4


def test_a_backend_that_may_change_or_keep_its_inputs_is_lent_nothing(load):
    model = load(NEGATED)
    model.loaded._borrows = False
    assert negates(model, ROW)
    assert not SHARED_MEMORY.buffers
