"""The one session in which all of a model's cuts run."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto
from tensorflow.python.client.session import Session

from modelet.backends.savedmodel.assets import at_rest
from modelet.backends.savedmodel.export import Step
from modelet.backends.savedmodel.messages import plain_words
from modelet.errors import ModelLoadFailed
from modelet.model import Hardware
from modelet.tensors import STRING

Call = Callable[..., list[Any]]
# Callers choose the subsets of outputs, and each call holds an optimised copy of its graph.
MAX_RECENT_CALLS = 8


class Calls:
    """A session, and the calls that were last prepared on it for requests."""

    def __init__(self, start: Callable[[], Session]) -> None:
        self._start = start
        self._open()

    def restart(self) -> None:
        """Calls that were prepared before must be prepared again."""
        self.session.close()
        del self.session, self.recent  # The weights go with the last reference.
        self._open()

    def _open(self) -> None:
        self.session = self._start()
        self.recent = lru_cache(MAX_RECENT_CALLS)(partial(prepare, self.session))


def start_session(graph: tf.Graph, steps: Sequence[Step], hardware: Hardware) -> Session:
    """It closes when the last reference to it goes."""
    threads = hardware.workers * hardware.threads_per_worker  # The workers share its pools.
    config = ConfigProto(
        device_count={"GPU": 0},
        allow_soft_placement=True,
        use_per_session_threads=True,
        inter_op_parallelism_threads=threads,
        intra_op_parallelism_threads=threads,
    )
    session = Session(graph=graph, config=config)
    with at_rest({path for step in steps for path in step.paths.values() if path.is_file()}):
        for step in steps:
            _take(step, session)
    return session


def _take(step: Step, session: Session) -> None:
    paths = [np.array(os.fsencode(path.absolute()), STRING) for path in step.paths.values()]
    try:
        prepare(session, feed=list(step.paths), target=[step.target])(*paths)
    except tf.errors.OpError as error:
        session.close()
        raise ModelLoadFailed(
            f"Cannot {step.purpose}: {plain_words(error)}. {step.remedy}"
        ) from error


def prepare(session: Session, **names: Sequence[str]) -> Call:
    """Unlike `Session.run`, this leaves shapes to the operations, as TensorFlow Serving does."""
    prepared: Call = session._make_callable_from_options(CallableOptions(**names))
    return prepared
