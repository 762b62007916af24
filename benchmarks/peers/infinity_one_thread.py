"""Infinity's command, with onnxruntime on one thread.

Infinity has no setting for that. Left alone, onnxruntime pins a thread to each core of the machine,
whichever cores the process was given.
"""

from typing import Any

import onnxruntime
from infinity_emb.cli import cli

_start_session = onnxruntime.InferenceSession.__init__


def _start_on_one_thread(session: Any, model: Any, sess_options: Any = None, **others: Any) -> None:
    options = sess_options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    _start_session(session, model, options, **others)


if __name__ == "__main__":
    onnxruntime.InferenceSession.__init__ = _start_on_one_thread
    cli()
