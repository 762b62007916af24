"""The runtime in the test's own process, where starting one for each case would be slow."""

import asyncio
import json
from pathlib import Path

import httpx

from modelet.gate import before_serving
from modelet.loading.sources import discover
from modelet.loading.versions.manager import ModelManager
from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.spec.model import Model
from modelet.spec.pipeline import Pipeline
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.http.call import HttpCall

# More turns of the loop than the scheduler takes to start a batch.
_SETTLING_TURNS = 16


def run_and_settle(requests):
    """A server's loop goes on after a request. This one ends, and cancels all tasks. A batch that
    had yet to start would then never give its worker back."""

    async def run():
        result = await requests
        for _ in range(_SETTLING_TURNS):
            await asyncio.sleep(0)
        return result

    return asyncio.run(run())


class InProcess(httpx.BaseTransport, httpx.AsyncBaseTransport):
    def __init__(self, respond):
        self._respond = respond

    def handle_request(self, request):
        return run_and_settle(self.handle_async_request(request))

    async def handle_async_request(self, request):
        headers = {name.lower(): value for name, value in request.headers.raw}
        call = HttpCall(
            request.method, request.url.path, request.url.query, headers, request.read()
        )
        body = await self._respond(call)
        lines = [line.split(b": ", 1) for line in call.reply_headers.splitlines()]
        replied = [(b"content-type", call.reply_type), *map(tuple, lines)]
        return httpx.Response(call.reply_status, headers=replied, content=body)


class Client(httpx.Client):
    def call(self, verb, **body):
        # httpx's own encoder refuses NaN, which these routes take as a bare token.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        headers = {"content-type": "application/json"}
        return self.post(f"/v1/models/m:{verb}", content=content, headers=headers)

    def post_at_once(self, *posts):
        """Each is a path and a document."""

        async def run():
            client = httpx.AsyncClient(transport=self._transport, base_url=self.base_url)
            return await asyncio.gather(*(client.post(path, json=body) for path, body in posts))

        return run_and_settle(run())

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
    return _serve(ModelManager(gpu=None), sources_at(path, **fields), revision, tensorflowServing)


def serve_models(*models, pipelines=(), gated=False):
    """The same for entries of `spec.models`. One with a remote URI has its files at `root`.

    Only if `gated` are checks run.
    """
    sources = []
    for fields in map(dict, models):
        root = Path(fields.pop("root", fields["uri"]))
        sources += discover("m", Model.parse(fields), root)
    manager = ModelManager(
        gpu=None,
        pipelines=list(map(Pipeline.parse, pipelines)),
        before_serving=before_serving(TensorflowServing()) if gated else (),
    )
    return _serve(manager, sources, None, None)


def _serve(manager, sources, revision, tensorflowServing):
    metrics = Metrics(manager.catalog, revision)
    manager.before_serving.append(metrics.watch)
    manager.apply(sources)
    settings = ServerSettings(0, revision, TensorflowServing.parse(tensorflowServing or {}))
    dispatcher = Dispatcher(manager.catalog, metrics, settings, has_admin_port=False)
    client = Client(transport=InProcess(dispatcher.dispatch), base_url="http://127.0.0.1:8080")
    client.manager = manager
    return client
