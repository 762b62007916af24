"""A large model goes into a volume claim of its own, which a pod fills."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from modelet.cli.deploy.claim_upload import fill
from modelet.cli.deploy.kubectl import Kubectl, KubectlFailed, Manifest, say
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.package import Package
from modelet.cli.deploy.uploads import holders_of, upload_metadata, upload_name
from modelet.spec import InferenceService
from modelet.spec.group import GROUP

_WHOLE_ANNOTATION = f"{GROUP}/holds"
_KIND = "persistentvolumeclaim/"
_POD_LABEL = "claim.modelet.dev/"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# For the file system's own use.
_SPARE_SHARE, _SPARE_BYTES = 0.1, 128 * 2**20


@dataclass(frozen=True)
class ClaimUpload:
    package: Package
    service: InferenceService
    options: DeployOptions

    @property
    def name(self) -> str:
        """A volume keeps its class and is tied to its nodes, so other options make another."""
        spec = self.service.spec.as_written()
        pod = spec.get("pod", {})
        return upload_name(
            self.service.metadata.name,
            self.digest,
            (self.options.storage_class, self.access_mode),
            [spec.get(section) for section in ("gpu", "resources")],
            [pod.get(field) for field in ("nodeSelector", "affinity", "tolerations")],
        )

    @property
    def uri(self) -> str:
        return f"pvc://{self.name}/{self.package.name}"

    @property
    def digest(self) -> str:
        return self.package.digest

    @property
    def holder(self) -> str:
        return _KIND + self.name

    @property
    def access_mode(self) -> str:
        return self.options.access_mode or "ReadWriteOnce"

    @property
    def is_for_one_node(self) -> bool:
        return self.access_mode == "ReadWriteOnce"

    def keep_pods_together(self, spec: Manifest) -> None:
        """Only one node can mount a ReadWriteOnce claim, and a pod on another would hang."""
        if not self.is_for_one_node:
            return
        label = {_POD_LABEL + self.name: "mounted"}
        pod = spec["pod"] = spec.get("pod") or {}
        pod["labels"] = pod.get("labels", {}) | label
        affinity = pod.setdefault("affinity", {}).setdefault("podAffinity", {})
        affinity.setdefault(_REQUIRED, []).append(
            {"labelSelector": {"matchLabels": label}, "topologyKey": "kubernetes.io/hostname"}
        )

    def send(self, kubectl: Kubectl, resource: Manifest) -> None:
        existing = kubectl.get("persistentvolumeclaim", self.name).get("metadata", {})
        is_whole = existing.get("annotations", {}).get(_WHOLE_ANNOTATION) == self.digest
        if is_whole and "deletionTimestamp" not in existing:
            say(f"The model is already in {self.holder}")
            return
        both = (f"pod/{self.name}", self.holder)
        if existing:
            say(f"Removing {self.holder}, which is incomplete or on its way out")
            kubectl.delete(*both, wait_seconds=self.options.timeout)
        try:
            kubectl.send("create", self._manifest(resource))
            fill(kubectl, self.name, self.package, resource, timeout=self.options.timeout)
            kubectl.run("annotate", self.holder, f"{_WHOLE_ANNOTATION}={self.digest}")
        except BaseException:
            with suppress(KubectlFailed):  # The first failure is the one to show.
                kubectl.delete(*both)
            raise
        say(f"Uploaded the model to {self.holder}")

    def _manifest(self, resource: Manifest) -> Manifest:
        needed = self.package.size * (1 + _SPARE_SHARE) + _SPARE_BYTES
        spec: Manifest = {
            "accessModes": [self.access_mode],
            "resources": {"requests": {"storage": f"{math.ceil(needed / 2**30)}Gi"}},
        }
        if storage_class := self.options.storage_class or self.options.earlier_class:
            spec["storageClassName"] = storage_class
        metadata = upload_metadata(self.name, resource)
        return {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": metadata,
            "spec": spec,
        }


def like_earlier_claim(kubectl: Kubectl, spec: Manifest, options: DeployOptions) -> DeployOptions:
    """What no flag says of a new claim is as it was for the service's present one."""
    for holder in holders_of(spec):
        is_upload = holder.startswith(_KIND) and "-upload-" in holder
        if is_upload and (claim := kubectl.get(*holder.split("/")).get("spec")):
            mode = options.access_mode or claim["accessModes"][0]
            return replace(options, access_mode=mode, earlier_class=claim.get("storageClassName"))
    return options


def let_pods_apart(spec: Manifest, *, but_for: Collection[str] = ()) -> None:
    """Undoes `keep_pods_together`, for all claims but these holders."""
    pod = spec.get("pod", {})
    for key in list(pod.get("labels", {})):
        if not key.startswith(_POD_LABEL) or _KIND + key.removeprefix(_POD_LABEL) in but_for:
            continue
        selector = {"matchLabels": {key: pod["labels"].pop(key)}}
        affinity = pod.get("affinity", {})
        together = affinity.get("podAffinity", {})
        terms = together.get(_REQUIRED, [])
        terms[:] = [term for term in terms if term.get("labelSelector") != selector]
        parents = (together, affinity, pod, pod, spec)
        names = (_REQUIRED, "podAffinity", "affinity", "labels", "pod")
        for parent, name in zip(parents, names, strict=True):
            if not parent.get(name):
                parent.pop(name, None)
