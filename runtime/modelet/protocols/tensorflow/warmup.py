"""Replays the requests that TensorFlow Serving's users store beside a model to warm it up."""

import asyncio
from pathlib import Path

from google.protobuf.message import DecodeError

from modelet.errors import InvalidRequest, ModelLoadFailed, RequestError
from modelet.protocols.tensorflow import inference
from modelet.protocols.tensorflow.tfrecord import DamagedRecord, read_records
from modelet.protos import message
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing

_FILE = "assets.extra/tf_serving_warmup_requests"
_MAX_RECORDS = 1000
_CALLS = {
    "predict_log": (inference.predict, "PredictResponse"),
    "classify_log": (inference.classify, "ClassificationResponse"),
    "regress_log": (inference.regress, "RegressionResponse"),
    "multi_inference_log": (inference.multi_inference, "MultiInferenceResponse"),
}


def replay(model: ServedModel) -> None:
    """Blocks, and needs a thread with no event loop. Raises ModelLoadFailed."""
    files = model.files
    path = (files.model if files.format == "SavedModel" else files.folder) / _FILE
    if path.exists():
        asyncio.run(_replay_file(model.for_self_test(), path))


async def _replay_file(model: ServedModel, path: Path) -> None:
    number = 1
    try:
        for record in read_records(path):
            if number > _MAX_RECORDS:
                raise ModelLoadFailed(f"{_FILE} has over {_MAX_RECORDS} records. Keep fewer.")
            await _replay_record(model, record)
            number += 1
    except OSError as error:
        raise ModelLoadFailed(f"Cannot read {_FILE}: {error.strerror}.") from error
    except DamagedRecord as error:
        raise ModelLoadFailed(
            f"Cannot read record {number} of {_FILE}: {error}. "
            "It must be a TFRecord file with no compression."
        ) from error
    except RequestError as error:
        raise ModelLoadFailed(f"Record {number} of {_FILE} failed. {error}") from error


async def _replay_record(model: ServedModel, record: bytes) -> None:
    try:
        log = message("tensorflow.serving.PredictionLog").FromString(record)
    except DecodeError as error:
        raise InvalidRequest("It is not a PredictionLog.") from error
    kind = log.WhichOneof("log_type")
    if kind is None:
        raise InvalidRequest(f"It must be a PredictionLog with one of {', '.join(_CALLS)}.")
    call, reply_type = _CALLS[kind]
    reply = message(f"tensorflow.serving.{reply_type}")()
    await call(model, getattr(log, kind).request, reply, TensorflowServing())
