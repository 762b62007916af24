"""What passes between the operator and a model pod.

A revision's pod template is frozen, and its image may be older or newer than the operator. So
all of this is a stored format: add to it, and never change what a released value means.
"""

import math
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field

from modelet.logs import printable_lines
from modelet.spec.access import Auth, Tls
from modelet.spec.base import Schema, Tolerant
from modelet.spec.capture import Capture
from modelet.spec.checks import Tolerance
from modelet.spec.limits import Limits
from modelet.spec.model import Model
from modelet.spec.packages import Requirement
from modelet.spec.pipeline import Pipeline
from modelet.spec.replay import Verdict
from modelet.spec.tensorflow import TensorflowServing
from modelet.spec.uri import ClaimUri, ConfigMapUri

FETCH_COMMAND = ("modelet", "pod", "fetch")
SERVE_COMMAND = ("modelet", "pod", "serve")
RELAY_COMMAND = ("modelet", "pod", "relay")

HTTP_PORT = 8080
GRPC_PORT = 8081
ADMIN_PORT = 9090
HTTP_PORT_NAME = "http"
GRPC_PORT_NAME = "grpc"
# Only in a Service and its EndpointSlices: a second way to the HTTP port, where that speaks TLS.
HTTPS_PORT_NAME = "https"
# On the admin port. It gives a `Load`.
LOAD_PATH = "/load"
# Whoever forwards a request to a pod's address names the route that it means, as an address can
# pass to another pod. A pod refuses any route but its own, and repeats its own in the reply.
ROUTE_HEADER = "modelet-route"
# Marks what a stable pod sends to a shadow canary. No caller waits for the reply.
COPY_HEADER = "modelet-copy"

SETTINGS_FILE = PurePosixPath("/etc/modelet/settings.json")
NAMESPACE_FILE = PurePosixPath("/etc/modelet/namespace")
# From the revision's ConfigMap, so unlike the settings it can change.
REVISION_CONFIG_FILE = PurePosixPath("/etc/modelet-revision/guidance.json")
# Holds the claims and ConfigMaps that the models' URIs name; see `mount_point`.
SOURCE_FOLDER = PurePosixPath("/mnt/modelet")
# An emptyDir. The init container puts downloads and ConfigMap contents here, so that a restarted
# container finds the same bytes.
STAGING_FOLDER = PurePosixPath("/var/lib/modelet")
# Holds a folder for each Secret that may log in to a store, in the order in which to try them.
SECRETS_FOLDER = PurePosixPath("/var/run/modelet/secrets")
CA_FOLDER = PurePosixPath("/var/run/modelet/ca")
# Only the server has these two. The kubelet keeps them up with their Secrets.
TOKENS_FOLDER = PurePosixPath("/var/run/modelet/tokens")
TLS_FOLDER = PurePosixPath("/var/run/modelet/tls")
# Only the server has this too: the root of the capture's claim.
CAPTURE_FOLDER = PurePosixPath("/mnt/modelet-capture")
# Before the name of each variable that the server must keep from its worker processes.
PRIVATE_PREFIX = "MODELET_PRIVATE_"
CA_BUNDLE_VARIABLE = "MODELET_CA_BUNDLE"
# Each has the value of that key of the store's Secret, and overrules AWS's own variables.
REGION_VARIABLES = {
    "MODELET_AWS_REGION": "AWS_REGION",
    "MODELET_AWS_DEFAULT_REGION": "AWS_DEFAULT_REGION",
}
# "server" from an operator that reads the contract from /status. Any other needs it in `Fetched`.
CONTRACT_SOURCE_VARIABLE = "MODELET_CONTRACT_SOURCE"
TERMINATION_LOG = PurePosixPath("/dev/termination-log")

MAX_SETTINGS_BYTES = 64 * 1024
# The kubelet silently cuts a termination message at 4 KiB, and sooner with sidecars.
MAX_REPORT_BYTES = 2 * 1024
MAX_CONTRACT_BYTES = 1400

# How long a stopping pod goes on serving, while Services learn that it is gone.
DRAIN_SECONDS = 5
# A gRPC connection is replaced after this long. A stopping pod gives callers as long to leave.
GRPC_CONNECTION_SECONDS = 10
# How long a server that has stopped answering waits for its captured requests to be written.
CAPTURE_FLUSH_SECONDS = 10

