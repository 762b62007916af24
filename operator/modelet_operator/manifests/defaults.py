"""What the administrator chose for every service."""

import json
from dataclasses import dataclass, field
from typing import Self

from pydantic import Field

from modelet.errors import InvalidSpec
from modelet.spec.base import Schema
from modelet.spec.compute import Resources
from modelet.spec.normalize import as_stored
from modelet.spec.pod import Pod
from modelet.spec.resource import Spec
from modelet.spec.storage import Storage, storage_in_use
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.network_policy import PolicySettings

# What makes two entries of a list in `pod` the same. Any other list goes by `name`.
_IDENTITY = {
    "volumeMounts": ("mountPath",),
    "tolerations": ("key", "effect"),
    "topologySpreadConstraints": ("topologyKey",),
}


class SpecDefaults(Schema):
    """The chart's `defaults`."""

    pod: Pod = Field(default_factory=Pod)
    resources: Resources = Field(default_factory=Resources)
    storage: Storage = Field(default_factory=Storage)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Raises InvalidSpec."""
        try:
            return cls.parse(as_stored(json.loads(text)))
        except (ValueError, InvalidSpec) as error:
            raise InvalidSpec(f"The defaults cannot be used:\n{error}") from error

    def under(self, spec: Spec) -> Spec:
        """`spec`, with these wherever it says nothing."""
        merged: dict[str, Schema] = {}
        if pod := self.pod.as_written():
            merged["pod"] = Pod.parse(_merge_pods(spec.pod.as_written(), pod))
        if resources := self.resources.as_written():
            own = spec.resources.as_written()
            merged["resources"] = Resources.parse(_merge_resources(own, resources))
        if storage := self.storage.as_written():
            # A service must not wait for a Secret or ConfigMap that it would not use.
            used = storage_in_use(storage, spec.uris, has_packages=bool(spec.runtime.packages))
            merged["storage"] = Storage.parse(used | spec.storage.as_written())
        return spec.model_copy(update=merged)


@dataclass(frozen=True, kw_only=True)
class PodDefaults:
    """None of this enters a revision's hash, so changing it restarts no model."""

    cpu_image: str
    cuda_image: str
    tensorflow_image: str
    tabular_image: str
    image_pull_policy: str | None = None
    image_pull_secrets: tuple[str, ...] = ()
    gpu_runtime_class: str | None = None
    is_autopilot: bool = False
    defaulted_requests: frozenset[str] = frozenset()
    """The resources for which the namespace's LimitRanges give a request."""
    spec: SpecDefaults = field(default_factory=SpecDefaults)
    network_policy: PolicySettings | None = None


def _merge_pods(own: Manifest, defaults: Manifest) -> Manifest:
    merged = defaults | own
    for name in own.keys() & defaults.keys():
        if isinstance(own[name], dict):
            merged[name] = defaults[name] | own[name]
        elif name == "envFrom":
            merged[name] = [*defaults[name], *own[name]]  # The last to have a key wins.
        elif isinstance(own[name], list):
            # The service's own come first, so that the API server's errors count as its file does.
            taken = [_identity(name, entry) for entry in own[name]]
            added = (entry for entry in defaults[name] if _identity(name, entry) not in taken)
            merged[name] = [*own[name], *added]
    return merged


def _identity(list_name: str, entry: Manifest) -> list[object]:
    return [entry.get(name) for name in _IDENTITY.get(list_name, ("name",))]


def _merge_resources(own: Manifest, defaults: Manifest) -> Manifest:
    """Request and limit go together, or a default limit could fall below the service's request."""
    named = {name for amounts in own.values() for name in amounts}
    return own | {
        side: {name: amount for name, amount in amounts.items() if name not in named}
        | own.get(side, {})
        for side, amounts in defaults.items()
    }
