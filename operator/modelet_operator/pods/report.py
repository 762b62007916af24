"""A pod's `/status` document, cut down to what a resource's status shows. Pure.

The image may be newer than the operator, or the user's own: unknown fields are passed over, and
every text and list is bounded. Figures that move with load are left out, so that a service at rest
causes no write.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from modelet.spec.base import Tolerant
from modelet.spec.pod_api import MAX_CONTRACT_BYTES
from modelet.spec.replay import Verdict, Verdicts
from modelet.spec.status import MAX_SIGNATURES, VersionStatus
from modelet.spec.versions import Version
from modelet_operator.pods.admin_port import Unreachable

AVAILABLE = "Available"
LOADING = "Loading"
FAILED = "Failed"

# Each model's versions, newest first.
Report = dict[str, list[VersionStatus]]


# By the pod's name.
Readings = Mapping[str, Report | Unreachable]


def _cut(limit: int) -> AfterValidator:
    return AfterValidator(lambda text: text if len(text) <= limit else f"{text[: limit - 3]}...")


_Word = Annotated[str, _cut(128)]


class _Merging(Tolerant):
    reason: Annotated[str, _cut(256)] | None = None
    overruled: Annotated[str, _cut(256)] | None = None


class _Signature(Tolerant):
    name: _Word
    merging: _Merging


class _Version(Tolerant):
    version: Version
    state: _Word
    reason: _Word | None = None
    message: Annotated[str, _cut(1024)] | None = None
    digest: _Word | None = None
    format: _Word | None = None
    device: _Word | None = None
    cpu_fallback: Annotated[str, _cut(512)] | None = None
    signatures: list[_Signature] = Field(default_factory=list)


class _Model(Tolerant):
    name: Annotated[str, _cut(512)]
    versions: list[_Version]


class _Document(Tolerant):
    format: Literal[1]
    revision: str | None
    models: list[_Model]


class _Replayed(Tolerant):
    replay: dict[Annotated[str, _cut(512)], list[Verdict]]


class _Offered(Tolerant):
    contract: str = Field(min_length=1, max_length=MAX_CONTRACT_BYTES)


def read_contract(body: bytes) -> str | None:
    return document.contract if (document := _Offered.decode(body)) else None


def read_verdicts(body: bytes) -> Verdicts:
    """Most documents have none, and are not parsed again."""
    document = _Replayed.decode(body) if b'"replay"' in body else None
    return document.replay if document else {}


def read_report(body: bytes, revision: str) -> Report | Unreachable:
    if not (document := _Document.decode(body)):
        return Unreachable("its /status is in no form that this operator knows.")
    if document.revision != revision:
        # An address passes to another pod, perhaps of another namespace, before we hear of it.
        return Unreachable(f"what answers at its address is not revision {revision}.")
    return {
        model.name: [
            _as_status(version)
            for version in sorted(model.versions, key=lambda each: -each.version)
            if version.state != "END" or version.reason
        ]
        for model in document.models
    }


def with_failures_kept(report: Report, earlier: Report) -> Report:
    """A failed version is tried again and again, and counts as failed until a try succeeds."""
    kept = {}
    for name, versions in report.items():
        failed = {each.version: each for each in earlier.get(name, ()) if each.state == FAILED}
        kept[name] = [
            failed.get(each.version, each) if each.state == LOADING else each for each in versions
        ]
    return kept


def _as_status(sent: _Version) -> VersionStatus:
    signatures = [
        {
            "name": each.name,
            "whyNotMerged": each.merging.reason,
            "overruled": each.merging.overruled,
        }
        for each in sorted(sent.signatures, key=lambda each: each.name)[:MAX_SIGNATURES]
    ]
    return VersionStatus.parse(
        {
            **sent.model_dump(include={"version", "reason", "digest", "format", "device"}),
            "state": FAILED if sent.reason else sent.state.capitalize(),
            "cpuFallback": sent.cpu_fallback or None,
            "message": sent.message or None,
            "signatures": signatures or None,
        }
    )
