"""`status`: what the operator observed."""

from typing import Literal

from pydantic import Field

from modelet.spec.base import Tolerant
from modelet.spec.group import REFRESH_ANNOTATION

# A server may hold a thousand models, and a status must fit in an object and on a screen.
MAX_MODELS = 64
MAX_VERSIONS = 10
MAX_SIGNATURES = 16
MAX_POD_NAMES = 5
MAX_HISTORY_MODELS = 4


class Condition(Tolerant):
    """One aspect of the service's state."""

    type: str = Field(
        description="Ready: this spec is rolled out. Available: a request would be answered. "
        "Stalled: something keeps this spec from serving. Scaled: all replicas are ready. "
        "UpToDate: the pods have the operator's present image and defaults. "
        "PodsReachable: the operator can ask the pods what they serve. VersionsCurrent: no "
        "model's newest version has failed to load. Wakeable: an activator can hold its requests "
        "at zero. CanaryServing: the spec's canary gets its share. Exposed: a controller has "
        "accepted spec.expose. CpuFallback: a model runs on the CPU despite spec.gpu. "
        "ModelOverwritten: the model's bytes changed, and the spec did not. "
        "ReportCutOff: the revision lacks a pin or a contract, as its pods have many containers. "
        "Replayed: what spec.model.replay found."
    )
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: str = Field(description="Why, in one word that alerts can match on.")
    message: str = Field(description="Why, for people.")
    observed_generation: int = Field(description="The metadata.generation that this is about.")
    last_transition_time: str = Field(
        json_schema_extra={"format": "date-time"}, description="When status last changed."
    )


class SignatureStatus(Tolerant):
    """A way to call a loaded version."""

    name: str = Field(description="What a request gives as signature_name.")
    why_not_merged: str | None = Field(
        None, description="Why requests are not merged into batches. Absent where they are."
    )
    overruled: str | None = Field(
        None,
        description="Why rows may affect each other, where they are merged or split only because "
        "inference.merging is Always.",
    )


class VersionStatus(Tolerant):
    """One version of a model. A model without numbered folders is version 1."""

    version: int = Field(json_schema_extra={"format": "int64"}, description="Its number.")
    state: str = Field(description="Loading, Available, Unloading or Failed.")
    reason: str | None = Field(None, description="Why it failed, in one word.")
    message: str | None = Field(None, description="Why it failed, for people.")
    digest: str | None = Field(None, description="The digest of the bytes that were loaded.")
    format: str | None = Field(None, description="Its format, as in spec.model.format.")
    device: str | None = Field(
        None,
        description="cpu or cuda. With spec.gpu, cpu means that the pods fell back. A Python "
        "model is offered cuda, and chooses for itself.",
    )
    cpu_fallback: str | None = Field(
        None, description="Why all or part of it runs on the CPU, although spec.gpu is set."
    )
    signatures: list[SignatureStatus] | None = Field(
        None, description=f"Its first {MAX_SIGNATURES} signatures."
    )


class ModelStatus(Tolerant):
    """A model that ready pods serve."""

    name: str = Field(description="The model's name in URLs.")
    revision: str = Field(description="The revision of these pods.")
    digest: str | None = Field(
        None,
        description="The digest of what the URI held when they started. Absent for numbered "
        "versions that are not pinned, which each have their own.",
    )
    only_on: list[str] | None = Field(
        None,
        description=f"Set where pods differ: up to {MAX_POD_NAMES} of those that this entry is "
        "true of.",
    )
    versions: list[VersionStatus] | None = Field(
        None,
        description=f"Up to {MAX_VERSIONS} versions that are loaded or have failed, newest first. "
        "Absent for pods that the operator has not read.",
    )
    omitted_versions: int | None = Field(None, description="How many older ones are left out.")


class AutoscalingStatus(Tolerant):
    """The autoscaler's last decision."""

    replicas: int = Field(description="How many replicas it asks for.")
    reason: str = Field(
        description="Initial, ScaledUp, ScaledDown, ScaledToZero, Woken or WakeFailed."
    )
    message: str = Field(description="The load or the setting that led to it.")
    last_scale_time: str = Field(
        json_schema_extra={"format": "date-time"}, description="When the count last changed."
    )


