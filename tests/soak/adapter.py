"""The adapter of the soak's second model. It runs in the server, and misbehaves when asked to."""

import ctypes
import os
import threading
from pathlib import Path

from modelet.adapters import Adapter


def _wait(request):
    Path(request["pid_file"]).write_text(str(os.getpid()))
    threading.Event().wait()


_MISDEEDS = {
    "exit": lambda _: os._exit(3),
    "segfault": lambda _: ctypes.string_at(0),
    "wait": _wait,
    "hold the GIL": lambda _: ctypes.PyDLL(None).sleep(3600),
}


class Echo(Adapter):
    """The label goes by way of the context and the score by way of the model, so both must hold."""

    def to_tensors(self, request, context):
        if "before" in request:
            _MISDEEDS[request["before"]](request)
        context.state["label"] = request["label"]
        return [[request["score"]], 1]

    def from_tensors(self, outputs, context):
        if "after" in context.request:
            _MISDEEDS[context.request["after"]](context.request)
        return {"classes": [{"label": context.state["label"], "score": outputs[0][0]}]}
