"""A large model goes into a volume claim of its own, which a pod fills."""

import math
from contextlib import suppress
from dataclasses import dataclass

from modelet.cli.deploying.filling import fill
from modelet.cli.deploying.kubectl import Kubectl, KubectlFailed, Manifest, say
from modelet.cli.deploying.package import Package
from modelet.cli.deploying.uploads import upload_metadata, upload_name
from modelet.cli.deploying.wishes import Wishes
from modelet.spec import InferenceService
from modelet.spec.group import GROUP

_WHOLE_ANNOTATION = f"{GROUP}/holds"
# For the file system's own use.
_SPARE_SHARE, _SPARE_BYTES = 0.1, 128 * 2**20


@dataclass(frozen=True)
class ClaimUpload:
    package: Package
    service: InferenceService
    wishes: Wishes

    @property
    def name(self) -> str:
        """A volume keeps its class and is tied to its nodes, so other wishes make another."""
        spec = self.service.spec.as_written()
        pod = spec.get("pod", {})
        return upload_name(
            self.service.metadata.name,
            self.digest,
            (self.wishes.storage_class, self.wishes.access_mode),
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
        return f"persistentvolumeclaim/{self.name}"

    @property
    def is_for_one_node(self) -> bool:
        return self.wishes.access_mode == "ReadWriteOnce"

    def keep_pods_together(self, spec: Manifest) -> None:
        """Only one node can mount a ReadWriteOnce claim, and a pod on another would hang."""
        if not self.is_for_one_node:
            return
        label = {f"claim.modelet.dev/{self.name}": "mounted"}
        pod = spec["pod"] = spec.get("pod") or {}
        pod["labels"] = pod.get("labels", {}) | label
        affinity = pod.setdefault("affinity", {}).setdefault("podAffinity", {})
        affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(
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
            kubectl.delete(*both, wait_seconds=self.wishes.timeout)
        try:
            kubectl.send("create", self._manifest(resource))
            fill(kubectl, self.name, self.package, resource, timeout=self.wishes.timeout)
            kubectl.run("annotate", self.holder, f"{_WHOLE_ANNOTATION}={self.digest}")
        except BaseException:
            with suppress(KubectlFailed):  # The first failure is the one to show.
                kubectl.delete(*both)
            raise
        say(f"Uploaded the model to {self.holder}")

    def _manifest(self, resource: Manifest) -> Manifest:
        needed = self.package.size * (1 + _SPARE_SHARE) + _SPARE_BYTES
        spec: Manifest = {
            "accessModes": [self.wishes.access_mode],
            "resources": {"requests": {"storage": f"{math.ceil(needed / 2**30)}Gi"}},
        }
        if self.wishes.storage_class:
            spec["storageClassName"] = self.wishes.storage_class
        metadata = upload_metadata(self.name, resource)
        return {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": metadata,
            "spec": spec,
        }
