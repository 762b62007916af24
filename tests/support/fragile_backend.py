"""The ONNX backend, with the faults that files named after them, beside the model, switch on."""

import os
import time

from modelet.backends.onnx import open_model as open_onnx
from modelet.backends.onnx.backend import private_copy
from modelet.errors import ModelLoadFailed
from modelet.model import DeviceLost


def open_model(path):
    backend = open_onnx(path)
    load = backend.load

    def has(fault):
        return (path.parent / f".{fault}").exists()

    def fragile_load(cuts, hardware):
        if has("crash-on-load"):
            with private_copy(path, [".crash-on-load"]) as copy:
                (path.parent.parent / ".copy").write_text(str(copy))
                os.abort()
        if has("no-device"):
            raise ModelLoadFailed("The device has gone.")
        loaded = load(cuts, hardware)
        run, spoilt = loaded.run, []

        def fragile_run(cut, tensors, **more):
            if has("hang"):
                time.sleep(3600)
            if has("crash-once-deleted"):
                (path.parent / ".running").touch()
                while has("crash-once-deleted"):
                    time.sleep(0.01)
                os._exit(3)
            if spoilt or (tensors[0] == 700).any():
                spoilt.append(True)
                raise DeviceLost("The model failed: CUDA failure 700.")
            if (tensors[0] == 2**20).any():
                hoard = []
                while True:
                    hoard.append(b"x" * 2**20)
                    time.sleep(0.001 if len(hoard) < 1000 else 3600)
            return run(cut, tensors, **more)

        loaded.run = fragile_run
        return loaded

    backend.load = fragile_load
    return backend
