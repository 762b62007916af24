"""The InferenceService resource."""

import re
from typing import Literal, Self, get_args

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.access import Auth, Tls
from modelet.spec.autoscaling import MAX_REPLICAS, Autoscaling
from modelet.spec.base import KEYED_BY_NAME, Schema, cel, refuse_repeats
from modelet.spec.canary import Canary
from modelet.spec.capture import BUCKET_URI, Capture
from modelet.spec.compute import Resources
from modelet.spec.expose import Expose
from modelet.spec.formats import SUPPORT, TWO_IMAGES, Image, format_to_declare, images_for
from modelet.spec.gpu import Gpu
from modelet.spec.group import API_VERSION, KIND
from modelet.spec.labels import Labels
from modelet.spec.limits import Limits
from modelet.spec.model import Model, NamedModel
from modelet.spec.normalize import as_stored
from modelet.spec.pipeline import Pipeline, pipelines_in_order, require_models
from modelet.spec.pod import Pod, Runtime
from modelet.spec.rollout import Rollout
from modelet.spec.service import MAX_NAME_LENGTH, SERVICE_NAME, SERVICE_NAME_FORM, Service
from modelet.spec.status import Status
from modelet.spec.storage import DOWNLOADED_URI, STORE_WITH_LOGIN_URI, Storage
from modelet.spec.tensorflow import TensorflowServing

_MODEL_OR_MODELS = "set exactly one of model and models"
_CANARY_NEEDS_ONE_MODEL = "a canary stands in for spec.model, so it cannot be used with models"
_PIPELINE_NEEDS_A_NAME = "a pipeline is called like a model, so it needs a name that no model has"
_AUTOSCALED = (
    "autoscaling sets the count, and replicas is only the initial one. Change "
    "autoscaling.minReplicas and maxReplicas, or remove autoscaling"
)
_TF32_NEEDS_GPU = "a model's inference.allowTF32 has no effect without gpu"
_WORKER_FOR_EACH_GPU = (
    "a model's inference.workers counts the workers on all GPUs, so it must be at least gpu.count"
)
_CPU_FORMATS = [name for name, support in SUPPORT.items() if not support.can_use_gpu]
_FORMAT_NEEDS_CPU = (
    "a SavedModel, Keras, GraphDef or table model runs only on the CPU. Remove gpu, or export the "
    "model to ONNX"
)
_SECRET_NEEDS_A_STORE = (
    "storage.secretName has no effect without an s3://, gs://, az://, hf:// or oci:// model, or "
    "a capture or replay in a bucket"
)
_CA_NEEDS_A_DOWNLOAD = (
    "storage.caBundle has no effect unless a model or a package is downloaded, or a capture or "
    "replay is in a bucket"
)
_HAS_PACKAGES = "has(self.runtime) && has(self.runtime.packages) && size(self.runtime.packages) > 0"
_NAME_FITS_A_LABEL = f"metadata.name must be at most {MAX_NAME_LENGTH} characters"
_NAME_FITS_A_SERVICE = (
    f"metadata.name names the Service, so it must {SERVICE_NAME_FORM}. Rename it, or set "
    "spec.service.name"
)


def _no_model(condition: str) -> str:
    """CEL for: no model, as `m`, meets the condition."""
    return (
        f"!(has(self.model) && [self.model].exists(m, {condition}))"
        f" && !(has(self.models) && self.models.exists(m, {condition}))"
        f" && !(has(self.canary) && [self.canary.model].exists(m, {condition}))"
    )


_USES_TF32 = "has(m.inference) && has(m.inference.allowTF32) && m.inference.allowTF32"
_IDLES_A_GPU = (
    "has(m.inference) && has(m.inference.workers) && m.inference.workers < self.gpu.count"
)
_IS_CPU_ONLY = f"has(m.format) && m.format in {_CPU_FORMATS}"
_NEEDS_IMAGE = [
    f"self.models.exists(m, has(m.format) && m.format in {formats})"
    for formats in ([n for n in SUPPORT if SUPPORT[n].image == each] for each in get_args(Image))
]


def _storage_needs(field: str, uri: str) -> str:
    """CEL for: this field of `storage` is unset, or some model's URI matches."""
    # Not `_no_model`, in whose list the API server loses sight of a URI's greatest length.
    return (
        f"!has(self.storage) || !has(self.storage.{field})"
        f" || (has(self.model) && self.model.uri.matches('{uri}'))"
        f" || (has(self.models) && self.models.exists(m, m.uri.matches('{uri}')))"
        f" || (has(self.canary) && self.canary.model.uri.matches('{uri}'))"
        " || (has(self.model) && has(self.model.replay))"
        " || (has(self.models) && self.models.exists(m, has(m.replay)))"
        " || (has(self.canary) && has(self.canary.model.replay))"
        f" || (has(self.capture) && self.capture.uri.matches('{BUCKET_URI}'))"
    )


