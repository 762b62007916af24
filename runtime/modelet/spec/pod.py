"""`spec.pod` and `spec.runtime`: what the user adds to the pods."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from modelet.spec.base import KubernetesObject, Schema, cel, requiring
from modelet.spec.group import GROUP
from modelet.spec.packages import Requirement

_RESERVED = f"keys that start with {GROUP}/ are set by Modelet"
_REQUIRED_NODES = "requiredDuringSchedulingIgnoredDuringExecution"
# The kubelet splits 12 KiB evenly among a pod's termination messages. Ours take 2, and we have up
# to three containers.
_MAX_CONTAINERS = 3
_TOO_MANY_CONTAINERS = (
    f"initContainers and sidecars may together hold {_MAX_CONTAINERS} containers, with the chart's "
    "defaults. With more, the kubelet would cut off what a pod reports of its model"
)


UserMetadata = Annotated[
    dict[str, str],
    Field(
        max_length=256,
        json_schema_extra=cel((f"self.all(k, !k.startsWith('{GROUP}/'))", _RESERVED)),
    ),
    requiring(lambda keys: not any(key.startswith(f"{GROUP}/") for key in keys), _RESERVED),
]
ObjectName = Annotated[str, Field(min_length=1, max_length=253)]


class Runtime(Schema):
    """The server that runs the model."""

    image: str | None = Field(
        None,
        min_length=1,
        max_length=1024,
        description="An image built on Modelet's runtime image. Default: the operator's CPU "
        "image, its CUDA image with spec.gpu, its TensorFlow image for a SavedModel, or its "
        "tabular image for a table model.",
    )
    packages: list[Requirement] = Field(
        default_factory=list,
        max_length=256,
        description="Wheels for the worker processes, beside or in place of the image's, such as "
        "scikit-learn==1.7.2. Each pod installs them from the index that UV_DEFAULT_INDEX in "
        "pod.env names, or else from the public one. The revision pins what its first pod got.",
    )


class Pod(Schema):
    """Additions to each replica's pod. The fields mean what they do in a Pod."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "(has(self.initContainers) ? size(self.initContainers) : 0)"
                f" + (has(self.sidecars) ? size(self.sidecars) : 0) <= {_MAX_CONTAINERS}",
                _TOO_MANY_CONTAINERS,
            )
        )
    )

    labels: UserMetadata = Field(default_factory=dict, description="Labels for the pods.")
    annotations: UserMetadata = Field(default_factory=dict, description="Annotations for the pods.")
    env: list[KubernetesObject] = Field(
        default_factory=list,
        description="Environment variables, for the container that fetches the model and for the "
        "one that serves it.",
    )
    env_from: list[KubernetesObject] = Field(
        default_factory=list,
        description="Secrets and ConfigMaps whose keys become variables of those containers.",
    )
    init_containers: list[KubernetesObject] = Field(
        default_factory=list,
        description="Containers that run to their end, before the sidecars start. With those, at "
        f"most {_MAX_CONTAINERS}.",
    )
    sidecars: list[KubernetesObject] = Field(
        default_factory=list,
        description="Containers that start before the model is fetched, and stop after the server.",
    )
    volumes: list[KubernetesObject] = Field(
        default_factory=list, description="More volumes. Names that start with modelet- are ours."
    )
    volume_mounts: list[KubernetesObject] = Field(
        default_factory=list,
        description="Where both containers mount those volumes. One at /tmp replaces the emptyDir "
        "there.",
    )
    node_selector: dict[str, str] = Field(
        default_factory=dict, description="Labels that a node must have."
    )
    tolerations: list[KubernetesObject] = Field(
        default_factory=list, description="Tolerations, beside those that spec.gpu adds."
    )
    affinity: KubernetesObject = Field(
        default_factory=dict,
        description="Node and pod affinity. A node must satisfy both this and spec.gpu.",
    )
    topology_spread_constraints: list[KubernetesObject] = Field(
        default_factory=list,
        description=f"How replicas are spread. Select them by the label {GROUP}/name.",
    )
    service_account_name: ObjectName | None = Field(
        None, description="The pods' service account. Its API token is not mounted."
    )
    security_context: KubernetesObject = Field(
        default_factory=dict,
        description="The pod's security context, laid over runAsNonRoot and the RuntimeDefault "
        "seccomp profile.",
    )
    image_pull_secrets: list[KubernetesObject] = Field(
        default_factory=list, description="Pull secrets, beside the operator's."
    )
    priority_class_name: ObjectName | None = Field(None, description="The pods' priority class.")
    runtime_class_name: ObjectName | None = Field(
        None,
        description="The pods' runtime class. Default: none, or with spec.gpu the operator's GPU "
        "runtime class.",
    )
    scheduler_name: ObjectName | None = Field(None, description="The pods' scheduler.")
    resource_claims: list[KubernetesObject] = Field(
        default_factory=list,
        description="Claims to devices. The server gets each one that no container of yours names.",
    )
    termination_grace_period_seconds: int | None = Field(
        None,
        ge=1,
        le=86_400,
        description="How long a pod may take to stop. Default, and the least: what it needs to "
        "drain, and to answer within inference.timeoutSeconds.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.init_containers) + len(self.sidecars) > _MAX_CONTAINERS:
            raise ValueError(_TOO_MANY_CONTAINERS)
        return self

    @field_validator("affinity")
    @classmethod
    def _check_affinity(cls, affinity: dict[str, Any]) -> dict[str, Any]:
        required_node_terms(affinity)
        return affinity


def required_node_terms(affinity: dict[str, Any]) -> list[dict[str, Any]]:
    """The terms of which a node must match one. Raises ValueError where they are misshapen."""
    nodes = affinity.get("nodeAffinity", {})
    if not isinstance(nodes, dict):
        raise ValueError("nodeAffinity must be a mapping")
    if _REQUIRED_NODES not in nodes:
        return []
    match nodes[_REQUIRED_NODES]:
        case {"nodeSelectorTerms": [_, *_] as terms} if all(map(_is_term, terms)):
            return list(terms)
    raise ValueError(
        f"nodeAffinity.{_REQUIRED_NODES} must hold nodeSelectorTerms, a list of terms that each "
        "hold a list of matchExpressions or matchFields"
    )


def with_required_node_terms(
    affinity: dict[str, Any], terms: list[dict[str, Any]]
) -> dict[str, Any]:
    nodes = affinity.get("nodeAffinity", {})
    required = {**nodes.get(_REQUIRED_NODES, {}), "nodeSelectorTerms": terms}
    return {**affinity, "nodeAffinity": {**nodes, _REQUIRED_NODES: required}}


def _is_term(term: object) -> bool:
    # An empty term matches no node, which is never what was meant.
    return (
        isinstance(term, dict)
        and any(term.values())
        and all(isinstance(requirements, list) for requirements in term.values())
    )
