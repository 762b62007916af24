"""One test's namespace, and what a user does there with kubectl."""

import base64
import functools
import io
import json
import secrets
import tarfile
from contextlib import contextmanager
from pathlib import Path

from modelet.spec.activator_api import MANAGER, MANAGER_LABEL
from tests.e2e.harness.caller import Caller
from tests.e2e.harness.installation import RESTRICTED_CONTAINER, Installation
from tests.e2e.harness.reader import api_reader
from tests.support.operator.namespace import REVISION, is_ready
from tests.support.waiting import eventually

POD_START_SECONDS = 180


class Namespace:
    def __init__(self, name: str, installation: Installation, read):
        self.name = name
        self._read = read
        self.cluster = installation.cluster
        self._installation = installation

    @classmethod
    @contextmanager
    def created(cls, installation: Installation):
        name = f"modelet-e2e-{secrets.token_hex(3)}"
        installation.cluster.create_restricted_namespace(name)
        try:
            with api_reader(installation.cluster) as read:
                yield cls(name, installation, read)
        finally:
            installation.cluster.kubectl(
                "delete", "namespace", name, "--wait=false", "--ignore-not-found"
            )

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("--namespace", self.name, *args, **options)

    def get(self, *what) -> dict:
        return json.loads(self.kubectl("get", *what, "--output=json").stdout)

    def _object(self, api: str, path: str, **params) -> dict:
        return self._read(f"/{api}/namespaces/{self.name}/{path}", **params)

    def apply(self, api_version: str, kind: str, name: str, **body):
        document = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}
        self.kubectl("apply", "--filename=-", stdin=json.dumps(document))

    def upload(self, config_map: str, files: dict[str, bytes]):
        encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
        self.apply("v1", "ConfigMap", config_map, binaryData=encoded)

    def copy_to_claim(self, folder: Path):
        """Adds the folder's contents to the claim 'models', which the first call makes."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for entry in folder.iterdir():
                tar.add(entry, entry.name)
        unpack = ("sh", "-c", "base64 --decode | tar --extract --directory=/data")
        encoded = base64.b64encode(archive.getvalue()).decode()
        self.kubectl("exec", "--stdin", self._writer, "--", *unpack, stdin=encoded)

    @functools.cached_property
    def _writer(self) -> str:
        storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.apply("v1", "PersistentVolumeClaim", "models", spec=storage)
        self.start_pod("writer", volume={"persistentVolumeClaim": {"claimName": "models"}})
        return "writer"

    def apply_service(self, name: str, **spec):
        self.apply("serving.modelet.dev/v1", "InferenceService", name, spec=spec)

    def serve(self, name: str, **spec) -> str:
        """Apply a service, and return its revision once that is rolled out."""
        self.apply_service(name, **spec)
        return self.wait_until_ready(name)

    def wait_until_ready(self, name: str) -> str:
        timeout = f"--timeout={POD_START_SECONDS}s"
        self.kubectl("wait", "--for=condition=Ready", f"msvc/{name}", timeout)
        return self.status(name)["servingRevision"]

    def wait_until_stalled(self, name: str, reason: str) -> dict:
        return self.wait_for_reason(name, "Stalled", "True", reason)

    def wait_for_reason(self, name: str, kind: str, status: str, reason: str) -> dict:
        def reached():
            condition = self.condition(name, kind)
            assert (condition["status"], condition["reason"]) == (status, reason), condition
            return condition

        return eventually(reached, POD_START_SECONDS, interval=0.5)

    def reported_models(self, name: str) -> list[dict]:
        """`status.models`, once the operator has read the pods."""
        self.wait_for_reason(name, "PodsReachable", "True", "PodsRead")
        return self.status(name)["models"]

    def wait_for_ready_pods(self, name: str, revision: str, count: int) -> list[str]:
        def ready():
            names = [
                pod["metadata"]["name"]
                for pod in self.pods(name)
                if is_ready(pod) and pod["metadata"]["labels"][REVISION] == revision
            ]
            assert len(names) == count
            return names

        return eventually(ready, POD_START_SECONDS, interval=0.5)

    def wait_until_only(self, name: str, revision: str):
        """Until the pods of other revisions have stopped, and not merely left the Service."""

        def only():
            labels = [pod["metadata"]["labels"] for pod in self.pods(name)]
            assert {each["serving.modelet.dev/revision"] for each in labels} == {revision}
            return True

        eventually(only, POD_START_SECONDS, interval=0.5)

    def status(self, name: str) -> dict:
        return self._object("apis/serving.modelet.dev/v1", f"inferenceservices/{name}")["status"]

    def condition(self, name: str, kind: str) -> dict:
        return {each["type"]: each for each in self.status(name)["conditions"]}[kind]

    def pods(self, name: str) -> list[dict]:
        return self._object("api/v1", "pods", labelSelector=f"serving.modelet.dev/name={name}")[
            "items"
        ]

    def deployments(self) -> list[dict]:
        return self._object("apis/apps/v1", "deployments")["items"]

    def events(self, name: str) -> list[tuple[str, str]]:
        """Each one's reason and message, in order."""
        about = f"involvedObject.kind=InferenceService,involvedObject.name={name}"
        found = self._object("api/v1", "events", fieldSelector=about)["items"]
        found.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
        return [(event["reason"], event["message"]) for event in found]

    def wakes(self, name: str) -> int:
        return [reason for reason, _ in self.events(name)].count("Woken")

    def is_routed_to_activator(self, name: str) -> bool:
        selector = f"serving.modelet.dev/name={name},{MANAGER_LABEL}={MANAGER}"
        slices = self._object("apis/discovery.k8s.io/v1", "endpointslices", labelSelector=selector)
        return any(each["endpoints"] for each in slices["items"])

    def wait_until_asleep(self, name: str):
        self.wait_for_reason(name, "Available", "True", "ScaledToZero")
        eventually(lambda: not self.pods(name), POD_START_SECONDS, interval=0.5)

    def wait_until_awake(self, name: str):
        """Until its requests no longer depend on the activator."""
        self.wait_for_reason(name, "Available", "True", "Serving")
        eventually(lambda: not self.is_routed_to_activator(name), POD_START_SECONDS, interval=0.5)

    def start_pod(
        self, name: str, *, command=("sleep", "3600"), volume=None, port=None, variant="cpu"
    ):
        """A pod of the runtime image, which the cluster surely has. `volume` is at /data."""
        container = {
            "name": name,
            "image": self._installation.image(variant),
            "command": command,
            "securityContext": RESTRICTED_CONTAINER | {"readOnlyRootFilesystem": True},
            # With no request, it would get next to no CPU for as long as any model's pod starts.
            "resources": {"requests": {"cpu": "25m"}},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "readinessProbe": port and {"tcpSocket": {"port": port}, "periodSeconds": 1},
        }
        spec = {
            "containers": [container],
            "volumes": [{"name": "data", **(volume or {"emptyDir": {}})}],
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"fsGroup": 65532},
        }
        self.apply("v1", "Pod", name, spec=spec)
        timeout = f"--timeout={POD_START_SECONDS}s"
        self.kubectl("wait", "--for=condition=Ready", f"pod/{name}", timeout)

    @functools.cached_property
    def caller(self) -> Caller:
        self.start_pod("caller")
        return Caller(self.cluster, self.name, pod="caller")

    def describe(self) -> str:
        questions = (
            ("describe", "msvc"),
            ("get", "deployments,pods,endpointslices", "--output=wide"),
            ("get", "events", "--field-selector=type=Warning"),
            ("logs", "-l", "serving.modelet.dev/name", "--all-containers", "--prefix", "--tail=30"),
            ("logs", "-l", "app", "--prefix", "--tail=30"),
        )
        answers = [self.kubectl(*question, check=False) for question in questions]
        return "\n".join(answer.stdout + answer.stderr for answer in answers)