IMAGE_GROUP = 65532


def pod_identity(namespace: str, name: str, *, canary_of: str | None = None) -> str:
    """What all pods that may answer the same request have in common."""
    return "/".join(filter(None, (namespace, name, canary_of)))


def mount_point(source: ClaimUri | ConfigMapUri) -> PurePosixPath:
    """Where the root of a claim or ConfigMap is mounted."""
    return SOURCE_FOLDER / ("pvc" if isinstance(source, ClaimUri) else "configmap") / source.name


def grace_period_seconds(models: Iterable[Model]) -> int:
    """Enough to drain, and then to answer the last request that was accepted."""
    longest = max(model.inference.timeout_seconds for model in models)
    return DRAIN_SECONDS + GRPC_CONNECTION_SECONDS + math.ceil(longest) + 5


class GpuSettings(Schema):
    count: int
    allow_cpu_fallback: bool


class PodSettings(Schema):
    """Unknown fields are refused: an image too old to honour one must not ignore it."""

    format: Literal[1]
    name: str
    """For a model that has none of its own."""
    revision: str
    canary_of: str | None = None
    """In a canary's pod, the stable revision whose contract it was held to."""
    models: list[Model]
    pipelines: list[Pipeline] = Field(default_factory=list)
    gpu: GpuSettings | None = None
    tensorflow_serving: TensorflowServing = Field(default_factory=TensorflowServing)
    auth: Auth | None = None
    tls: Tls | None = None
    exposed_at: str | None = None
    """HOST/PATH. Requests for that host have the path before each route."""
    capture: Capture | None = None
    limits: Limits = Field(default_factory=Limits)
    packages: list[Requirement] = Field(default_factory=list)


class Report(Tolerant):
    """A container's termination message. That of one which crashed is its log's tail instead."""

    format: Literal[1] = 1

    def encode(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude_none=True).encode()

    @classmethod
    def is_cut_off(cls, text: str) -> bool:
        """The kubelet does that to a report, without a word, if the pod has many containers."""
        return text.startswith('{"format":1,') and not cls.decode(text)


class Pin(Tolerant):
    """What a revision's first pod got, and all its later pods must get."""

    digest: str
    """Of all its models together, but for those whose versions are polled."""
    locators: list[dict[str, str]] = Field(default_factory=list)
    """For each of the settings' models, how its store gives the same again."""
    newest: dict[str, int] = Field(default_factory=dict)
    """The highest numbered version that each model had."""
    adapter_digest: str | None = Field(default=None, exclude_if=lambda digest: digest is None)
    """Of the adapters' files that `digest` leaves out. Without it, those are not held."""
    oldest: dict[str, int] | None = Field(default=None, exclude_if=lambda oldest: oldest is None)
    """How far back to fetch, for each model in a bucket that needs more versions than its policy
    chooses. Without it, a pod finds that out by loading them."""
    packages_digest: str | None = Field(default=None, exclude_if=lambda digest: digest is None)
    """Of the names and versions that the settings' packages came to."""
    packages: str | None = Field(default=None, exclude_if=lambda packed: packed is None)
    """Those names and versions, packed. Without them, a pod resolves the packages anew."""

    def admits(self, found: "Pin") -> bool:
        return (
            found.digest == self.digest
            and self.adapter_digest in (None, found.adapter_digest)
            and self.packages_digest in (None, found.packages_digest)
        )


class RequiredContract(Tolerant):
    revision: str
    contract: str


class Trial(Tolerant):
    """A canary that the stable pods keep a `Tally` of. Any change here starts a new one."""

    revision: str
    """The canary's."""
    spec: str
    """A digest of spec.canary."""
    percent: int
    shadow: bool = False
    max_error_percent: float | None = None
    tolerance: Tolerance | None = None
    """Within which a shadow's numbers agree."""


class CanaryShare(Tolerant):
    percent: int
    """0 beside a `trial`, so that a pod which knows of no trials gives the canary nothing."""
    host: str
    """A DNS name that gives the addresses of the canary's ready pods."""
    trial: Trial | None = Field(default=None, exclude_if=lambda trial: trial is None)

    @property
    def answered_percent(self) -> int:
        """The share of requests whose callers get the canary's answer."""
        return self.trial.percent if self.trial and not self.trial.shadow else self.percent


