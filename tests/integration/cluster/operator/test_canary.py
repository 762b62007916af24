"""A canary's children, with the test as the kubelet."""

import json
import time

import yaml

from modelet.spec import InferenceService
from modelet.spec.pod_api import CanaryShare, Pin
from modelet.spec.revision import canary_revision_of
from tests.support.commands import run
from tests.support.operator import pod_states
from tests.support.operator.admin_port import a_document, as_json
from tests.support.operator.namespace import REVISION
from tests.support.operator.process import COMMAND, CPU_IMAGE, CUDA_IMAGE
from tests.support.resources import a_service
from tests.support.waiting import eventually


def with_canary(percent=10, next_uri="s3://models/next", **spec):
    return a_service(canary={"percent": percent, "model": {"uri": next_uri}}, **spec)


def revision_config(namespace, revision):
    (config_map,) = namespace.list("configmaps", f"{REVISION}={revision}")
    return json.loads(config_map["data"]["guidance.json"])


def start_canary(namespace):
    canary = eventually(lambda: namespace.status()["canary"]["wantedRevision"])
    namespace.wait_for("Ready", "True", meanwhile=lambda: namespace.run_pods(canary))
    return canary


def test_it_stays_out_of_the_service_and_no_change_to_it_touches_a_stable_pod(namespace):
    stable = namespace.serve(a_service(replicas=2), pin=Pin(digest="d"), contract="kept")
    (before,) = namespace.list("deployments")

    assert namespace.apply(with_canary(replicas=2)) == stable
    assert "canary" in namespace.wait_for("Ready", "False", "RollingOut")
    canary = start_canary(namespace)
    namespace.apply(with_canary(75, replicas=2))

    service = InferenceService.parse(with_canary())
    assert canary == canary_revision_of(service.as_canary(), stable=stable)
    namespace.wait_for_sizes({stable: 2, canary: 2})
    share = revision_config(namespace, stable)["canary"]
    selected = {}
    for each in namespace.list("services"):
        selector = ",".join(map("=".join, each["spec"]["selector"].items()))
        pods = namespace.list("pods", selector)
        selected[each["metadata"]["name"]] = {e["metadata"]["labels"][REVISION] for e in pods}
    assert selected == {"iris": {stable}, share["host"].split(".")[0]: {canary}}
    assert share["percent"] == 75
    status = namespace.status()
    assert status["replicas"] == len(namespace.list("pods", status["selector"])) == 2

    namespace.apply(a_service(replicas=2))

    namespace.wait_for_sizes({stable: 2})
    assert namespace.names("services") == {"iris"}
    assert "canary" not in revision_config(namespace, stable)
    (after,) = namespace.list("deployments")
    assert after["metadata"]["generation"] == before["metadata"]["generation"]


def test_a_larger_share_that_comes_with_a_new_model_waits_for_that_model(namespace):
    stable = namespace.serve(a_service(), pin=Pin(digest="d"), contract="kept")
    namespace.apply(with_canary(5))
    start_canary(namespace)

    for asked, given in ((50, 5), (2, 2), (50, 2)):
        namespace.apply(with_canary(asked, next_uri="s3://models/other"))
        assert revision_config(namespace, stable)["canary"]["percent"] == given

    start_canary(namespace)
    assert revision_config(namespace, stable)["canary"]["percent"] == 50


def test_a_refused_one_leaves_the_last_good_one_and_a_new_stable_gates_it_anew(namespace):
    stable = namespace.apply(with_canary())
    namespace.wait_for(
        "Available",
        "True",
        meanwhile=lambda: namespace.run_pods(stable, pin=Pin(digest="d"), contract="kept"),
    )
    good = start_canary(namespace)

    namespace.apply(with_canary(next_uri="s3://models/bad"))
    bad = namespace.status()["canary"]["wantedRevision"]
    assert revision_config(namespace, bad)["keep"] == {"revision": stable, "contract": "kept"}
    namespace.report_next(bad, pod_states.load_failed("ContractBroken", "An output is gone."))

    message = namespace.wait_for("Stalled", "True", "ContractBroken")
    assert message.endswith(f"Revision {good} goes on as the canary.")
    assert namespace.condition("Available")["status"] == "True"

    newer = namespace.apply(with_canary(uri="s3://models/newer"))
    assert namespace.status()["canary"]["servingRevision"] == good
    eventually(lambda: namespace.run_pods(newer) or namespace.status()["servingRevision"] == newer)
    again = start_canary(namespace)
    namespace.wait_for_sizes({stable: 0, newer: 1, again: 1})
    assert again != good


class Pod:
    """Answers for a pod at /load and /status. It has the share that it last `read`."""

    def __init__(self, namespace, revision, *, canary_of=None):
        self._namespace, self._revision, self._began = namespace, revision, time.monotonic()
        self._route = "/".join(filter(None, (namespace.name, "iris", canary_of)))
        self.share, self.counts, self.cores, self.is_old = None, {}, 0, False

    def read(self):
        share = revision_config(self._namespace, self._revision).get("canary")
        share = share and CanaryShare.parse(share)
        self.share, self.counts = share, self.counts if share == self.share else {}

    def __call__(self):
        seconds = time.monotonic() - self._began
        load = {"route": self._route, "seconds": seconds, "cpuSeconds": seconds * self.cores}
        load |= {"requestSeconds": 0, "idleSeconds": 0, "canaryPods": 1}
        if (share := self.share) and self.is_old:
            load |= {"canaryPercent": share.percent}
        elif share:
            tally = {"trial": share.trial and share.trial.as_written(), **self.counts}
            load |= {"canaryPercent": share.answered_percent, "canaryTally": tally}
        return as_json(a_document(self._revision) | load | {"contract": "a contract"})


