"""Tokens and certificates from real Secrets, through a wake and a canary's hop."""

import secrets

import trustme

from tests.e2e.harness.caller import EXEC_INTERVAL, assert_all_answered
from tests.e2e.harness.iris import EXAMPLE, RETRAINED, SLEEPY, a_model, calls
from tests.e2e.harness.namespace import POD_START_SECONDS
from tests.support.mounted_secrets import tls_secret
from tests.support.waiting import eventually

CANARY = {"percent": 100, "model": {"uri": "configmap://models/next.onnx"}}
SERVICE = {
    "model": a_model("stable.onnx"),
    "canary": CANARY,
    "auth": {"bearerTokens": {"secretName": "tokens"}},
}
REFUSED = [401, "UNAUTHENTICATED"]


def upload(namespace):
    namespace.upload("models", {"stable.onnx": EXAMPLE.onnx, "next.onnx": RETRAINED.onnx})


def statuses(caller):
    return [caller.send(*call).status for call in calls()]


def wait_for_the_canarys_answers(namespace, caller):
    canary = namespace.status("iris")["canary"]["servingRevision"]

    def answered(call):
        reply = caller.send(*call)
        assert reply.revision == canary, reply
        return reply

    for call in calls():
        reply = eventually(lambda call=call: answered(call), POD_START_SECONDS, EXEC_INTERVAL)
        RETRAINED.assert_gave(reply)


def test_a_missing_secret_is_named_and_a_woken_service_asks_for_a_token(namespace):
    upload(namespace)
    sleepy = {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 5}
    namespace.apply_service("iris", **SERVICE, autoscaling=sleepy)
    assert "'tokens'" in namespace.wait_until_stalled("iris", "SecretInvalid")["message"]
    namespace.apply("v1", "Secret", "tokens", stringData={"web": "first"})
    namespace.wait_until_ready("iris")
    namespace.wait_until_asleep("iris")

    with (
        namespace.caller.load(*calls()[0], on="go") as over_http,
        namespace.caller.load(*calls()[1], on="go") as over_grpc,
    ):
        assert namespace.caller.send("http://iris/v2/models/iris/ready").status == 200
        namespace.caller.give("go")
        namespace.wait_until_awake("iris")
        wait_for_the_canarys_answers(namespace, namespace.caller.using(token="first"))

    assert {each.reply.status for each in over_http + over_grpc} == set(REFUSED)


def test_tokens_and_the_certificate_rotate_with_no_restart_and_tls_wakes_from_zero(namespace):
    def issue(token):
        authority = trustme.CA()
        namespace.apply("v1", "Secret", "tokens", stringData={"web": token})
        namespace.apply("v1", "Secret", "tls", stringData=tls_secret(authority, "iris"))
        return authority.cert_pem.bytes().decode()

    def pods():
        return {
            pod["metadata"]["name"]: pod["status"]["containerStatuses"][0]["restartCount"]
            for pod in namespace.pods("iris")
        }

    upload(namespace)
    caller, authority = namespace.caller, issue("first")
    namespace.serve("iris", **SERVICE, tls={"secretName": "tls"})
    assert namespace.status("iris")["url"] == f"https://iris.{namespace.name}.svc"
    wait_for_the_canarys_answers(namespace, caller.using(token="first", authority=authority))
    assert statuses(caller.using(authority=authority)) == REFUSED
    before = pods()

    renewed = issue("second")

    def has_arrived():
        # Any change to a pod has the kubelet look at its volumes, which spares us its minute.
        namespace.kubectl("annotate", "--overwrite", "pods", *before, f"n={secrets.token_hex(4)}")
        return statuses(caller.using(token="second", authority=renewed)) == [200, 200]

    eventually(has_arrived, POD_START_SECONDS, EXEC_INTERVAL)
    wait_for_the_canarys_answers(namespace, caller.using(token="second", authority=renewed))
    assert statuses(caller.using(token="first", authority=renewed)) == REFUSED
    assert statuses(caller.using(token="second", authority=authority)) == [None, None]
    assert pods() == before

    alone = {name: value for name, value in SERVICE.items() if name != "canary"}
    revision = namespace.serve("iris", **alone, tls={"secretName": "tls"}, autoscaling=SLEEPY)
    namespace.wait_until_asleep("iris")
    with caller.using(token="second", authority=renewed).load(*calls()[0], on="go") as outcomes:
        caller.give("go")
        namespace.wait_until_awake("iris")
    assert_all_answered(outcomes, {revision: EXAMPLE})
