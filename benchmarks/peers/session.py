"""The onnxruntime session of every peer, and of the in-process limit."""

import os
from typing import Any

import onnxruntime


def open_session(path: str | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    # By default it starts a thread for each of the host's cores, whichever it may use.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(
        path or os.environ["BENCH_MODEL"], options, providers=["CPUExecutionProvider"]
    )
