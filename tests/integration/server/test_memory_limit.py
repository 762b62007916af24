"""Under a container's memory limit, the default settings keep the server alive."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import grpc
import httpx

from tests.support.large_requests import IRIS_ARGUMENTS, over_grpc, over_http
from tests.support.memory_cgroup import memory_cgroup
from tests.support.mounted_secrets import channel_to
from tests.support.raw_grpc import RawGrpc
from tests.support.server import metric, serving
from tests.support.waiting import eventually

MIB = 2**20
PREDICT = "/v1/models/iris:predict"
# They then hang up. The memory is taken early, and running so many rows would take long.
PATIENCE_SECONDS = 4


def send(server, channel, request):
    """The status, unless it did not come in time."""
    if request.is_grpc:
        call = channel.unary_unary(request.path).future(request.body, timeout=PATIENCE_SECONDS)
        return call.code()
    with suppress(httpx.TransportError):
        fields = {"content": request.body, "headers": request.headers}
        return server.client.post(request.path, **fields, timeout=PATIENCE_SECONDS).status_code


def stall_messages(server, stack):
    caller = stack.enter_context(RawGrpc(server.grpc_address))
    for _ in range(40):
        caller.call("/inference.GRPCInferenceService/ModelInfer", bytes(12 * MIB), length=13 * MIB)


def stall_heads(server, stack):
    address = server.client.base_url.host, server.client.base_url.port
    head = b"GET / HTTP/1.1\r\n" + b"".join(b"%x:\r\n" % number for number in range(8000))
    for _ in range(300):
        stack.enter_context(socket.create_connection(address)).sendall(head)


def test_no_mix_of_requests_gets_the_server_killed_at_512_mib(tmp_path):
    requests = [*over_http(4 * MIB).values(), *over_grpc(2 * MIB).values()] * 2
    with ExitStack() as stack:
        cgroup = stack.enter_context(memory_cgroup(512 * MIB))
        log = tmp_path / "server.log"
        arguments = (*IRIS_ARGUMENTS, "--admin-port", "0")
        server = stack.enter_context(serving(log, *arguments, preexec_fn=cgroup.enter))
        admin = stack.enter_context(server.admin_client())
        channel = stack.enter_context(channel_to(server.grpc_address))

        too_large = server.client.post(PREDICT, content=bytes(200 * MIB))
        assert too_large.status_code == 413
        assert 100 < int(re.search(r"may take (\d+) MiB", too_large.text)[1]) < 200

        with ExitStack() as stalled, ThreadPoolExecutor(len(requests) + 1) as callers:
            stalling = callers.submit(stall_messages, server, stalled)
            replies = [callers.submit(send, server, channel, each) for each in requests]
            while not all(each.done() for each in replies):
                assert server.client.get("/healthz").status_code == 200
                assert server.client.post(PREDICT, json={"instances": [[5, 3, 1, 0]]}).is_success
            stalling.result()
            stall_heads(server, stalled)
            assert server.client.get("/healthz").status_code == 200

        assert {500, grpc.StatusCode.INTERNAL}.isdisjoint(each.result() for each in replies)
        eventually(lambda: metric(admin, "modelet_queue_bytes") == 0)
        assert (cgroup.kills, metric(admin, "modelet_worker_restarts_total")) == (0, 0)
