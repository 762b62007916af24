import fcntl
import mmap
import os
import sys
from math import inf

import numpy as np
import pytest

from modelet import shared_memory
from modelet.budget import BUDGET
from modelet.shared_memory import SharedMemory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux seals files")
SIZE = 2**17


@pytest.fixture
def memory():
    memory = SharedMemory()
    memory.add_reader(sys)
    return memory


def test_a_buffer_is_reused_only_once_no_view_of_it_is_left(memory):
    view = np.frombuffer(memory.take(SIZE, "a").data[16:], np.float32).reshape(-1, 2)[5:]
    first, offset = memory.find(view)
    assert offset == 16 + 5 * 8
    assert memory.find(memory.take(SIZE, "a"))[0] is not first
    del view
    assert memory.find(memory.take(SIZE - 1, "a")) == (first, 0)


def test_a_buffer_never_holds_what_is_for_another_audience(memory):
    memory.take(SIZE, "a")[:] = 7
    assert not memory.take(SIZE, "b").any()


def test_a_strided_view_and_other_memory_are_not_found(memory):
    assert memory.find(memory.take(SIZE, "a")[::2]) is None
    assert memory.find(np.zeros(SIZE)) is None


def test_whoever_has_the_file_can_neither_change_nor_cut_it(memory):
    content = memory.take(SIZE, "a")
    content[:] = 7
    reopened = os.open(f"/proc/self/fd/{memory.find(content)[0].file}", os.O_RDWR)
    for change in (
        lambda: os.write(reopened, b"x"),
        lambda: os.ftruncate(reopened, 1),
        lambda: os.ftruncate(reopened, 2 * SIZE),
        lambda: mmap.mmap(reopened, SIZE),
    ):
        with pytest.raises(PermissionError):
            change()
    assert os.read(reopened, SIZE) == content.tobytes() == b"\7" * SIZE
    os.close(reopened)


def test_all_buffers_together_stay_within_a_sixteenth_of_the_budget(memory, monkeypatch):
    monkeypatch.setattr(BUDGET, "limit", 16 * 2 * SIZE)
    taken = [memory.take(SIZE, "a") for _ in range(3)]
    assert ([each is None for each in taken], memory.bytes) == ([False, False, True], 2 * SIZE)


def test_only_idle_buffers_are_dropped_and_their_files_close(memory):
    held = memory.take(SIZE, "a")
    file = memory.find(memory.take(SIZE, "a"))[0].file
    memory.drop_idle(unused_since=0)
    assert memory.bytes == 2 * SIZE
    memory.drop_idle(unused_since=inf)
    assert memory.buffers == (memory.find(held)[0],)
    assert "modelet-shared" not in os.path.realpath(f"/proc/self/fd/{file}")


def test_nothing_is_shared_where_the_kernel_lacks_a_seal(memory, monkeypatch):
    monkeypatch.setattr(shared_memory, "_F_SEAL_FUTURE_WRITE", 2**20)
    assert (memory.take(SIZE, "a"), memory.bytes) == (None, 0)


@pytest.mark.parametrize(("module", "name"), [(os, "memfd_create"), (fcntl, "F_ADD_SEALS")])
def test_nothing_is_shared_where_python_was_built_without_a_call(memory, monkeypatch, module, name):
    monkeypatch.delattr(module, name, raising=False)
    assert memory.take(SIZE, "a") is None


def test_many_small_buffers_do_not_use_up_the_descriptors(memory):
    taken = [memory.take(2**12, "a") for _ in range(200)]
    assert sum(each is not None for each in taken) == 64
