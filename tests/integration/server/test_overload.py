"""More callers than the model can serve."""

import asyncio
from collections import Counter

import httpx
import pytest

from tests.support.models import SLOW
from tests.support.server import metric
from tests.support.waiting import eventually

pytestmark = pytest.mark.anyio

ENDLESS = 2**62


@pytest.fixture
def anyio_backend():
    return "asyncio"


def v2(steps):
    x = {"name": "x", "datatype": "FP32", "shape": [1], "data": [7]}
    return {"inputs": [x, {"name": "steps", "datatype": "INT64", "shape": [], "data": [steps]}]}


def callers_of(server):
    return httpx.AsyncClient(base_url=server.url, timeout=60, limits=httpx.Limits())


async def test_a_burst_is_refused_beyond_the_queue_and_what_is_abandoned_is_dropped(
    start, service_file
):
    inference = {"maxQueueSize": 4, "workers": 1, "timeoutSeconds": 3600}
    server = start(service_file(SLOW, model={"inference": inference}))
    async with callers_of(server) as client:
        calls = {
            asyncio.create_task(client.post("/v2/models/m/infer", json=v2(ENDLESS)))
            for _ in range(100)
        }
        waiting = calls
        while len(waiting) > 5:
            _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        refusals = (call.result() for call in calls - waiting)
        assert Counter((r.status_code, r.headers["retry-after"]) for r in refusals) == {
            (429, "1"): 95
        }
        assert metric(server.client, "modelet_queue_size") == 4
        assert server.client.get("/readyz").status_code == 200
        for call in waiting:
            call.cancel()
        await asyncio.wait(waiting)

    eventually(lambda: metric(server.client, "modelet_queue_size") == 0)
    assert server.client.post("/v2/models/m/infer", json=v2(1)).json()["outputs"][0]["data"] == [7]


async def test_deadlines_fire_while_a_run_that_would_never_end_holds_the_worker(
    start, service_file
):
    inference = {"maxQueueSize": 4, "workers": 1, "timeoutSeconds": 0.1}
    server = start(service_file(SLOW, model={"inference": inference}))
    async with callers_of(server) as client:
        calls = (client.post("/v2/models/m/infer", json=v2(ENDLESS)) for _ in range(100))
        replies = await asyncio.gather(*calls)

    assert {reply.status_code for reply in replies} == {429, 504}
    assert all("timeoutSeconds" in r.text for r in replies if r.status_code == 504)
    eventually(lambda: server.client.post("/v2/models/m/infer", json=v2(1)).status_code == 200)
