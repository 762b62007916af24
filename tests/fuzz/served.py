"""The models behind every protocol, in this process. Each reply is held to what all must obey."""

import asyncio
import json
import re
from pathlib import Path

from modelet.budget import Account, current_account
from modelet.errors import RequestError
from modelet.loading.sources import discover
from modelet.loading.versions.manager import ModelManager
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.protos import message, pool
from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.spec.model import Model
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.grpc.call import GrpcCall
from modelet.transport.http.call import HttpCall
from modelet.workers.pool import WORKERS
from tests.fuzz.models import write_models

_SETTINGS = TensorflowServing.parse({})
_HEADER_LINES = re.compile(rb"([-a-zA-Z]+: [^\r\n\0]*\r\n)*")
# A refusal quotes only the start of what it was sent.
_LONGEST_ERROR = 2**15

_TABLE = route_table(ProtocolSettings(_SETTINGS))
GRPC_PATHS = {path.rpartition("/")[2]: path for path in _TABLE.grpc_methods}


def request_type(method):
    return message(
        pool().FindMethodByName(GRPC_PATHS[method][1:].replace("/", ".")).input_type.full_name
    )


def _message(refusal):
    error = refusal.get("error", refusal)
    return error if type(error) is str else error["message"]


class Served:
    def __init__(self, folder, models=None):
        self._manager = ModelManager(gpu=None)
        specs = map(Model.parse, models or write_models(folder))
        self._manager.apply([each for s in specs for each in discover("", s, Path(s.uri))])
        self.catalog = self._manager.catalog
        self.metrics = Metrics(self.catalog, None)
        settings = ServerSettings(0, None, _SETTINGS)
        self._dispatcher = Dispatcher(self.catalog, self.metrics, settings, has_admin_port=False)
        self.table = self._dispatcher.table
        self._loop = asyncio.new_event_loop()

    def post(self, path, body, headers=(), *, checks=True):
        """The status and the body of the reply."""
        return self.answer(HttpCall("POST", path, b"", dict(headers), body), checks=checks)

    def answer(self, call, *, checks=True):
        """Without `checks` the reply is not parsed, which takes memory."""
        reply = self._run(self._dispatcher.dispatch(call))
        status, said = call.reply_status, (call.method, call.path, call.reply_status, reply[:500])
        # TensorFlow Serving answers 501 for a type that JSON cannot carry.
        assert status < 500 or status == 501, said
        assert status != 424, said  # Which is TEI's 500.
        assert _HEADER_LINES.fullmatch(call.reply_headers), call.reply_headers
        is_compressed = b"content-encoding" in call.reply_headers
        if (
            checks
            and reply
            and call.reply_type.startswith(b"application/json")
            and not is_compressed
        ):
            document = json.loads(reply)
            assert status == 200 or len(_message(document)) < _LONGEST_ERROR, said
        return status, reply

    def rpc(self, name, body):
        """The reply, or the error that refused the request. One that is INTERNAL is raised."""
        call, account = GrpcCall(GRPC_PATHS[name], body=body), Account()
        token = current_account.set(account)
        try:
            reply = self._run(_TABLE.answer(self.catalog, call))
        except RequestError as error:
            if type(error) not in _TABLE.find(call.method, call.path).status_codes:
                raise
            return error
        finally:
            account.close()
            current_account.reset(token)
        return type(call.reply).FromString(reply)

    def _run(self, answering):
        """A crash that does not repeat would pass unseen, as the server tries the request again."""
        before = WORKERS.restarts.last
        try:
            return self._loop.run_until_complete(answering)
        finally:
            last = WORKERS.restarts.last
            assert last is before, f"A worker process {last[1].description}."