class Tally(Tolerant):
    """How both models have fared at one stable pod, since it learnt of the `trial`."""

    trial: Trial | None = None
    requests: int = 0
    failures: int = 0
    stable_requests: int = 0
    stable_failures: int = 0
    last_failure: str | None = Field(default=None, max_length=64)
    """The canary's: a status code, or what came in place of one."""
    compared: int = 0
    agreed: int = 0
    lost: int = 0
    """Those of the `failures` that a pod of the canary died or froze with."""


class RevisionConfig(Tolerant):
    """What the operator has learnt since it froze a revision. A pod reads it as it starts."""

    format: Literal[1] = 1
    pin: Pin | None = None
    """None until a pod has been ready. From then on, only a polled version is replayed."""
    replay: dict[str, list[Verdict]] = Field(default_factory=dict, exclude_if=lambda own: not own)
    """By model, the versions that have passed replay and served. A pod reads this for each."""
    keep: RequiredContract | None = None
    """The contract that the pod must not break."""
    canary: CanaryShare | None = Field(default=None, exclude_if=lambda share: share is None)
    """Unlike the rest, a running pod follows this as it changes."""


class Load(Tolerant):
    """How busy a pod is. Totals and durations, so that no two clocks need to agree.

    Probes and scrapes count for nothing here.
    """

    format: Literal[1] = 1
    route: str
    seconds: float
    """Since it began to listen. The two totals start from there too."""
    request_seconds: float
    """The time that all requests have spent in it, with those that are still there."""
    cpu_seconds: float
    idle_seconds: float
    """Since its last request ended, or it began to listen. 0 while it has one."""
    canary_percent: int | None = None
    """The share that a canary answers for it, and how many of that one's pods it can reach."""
    canary_pods: int = 0
    canary_tally: Tally | None = None
    """Beside any `canary_percent`, unless the pod is too old to know of trials."""

    def follows(self, share: CanaryShare) -> bool:
        """As far as the pod understands it."""
        if not self.canary_tally:
            return self.canary_percent == share.percent
        is_same = self.canary_tally.trial == share.trial
        return is_same and self.canary_percent == share.answered_percent


class Fetched(Report):
    """The init container found and verified the models."""

    digests: list[str | None]
    """In the order of the settings' models; None for a folder of versions that is not pinned."""
    pin: Pin | None = None
    contract: str | None = None
    """Packed. Only a pod that was given no pin works it out, and only if it is the source."""
    contract_in_status: bool = Field(default=False, exclude_if=lambda has: not has)
    """Whether the operator is to read it from `contract` in the server's /status."""

    def encode(self) -> bytes:
        """Without room for all, the digests end early. Then go the locators, `oldest`, `newest`.

        The packages go only where that is not enough, and then they go first.
        """
        if len(encoded := self._shortened()) > MAX_REPORT_BYTES and self.pin:
            less = self.pin.model_copy(update={"packages": None})
            return self.model_copy(update={"pin": less})._shortened()
        return encoded

    def _shortened(self) -> bytes:
        report = self
        while len(encoded := Report.encode(report)) > MAX_REPORT_BYTES and report.digests:
            report = report.model_copy(update={"digests": report.digests[:-1]})
        if len(encoded) <= MAX_REPORT_BYTES or not self.pin:
            return encoded
        oldest = self.pin.oldest if self.pin.locators else None
        newest = self.pin.newest if self.pin.locators or self.pin.oldest is not None else {}
        less = self.pin.model_copy(update={"locators": [], "oldest": oldest, "newest": newest})
        return encoded if less == self.pin else self.model_copy(update={"pin": less})._shortened()


class Relayed(Report):
    """From the container that reads /status for an operator that cannot reach it."""

    contract: str


class Failure(Report):
    """Why a container gave up. `reason` is that of a `modelet.errors.StartupError`."""

    reason: str
    message: str

    def encode(self) -> bytes:
        report = self.model_copy(update={"message": printable_lines(self.message)})
        while len(encoded := Report.encode(report)) > MAX_REPORT_BYTES:
            shorter = report.message[: len(report.message) * 9 // 10]
            report = report.model_copy(update={"message": f"{shorter}..."})
        return encoded
