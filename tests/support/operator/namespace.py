"""A throwaway namespace, in which a test plays both the user and the kubelet."""

from contextlib import contextmanager

from modelet.spec.files import dump_yaml
from tests.support.operator import pod_states
from tests.support.operator.api import path_of
from tests.support.waiting import eventually

NAME = "serving.modelet.dev/name"
REVISION = "serving.modelet.dev/revision"


def is_ready(pod):
    conditions = {entry["type"]: entry["status"] for entry in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def condition_in(status, kind):
    return next(entry for entry in status["conditions"] if entry["type"] == kind)


class Namespace:
    """Methods that take no service name are about the one that was applied last."""

    def __init__(self, name, cluster, api):
        self.name = name
        self.api = api
        self._cluster = cluster
        self._service = None

    def kubectl(self, *args, **options):
        return self._cluster.kubectl("--namespace", self.name, *args, **options)

    def path(self, plural, name=None):
        return path_of(plural, self.name, name)

    def list(self, plural, selector=NAME):
        return self.api.get(self.path(plural), labelSelector=selector)["items"]

    def names(self, plural):
        return {entry["metadata"]["name"] for entry in self.list(plural)}

    # The user

    def apply(self, document):
        """Returns the revision that the operator makes of it."""
        self.kubectl("apply", "--filename=-", stdin=dump_yaml([document]))
        self._service = document["metadata"]["name"]
        return eventually(self.status).get("wantedRevision")

    def serve(self, document, **fetched):
        revision = self.apply(document)
        self.roll_out(revision, **fetched)
        return revision

    def patch(self, changes):
        self.api.patch(self.path("inferenceservices", self._service), changes)

    def scale(self, replicas):
        self.kubectl("scale", f"msvc/{self._service}", f"--replicas={replicas}")

    def resource(self):
        return self.api.get(self.path("inferenceservices", self._service))

    def status(self):
        """Fails unless it is about the present spec."""
        resource = self.resource()
        assert resource["status"]["observedGeneration"] == resource["metadata"]["generation"]
        return resource["status"]

    def condition(self, kind):
        return condition_in(self.status(), kind)

    def wait_for(self, kind, status, reason=None, *, meanwhile=lambda: None):
        """Returns the condition's message."""

        def reached():
            meanwhile()
            found = self.condition(kind)
            assert (found["status"], found["reason"]) == (status, reason or found["reason"]), found
            return found

        return eventually(reached)["message"]

    def sizes(self):
        """Each Deployment's replicas, by revision."""
        return {
            deployment["metadata"]["labels"][REVISION]: deployment["spec"]["replicas"]
            for deployment in self.list("deployments", f"{NAME}={self._service}")
        }

    def wait_for_sizes(self, expected):
        def reached():
            assert self.sizes() == expected
            return True

        eventually(reached)

    def events(self):
        return [reason for reason, _ in self.event_messages()]

    def event_messages(self):
        found = self.api.get(
            self.path("events"), fieldSelector="involvedObject.kind=InferenceService"
        )
        ordered = sorted(
            found["items"], key=lambda event: int(event["metadata"]["resourceVersion"])
        )
        return [(event["reason"], event["message"]) for event in ordered]

    def revisions_with_traffic(self):
        """Those with a ready pod that the Service selects."""
        (service,) = self.list("services")
        selector = ",".join(map("=".join, service["spec"]["selector"].items()))
        selected = filter(is_ready, self.list("pods", selector))
        return {pod["metadata"]["labels"][REVISION] for pod in selected}

    @contextmanager
    def recording(self, plural):
        """Afterwards, the list holds the collection as it was after every single change."""
        start = self.api.get(self.path(plural))
        states = []
        yield states
        present = {entry["metadata"]["name"]: entry for entry in start["items"]}
        for change in self.api.history(self.path(plural), start["metadata"]["resourceVersion"]):
            name = change["object"]["metadata"]["name"]
            present[name] = change["object"]
            if change["type"] == "DELETED":
                del present[name]
            states.append(list(present.values()))
        assert states

    # The kubelet

    def pods(self, revision=None):
        """Those that are not stopping."""
        pods = self.list("pods", f"{REVISION}={revision}" if revision else NAME)
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def starting_pods(self, revision):
        pods = self.pods(revision)
        return [pod for pod in pods if "nodeName" in pod["spec"] and not is_ready(pod)]

    def report(self, pod, status):
        """A pod has no address unless `status` gives it one, as the operator connects to it."""
        self.api.patch(
            self.path("pods", pod["metadata"]["name"]) + "/status",
            {"status": status},
            style="strategic-merge",
        )

    def report_next(self, revision, status):
        """Waits for a pod to be scheduled, and gives it that status."""
        pod = eventually(lambda: self.starting_pods(revision))[0]
        self.report(pod, status)
        return pod

    def finish_stopping(self):
        """Also ends earlier tests' pods, which a ReplicaSet may replace as it is deleted."""
        for pod in self.api.get(path_of("pods"), labelSelector=NAME)["items"]:
            namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
            if "deletionTimestamp" in pod["metadata"] or namespace != self.name:
                self.api.delete(path_of("pods", namespace, name), gracePeriodSeconds=0)

    def run_pods(self, revision, **fetched):
        self.finish_stopping()
        for pod in self.starting_pods(revision):
            self.report(pod, pod_states.ready(**fetched))

    def roll_out(self, revision, **fetched):
        for kind in ("Ready", "Scaled"):
            self.wait_for(kind, "True", meanwhile=lambda: self.run_pods(revision, **fetched))
        assert self.status()["servingRevision"] == revision
