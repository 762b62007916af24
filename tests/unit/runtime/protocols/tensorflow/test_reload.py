import asyncio
import threading

import pytest

from modelet.errors import InvalidSpec, ModelLoadFailed, ModelNotFound, RequestError
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.protos import message
from modelet.serving.catalog import Catalog
from modelet.transport.grpc.call import GrpcCall

LIST = {"model_config_list": {"config": [{"name": "m", "base_path": "/models/m"}]}}


def reload(apply, config):
    """The status code, and the reply or the error's text."""
    table = route_table(ProtocolSettings(reload_config=apply))
    request = message("tensorflow.serving.ReloadConfigRequest")(config=config)
    path = "/tensorflow.serving.ModelService/HandleReloadConfigRequest"
    call = GrpcCall(path, body=request.SerializeToString())
    try:
        asyncio.run(table.answer(Catalog(), call))
    except RequestError as error:
        return table.find(call.method, path).status_codes[type(error)].name, str(error)
    return "OK", call.reply


def test_a_config_is_applied_off_the_event_loop():
    applied = []
    code, reply = reload(lambda config: applied.append((config, threading.get_ident())), LIST)

    ((config, thread),) = applied
    assert (code, reply.HasField("status"), reply.status.error_code) == ("OK", True, 0)
    assert config.model_config_list.config[0].base_path == "/models/m"
    assert thread != threading.get_ident()


@pytest.mark.parametrize(
    ("error", "code"),
    [(InvalidSpec, "INVALID_ARGUMENT"), (ModelNotFound, "NOT_FOUND"), (ModelLoadFailed, "UNKNOWN")],
)
def test_a_config_that_cannot_be_served_fails_the_call(error, code):
    def apply(config):
        raise error("The cause.")

    assert reload(apply, LIST) == (code, "The cause.")


@pytest.mark.parametrize("config", [None, {"custom_model_config": {}}])
def test_only_a_list_of_models_is_applied(config):
    applied = []
    assert (reload(applied.append, config)[0], applied) == ("INVALID_ARGUMENT", [])
