"""Records of requests to `tests.support.models.constant`, and a server's gate in this process."""

import gzip
import itertools
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from modelet.gate import add_replay
from modelet.loading.versions.manager import ModelManager
from modelet.protocols.captures import CapturedRequest, file_name
from modelet.spec.tensorflow import TensorflowServing
from modelet.storage import versions
from tests.support.in_process import sources_at
from tests.support.models import write_model

_START = datetime.now(UTC) - timedelta(minutes=30)
_numbers = itertools.count()


def a_record(instances, predictions, *, model="m", version=1, **fields):
    """Each is newer than the one before."""
    number = next(_numbers)
    record = CapturedRequest(
        timestamp=_START + timedelta(milliseconds=number),
        request_id=f"id-{number}",
        protocol="tensorflow",
        operation="predict",
        method="POST",
        path=f"/v1/models/{model}:predict",
        model=model,
        version=version,
        request=json.dumps({"instances": instances}).encode(),
        response=json.dumps({"predictions": predictions}).encode(),
    )
    return replace(record, **fields)


def adds(number, x=40.0, **fields):
    return a_record([x], [x + number], **fields)


def as_file(*records):
    """Its path below a capture's URI, and its bytes."""
    name = file_name(max(each.timestamp for each in records), f"pod-{next(_numbers)}")
    return name, gzip.compress(b"".join(each.encode() for each in records))


def write_records(folder, *records):
    name, content = as_file(*records)
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


def gated(path, *, pipelines=(), retries=None, **fields):
    manager = ModelManager(gpu=None, pipelines=pipelines, retries=retries)
    sources = sources_at(path, **fields)
    admit = add_replay(manager, sources, TensorflowServing())
    manager.apply(sources)
    admit()
    return manager


def publish(manager, folder, graph):
    """Gives the version that then serves."""
    write_model(folder, graph)
    with patch.object(versions, "_QUIET_SECONDS", 0):
        manager.poll()
    return manager.catalog.first.version