class Spec(Schema):
    """What is served, where, and by how many replicas."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("has(self.model) != has(self.models)", _MODEL_OR_MODELS),
            ("!(has(self.canary) && has(self.models))", _CANARY_NEEDS_ONE_MODEL),
            (
                "!has(self.pipelines) || !has(self.models)"
                " || self.pipelines.all(p, self.models.all(m, m.name != p.name))",
                _PIPELINE_NEEDS_A_NAME,
            ),
            # 1 is what replicas turns into when a file that had it is applied without it.
            (
                "!has(self.autoscaling) || !has(oldSelf.autoscaling)"
                " || self.replicas == oldSelf.replicas || self.replicas == 1",
                _AUTOSCALED,
            ),
            (f"has(self.gpu) || ({_no_model(_USES_TF32)})", _TF32_NEEDS_GPU),
            (f"!has(self.gpu) || ({_no_model(_IS_CPU_ONLY)})", _FORMAT_NEEDS_CPU),
            (
                f"!has(self.gpu) || !has(self.gpu.count) || ({_no_model(_IDLES_A_GPU)})",
                _WORKER_FOR_EACH_GPU,
            ),
            (
                "!has(self.models) || (has(self.runtime) && has(self.runtime.image)) || "
                f"{' + '.join(f'({each} ? 1 : 0)' for each in _NEEDS_IMAGE)} < 2",
                TWO_IMAGES,
            ),
            (_storage_needs("secretName", STORE_WITH_LOGIN_URI), _SECRET_NEEDS_A_STORE),
            (
                f"{_storage_needs('caBundle', DOWNLOADED_URI)} || ({_HAS_PACKAGES})",
                _CA_NEEDS_A_DOWNLOAD,
            ),
        )
    )

    model: Model | None = Field(
        None, description="The model to serve, and how callers address it. Or use models."
    )
    models: list[NamedModel] | None = Field(
        None,
        min_length=1,
        max_length=64,
        json_schema_extra=KEYED_BY_NAME,
        description="Several models in one server, each with a name. The first answers routes "
        "that name no model.",
    )
    pipelines: list[Pipeline] | None = Field(
        None,
        min_length=1,
        max_length=32,
        json_schema_extra=KEYED_BY_NAME,
        description="Models that are joined in the pod. Each pipeline is called like a model.",
    )
    storage: Storage = Field(
        default_factory=Storage,
        description="How pods log in to the stores that hold the models, and whom they trust.",
    )
    tensorflow_serving: TensorflowServing = Field(
        default_factory=TensorflowServing, description="Options of TensorFlow Serving's API."
    )
    gpu: Gpu | None = Field(
        None, description="Run on NVIDIA GPUs; {} asks for one of any kind. Default: the CPU."
    )
    replicas: int = Field(
        1,
        ge=0,
        le=MAX_REPLICAS,
        description="How many pods serve; 0 stops the service. Under autoscaling, only the count "
        "that a new service starts with. Default: 1.",
    )
    autoscaling: Autoscaling | None = Field(
        None, description="Sets the number of replicas from the load, down to zero if allowed."
    )
    rollout: Rollout = Field(
        default_factory=Rollout, description="How a change replaces what serves."
    )
    canary: Canary | None = Field(
        None, description="A second model that answers a share of the requests."
    )
    capture: Capture | None = Field(
        None, description="Records inference requests with their answers. Default: none."
    )
    labels: Labels = Field(
        default_factory=dict,
        description="Labels for all that the operator makes for the service, and for its running "
        "pods. Changing them restarts no pod.",
    )
    service: Service = Field(
        default_factory=Service, description="The Service in front of the replicas."
    )
    expose: Expose | None = Field(
        None, description="Makes the service reachable from outside the cluster."
    )
    auth: Auth | None = Field(None, description="Who may call. Default: anyone who can connect.")
    tls: Tls | None = Field(
        None, description="The pods speak only TLS on the HTTP and gRPC ports. Default: no TLS."
    )
    limits: Limits = Field(
        default_factory=Limits, description="The most that callers and archives may ask."
    )
    runtime: Runtime = Field(default_factory=Runtime, description="The server that runs the model.")
    resources: Resources = Field(
        default_factory=Resources,
        description="The CPU, memory and disk of each replica. Default: small requests, and no "
        "limits.",
    )
    pod: Pod = Field(
        default_factory=Pod,
        description="Additions to each replica's pod. The fields mean what they do in a Pod.",
    )

    @property
    def uris(self) -> list[str]:
        """All that its pods read or write: models, records to replay, and the capture."""
        replays = (model.replay for model in self.all_models)
        return [each.uri for each in (*self.all_models, *replays, self.capture) if each]

    @property
    def all_models(self) -> list[Model]:
        """Those of one pod, so not the canary's."""
        return [self.model] if self.model else [*(self.models or ())]

    @property
    def required_image(self) -> Image | None:
        """None if every image runs the formats that its models declare."""
        declared = format_to_declare(model.format for model in self.all_models)
        return SUPPORT[declared].image if declared else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.model is None) == (self.models is None):
            raise ValueError(_MODEL_OR_MODELS)
        refuse_repeats((model.name for model in self.models or []), among="models")
        self._check_pipelines()
        if self.canary and self.models:
            raise ValueError(_CANARY_NEEDS_ONE_MODEL)
        models = [*self.all_models, *([self.canary.model] if self.canary else ())]
        if self.gpu and any(model.format in _CPU_FORMATS for model in models):
            raise ValueError(_FORMAT_NEEDS_CPU)
        if len(images_for(each.format for each in self.all_models)) > 1 and not self.runtime.image:
            raise ValueError(TWO_IMAGES)
        if not self.gpu and any(model.inference.allow_tf32 for model in models):
            raise ValueError(_TF32_NEEDS_GPU)
        workers = filter(None, (model.inference.workers for model in models))
        if self.gpu and any(count < self.gpu.count for count in workers):
            raise ValueError(_WORKER_FOR_EACH_GPU)
        uris = [model.uri for model in models]
        if self.capture:
            self.capture.refuse_overlap(uris)
            uris.append(self.capture.uri)
        uris += [model.replay.uri for model in models if model.replay]
        if self.storage.secret_name and not _any_in(uris, STORE_WITH_LOGIN_URI):
            raise ValueError(_SECRET_NEEDS_A_STORE)
        if self.storage.ca_bundle and not (self.runtime.packages or _any_in(uris, DOWNLOADED_URI)):
            raise ValueError(_CA_NEEDS_A_DOWNLOAD)
        return self

    def _check_pipelines(self) -> None:
        refuse_repeats((each.name for each in self.pipelines or ()), among="pipelines")
        pipelines = {each.name: each for each in self.pipelines or ()}
        if any(model.name in pipelines for model in self.all_models):
            raise ValueError(_PIPELINE_NEEDS_A_NAME)
        if self.models:  # Only a pod knows what a folder of models holds.
            require_models(pipelines, {each.name: bool(each.entrypoint) for each in self.models})
        pipelines_in_order(pipelines)


