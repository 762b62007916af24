"""What is remembered about a revision. It lives in a ConfigMap, because backups lose status."""

import json
from typing import Self

from pydantic import ConfigDict, Field

from modelet.errors import InvalidSpec
from modelet.spec.base import Schema
from modelet.spec.pod_api import (
    REVISION_CONFIG_FILE,
    CanaryShare,
    Pin,
    RequiredContract,
    RevisionConfig,
)
from modelet.spec.replay import Verdict
from modelet_operator.kube.kinds import Manifest

_FORMAT = "1"
# The promotion of a revision that has served, and is no longer one to fall back on. It ranks last.
RETIRED = -1


class UnreadableRecord(Exception):
    pass


class Stored(Schema):
    """A newer operator may add fields, which we keep as they are."""

    model_config = ConfigDict(extra="allow", validate_by_name=True)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class FailedAttempt(Stored):
    reason: str
    message: str
    attempts: int
    # Unix time of the next attempt; None while one is under way.
    retry_at: int | None = None
    # There is no next attempt.
    final: bool = Field(default=False, exclude_if=lambda final: not final)
    # How many pods the serving revision had on nodes when this one gave way to it. It is kept for
    # as long as giving way has not helped.
    yielded_to: int | None = Field(default=None, exclude_if=lambda pods: pods is None)


class Pull(Stored):
    """A canary revision that failed more than its spec allows."""

    revision: str
    # The digest of that spec.canary.
    spec: str
    message: str
    # Unix time.
    at: int
    # No canary may start. Otherwise the spec asks for another revision, which is still tried.
    is_final: bool = True


class Record(Stored):
    template: Manifest
    # Counts up with each promotion within a service, so the highest one serves, and promoting is
    # a single write. 0 for a revision that never served.
    promotion: int = 0
    # Whether all replicas have been ready since that promotion. After that, a gap is only scaling.
    rolled_out: bool = False
    # Whether they all were after an earlier promotion too. The gate is then behind it for good.
    returned: bool = Field(default=False, exclude_if=lambda returned: not returned)
    refusal: FailedAttempt | None = None
    # Whether a serving pod is stopped to make room for its first one.
    replaces: bool = False
    # What its first ready pod fetched, and what that offers its callers.
    pin: Pin | None = None
    contract: str | None = None
    # Its pods have a contract in their /status, which has yet to be read.
    contract_unread: bool = Field(default=False, exclude_if=lambda unread: not unread)
    # By model, the versions that passed replay in its pods and then served.
    replay: dict[str, list[Verdict]] = Field(default_factory=dict, exclude_if=lambda own: not own)
    # The contract that its pods must keep, until it is promoted.
    keep: RequiredContract | None = None
    # The pinned bytes are gone, so it can start no further pod.
    lost: bool = False
    # For one that follows a lost pin: the spec's revision, and how many pins were lost before it.
    origin: str | None = None
    epoch: int = 0
    # What its pods forward to a canary.
    canary: CanaryShare | None = Field(default=None, exclude_if=lambda share: share is None)
    pull: Pull | None = Field(default=None, exclude_if=lambda pull: pull is None)
    # What it was made from, once it has served. `modelet undo` reads this, and `lost`, `origin`,
    # `promotion` and `template`.
    source: Manifest = Field(default_factory=dict, exclude_if=lambda source: not source)

    def encode(self) -> dict[str, str]:
        fields = self.model_dump(mode="json", by_alias=True)
        config = RevisionConfig(
            pin=self.pin, replay=self.replay, keep=self.keep, canary=self.canary
        )
        return {
            "format": _FORMAT,
            "revision.json": json.dumps(fields, sort_keys=True),
            REVISION_CONFIG_FILE.name: config.model_dump_json(by_alias=True),
        }

    @classmethod
    def decode(cls, data: dict[str, str]) -> Self:
        if data.get("format") != _FORMAT:
            raise UnreadableRecord(f"it has format {data.get('format')}, and not {_FORMAT}")
        try:
            return cls.parse(json.loads(data.get("revision.json", "")))
        except (ValueError, InvalidSpec) as error:
            raise UnreadableRecord("its revision.json is damaged") from error