def on_trial(uri="s3://models/iris", **fields):
    return a_service(
        uri=uri, canary={"percent": 10, "model": {"uri": "s3://models/next"}, **fields}
    )


def test_a_shadow_is_reported_and_a_failing_one_stays_out_until_its_spec_changes(
    namespace, operator, start_pod
):
    def settle(reason):
        def meanwhile():
            namespace.run_pods(namespace.status()["canary"]["wantedRevision"])
            pod.read()

        return namespace.wait_for("CanaryServing", "True", reason, meanwhile=meanwhile)

    stable = namespace.apply(on_trial(shadow=True))
    pod = Pod(namespace, stable)
    pod.is_old = True
    start_pod(stable, pod, pin=Pin(digest="sha256:a"), contract_in_status=True)
    message = namespace.wait_for("Stalled", "True", "StablePodsTooOld", meanwhile=pod.read)
    assert "knows neither shadow nor maxErrorPercent" in message

    pod.is_old = False
    assert settle("Shadowing").endswith("gets copies of 10% of requests.")
    pod.counts = {"requests": 3, "compared": 3, "agreed": 2}
    shadow = eventually(lambda: namespace.status()["canary"]["shadow"])
    assert shadow == {"compared": 3, "agreementPercent": 66.66}

    namespace.apply(on_trial(maxErrorPercent=0.5))
    assert settle("Serving").endswith("answers 10% of requests.")
    (running,) = namespace.list("pods", f"{REVISION}={stable}")
    assert "serving.modelet.dev/nudged-at" in running["metadata"]["annotations"]
    canary = namespace.status()["canary"]
    assert "shadow" not in canary
    pod.counts = {
        "requests": 40,
        "failures": 30,
        "stableRequests": 360,
        "lastFailure": "status 500",
    }

    message = namespace.wait_for("CanaryServing", "False", "CanaryPulled")
    assert "failed 30 of 40 requests while the stable model failed 0 of 360" in message
    assert namespace.status()["canary"]["pulled"]["revision"] == canary["servingRevision"]
    assert namespace.wait_for("Stalled", "True", "CanaryPulled") == message
    assert namespace.condition("Available")["status"] == "True"
    assert namespace.sizes() == {stable: 1}
    pod.read()
    assert (pod.share.percent, pod.share.trial) == (0, None)

    with namespace.recording("deployments") as states:
        with operator.stopped():
            pass
        newer = namespace.apply(on_trial("s3://models/newer", maxErrorPercent=0.5))
        eventually(lambda: namespace.run_pods(newer) or namespace.sizes() == {stable: 0, newer: 1})
        assert namespace.wait_for("CanaryServing", "False", "CanaryPulled") == message
    seen = {each["metadata"]["labels"][REVISION] for state in states for each in state}
    assert seen == {stable, newer}
    assert namespace.events().count("CanaryPulled") == 1

    namespace.apply(on_trial("s3://models/newer", maxErrorPercent=5))
    start_canary(namespace)
    assert "pulled" not in namespace.status()["canary"]


def test_its_cpu_counts_and_render_prints_its_objects(namespace, start_pod, tmp_path):
    autoscaling = {"maxReplicas": 5, "targetCPUUtilization": 50}
    document = with_canary(100, autoscaling=autoscaling, resources={"requests": {"cpu": "200m"}})
    stable = namespace.apply(document)
    start_pod(stable, Pod(namespace, stable))
    canary = eventually(lambda: namespace.status()["canary"]["wantedRevision"])

    (tmp_path / "service.yaml").write_text(json.dumps(document))
    flags = [f"--cpu-image={CPU_IMAGE}", f"--cuda-image={CUDA_IMAGE}", "-n", namespace.name]
    printed = run(COMMAND, "render", tmp_path / "service.yaml", *flags).stdout
    own = [
        e for e in yaml.safe_load_all(printed) if e["metadata"]["labels"].get(REVISION) == canary
    ]
    apply = ["--server-side", "--field-manager=modelet-operator", "--dry-run=server", "-ojson"]
    merged = json.loads(
        namespace.kubectl("apply", *apply, "-f-", stdin=yaml.safe_dump_all(own)).stdout
    )
    config_map, deployment = merged["items"]
    assert [deployment["spec"]] == [
        e["spec"] for e in namespace.list("deployments", f"{REVISION}={canary}")
    ]
    assert [config_map["data"]] == [
        e["data"] for e in namespace.list("configmaps", f"{REVISION}={canary}")
    ]

    busy = Pod(namespace, canary, canary_of=stable)
    busy.cores = 0.28
    start_pod(canary, busy)
    namespace.wait_for_sizes({stable: 3, canary: 3})
