"""`status.history`, `modelet history` and `modelet undo`, with the real kubectl and operator."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from modelet.cli.deploy import rollout_watch
from modelet.cli.deploy.kubectl import DeployFailed
from modelet.spec.group import REFRESH_ANNOTATION
from modelet.spec.pod_api import Pin
from tests.support.cli import modelet
from tests.support.operator import pod_states
from tests.support.resources import a_service
from tests.support.tools import tool
from tests.support.waiting import eventually


@pytest.fixture
def command(cluster, namespace, monkeypatch):
    """Runs `modelet VERB iris`, while `meanwhile` plays the kubelet."""
    monkeypatch.setenv("PATH", f"{tool('kubectl').parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("KUBECONFIG", "KUBECACHEDIR"):
        monkeypatch.setenv(name, cluster.environment[name])
    monkeypatch.setattr(rollout_watch, "POLL_SECONDS", 0.2)

    def run(verb, *words, meanwhile=lambda: None):
        words += ("--timeout=60s",) * (verb == "undo")
        with ThreadPoolExecutor() as pool:
            result = pool.submit(modelet, verb, "iris", "-n", namespace.name, *words)
            eventually(lambda: meanwhile() or result.done(), timeout=90)
            return result.result()

    return run


def uri(number):
    return f"https://models.invalid/{number}.onnx"


def fetched(number):
    return {"digest": f"sha256:{number}", "pin": Pin(digest=str(number)), "contract": str(number)}


def guidance(namespace, revision):
    data = namespace.api.get(namespace.path("configmaps", f"iris-{revision}"))["data"]
    return json.loads(data["guidance.json"])


def endings(namespace):
    return [(each["revision"], each.get("endReason")) for each in namespace.status()["history"]]


def test_a_service_goes_back_to_any_listed_revision_ungated_and_keeps_its_other_settings(
    namespace, command
):
    limit = {"rollout": {"historyLimit": 3}}
    auth = {"bearerTokens": {"secretName": "tokens"}}
    first = namespace.serve(a_service(uri=uri(1) + "?token=hush", **limit), **fetched(1))
    made_from = namespace.resource()["spec"]["model"]
    second = namespace.serve(a_service(uri=uri(2), **limit), **fetched(2))
    expose = {"host": "models.example.com", "ingress": {}}
    access = {"auth": auth, "expose": expose | {"path": "/iris"}}
    changed = a_service(uri=uri(3), annotations={REFRESH_ANNOTATION: "1"}, **access, **limit)
    third = namespace.serve(changed, **fetched(3))
    namespace.patch({"spec": {"service": {"httpPort": 81}}})
    namespace.wait_for_sizes({second: 0, third: 1})

    now, before, oldest = eventually(namespace.status)["history"]
    assert oldest["models"] == [{"name": "iris", "uri": uri(1), "digest": "sha256:1"}]
    assert "hush" not in str(namespace.event_messages())
    assert oldest["since"] <= oldest["until"] == before["since"] <= before["until"] == now["since"]
    assert "until" not in now
    printed = command("history").stdout
    assert f"{first}  from {oldest['since']} until {oldest['until']}\n  iris: {uri(1)}\n" in printed
    assert f"Replaced: Revision {third} changed spec.auth, spec.expose, spec.model, the" in printed
    assert json.loads(command("history", "--json").stdout) == [now, before, oldest]

    for wrong in ("00000000", first[:4], ""):
        with pytest.raises(DeployFailed, match=f"not a revision of iris that has served.*{first}"):
            command("undo", f"--to={wrong}")
    with pytest.raises(
        DeployFailed, match=r"would also change spec\.auth, spec\.expose.*--with-access"
    ):
        command("undo")
    assert uri(2) in command("undo", "--dry-run").stdout
    assert namespace.status()["wantedRevision"] == third

    def start_the_first():
        if namespace.starting_pods(first):
            config = guidance(namespace, first)
            assert (config["pin"]["digest"], config["keep"]) == ("1", None)
        namespace.run_pods(first, **fetched(1))

    result = command("undo", "--to", first, "--with-access", meanwhile=start_the_first)

    assert result.stdout == f"iris is back at revision {first}.\n"
    resource = namespace.resource()
    kept = {"replicas": 1, "service": {"httpPort": 81}, "expose": expose, **limit}
    assert resource["spec"] == {"model": made_from, **kept}
    assert REFRESH_ANNOTATION not in resource["metadata"]["annotations"]
    assert endings(namespace) == [(first, None), (third, "Reverted"), (second, "Replaced")]

    namespace.patch({"spec": {"expose": {"ingress": {"className": "since"}}}})
    (back,) = yaml.safe_load_all(command("undo", "--dry-run").stdout)
    assert back["spec"]["expose"] == access["expose"] | {"ingress": {"className": "since"}}

    namespace.patch({"spec": {"rollout": {"historyLimit": 2}}})
    eventually(lambda: namespace.names("configmaps") == {f"iris-{first}", f"iris-{third}"})


def test_undo_takes_back_a_failed_change_and_never_serves_other_bytes_for_old_ones(
    namespace, command
):
    first = namespace.serve(a_service(uri=uri(1)), **fetched(1))
    second = namespace.serve(a_service(uri=uri(2), replicas=2), **fetched(2))
    spec = namespace.resource()["spec"]
    third = namespace.apply(a_service(uri=uri(3), replicas=2))
    namespace.report_next(third, pod_states.ready(**fetched(3)))
    eventually(lambda: namespace.status()["servingRevision"] == third)

    def crash():
        for pod in namespace.pods(third):
            namespace.report(pod, pod_states.crash_looping(137, "OOMKilled"))

    namespace.wait_for("Stalled", "True", "OutOfMemory", meanwhile=crash)
    eventually(lambda: crash() or endings(namespace)[0] == (second, None))
    assert endings(namespace)[1] == (third, "OutOfMemory")
    namespace.kubectl(
        *("patch", "msvc/iris", "--type=merge", "--field-manager=argocd-controller"),
        '--patch={"spec": {"model": {"format": "ONNX"}}}',
    )

    result = command("undo", meanwhile=lambda: namespace.run_pods(second, **fetched(2)))

    assert "argocd-controller wrote the model of iris, and may put it back" in result.stderr
    assert namespace.resource()["spec"] == spec

    def find_other_bytes():
        for pod in namespace.starting_pods(first):
            namespace.report(pod, pod_states.fetch_failed("PinLost", "Other bytes."))

    with pytest.raises(DeployFailed, match=f"{first} have been replaced.*as it was before"):
        command("undo", meanwhile=find_other_bytes)
    assert namespace.resource()["spec"] == spec
    with pytest.raises(DeployFailed, match=f"{first} have been replaced.*with --to.$"):
        command("undo")
    assert eventually(namespace.status)["servingRevision"] == second


def test_undo_does_not_take_the_stable_model_for_its_canary_nor_fail_with_that(namespace, command):
    first = namespace.serve(a_service(uri=uri(1), replicas=2), **fetched(1))
    second = namespace.serve(a_service(uri=uri(2), replicas=2), **fetched(2))
    namespace.patch({"spec": {"canary": {"percent": 10, "model": {"uri": uri(3)}}}})

    def refuse_the_canary():
        namespace.run_pods(first, **fetched(1))
        for pod in namespace.pods():
            if uri(3) in str(pod):
                namespace.report(pod, pod_states.load_failed("ModelLoadFailed", "It is cut short."))

    namespace.wait_for("Stalled", "True", meanwhile=refuse_the_canary)
    with pytest.raises(DeployFailed, match=r"has a canary.*remove spec\.canary.*--to"):
        command("undo")

    result = command("undo", "--to", first, meanwhile=refuse_the_canary)

    assert result.stdout == f"iris is back at revision {first}.\n"
    assert "It is cut short." in result.stderr
    assert not namespace.pods(second)


def test_a_revision_from_before_history_was_kept_is_listed_and_can_come_back(
    namespace, operator, command
):
    scaling = {"maxReplicas": 2, "targetConcurrency": 4}  # Its ConfigMap is no revision's.
    settings = {"resources": {"limits": {"memory": "1Gi"}}, "autoscaling": scaling}
    old = namespace.serve(a_service(uri=uri(1), **settings), **fetched(1))
    spec, path = namespace.resource()["spec"], namespace.path("configmaps", f"iris-{old}")
    with operator.stopped():
        record = json.loads(namespace.api.get(path)["data"]["revision.json"])
        del record["source"]
        namespace.api.patch(path, {"data": {"revision.json": json.dumps(record)}})
        status = namespace.path("inferenceservices", "iris") + "/status"
        namespace.api.patch(status, {"status": {"history": None}})
    assert f"no history yet. Revision {old} serves" in command("history").stderr
    with pytest.raises(DeployFailed, match="no earlier revision"):
        command("undo")

    new = namespace.serve(a_service(uri=uri(2), pod={"labels": {"a": "b"}}, **settings))

    entry = namespace.status()["history"][1]
    assert (entry["revision"], entry.get("since")) == (old, None)
    assert entry["models"][0]["digest"] == "sha256:1"
    namespace.patch({"spec": {"resources": {"limits": {"memory": "2Gi"}}}})
    with pytest.raises(DeployFailed, match=r"was not recorded.*Apply the earlier file"):
        command("undo", "--to", old)
    namespace.patch({"spec": settings})
    eventually(lambda: namespace.status()["wantedRevision"] == new)
    command("undo", meanwhile=lambda: namespace.run_pods(old, **fetched(1)))
    assert namespace.resource()["spec"] == spec