class ShadowStatus(Tolerant):
    """How a shadow canary's answers compare with the stable model's."""

    compared: int = Field(
        json_schema_extra={"format": "int64"},
        description="How many requests the stable model answered, and the canary was judged on.",
    )
    agreement_percent: float = Field(description="On how many of those it agreed, rounded down.")


class PulledStatus(Tolerant):
    """A canary revision that failed too often."""

    revision: str = Field(description="Which one.")
    message: str = Field(description="How often each model failed.")
    time: str = Field(json_schema_extra={"format": "date-time"}, description="When it was stopped.")


class CanaryStatus(Tolerant):
    """The canary's pods. They do not count as replicas."""

    serving_revision: str | None = Field(
        None, description="The one that passed the gate, as its replies' modelet-revision says."
    )
    wanted_revision: str | None = Field(None, description="The one that spec.canary asks for.")
    ready_replicas: int = Field(0, description="How many of its pods are ready.")
    shadow: ShadowStatus | None = Field(
        None, description="How often a shadow canary agrees. Up to five minutes old."
    )
    pulled: PulledStatus | None = Field(
        None, description="The revision that maxErrorPercent stopped, until spec.canary changes."
    )


class HistoryModel(Tolerant):
    """A model of a revision that served."""

    name: str = Field(description="The model's name in URLs.")
    uri: str = Field(description="Where it came from, without a URL's login and query.")
    digest: str | None = Field(None, description="As in status.models.")


class HistoryEntry(Tolerant):
    """A time during which one revision was the serving one."""

    revision: str = Field(description="What `modelet undo --to` takes.")
    since: str | None = Field(
        None,
        json_schema_extra={"format": "date-time"},
        description="When it was promoted. Absent if that was before history was kept.",
    )
    until: str | None = Field(
        None, json_schema_extra={"format": "date-time"}, description="When another took over."
    )
    end_reason: str | None = Field(
        None, description="Replaced, Reverted, PinLost, or the reason for which it failed."
    )
    end_message: str | None = Field(None, description="Why it ended, for people.")
    models: list[HistoryModel] = Field(
        description=f"Up to {MAX_HISTORY_MODELS} of its models. Those with a new URI come first."
    )
    omitted_models: int | None = Field(None, description="How many are left out.")


class Status(Tolerant):
    """What the operator observed."""

    observed_generation: int = Field(
        -1, description="The metadata.generation that this status is about; -1 before the first."
    )
    observed_refresh: str | None = Field(
        None, description=f"The value of the {REFRESH_ANNOTATION} annotation that it is about."
    )
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
        description="Ready, Available, Stalled and Scaled; once a revision serves, UpToDate; and "
        "with ready pods, PodsReachable and VersionsCurrent. The others come with their feature.",
    )
    url: str | None = Field(
        None,
        description="The address for HTTP callers: that of spec.expose, once its scheme and port "
        "are known, and otherwise internalUrl.",
    )
    grpc_url: str | None = Field(
        None,
        description="Where gRPC gets through from outside the cluster, if it is known to. https "
        "means TLS.",
    )
    internal_url: str | None = Field(None, description="The service's address inside the cluster.")
    replicas: int = Field(
        0, description="Pods of all revisions, but for a canary's and stopping ones."
    )
    ready_replicas: int = Field(0, description="Those of them that take requests.")
    selector: str | None = Field(None, description="The label selector of the pods.")
    serving_revision: str | None = Field(
        None, description="The revision that was last promoted. Scaling goes to it."
    )
    wanted_revision: str | None = Field(None, description="The revision that this spec asks for.")
    autoscaling: AutoscalingStatus | None = Field(
        None, description="The autoscaler's last decision."
    )
    canary: CanaryStatus | None = Field(None, description="The canary's revisions and pods.")
    models: list[ModelStatus] = Field(
        default_factory=list,
        description=f"What ready pods serve, in up to {MAX_MODELS} entries. Those with a failed "
        "version come first, then those on which pods differ.",
    )
    omitted_models: int | None = Field(None, description="How many entries are left out.")
    history: list[HistoryEntry] = Field(
        default_factory=list,
        exclude_if=lambda history: not history,
        description="The last revisions that served, the latest first.",
    )

    def condition(self, kind: str) -> Condition | None:
        return next((entry for entry in self.conditions if entry.type == kind), None)
