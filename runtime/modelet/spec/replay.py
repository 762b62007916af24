"""`spec.model.replay`: recorded requests must get the same answers before a version serves."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from modelet.spec.base import Schema, Tolerant
from modelet.spec.capture import Destination, RecordsUri, destination_of
from modelet.spec.checks import Tolerance

MAX_REQUESTS = 100_000

# They must fit in a revision's ConfigMap, though a server may hold a thousand models.
_MAX_VERDICTS, _MAX_FOR_A_MODEL = 1024, 16


class Replay(Schema):
    """Recorded requests that a version must answer alike before it takes traffic."""

    uri: RecordsUri = Field(description="Where they are, as in spec.capture.uri.")
    requests: int = Field(
        1000, ge=1, le=MAX_REQUESTS, description="How many of the newest to run. Default: 1000."
    )
    min_agreement: float = Field(
        1, ge=0, le=1, description="The share of them that must agree. Default: 1."
    )
    tolerance: Tolerance = Field(
        default_factory=Tolerance,
        description="For floats. A classifier needs only the same top label.",
    )

    @property
    def source(self) -> Destination:
        return destination_of(self.uri)


class Verdict(Tolerant):
    """A version that passed, and then served. It is a stored format."""

    version: int = Field(ge=0, lt=2**63)
    digest: str = Field(max_length=128)
    requests: int = Field(ge=0, le=MAX_REQUESTS)
    """0 if there were no records yet."""
    agreed: int = Field(ge=0, le=MAX_REQUESTS)

    def in_words(self, name: str) -> str:
        title = f"Version {self.version} of {name!r}"
        if not self.requests:
            return f"{title} passed replay, as it had no recorded requests yet."
        return f"{title} agreed on {agreement_in_words(self.agreed, self.requests)}."


Verdicts = Mapping[str, Sequence[Verdict]]
"""By the name of a model or a pipeline, lowest version first."""


def merge_verdicts(*sources: Verdicts) -> dict[str, list[Verdict]]:
    """The first one on some bytes stands. Where there are too many, the lowest versions go."""
    merged: dict[str, dict[str, Verdict]] = {}
    for source in sources:
        for name, verdicts in source.items():
            for verdict in verdicts:
                merged.setdefault(name, {}).setdefault(verdict.digest, verdict)
    kept = max(1, min(_MAX_FOR_A_MODEL, _MAX_VERDICTS // max(1, len(merged))))
    return {
        name: sorted(merged[name].values(), key=lambda each: each.version)[-kept:]
        for name in sorted(merged)[:_MAX_VERDICTS]
    }


def agreement_in_words(agreed: int, requests: int) -> str:
    """The share is rounded down, so that only all of them make 100%."""
    return f"{agreed} of {requests} recorded requests ({10_000 * agreed // requests / 100:g}%)"
