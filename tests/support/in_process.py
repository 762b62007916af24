"""The runtime in the test's own process, where starting one for each case would be slow."""

import asyncio

import httpx

from modelet.server.app import create_app
from modelet.server.metrics import Metrics
from modelet.server.settings import ServerSettings
from modelet.serving.sources import discover
from modelet.serving.versions.manager import ModelManager
from modelet.spec.model import Model
from modelet.spec.tensorflow import TensorflowServing


class InProcess(httpx.ASGITransport, httpx.BaseTransport):
    def handle_request(self, request):
        async def exchange():
            request.read()
            reply = await self.handle_async_request(request)
            body = b"".join([chunk async for chunk in reply.aiter_raw()])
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


def sources_at(path, **fields):
    """What is at `path`, with these fields of spec.model. A lone model is named 'm'."""
    return discover("m", Model.parse({"uri": str(path), **fields}), path)


def manage(path, *, gpu=None, **fields):
    manager = ModelManager(gpu=gpu)
    manager.apply(sources_at(path, **fields))
    return manager


def serve_in_process(path, *, revision=None, tensorflowServing=None, **fields):
    """A client of the HTTP routes. Its `manager` has the models."""
    manager = ModelManager(gpu=None)
    metrics = Metrics(manager.catalog, revision)
    manager.preparations.append(metrics.watch)
    manager.apply(sources_at(path, **fields))
    settings = ServerSettings(0, revision, TensorflowServing.parse(tensorflowServing or {}))
    app = create_app(manager.catalog, metrics, settings, admin_port=None)
    client = Client(transport=InProcess(app), base_url="http://127.0.0.1:8080")
    client.manager = manager
    return client
