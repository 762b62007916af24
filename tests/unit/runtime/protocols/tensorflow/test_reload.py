import asyncio
import threading

import pytest

from modelet.errors import InvalidSpec, ModelLoadFailed, ModelNotFound, RequestError
from modelet.protocols.rpc import GrpcCall
from modelet.protocols.tensorflow.model_service import model_service
from modelet.protos import message
from modelet.serving.catalog import Catalog

LIST = {"model_config_list": {"config": [{"name": "m", "base_path": "/models/m"}]}}


def reload(apply, config):
    """The status code, and the reply or the error's text."""
    method = model_service(apply).methods["HandleReloadConfigRequest"]
    request = message("tensorflow.serving.ReloadConfigRequest")(config=config)
    rpc = GrpcCall(request, message("tensorflow.serving.ReloadConfigResponse")())
    try:
        asyncio.run(method.answer(Catalog(), rpc))
    except RequestError as error:
        return method.status_codes[type(error)].name, str(error)
    return "OK", rpc.reply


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
