import asyncio

import httpx
import pytest

from modelet.server.app import create_app
from modelet.serving.loading import load_model
from modelet.serving.model import Catalog
from modelet.spec.model import Model
from modelet.storage import verify
from tests.support.models import write_model


class InProcess(httpx.ASGITransport, httpx.BaseTransport):
    def handle_request(self, request):
        async def exchange():
            request.read()
            reply = await self.handle_async_request(request)
            body = await reply.aread()
            return httpx.Response(reply.status_code, headers=reply.headers, content=body)

        return asyncio.run(exchange())


class Client(httpx.Client):
    def call(self, verb, **body):
        return self.post(f"/v1/models/m:{verb}", json=body)

    def answer(self, verb, **body):
        reply = self.call(verb, **body)
        assert reply.status_code == 200, reply.text
        (result,) = reply.json().values()
        return result

    def refusal(self, verb, **body):
        reply = self.call(verb, **body)
        assert reply.status_code == 400, reply.text
        return reply.json()["error"]


@pytest.fixture
def load(tmp_path):
    """Load a graph under the name 'm', with these fields of spec.model."""

    def load(graph, *, gpu=None, **fields):
        path = write_model(tmp_path, graph)
        spec = Model.parse({"uri": str(path), **fields})
        return load_model("m", spec, verify(path, spec), gpu)

    return load


@pytest.fixture
def serve(load):
    def serve(graph, *, revision=None, **fields):
        catalog = Catalog([load(graph, **fields)])
        app = create_app(catalog, revision=revision, admin_port=None, draining=lambda: False)
        return Client(transport=InProcess(app), base_url="http://127.0.0.1:8080")

    return serve
