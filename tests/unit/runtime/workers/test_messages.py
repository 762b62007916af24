"""What crosses between the server and a worker process arrives as it was sent."""

import json
import os
import socket

import ml_dtypes
import numpy as np
import pytest

from modelet.model import InputsRefused
from modelet.tensors import ALIGNMENT
from modelet.workers.channel import COMMAND, Channel
from modelet.workers.codec import (
    UnexpectedError,
    decode_call,
    decode_reply,
    encode_call,
    encode_reply,
)


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        server = Channel.open(ours, 1)
        _, (connection, file), *_ = socket.recv_fds(theirs, COMMAND.size, 2)
    worker = Channel(socket.socket(fileno=connection), file)
    yield server, worker
    server.close()
    worker.close()


def carry(sender, receiver, parts):
    sender.send(parts)
    while receiver.read_header() is None:
        pass
    return receiver.receive()


@pytest.fixture
def reply(ends):
    return lambda value: decode_reply(carry(*reversed(ends), encode_reply(value)))


TENSORS = {
    "scalar": np.array(-0.0, np.float32),
    "empty": np.zeros((2, 0, 3), np.int64),
    "odd bytes": np.array([True, False, True]),
    "strided": np.arange(24, dtype=np.float64).reshape(4, 6).T[::2],
    "read only": np.frombuffer(b"abcd", np.uint16),
    "bfloat16": np.array([[1.5, np.nan]], ml_dtypes.bfloat16),
    "complex": np.array([1 + 2j], np.complex64),
    "strings": np.array([[b"a\0", b""], [b"\xff", b"z"]], object),
    "one string": np.array(b"a", object),
    "no strings": np.empty((0, 2), object),
    "many strings": np.array([b"%d" % each for each in range(70_000)], object),
    "over the socket's size": np.arange(2**14, dtype=np.int32),
    "in several steps": np.arange(2**21 + 3, dtype=np.int32),
}


@pytest.mark.parametrize("method", ["run", "other"])
@pytest.mark.parametrize("name", TENSORS)
def test_a_tensor_goes_there_and_back_bit_for_bit(ends, reply, name, method):
    sent = [np.ones(3, np.int8), TENSORS[name]]
    *call, (first, there) = decode_call(carry(*ends, encode_call((7, method, ("first", sent)))))
    assert (call, first) == ([7, method], "first")
    for _, tensor in (there, reply(there), reply(tuple(sent))):
        assert (tensor.dtype, tensor.shape) == (sent[1].dtype, sent[1].shape)
        if tensor.dtype.hasobject:
            assert tensor.tolist() == sent[1].tolist()
        else:
            assert tensor.tobytes() == sent[1].tobytes()
            assert not tensor.size or tensor.ctypes.data % ALIGNMENT == 0


def test_a_later_message_does_not_change_an_earlier_one(reply):
    first = reply(np.zeros(2**16))
    reply(np.ones(2**16))
    assert not first.any()


def test_a_large_message_leaves_little_in_shared_memory(ends, reply):
    reply(np.zeros(2**24, np.uint8))
    assert os.fstat(ends[0]._file).st_size <= 2**22


def test_a_reply_keeps_its_types_even_where_it_looks_like_a_tag(reply):
    answer = {"error": ["x", "y", True], 1: (b"\0", None, 2**70, "\ud800"), "s": np.float32(0.1)}
    received = reply(answer)
    assert received == answer
    assert type(received["s"]) is np.float32


def test_a_reply_that_is_not_data_is_refused_by_its_type():
    with pytest.raises(TypeError, match="cannot return a socket"):
        encode_reply({"a": [socket.socket.__new__(socket.socket)]})


def test_our_errors_keep_their_class_and_others_only_their_name(reply):
    ours, other = reply(InputsRefused("why")), reply(SystemExit("why"))
    assert (type(ours), str(ours)) == (InputsRefused, "why")
    assert (type(other), str(other)) == (UnexpectedError, "SystemExit: why")


@pytest.mark.parametrize("entry", [{"array": ["O", [1], 1]}, {"record": ["Path", {"dict": []}]}])
def test_a_worker_cannot_make_the_server_build_other_objects(entry):
    with pytest.raises((ValueError, KeyError)):
        decode_reply([memoryview(json.dumps(entry).encode()), memoryview(bytes(8))])


def test_a_side_that_has_gone_is_noticed(ends):
    ends[1].close()
    with pytest.raises(EOFError):
        ends[0].read_header()
