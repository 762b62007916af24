"""`spec.capture`: a record of the inference requests, with their answers."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from modelet.spec.base import Schema, cel
from modelet.spec.uri import BucketUri, ClaimUri, FileUri, LocalPath, parse_uri

Destination = BucketUri | ClaimUri | FileUri | LocalPath

# For CEL as well as for Python.
BUCKET_URI = "^(s3|gs|az)://"
_FORMS = "s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, pvc://CLAIM/PATH or file:///PATH"
IN_CLUSTER = f"must be {_FORMS}; a plain path works only with `modelet serve`"


def destination_of(uri: str) -> Destination:
    """Raises ValueError."""
    if "://" in uri and not re.match("(s3|gs|az|pvc|file)://", uri):
        raise ValueError(f"must be a path, or {_FORMS}")
    parsed = parse_uri(uri)
    assert isinstance(parsed, Destination)
    return parsed


def _checked(uri: str) -> str:
    destination_of(uri)
    return uri


RecordsUri = Annotated[
    str,
    Field(
        min_length=1,
        max_length=1024,
        json_schema_extra=cel(("self.matches('^((s3|gs|az|pvc)://[^/]|file:///)')", IN_CLUSTER)),
    ),
    AfterValidator(_checked),
]


class Capture(Schema):
    """Records inference requests with their answers, as gzipped JSON Lines."""

    uri: RecordsUri = Field(
        description=f"A folder for this service alone: {_FORMS} in the pod. Off the cluster, also "
        "a path relative to this file.",
    )
    percent: float = Field(
        100, gt=0, le=100, description="The share of requests, chosen at random. Default: 100."
    )

    @property
    def destination(self) -> Destination:
        return destination_of(self.uri)

    def refuse_overlap(self, model_uris: Iterable[str]) -> None:
        """Raises ValueError. Records in a model's folder would change its digest."""
        ours, is_mounted = PurePosixPath(self.uri), isinstance(self.destination, ClaimUri)
        for theirs in (PurePosixPath(uri) for uri in model_uris if "://" in uri):
            if ours.is_relative_to(theirs) or (is_mounted and theirs.is_relative_to(ours)):
                raise ValueError("capture.uri shares a folder with a model. Give it its own")
