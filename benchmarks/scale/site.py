"""A control plane with the chart installed, and the services that a run puts on it."""

import json
import math
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from modelet.spec import InferenceService
from modelet_operator.kube.kinds import INFERENCE_SERVICE, Manifest
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.render import render
from tests.support.control_plane import ControlPlane
from tests.support.operator.api import Api, add_node, path_of
from tests.support.operator.process import CPU_IMAGE, CUDA_IMAGE, TENSORFLOW_IMAGE, Operator
from tests.support.paths import CHART

NAMESPACE = "models"

_PODS_PER_NODE = 200
_DEFAULTS = PodDefaults(
    cpu_image=CPU_IMAGE,
    cuda_image=CUDA_IMAGE,
    tensorflow_image=TENSORFLOW_IMAGE,
    tabular_image="tabular:1",
)


@dataclass(frozen=True)
class Site:
    plane: ControlPlane
    api: Api
    operator: Operator
    folder: Path
    services: list[Manifest]

    def file_of(self, objects: list[Manifest]) -> Path:
        """As JSON, which kubectl reads faster than YAML."""
        file = self.folder / "objects.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return file

    def count(self, plural: str) -> int:
        """With no download, as it is polled while the clock runs."""
        page = self.api.get(path_of(plural, NAMESPACE), limit=1)
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    def every(self, plural: str) -> list[Manifest]:
        return list(self.api.get(path_of(plural, NAMESPACE))["items"])


def a_service(number: int, *, version: int = 1) -> Manifest:
    name = f"model-{number:04}"
    spec = {"model": {"uri": f"s3://models/{name}/{version}"}}
    return INFERENCE_SERVICE.manifest({"name": name, "namespace": NAMESPACE}, spec=spec)


def children_of(service: Manifest) -> list[Manifest]:
    """What `modelet-operator render` prints."""
    return render(InferenceService.parse(service), NAMESPACE, _DEFAULTS)


@contextmanager
def site(count: int) -> Iterator[Site]:
    with (
        tempfile.TemporaryDirectory(prefix="modelet-scale-") as name,
        ControlPlane.running(folder := Path(name)) as plane,
        closing(Api(plane.kubeconfig)) as api,
    ):
        plane.helm("install", "modelet", CHART, "--namespace=system", "--create-namespace")
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plane.create_restricted_namespace(NAMESPACE)
        for node in range(1 + math.ceil(count / _PODS_PER_NODE)):
            add_node(api, f"node-{node}")
        plane.kubectl("get", "msvc")  # Fills kubectl's cache of the API's kinds.
        login = plane.kubeconfig_for("system", "modelet-operator")
        operator = Operator(login, folder / "operator.log")
        try:
            yield Site(plane, api, operator, folder, list(map(a_service, range(count))))
        finally:
            if operator.process:
                operator.stop()
