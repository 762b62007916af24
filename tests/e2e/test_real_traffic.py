"""One service's life in a bucket: its traffic is captured, and tests each model that follows.

The first stable pod answers from the start until the last promotion, and is never restarted.
"""

from collections import Counter

import onnx
import pytest
from sklearn.base import clone

from examples.iris.train import export
from tests.e2e.harness.caller import EXEC_INTERVAL
from tests.e2e.harness.iris import (
    CHECK,
    DATA,
    EXAMPLE,
    REQUEST,
    RETRAINED,
    SWAPPED,
    Classifier,
    calls,
    predict_url,
    under_load,
)
from tests.e2e.harness.s3 import LOGIN, captured, publish, start_s3
from tests.support.stores.fetching import write_files
from tests.support.waiting import eventually

RECORDS = "s3://models/records"
# It passes the check, but takes the callers' versicolor for a virginica.
SUBTLY_WRONG = RETRAINED
# It has other scores, and the same labels.
_softer = clone(EXAMPLE.estimator).set_params(C=0.5).fit(DATA.data, DATA.target_names[DATA.target])
NEXT = Classifier(_softer, export(_softer))


def failing_on_large_flowers():
    """The example, which first looks the longest measure up in a table that ends at 6 cm."""
    model = onnx.load_from_string(EXAMPLE.onnx)
    look_up = onnx.parser.parse_graph("""first (float[N, 4] X) => (float[N, 4] same)
    <float[6] zeros = {0, 0, 0, 0, 0, 0}, int64[1] across = {1}> {
        longest = ReduceMax(X, across)
        index = Cast<to = 7>(longest)
        zero = Gather(zeros, index)
        same = Add(X, zero)
    }""")
    model.graph.node[0].input[0] = "same"
    for node in reversed(look_up.node):
        model.graph.node.insert(0, node)
    model.graph.initializer.extend(look_up.initializer)
    return model.SerializeToString()


def a_model(folder, **replay):
    replay = {"uri": RECORDS, "requests": 100, **replay}
    return {"uri": f"s3://models/{folder}", "checks": [CHECK], "replay": replay}


def polled(folder):
    return a_model(folder) | {"versions": {"pollSeconds": 1}}


def apply(namespace, model=None, *, secret="right", **spec):
    namespace.apply_service(
        "iris",
        model=model or polled("iris"),
        storage={"secretName": secret},
        capture={"uri": RECORDS},
        **spec,
    )


def apply_canary(namespace, folder, percent, *, replay=(), **fields):
    model = {"uri": f"s3://models/{folder}", "replay": a_model(folder, **dict(replay))["replay"]}
    apply(namespace, canary={"percent": percent, "model": model, **fields})


def serve_canary(namespace, percent, reason="Serving", **fields):
    apply_canary(namespace, "next/1", percent, **fields)
    namespace.wait_until_ready("iris")
    namespace.wait_for_reason("iris", "CanaryServing", "True", reason)
    return namespace.status("iris")["canary"]["servingRevision"]


def answers(namespace, revisions, call, count):
    """How many each revision gave, on one connection."""
    tally = Counter()
    for reply, times in namespace.caller.series(*call, count).items():
        revisions[reply.revision].assert_gave(reply)
        tally[reply.revision] += times
    return tally


def pod_of(namespace, revision):
    (name,) = namespace.wait_for_ready_pods("iris", revision, 1)
    return namespace.get(f"pod/{name}")


