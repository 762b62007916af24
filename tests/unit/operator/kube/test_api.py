import asyncio
from contextlib import nullcontext

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import DEPLOYMENT, Key


def test_a_write_that_gets_no_connection_within_its_permit_is_never_sent():
    """Another operator may hold the Lease by the time that the API server can be reached."""
    received = []

    async def answer(request):
        received.append(request.method)
        return web.json_response({})

    async def cut_off(request, send):
        await asyncio.sleep(1)
        return await send(request)

    async def write():
        async with (
            RawTestServer(answer) as server,
            aiohttp.ClientSession(middlewares=[cut_off]) as session,
        ):
            api = Api(session, str(server.make_url("")), permit=lambda: nullcontext(0.01))
            await api.scale(DEPLOYMENT, Key("ml", "iris"), replicas=0)

    with pytest.raises(TimeoutError):
        asyncio.run(write())
    assert not received
