"""Hands a bucket's newest records from a pod's init container, which has the credentials, to its
server, which may have none."""

import gzip
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from modelet.errors import RecordsUnreadable
from modelet.gate.replay.records import newest_of
from modelet.loading.pipelines.sources import pipeline_sources
from modelet.loading.sources import ModelSource
from modelet.protocols.captures import CapturedRequest, read_file
from modelet.spec.model import Model
from modelet.spec.pipeline import Pipeline
from modelet.spec.uri import BucketUri

_DONE = "done"


def is_staged(model: Model) -> bool:
    """A polled version needs the records of its own time, so its server reads the store."""
    is_in_bucket = bool(model.replay and isinstance(model.replay.source, BucketUri))
    return is_in_bucket and not model.polls_records


def stage_records(
    sources: Sequence[ModelSource], pipelines: Sequence[Pipeline], folder: Path
) -> None:
    """For each model, and for the pipelines that run it. Raises RecordsUnreadable."""
    shutil.rmtree(folder, ignore_errors=True)  # The container may have been restarted.
    folder.mkdir()
    replays = {e.name: e.spec.replay for e in sources if e.spec.replay and is_staged(e.spec)}
    joined = pipeline_sources(pipelines, sources)  # Each after those that it runs.
    served = [*(each.name for each in sources), *(each.name for each in joined)]
    for uri in dict.fromkeys(each.uri for each in replays.values()):
        names = {name for name, each in replays.items() if each.uri == uri}
        count = max(replays[name].requests for name in names)
        for pipeline in joined:
            if any(step.model in names for step in pipeline.steps):
                names.add(pipeline.name)
        for record in newest_of(uri, names, count, beside=served):
            with _file(folder, uri, record.model).open("ab") as file:
                file.write(gzip.compress(record.encode(), compresslevel=1))
    (folder / _DONE).touch()


def staged_records(folder: Path, uri: str, name: str) -> Iterator[CapturedRequest]:
    if not (folder / _DONE).exists():
        raise RecordsUnreadable("This pod has not fetched the recorded requests. A new one will.")
    if (file := _file(folder, uri, name)).exists():
        with file.open("rb") as stream:
            yield from read_file(stream, str(file))


def _file(folder: Path, uri: str, name: str) -> Path:
    return folder / hashlib.sha256(f"{uri} {name}".encode()).hexdigest()
