"""The models behind every protocol, in this process. Each reply is held to what all must obey."""

import asyncio
import json
import re
from pathlib import Path

from google.protobuf.message import DecodeError

from modelet.errors import RequestError
from modelet.loading.sources import discover
from modelet.loading.versions.manager import ModelManager
from modelet.protocols.http import HttpCall
from modelet.protocols.registry import rpc_services
from modelet.protocols.rpc import GrpcCall
from modelet.protos import message, pool
from modelet.server.app import App
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.spec.model import Model
from modelet.spec.tensorflow import TensorflowServing
from tests.fuzz.models import write_models

_SETTINGS = TensorflowServing.parse({})
_HEADER_LINES = re.compile(rb"([-a-zA-Z]+: [^\r\n\0]*\r\n)*")
# A refusal quotes only the start of what it was sent.
_LONGEST_ERROR = 2**15

METHODS = {
    name: (method, pool().FindServiceByName(service.name).methods_by_name[name])
    for service in rpc_services(_SETTINGS, reload_config=None)
    for name, method in service.methods.items()
}


def request_type(method):
    return message(METHODS[method][1].input_type.full_name)


class Served:
    def __init__(self, folder):
        self._manager = ModelManager(gpu=None)
        specs = map(Model.parse, write_models(folder))
        self._manager.apply([each for s in specs for each in discover("", s, Path(s.uri))])
        self.catalog = self._manager.catalog
        self.metrics = Metrics(self.catalog, None)
        settings = ServerSettings(0, None, _SETTINGS)
        self._app = App(self.catalog, self.metrics, settings, has_admin_port=False)
        self._loop = asyncio.new_event_loop()

    def post(self, path, body, headers=()):
        """The status and the body of the reply."""
        return self.answer(HttpCall("POST", path, b"", dict(headers), body))

    def answer(self, call):
        reply = self._loop.run_until_complete(self._app.public(call))
        status, said = call.reply_status, (call.method, call.path, call.reply_status, reply[:500])
        # TensorFlow Serving answers 501 for a type that JSON cannot carry.
        assert status < 500 or status == 501, said
        assert _HEADER_LINES.fullmatch(call.reply_headers), call.reply_headers
        is_compressed = b"content-encoding" in call.reply_headers
        if reply and call.reply_type.startswith(b"application/json") and not is_compressed:
            document = json.loads(reply)
            assert status == 200 or len(document["error"]) < _LONGEST_ERROR, said
        return status, reply

    def rpc(self, name, body):
        """The reply, or the error that refused the request. One that is INTERNAL is raised."""
        method, types = METHODS[name]
        try:
            rpc = GrpcCall(
                request_type(name).FromString(body), message(types.output_type.full_name)()
            )
            self._loop.run_until_complete(method.answer(self.catalog, rpc))
        except DecodeError as error:
            return error
        except RequestError as error:
            if type(error) not in method.status_codes:
                raise
            return error
        rpc.reply.SerializeToString()
        return rpc.reply