@pytest.mark.long
def test_captured_traffic_and_canaries_keep_bad_models_from_callers(
    namespace, installation, tmp_path
):
    models = {
        "iris/1": EXAMPLE.onnx,
        "subtle": SUBTLY_WRONG.onnx,
        "swapped": SWAPPED.onnx,
        "failing": failing_on_large_flowers(),
        "next/1": NEXT.onnx,
        "next/2": EXAMPLE.onnx,
    }
    files = {f"{folder}/model.onnx": content for folder, content in models.items()}
    start_s3(namespace, installation.image("cpu"), write_files(tmp_path, files))
    explains_a_missing_and_a_wrong_secret(namespace)

    publish(namespace, *list(models)[:-1])
    namespace.apply("v1", "Secret", "right", stringData=LOGIN)
    apply(namespace)
    stable = namespace.wait_until_ready("iris")
    namespace.wait_for_reason("iris", "Replayed", "True", "NoRecords")
    pod = pod_of(namespace, stable)["metadata"]["name"]

    with under_load(namespace, {stable: EXAMPLE}):
        both = {(stable, "POST"), (stable, "GRPC")}
        eventually(lambda: captured(namespace, RECORDS).keys() == both, 90, interval=3)
        refuses_wrong_models(namespace)
        pulls_a_failing_canary(namespace, stable)
        canary = shadows_a_retrained_model(namespace)
    assert canary not in dict(captured(namespace, RECORDS).keys())  # It has had only copies.

    revisions = {stable: EXAMPLE, canary: NEXT}
    gives_the_canary_its_share(namespace, revisions, stable, canary)
    eventually(lambda: captured(namespace, RECORDS)[canary, "POST"], 60, interval=3)
    with under_load(namespace, revisions):
        doomed = pod_of(namespace, canary)["metadata"]["name"]
        namespace.kubectl("delete", f"pod/{doomed}", "--force", "--grace-period=0")
        pod_of(namespace, canary)
        (container,) = namespace.get(f"pod/{pod}")["status"]["containerStatuses"]
        assert (container["ready"], container["restartCount"]) == (True, 0)

        apply(namespace, polled("next"))
        promoted = namespace.wait_until_ready("iris")
        revisions[promoted] = NEXT
        namespace.wait_until_only("iris", promoted)

    verdict = namespace.wait_for_reason("iris", "Replayed", "True", "Agreed")
    assert "agreed on 100 of 100 recorded requests" in verdict["message"]
    assert "canary" not in namespace.status("iris")
    assert {each["metadata"]["name"] for each in namespace.get("services")["items"]} == {
        "iris",
        "s3",
    }

    publish(namespace, "next/2")
    url = predict_url("iris")
    eventually(
        lambda: EXAMPLE.assert_gave(namespace.caller.send(url, REQUEST)) is None, 60, EXEC_INTERVAL
    )


def explains_a_missing_and_a_wrong_secret(namespace):
    apply(namespace, secret="wrong")
    message = namespace.wait_until_stalled("iris", "SecretNotFound")["message"]
    assert "'wrong' does not exist" in message

    wrong = LOGIN | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    namespace.apply("v1", "Secret", "wrong", stringData=wrong)
    message = namespace.wait_until_stalled("iris", "AccessDenied")["message"]
    assert "refused access to s3://models/iris (403 SignatureDoesNotMatch)" in message
    assert "hunter2" not in namespace.describe()


def refuses_wrong_models(namespace):
    apply(namespace, a_model("subtle"))
    message = namespace.wait_until_stalled("iris", "ReplayFailed")["message"]
    assert " 0 of " in message
    assert "virginica" not in message

    apply_canary(namespace, "swapped", 10)
    assert "The canary" in namespace.wait_until_stalled("iris", "CheckFailed")["message"]


def pulls_a_failing_canary(namespace, stable):
    apply_canary(namespace, "failing", 50, replay={"minAgreement": 0}, maxErrorPercent=1)

    message = namespace.wait_until_stalled("iris", "CanaryPulled")["message"]
    assert "(s3://models/failing) failed" in message
    assert "the stable model failed 0 of" in message
    assert namespace.status("iris")["canary"]["pulled"]["message"] in message
    eventually(lambda: "CanaryPulled" in dict(namespace.events("iris")))
    namespace.wait_until_only("iris", stable)


def shadows_a_retrained_model(namespace):
    canary = serve_canary(namespace, 100, "Shadowing", shadow=True)
    assert (
        "Canary: Version 1 of 'iris' agreed" in namespace.condition("iris", "Replayed")["message"]
    )

    def compared():
        shadow = namespace.status("iris")["canary"]["shadow"]
        assert shadow["agreementPercent"] == 100
        return shadow["compared"] >= 100

    eventually(compared, 60, interval=0.5)
    return canary


def gives_the_canary_its_share(namespace, revisions, stable, canary):
    pod = pod_of(namespace, canary)["metadata"]["name"]
    with under_load(namespace, revisions):
        assert serve_canary(namespace, 10) == canary
        answers(namespace, revisions, calls()[0], 300)  # Long enough for each caller to meet it.
    assert pod_of(namespace, canary)["metadata"]["name"] == pod

    for call in calls():
        tally = answers(namespace, revisions, call, 2000)
        print(call[0], tally)
        assert 160 <= tally[canary] <= 240
    url, body = calls()[0]
    pinned = url.replace(":predict", "/versions/1:predict"), body
    assert answers(namespace, revisions, pinned, 200) == {stable: 200}

    assert serve_canary(namespace, 50) == canary
    assert 160 <= answers(namespace, revisions, calls()[0], 400)[canary] <= 240
