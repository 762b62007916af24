"""Replays the requests that TensorFlow Serving's users store beside a model to warm it up."""

import asyncio
import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
from google.protobuf.message import DecodeError

from modelet.errors import InvalidRequest, ModelLoadFailed, RequestError
from modelet.protocols.tensorflow import inference
from modelet.protos import message
from modelet.serving.model import ServedModel
from modelet.serving.version import ModelVersion
from modelet.spec.tensorflow import TensorflowServing

_FILE = "assets.extra/tf_serving_warmup_requests"
_MAX_RECORDS = 1000
_CALLS = {
    "predict_log": (inference.predict, "PredictResponse"),
    "classify_log": (inference.classify, "ClassificationResponse"),
    "regress_log": (inference.regress, "RegressionResponse"),
    "multi_inference_log": (inference.multi_inference, "MultiInferenceResponse"),
}
# A record is its length, the length's checksum, its bytes, and their checksum.
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


def replay(model: ServedModel) -> None:
    """Blocks, and needs a thread with no event loop. Raises ModelLoadFailed."""
    if not isinstance(model, ModelVersion):
        return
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


class DamagedRecord(Exception):
    pass


def read_records(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:

        def checked(length: int) -> bytes:
            if file.tell() + length + _CHECKSUM.size > size:
                raise DamagedRecord("it is cut short")
            data = file.read(length)
            if file.read(_CHECKSUM.size) != _CHECKSUM.pack(_masked_crc32c(data)):
                raise DamagedRecord("its checksum is wrong")
            return data

        while file.tell() < size:
            (length,) = _LENGTH.unpack(checked(_LENGTH.size))
            yield checked(length)


def _masked_crc32c(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