def _any_in(uris: list[str], pattern: str) -> bool:
    return any(re.match(pattern, uri) for uri in uris)


class Metadata(Schema):
    model_config = ConfigDict(extra="ignore")

    name: str
    namespace: str | None = None
    annotations: dict[str, str] = Field(default_factory=dict)


class InferenceService(Schema):
    """One or more models, served by a number of replicas behind one Service."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (f"size(self.metadata.name) <= {MAX_NAME_LENGTH}", _NAME_FITS_A_LABEL),
            (
                "(has(self.spec.service) && has(self.spec.service.name))"
                f" || self.metadata.name.matches('{SERVICE_NAME}')",
                _NAME_FITS_A_SERVICE,
            ),
        )
    )

    api_version: Literal["serving.modelet.dev/v1"] = Field(description=f"{API_VERSION}.")
    kind: Literal["InferenceService"] = Field(description=f"{KIND}.")
    metadata: Metadata
    spec: Spec = Field(description="What is served, where, and by how many replicas.")
    status: Status | None = Field(None, description="What the operator observed.")

    @property
    def service_name(self) -> str:
        return self.spec.service.name or self.metadata.name

    def as_canary(self) -> Self | None:
        """The service that the canary's pods run, if there is one."""
        canary, stable = self.spec.canary, self.spec.model
        if not (canary and stable):
            return None
        changes = {"model": canary.standing_in_for(stable), "canary": None}
        return self.model_copy(update={"spec": self.spec.model_copy(update=changes)})

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, document: object) -> object:
        return as_stored(document)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.metadata.name) > MAX_NAME_LENGTH:
            raise ValueError(_NAME_FITS_A_LABEL)
        if not re.fullmatch(SERVICE_NAME, self.service_name):
            raise ValueError(_NAME_FITS_A_SERVICE)
        return self
